"""`check` for Kaldi's files: each alone, and then against each other."""
