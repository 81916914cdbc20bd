"""Training a line recogniser on the shared loop."""
