"""Opening and checking any supported file."""
