"""`speech train`: the whole recipe, on the shared loop."""
