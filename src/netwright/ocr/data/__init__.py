"""Transcribed lines: their sources, their cache, and the checks on them."""
