"""Whole pages: layout, reading order and output formats, on top of line recognition."""
