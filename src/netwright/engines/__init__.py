"""The two ways to run a graph."""
