"""The kernel for small convolutions, against PyTorch's own in double precision."""

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from netwright.engines.torch.convolution import convolve_if_small, kernel_threads
from netwright.engines.torch.fusion import Block, Chain
from netwright.engines.torch.kernels import native
from netwright.engines.torch.primitives import PRIMITIVES
from netwright.graph.ops import ShapeProblem
from netwright.graph.windows import Convolve, Pool

pytestmark = pytest.mark.skipif(native is None, reason="the kernels are not built")
CHANNELS = st.sampled_from([1, 2, 3, 8, 9, 16, 17, 33, 48, 70])


@settings(max_examples=300)
@given(st.data(), st.sampled_from([2, 3]), CHANNELS, CHANNELS, st.integers(1, 3), st.booleans(), st.booleans())
def test_results_and_gradients(data, rank, channels, filters, groups, transposed, has_bias):
    def sizes(least, most):
        return data.draw(st.tuples(*[st.integers(least, most)] * rank))

    op = Convolve(sizes(1, 3), sizes(0, 3), sizes(1, 2), groups, transposed)
    window, strides, pads = sizes(2, 3), sizes(1, 2), sizes(0, 1)
    overhang = tuple(min(stride - 1, size - 1 - pad) for size, stride, pad in zip(window, strides, pads, strict=True))
    block = Block(
        op, data.draw(st.booleans()), data.draw(st.sampled_from([None, Pool("max", window, strides, pads, overhang)]))
    )
    leading = (channels * groups, filters) if transposed else (filters * groups, channels)
    shapes = [(data.draw(st.integers(1, 2)), channels * groups, *sizes(1, 18 // rank)), (*leading, *sizes(1, 6 - rank))]
    try:
        block.shapes(*shapes)
    except ShapeProblem:
        assume(False)
    random, shapes = torch.Generator().manual_seed(0), shapes + [(filters * groups,)] * has_bias
    chain = Chain((block,), (1 + has_bias,))
    if data.draw(st.booleans()):
        chain = Chain((block, Block(Convolve((1,) * rank, (0,) * rank, (1,) * rank))), (1 + has_bias, 1))
        shapes.append((2, filters * groups, *[1] * rank))
    # Whole numbers keep the sums exact, and make ties common.
    inputs = [torch.randint(-2, 3, shape, generator=random).float().requires_grad_() for shape in shapes]
    inputs[0].requires_grad_(data.draw(st.booleans()))
    with kernel_threads(threads := data.draw(st.integers(1, 3))):
        ours = convolve_if_small(chain, *inputs)
    assume(ours is not None)
    theirs = PRIMITIVES[Chain](chain, None, *(each.double() for each in inputs)).float()
    seed = torch.randint(-2, 3, theirs.shape, generator=random).float()
    with kernel_threads(threads):
        found = [
            [y, *torch.autograd.grad(y, [each for each in inputs if each.requires_grad], seed)] for y in (ours, theirs)
        ]
    torch.testing.assert_close(*found, rtol=1e-4, atol=5e-4)


def test_large_or_unfitting_work_is_left_to_the_library():
    op = Chain((Block(Convolve((1, 1), (1, 1), (1, 1))),), (1,))
    assert convolve_if_small(op, torch.zeros(8, 64, 64, 64), torch.zeros(64, 64, 3, 3)) is None
    assert convolve_if_small(op, torch.zeros(1, 3, 4, 4), torch.zeros(2, 4, 3, 3)) is None
    assert convolve_if_small(op, torch.zeros(1, 3, 4, 4).double(), torch.zeros(2, 3, 3, 3).double()) is None
