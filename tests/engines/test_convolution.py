"""The kernels that train small convolutional nets, against PyTorch's own operators in double precision."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from image_graphs import AVX512, CHANNELS, Sketch, with_avx512

from netwright.engines.torch.context import Pass
from netwright.engines.torch.convolution import convolve_if_small, kernel_threads
from netwright.engines.torch.fusion import Block, Chain, SummedLoss, fused
from netwright.engines.torch.kernels import native
from netwright.engines.torch.losses import pixel_loss
from netwright.engines.torch.module import evaluate
from netwright.graph import axes
from netwright.graph.ops import Elementwise
from netwright.graph.windows import Convolve

pytestmark = pytest.mark.skipif(native is None, reason="the kernels are not built")


def results_and_gradients(graph, tensors, dtype):
    tensors = {name: x.detach().to(dtype).requires_grad_(x.requires_grad) for name, x in tensors.items()}
    results = evaluate(
        graph, Pass(), {name: tensors[name] for name in graph.parameters}, [tensors[x] for x in graph.inputs]
    )
    random = torch.Generator().manual_seed(1)
    total = sum((y * torch.randint(-2, 3, y.shape, generator=random)).sum() for y in results)
    leaves = [x for x in tensors.values() if x.requires_grad]
    gradients = torch.autograd.grad(total + 0 * leaves[0].sum(), leaves, materialize_grads=True) if leaves else ()
    return [x.float() for x in (*results, *gradients)]


def assert_same_as_unfused(graph, tensors):
    ours, theirs = (
        results_and_gradients(fused(graph), tensors, torch.float32),
        results_and_gradients(graph, tensors, torch.float64),
    )
    for found, wanted in zip(ours, theirs, strict=True):
        torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-5 * (1 + float(wanted.detach().abs().max())))


def whole_numbers(graph, data):
    """They keep the sums exact, and make ties common."""
    random = torch.Generator().manual_seed(0)
    shapes = {**graph.inputs, **{name: parameter.shape for name, parameter in graph.parameters.items()}}
    return {
        name: torch.randint(-2, 3, shape, generator=random).float().requires_grad_(data.draw(st.integers(0, 3)) < 3)
        for name, shape in shapes.items()
    }


@settings(max_examples=250)
@given(st.data(), st.integers(1, 4), AVX512)
def test_one_block(data, threads, avx512):
    sketch = Sketch(data)
    x = sketch.convolve("x", large=True)
    for step in ("crop", "add", "relu", "max_pool"):
        x = getattr(sketch, step)(x) if data.draw(st.booleans()) else x
    graph = sketch.graph(x)
    with kernel_threads(threads), with_avx512(avx512):
        assert_same_as_unfused(graph, whole_numbers(graph, data))


@settings(max_examples=150)
@given(st.data(), st.integers(1, 2))
def test_chains_that_branch_and_share_weights(data, threads):
    sketch = Sketch(data)
    graph = sketch.grown(["convolve", "convolve", "convolve_again", "crop", "add", "relu", "max_pool"], most=6)
    with kernel_threads(threads):
        assert_same_as_unfused(graph, whole_numbers(graph, data))


def test_a_skip_connection_is_one_chain():
    sketch, same = Sketch(shape=(1, 3, 8, 8)), Convolve((1, 1), (1, 1), (1, 1))
    first = sketch.node(Elementwise("relu"), sketch.node(same, "x", sketch.parameter((4, 3, 3, 3))))
    second = sketch.node(axes.Crop((1, 1)), sketch.node(same, first, sketch.parameter((4, 4, 1, 1))), first)
    (node,) = fused(sketch.graph(sketch.node(Elementwise("add"), first, second))).nodes
    assert node.op.blocks == (Block(same, rectifies=True), Block(same, crop=axes.Crop((1, 1)), adds=True))


def test_large_or_unfitting_work_is_left_to_the_library():
    op = Chain((Block(Convolve((1, 1), (1, 1), (1, 1))),), ((0, 1),), (2,))
    assert convolve_if_small(op, torch.zeros(1, 3, 4, 4), torch.zeros(2, 3, 3, 3)) is not None
    assert convolve_if_small(op, torch.zeros(8, 64, 64, 64), torch.zeros(64, 64, 3, 3)) is None
    assert convolve_if_small(op, torch.zeros(1, 1, 1, 1 << 19), torch.zeros(1, 1, 1, 1)) is None
    assert convolve_if_small(op, torch.zeros(1, 3, 4, 4), torch.zeros(2, 4, 3, 3)) is None
    assert convolve_if_small(op, torch.zeros(1, 3, 4, 4).double(), torch.zeros(2, 3, 3, 3).double()) is None


@settings(max_examples=60)
@given(CHANNELS, st.integers(1, 600), st.sampled_from([None, 0, 255]), st.booleans(), st.sampled_from([1, 100]))
def test_the_summed_loss(classes, pixels, ignored, has_classes_last, scale):
    random, sketch = torch.Generator().manual_seed(0), Sketch(shape=(2, classes, pixels))
    labels = sketch.parameter((2, pixels))
    total = sketch.node(axes.Total(), sketch.node(axes.CrossEntropy(ignored, 87.0), "x", labels))
    graph = sketch.graph(
        total, sketch.node(axes.Total(), sketch.node(axes.Differs(-1 if ignored is None else ignored), labels))
    )
    assert [type(node.op) for node in fused(graph).nodes] == [SummedLoss]
    scores = torch.randn(2, pixels, classes, generator=random).mT * scale
    given = torch.randint(classes, (2, pixels), generator=random).float()
    if ignored is not None:
        given[:, ::3] = ignored
    assert_same_as_unfused(
        graph, {"x": (scores if has_classes_last else scores.contiguous()).requires_grad_(), labels: given}
    )


@pytest.mark.parametrize("label", [-1, 2, math.nan, math.inf])
def test_a_label_that_is_no_class_is_left_to_the_library(label):
    labels = torch.zeros(1, 11)
    labels[0, -1] = label
    assert pixel_loss(torch.zeros(1, 2, 11), labels, 255, 87.0) is None


@pytest.mark.parametrize("score", [math.nan, math.inf])
def test_a_score_that_is_not_finite_shows_in_the_loss(score):
    scores = torch.zeros(1, 2, 11)
    scores[0, 1, 4] = score
    assert pixel_loss(scores, torch.zeros(1, 11), None, 87.0)[0].isnan()
