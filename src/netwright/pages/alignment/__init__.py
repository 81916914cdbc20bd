"""From pages with a text for the whole page to pairs of line images and texts."""
