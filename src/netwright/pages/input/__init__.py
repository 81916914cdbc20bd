"""From the paths that a user names to the pixels of each page."""
