"""Every layer in both engines, and the layers that Caffe 1.0 lacks against their definitions."""

from pathlib import Path

import caffe_passes
import numpy as np
import onnxruntime
import pytest
import torch
from caffe_nets import FORK_CASES, IMAGE, STOCK_CASES, Case, convolution, declared, layer, one, random_net
from torch.nn import functional

import netwright
from netwright import caffe

CASES = STOCK_CASES | FORK_CASES | {f"random-{seed}": random_net(seed) for seed in range(100, 120)}


def opened(case):
    net = caffe.Net(case.write(Path("case")), case.phase)
    for blob in (blob for blobs in net.params.values() for blob in blobs):
        blob.data[...] = np.random.default_rng(blob.count).uniform(0.1, 1, blob.shape)
    return net


@pytest.mark.parametrize("name", CASES)
def test_both_engines_agree(tmp_path, name):
    case = Case(CASES[name].layers, CASES[name].inputs, forced=CASES[name].forced)
    case.write(tmp_path)
    taped = caffe_passes.passes(caffe, str(tmp_path))
    outputs = {key.split()[1]: values for key, values in taped.items() if key.startswith("output")}
    model, arrays = netwright.load("net.prototxt", threads=1), case.arrays()
    if "LSTM" in case.layers or "RNN" in case.layers:  # the second pass began with the states of the first
        outputs = caffe.Net("net.prototxt", "weights.caffemodel", caffe.TRAIN).forward(**arrays)
    fused = model.run(arrays, list(outputs))
    for blob, values in outputs.items():
        assert fused[blob].shape == values.shape
        np.testing.assert_allclose(fused[blob], values, rtol=1e-4, atol=2e-5 * max(abs(values).max(), 1))


def _normalized(x, axes):
    return x / (x.square().sum(axes, keepdim=True) + 1e-10).sqrt()


def _unpooled(x):
    values, places = functional.max_pool2d(x, 2, ceil_mode=True, return_indices=True)
    return functional.max_unpool2d(values, places, 2, output_size=(7, 6))


def _weighted(x, label, weight):
    losses = functional.cross_entropy(x, label[:, 0].long(), ignore_index=255, reduction="none")
    return (losses * weight[:, 0]).sum() / weight[label != 255].sum()


def _regions(x, boxes):
    return functional.adaptive_max_pool2d(x[1:, :, 1:7, 0:6], (2, 3))


def _corners(**sizes):
    return lambda x, *like: functional.interpolate(x, mode="bilinear", align_corners=True, **sizes)


# By a word of the case's text. Each takes the inputs and then the blobs.
DEFINITIONS = {
    "Clip": lambda x: x.clamp(-0.5, 0.7),
    "Swish": lambda x: x * (1.5 * x).sigmoid(),
    "ReLU6": functional.relu6,
    "FLOOR": lambda x: functional.max_pool2d(x, 2),
    "kernel_size: 3 stride: 2 pad: 1": lambda x: functional.max_pool3d(x, 3, 2, 1, ceil_mode=True),
    "[2, 1, 3]": lambda x: functional.avg_pool3d(x, (2, 1, 3), 2, ceil_mode=True),
    "NdPooling": lambda x: functional.max_pool3d(x, 2, (1, 2, 2)),
    "NdConvolution": lambda x, *blobs: functional.conv3d(x, *blobs, padding=(1, 0, 1)),
    "ConvolutionDepthwise": lambda x, *blobs: functional.conv2d(x, *blobs, groups=4),
    "DepthwiseConvolution": lambda x, *blobs: functional.conv2d(x, *blobs, groups=4),
    "Permute": lambda x: x.permute(0, 2, 1, 3),
    "Normalize": lambda x, scale: _normalized(x, (1, 2, 3)) * scale,
    "across_spatial": lambda x, scale: _normalized(x, 1) * scale[:, None, None],
    "zoom_factor": _corners(size=(19, 16)),
    "shrink_factor": _corners(size=(4, 3)),
    "width: 11": _corners(size=(5, 11)),
    '"like"': _corners(size=(9, 4)),
    "scale: 3": lambda x: x.repeat_interleave(3, 2).repeat_interleave(3, 3),
    "pad_out_h": _unpooled,
    '"BN"': lambda x, scale, shift: functional.batch_norm(x, None, None, training=True, eps=1e-9) * scale + shift,
    "INFERENCE": lambda x, scale, shift: x * scale + shift,
    "frozen": lambda x, scale, shift, mean, variance: (x - mean.data) / (variance.data + 1e-5).sqrt() * scale + shift,
    "ShuffleChannel": lambda x: x[:, [0, 3, 1, 4, 2, 5]],
    "Axpy": lambda factor, x, z: factor * x + z,
    "ROIPooling": _regions,
    '"weight"': _weighted,
}


@pytest.mark.parametrize("word", DEFINITIONS)
def test_a_forks_layer_follows_its_definition(word):
    case = next(case for case in FORK_CASES.values() if word in case.layers)
    net, arrays = opened(case), case.arrays()
    blobs = [*(net.blobs[name] for name in arrays), *net.params.get("y", [])]
    result = net.forward(**arrays)["y"]
    tensors = [torch.tensor(blob.data, requires_grad=True) for blob in blobs]
    expected = DEFINITIONS[word](*tensors)
    np.testing.assert_allclose(result, expected.detach(), rtol=1e-4, atol=1e-5)
    seed = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0))
    net.backward(y=seed.numpy())
    for name, blob, gradient in zip(
        [*arrays, *"abcd"], blobs, torch.autograd.grad(expected, tensors, seed, materialize_grads=True), strict=False
    ):
        np.testing.assert_allclose(blob.diff, gradient * (name != "weight"), rtol=1e-4, atol=1e-4)


def test_prior_boxes_and_detections():
    text = layer(
        "PriorBox", "min_size: 10 aspect_ratio: 4 flip: false variance: [0.1, 0.1, 0.2, 0.2]", "x image", "priors"
    )
    settings = "num_classes: 2 code_type: CENTER_SIZE keep_top_k: 3 confidence_threshold: 0.2"
    text += layer("DetectionOutput", settings + " nms_param { nms_threshold: 0.3 }", "shifts scores priors")
    net = opened(Case(text, {"x": (1, 1, 1, 2), "image": (1, 3, 20, 40), "shifts": (1, 16), "scores": (1, 8)}))
    net.blobs["shifts"].data[0, 8] = 1
    found = net.forward(["priors"], scores=[[0, 0.8, 0, 0.5, 0, 0.9, 0, 0.1]])
    corners = np.array([[5, 5, 15, 15], [0, 7.5, 20, 12.5], [25, 5, 35, 15], [20, 7.5, 40, 12.5]]) / [40, 20, 40, 20]
    np.testing.assert_allclose(found["priors"][0], [corners.ravel(), [0.1, 0.1, 0.2, 0.2] * 4], rtol=1e-6)
    # The second box overlaps the first by a third, and the fourth is too weak.
    rows = [[0, 1, 0.9, *(corners[2] + [0.025, 0, 0.025, 0])], [0, 1, 0.8, *corners[0]]]
    np.testing.assert_allclose(found["y"][0, 0], rows, rtol=1e-5)
    inputs = {name: net.blobs[name].data for name in net.inputs}
    padded = netwright.load("case/net.prototxt", threads=1).run(inputs)["y"]
    np.testing.assert_allclose(padded[0, 0], [*rows, [0] * 7], rtol=1e-5)
    assert net.forward(scores=np.zeros((1, 8)))["y"].tolist() == [[[[0, *[-1] * 6]]]]


def test_stochastic_pooling_draws_in_proportion():
    net = opened(one("Pooling", "pool: STOCHASTIC kernel_size: 2 stride: 2", phase=0, x=(1, 1, 200, 200)))
    drawn = net.forward(x=np.tile([[1, 2], [3, 4]], (1, 1, 100, 100)))["y"]
    np.testing.assert_allclose(np.bincount(drawn.astype(int).ravel()) / drawn.size, [0, 0.1, 0.2, 0.3, 0.4], atol=0.02)


@pytest.mark.parametrize("channels", [8, 10, 16, 20])
def test_channels_that_are_widened_for_the_runtime_give_the_same(channels):
    text = (
        convolution("x", "a", channels)
        + layer("BatchNorm", "", "a", "a", "norm")
        + layer("Scale", "bias_term: true", "a", "a", "scale")
        + layer("PReLU", "", "a", "a", "slope")
        + convolution("a", "b", channels, f"kernel_size: 3 pad: 1 group: {channels}")
        + layer("PReLU", "channel_shared: true", "b", "b", "one_slope")
        + layer("Eltwise", "coeff: [2, -1]", "a b", "sum")
        + layer("Sigmoid", "", "sum", "sum", "squash")
        + layer("Pooling", "kernel_size: 3 stride: 2", "sum", "pooled")
        + convolution("pooled", "c", 9, "kernel_size: 1 bias_term: false")
        + convolution("c", "d", 12)
        + layer("Softmax", "", "d")
    )
    net = opened(case := Case(text))
    net.params["slope"][0].data[...] = np.linspace(-2, 2, channels)
    net.params["d"][0].data[...] /= 20
    fused = net.forward(**case.arrays())["y"].copy()
    net.backward()
    np.testing.assert_allclose(fused, net.forward()["y"], rtol=2e-4)


@pytest.mark.parametrize("seed", range(8))
def test_an_exported_net_takes_other_sizes(cli, seed):
    case = random_net(seed)
    case.layers = case.layers[: case.layers.rindex("layer {")]
    net = opened(Case(case.layers, case.inputs))
    net.save("weights.caffemodel")
    assert cli("export case/net.prototxt --weights weights.caffemodel -o net.onnx")["status"] == 0
    x = np.random.default_rng(0).normal(size=(4, case.inputs["x"][1], 31, 26)).astype("f")
    (exported,) = onnxruntime.InferenceSession("net.onnx").run(net.outputs, {"x": x})
    net.backward()
    np.testing.assert_allclose(exported, net.forward(x=x)[net.outputs[0]], rtol=1e-3, atol=1e-4)


def test_rules_choose_the_layers():
    rules = {
        "a": "include { phase: TRAIN }",
        "b": 'include { stage: "x" stage: "y" } include { min_level: 2 }',
        "c": 'exclude { phase: TEST not_stage: "x" }',
        "d": "include { max_level: 0 }",
    }
    Path("net.prototxt").write_text(
        declared(x=IMAGE) + "".join(layer("TanH", "", "x", k, more=v) for k, v in rules.items())
    )
    for phase, stages, level, expected in [(0, [], 0, "acd"), (1, [], 2, "b"), (1, ["x"], 0, "cd"), (1, "xy", 1, "bc")]:
        assert caffe.Net("net.prototxt", phase, stages=list(stages), level=level).outputs == list(expected)
