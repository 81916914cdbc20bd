"""Models that are trained with CTC: their tokens, their search, keywords, and training from text alone."""
