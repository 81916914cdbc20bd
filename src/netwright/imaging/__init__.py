"""Decoding and scaling images."""
