"""Toolkit-neutral operations, their shapes, and rewrites."""
