"""The graph as an nn.Module, for training and GPUs."""
