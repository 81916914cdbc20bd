"""From a network's outputs for one line to its text and words."""
