"""Findings, the one error type, and how both are shown."""
