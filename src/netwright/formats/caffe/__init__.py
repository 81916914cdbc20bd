"""Caffe's nets, solvers, weights and data files."""
