"""One pass over tables of features and targets, as Kaldi's nnet-train-* tools make it.

The features may come from a pipe, which cannot be read again, so this does not run on the loop that resumes.
"""
