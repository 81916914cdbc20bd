"""Inference of convolutional networks on the CPU, in the compiled kernels."""
