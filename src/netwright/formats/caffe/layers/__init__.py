"""Each type of layer as primitives of the graph, in files by family. Importing this enters them in the table."""

from netwright.formats.caffe.layers import (  # noqa: F401
    activations,
    combining,
    convolution,
    dense,
    detection,
    endpoints,
    losses,
    metrics,
    normalisation,
    pooling,
    python,
    recurrent,
    regions,
    shaping,
    yolo,
)
