"""Tesseract's models, specs, character sets and training files."""
