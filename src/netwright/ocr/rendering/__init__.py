"""Training lines drawn from text and fonts."""
