"""The `data_dir` of TensorRT's sampleNMT: weights, vocabularies and text, to and from the graph."""
