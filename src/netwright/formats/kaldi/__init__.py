"""Kaldi's files: nnet1 protos and models, archives and scripts, transition models and decoding graphs."""
