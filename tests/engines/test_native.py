"""Inference in the compiled kernels, against PyTorch in double precision."""

import math
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from image_graphs import AVX512, Sketch, with_avx512

from netwright.csrc import missing_kernels
from netwright.engines.native import bands
from netwright.engines.native.fusion import Fused, fused
from netwright.engines.native.session import KernelSession, StagedSession, copy_for_kernels
from netwright.engines.torch.context import Pass
from netwright.engines.torch.module import evaluate
from netwright.graph import ops
from netwright.graph.detection import survivors
from netwright.graph.windows import ChannelNorm, Convolve, Pool

pytestmark = pytest.mark.skipif(missing_kernels() is not None, reason="the kernels are not built")
STEPS = [
    *["convolve"] * 4, "crop", "add", "add", "multiply", "relu", "clip", "rectify", "scale", "normalise", "max_pool",
    "mean_pool", "concat", "concat", "slice", "transpose", "dense", "softmax", "local_response", "foreign",
]  # fmt: skip
SAME = Convolve((1, 1), (1, 1), (1, 1))


def noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def weights_of(graph):
    shapes = enumerate((name, parameter.shape) for name, parameter in graph.parameters.items())
    return {name: np.asarray(noise(shape, seed) / math.prod(shape[1:]) ** 0.5) for seed, (name, shape) in shapes}


def kernel_session(graph, threads=1):
    return KernelSession(fused(graph, weights_of(graph)), threads, fallback=pytest.fail)


def assert_right(graph, x, results):
    tensors = {name: torch.tensor(values).double() for name, values in weights_of(graph).items()}
    wanted = evaluate(graph, Pass(), tensors, [torch.tensor(x).double()])
    for ours, theirs in zip(results, wanted, strict=True):
        assert ours.flags.c_contiguous and ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5 * (1 + float(theirs.abs().max())))


def residual_net(shape=(1, 3, 9, 9)):
    sketch = Sketch(shape=shape)
    first = sketch.relu(sketch.node(SAME, "x", sketch.parameter((20, 3, 3, 3))))
    second = sketch.node(SAME, first, sketch.parameter((20, 20, 3, 3)))
    variance = sketch.node(ops.Elementwise("abs"), sketch.parameter((20,)))
    second = sketch.node(ChannelNorm(0.1), second, sketch.parameter((20,)), variance)
    return sketch.graph(sketch.relu(sketch.node(ops.Elementwise("add"), second, first)))


@settings(max_examples=400)
@given(st.data(), st.integers(1, 3), AVX512)
def test_random_graphs(data, threads, avx512):
    graph = Sketch(data).grown(STEPS, most=10)
    assume(graph.inputs)
    with with_avx512(avx512):
        session = kernel_session(graph, threads)
        for seed, copy in enumerate([copy_for_kernels, np.copy]):
            x = noise(graph.inputs["x"], seed)
            assert_right(graph, x, session([copy(x)]))


def assert_same_in_bands(graph, threads):
    assume(graph.inputs)
    x = noise(graph.inputs["x"])
    with mock.patch.object(bands, "CACHED_FLOATS", math.inf):
        whole = kernel_session(graph)([x])
    with mock.patch.object(bands, "CACHED_FLOATS", 0):
        banded = kernel_session(graph, threads)([copy_for_kernels(x)])
    for ours, wanted in zip(banded, whole, strict=True):
        np.testing.assert_array_equal(ours, wanted)


@settings(max_examples=100)
@given(st.data(), st.integers(1, 3), AVX512)
def test_bands_change_no_random_graph(data, threads, avx512):
    with with_avx512(avx512):
        assert_same_in_bands(Sketch(data).grown([*["convolve"] * 5, "rectify", "add", "concat", "slice"], 8), threads)


@settings(max_examples=40)
@given(st.data(), st.integers(1, 2), st.integers(1, 30), st.sampled_from([70, 300, 1500]), st.integers(1, 3), AVX512)
def test_bands_change_no_wide_image(data, batch, height, width, threads, avx512):
    """So wide that only a few lines are held at a time. The last layer adds, and writes into a concatenation."""
    sketch, y, channels = Sketch(shape=(batch, 3, height, width)), "x", 3
    with mock.patch("image_graphs._MOST_VALUES", math.inf):
        for _ in range(data.draw(st.integers(1, 4))):
            size, stride, dilation = (data.draw(st.integers(1, most)) for most in (3, 3, 2))
            pad, groups = data.draw(st.integers(0, (size - 1) * dilation)), data.draw(st.sampled_from([1, channels]))
            weight = sketch.parameter((18, channels // groups, size, 3))
            y = sketch.node(Convolve((stride, 1), (pad, 1), (dilation, 1), groups), y, weight)
            channels = sketch.shapes[y][1]
        y = sketch.node(SAME, y, sketch.parameter((5, channels, 3, 3)))
        means = sketch.node(Pool("mean"), sketch.node(SAME, "x", sketch.parameter((5, 3, 3, 3))))
        beside = sketch.node(ops.Elementwise("multiply"), sketch.parameter(sketch.shapes[y]), means)
        graph = sketch.graph(sketch.node(ops.Concat(1), beside, sketch.node(ops.Elementwise("add"), beside, y)))
    with with_avx512(avx512):
        assert_same_in_bands(graph, threads)


def test_images_between_layers_in_bands_take_no_memory():
    sketch = Sketch(shape=(1, 1, 8, 8))
    wide = sketch.relu(sketch.node(SAME, "x", sketch.parameter((32, 1, 3, 3))))
    graph, x = sketch.graph(sketch.node(SAME, wide, sketch.parameter((1, 32, 3, 3)))), noise((1, 1, 200, 200))
    session = kernel_session(graph)
    tracemalloc.start()
    results = session([x])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * x.nbytes
    assert_right(graph, x, results)


@pytest.mark.parametrize("avx512", [False, True])
@pytest.mark.parametrize(
    ("shape", "weight", "groups"),
    [
        ((1, 400, 5, 5), (130, 400, 3, 3), 1),  # whose depth is taken in pieces
        ((1, 400, 5, 5), (4, 400, 3, 3), 1),
        ((1, 3, 160, 160), (2, 3, 3, 3), 1),
        ((1, 9, 1, 8000), (9, 1, 3, 3), 9),  # whose padding needs more zeros than are kept
    ],
)
def test_large_layers(shape, weight, groups, avx512):
    sketch, x = Sketch(shape=shape), noise(shape)
    graph = sketch.graph(sketch.relu(sketch.node(replace(SAME, groups=groups), "x", sketch.parameter(weight))))
    assert graph.nodes[0].op.groups == groups
    with with_avx512(avx512):
        alone, shared = (kernel_session(graph, threads)([x]) for threads in (1, 3))
    assert_right(graph, x, alone)
    np.testing.assert_array_equal(alone, shared)


@settings(max_examples=40)
@given(
    st.data(), st.tuples(st.integers(1, 2), st.sampled_from([64, 72]), st.integers(1, 19), st.integers(1, 19)), AVX512
)
def test_winograds_way(data, shape, avx512):
    sketch, filters = Sketch(data, shape), data.draw(st.sampled_from([32, 40, 136]))
    blobs = sketch.parameter((filters, shape[1], 3, 3)), sketch.parameter((filters,))
    y = sketch.node(replace(SAME, pads=sketch.sizes(0, 2)), "x", *blobs)
    for step in ("crop", "normalise", "add", "rectify", "clip", "concat"):
        y = getattr(sketch, step)(y) if data.draw(st.booleans()) else y
    graph, x = sketch.graph(sketch.relu(y)), noise(shape)
    with with_avx512(avx512):
        assert_right(graph, x, kernel_session(graph, data.draw(st.integers(1, 3)))([x]))


def test_a_residual_block_is_two_passes():
    graph = residual_net()
    assert [type(node.op) for node in fused(graph, weights_of(graph)).nodes] == [Fused, Fused]


def test_threads_share_a_session_at_changing_sizes():
    graph = residual_net()
    session, inputs = (
        kernel_session(graph),
        [noise((1 + n % 2, 3, 1 + n * 7 % 30, 1 + n * 11 % 30), n) for n in range(40)],
    )
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session([x]), inputs))
    for x, found in zip(inputs, results, strict=True):
        assert_right(graph, x, found)


def test_an_input_may_lie_in_any_order():
    graph, x = residual_net(), noise((1, 9, 18, 3)).transpose(0, 3, 1, 2)[..., ::-2]
    assert_right(graph, x.copy(), kernel_session(graph)([x]))


def test_a_sum_that_broadcasts_only_at_another_size_goes_to_the_library():
    sketch = Sketch(shape=(1, 3, 1, 1))
    y = sketch.node(SAME, "x", sketch.parameter((3, 3, 3, 3)))
    graph = sketch.graph(sketch.node(ops.Elementwise("add"), y, sketch.node(Pool("mean"), "x")))
    session = StagedSession(graph, weights_of(graph), 1)
    for x in (noise((1, 3, 1, 1)), noise((1, 3, 4, 5))):
        assert_right(graph, x, session({"x": x}))


def test_a_nan_passes_through():
    x = noise((1, 3, 9, 9))
    x[0, 0, 0, 0] = np.nan
    (y,) = kernel_session(residual_net())([x])
    assert np.isnan(y[..., :3, :3]).all() and np.isfinite(y[..., 3:, :]).all()


def test_without_the_kernels(monkeypatch):
    monkeypatch.setenv("NETWRIGHT_NO_KERNELS", "1")
    graph, x = residual_net(), noise((2, 3, 5, 6))
    assert_right(graph, x, StagedSession(graph, weights_of(graph), 1)({"x": x}))


@settings(max_examples=100)
@given(
    st.integers(0, 60), st.sampled_from([0.0, 0.3, 0.5, 0.8]), st.sampled_from([None, 0, 5]), st.sampled_from([1, 0.9])
)
def test_suppression_is_that_of_numpy(count, overlap, most, eta):
    """Among the boxes are some that are equal, empty, inside out or not finite."""
    random = np.random.default_rng(count)
    corners = random.integers(0, 5, (count, 2))
    boxes = np.hstack([corners, corners + random.integers(-1, 6, (count, 2))]).astype(np.float32)
    boxes[3::11, count % 4] = np.nan if count % 3 else np.inf
    with mock.patch.dict(os.environ, NETWRIGHT_NO_KERNELS="1"):
        wanted = survivors(boxes, overlap, most, eta)
    assert survivors(boxes, overlap, most, eta) == wanted
