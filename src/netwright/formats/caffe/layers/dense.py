"""Layers whose weights are one matrix, or just a blob."""

import math

from netwright.formats.caffe.layer import Layer, layer_type
from netwright.graph import axes, ops


@layer_type("InnerProduct")
def _inner_product(layer: Layer) -> str:
    settings, (x,), block = layer.message.inner_product_param, layer.bottoms, "inner_product_param"
    axis, outputs = layer.axis(settings.axis, block), layer.positive(block, "num_output")
    inputs = math.prod(layer.shape(x)[axis:])
    if settings.transpose:
        blobs = [layer.add(axes.Transpose((1, 0)), layer.blob((inputs, outputs), settings.weight_filler))]
    else:
        blobs = [layer.blob((outputs, inputs), settings.weight_filler)]
    if settings.bias_term:
        blobs.append(layer.blob((outputs,), settings.bias_filler))
    return layer.add(ops.Linear(), layer.view(x, *axes.kept(0, axis), inputs), *blobs)


@layer_type("Embed")
def _embed(layer: Layer) -> str:
    settings = layer.message.embed_param
    rows, outputs = layer.positive("embed_param", "input_dim"), layer.positive("embed_param", "num_output")
    table = layer.blob((rows, outputs), settings.weight_filler)
    y = layer.add(axes.Take(), table, layer.indices(layer.bottoms[0], rows))
    return layer.apply("add", y, layer.blob((outputs,), settings.bias_filler)) if settings.bias_term else y


@layer_type("Parameter", bottoms=0)
def _parameter(layer: Layer) -> str:
    return layer.blob(tuple(layer.message.parameter_param.shape.dim))
