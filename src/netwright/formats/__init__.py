"""Each toolkit's files, to and from the graph."""
