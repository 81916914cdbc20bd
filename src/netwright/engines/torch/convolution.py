"""Convolution of small images and volumes in the compiled kernels.

PyTorch's CPU library generates code for every new size, which takes longer than such a convolution itself.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from netwright.csrc import images
from netwright.engines.torch import kernels
from netwright.engines.torch.fusion import Block, Chain
from netwright.graph.ops import ShapeProblem
from netwright.graph.sizes import known

Sizes = tuple[int, ...]

# Above this many multiplications for each thread, the library's set-up pays.
_MOST_WORK = 200_000_000
_MOST_POOLED = 500_000  # values for each thread, above which the library's own threads pay
_LANES, _FLOAT_BYTES, _LINE_BYTES = 8, 4, 64
_TEAM = ContextVar("team", default=1)
LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}
# The number of a value that a block does not have. Lists of addresses end in a null pointer.
_NONE = -1


@dataclass(frozen=True, slots=True)
class _Step:
    """A block of conv_block.h, and the numbers of its values."""

    block: bytes
    x: int
    addend: int
    weight: int
    bias: int
    y: int
    winners: int


@dataclass(frozen=True)
class Plan:
    """The values are the chain's, and then the pools' winners. All but inputs and results lie in one workspace.

    `layouts` has None for an input that only lends its sizes. `offsets` are in bytes, and end with the total.
    """

    chain: Chain
    steps: list[_Step]
    shapes: list[Sizes]
    layouts: list[torch.memory_format | None]
    offsets: list[int]

    def addresses(self, workspace: int) -> list[int]:
        """Those of the inputs and results are still to be put in."""
        return [workspace + offset for offset in self.offsets[:-1]] + [0]

    def forward(self, at: list[int]) -> None:
        for step in self.steps:
            arrays = at[step.x], at[step.addend], at[step.weight], at[step.bias], at[step.y], at[step.winners]
            kernels.native.block_forward(step.block, *arrays)

    def backward(self, at: list[int], d_at: list[int], written: set[int], d_inputs: Mapping[int, Tensor]) -> None:
        """From the gradients that are `written`, to which it adds the others. An input that needs none is at 0.

        `d_inputs` must have the gradients of weights that several blocks share.
        """
        for step in self.steps:
            if not (d_at[step.weight] or d_at[step.x] or d_at[step.addend] or d_at[step.bias]):
                d_at[step.y] = 0
        for step in reversed(self.steps):
            if not (d_at[step.y] and step.y in written):
                continue
            # The kernel replaces the gradients of weights, so a shared one's is set aside meanwhile.
            shared = {n: d_inputs[n].clone() for n in (step.weight, step.bias) if n in written and n in d_inputs}
            arrays = at[step.x], at[step.weight], at[step.y], at[step.winners], d_at[step.y]
            gradients = d_at[step.x], d_at[step.addend], d_at[step.weight], d_at[step.bias]
            adds = step.x in written or step.x == step.addend, step.addend in written
            kernels.native.block_backward(step.block, *arrays, *gradients, *map(int, adds))
            written.update((step.x, step.addend, step.weight, step.bias))
            for number, earlier in shared.items():
                d_inputs[number].add_(earlier)

    def reads_every_block(self, results: Sequence[int]) -> bool:
        """A block that only lends its sizes gets no gradient."""
        read = {*results, *(number for step in self.steps for number in (step.x, step.addend))}
        return all(step.y in read for step in self.steps)


def convolve_if_small(chain: Chain, *inputs: Tensor) -> tuple[Tensor, ...] | None:
    if not kernels.accept(*inputs):
        return None
    return _Convolutions.apply(plan, *inputs) if (plan := plan_for(chain, inputs)) else None


def plan_for(chain: Chain, inputs: Sequence[Tensor]) -> Plan | None:
    return _plan(chain, _TEAM.get(), *[x.shape for x in inputs])


@contextmanager
def kernel_threads(count: int) -> Iterator[None]:
    """For while PyTorch has only one, since its own would compete with them."""
    token = _TEAM.set(count)
    try:
        yield
    finally:
        _TEAM.reset(token)


@lru_cache(1024)
def _plan(chain: Chain, threads: int, *inputs: Sizes) -> Plan | None:
    """None unless every block is small."""
    shapes, steps, winners = [tuple(shape) for shape in inputs], [], list[Sizes]()
    first_winners = len(inputs) + len(chain.blocks)
    layouts: dict[int, torch.memory_format] = {}
    for block, sources in zip(chain.blocks, chain.sources, strict=True):
        x, operands = sources[0], [shapes[number] for number in sources]
        if not _is_small(block, threads, *operands):
            return None  # which also leaves what does not fit for the library to report
        weight, bias = sources[1] if block.convolve else _NONE, sources[2] if block.has_bias else _NONE
        addend, layout = sources[-1] if block.adds else _NONE, LAYOUTS[len(shapes[x])]
        needed = {addend: layout, x: layout}
        for number, wanted in (*needed.items(), (weight, torch.contiguous_format), (bias, torch.contiguous_format)):
            if number != _NONE and layouts.setdefault(number, wanted) != wanted:
                return None
        if weight >= len(inputs):
            return None  # it would have its channels last
        shapes.append(known(block.shapes(*operands)[0]))
        pooled = first_winners + len(winners) if block.pool else _NONE
        winners += shapes[-1:] if block.pool else []
        settings = _settings(block, threads, *operands)
        steps.append(_Step(settings, x, addend, weight, bias, len(shapes) - 1, pooled))
    offsets = [0]
    for number, shape in enumerate(shapes + winners):
        size = 0 if number < len(inputs) or number in chain.results else math.prod(shape) * _FLOAT_BYTES
        offsets.append(offsets[-1] + size + -size % _LINE_BYTES)
    return Plan(chain, steps, shapes, [layouts.get(number) for number in range(len(inputs))], offsets)


def _is_small(block: Block, threads: int, x: Sizes, *others: Sizes) -> bool:
    op = block.convolve
    if len(x) not in LAYOUTS or not min(x):
        return False
    if op and (len(x) != len(others[0]) or x[1] != (others[0][0] if op.transposed else others[0][1] * op.groups)):
        return False
    if block.crop and len(others[1 + block.has_bias]) != len(x):
        return False
    try:
        y = known(block.before_pool(x, *others))
        block.shapes(x, *others)
    except ShapeProblem:
        return False
    if not op:
        return math.prod(x) <= _MOST_POOLED * threads
    if not min(y) or (block.has_bias and others[1] != y[1:2]) or not _geometry(block, others[0]).fits(x, y):
        return False
    # The idle lanes of vectors count too.
    large, small = (y, x) if op.transposed else (x, y)
    lanes = math.prod(max(count // op.groups, _LANES) for count in (x[1], y[1])) * op.groups
    return lanes * x[0] * max(math.prod((*small[2:], *others[0][2:])), math.prod(large[2:])) <= _MOST_WORK * threads


def _geometry(block: Block, weight: Sizes) -> images.Geometry:
    assert block.convolve
    op, offsets = block.convolve, block.crop.offsets if block.crop else ()
    return images.Geometry(weight[2:], op.strides, op.pads, op.dilations).cropped(offsets, op.transposed)


def _settings(block: Block, threads: int, x: Sizes, *others: Sizes) -> bytes:
    op, pool = block.convolve, block.pool
    convolved, y = known(block.before_pool(x, *others)), known(block.shapes(x, *others)[0])
    geometry, groups = (_geometry(block, others[0]), op.groups) if op else (images.Geometry(), 1)
    convolution = images.convolution(x, convolved, geometry, groups, bool(op and op.transposed))
    window = images.Geometry(pool.window, pool.strides, pool.pads) if pool else images.Geometry()
    return kernels.native.block(convolution, images.pooling(convolved, y, window), bool(op), block.rectifies, threads)


def _new(shape: Sizes, layout: torch.memory_format | None) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=layout)


class _Convolutions(torch.autograd.Function):
    """One function for a whole chain, since each costs as much as a small convolution does. So does a tensor."""

    @staticmethod
    def forward(ctx: Any, plan: Plan, *given: Tensor) -> tuple[Tensor, ...]:
        pairs = zip(given, plan.layouts, strict=True)
        inputs = [x if layout is None else x.contiguous(memory_format=layout) for x, layout in pairs]
        results = [_new(plan.shapes[number], LAYOUTS[len(plan.shapes[number])]) for number in plan.chain.results]
        workspace = _new((plan.offsets[-1] // _FLOAT_BYTES,), None)
        plan.forward(_addresses(plan, workspace, *inputs, *results))
        ctx.plan = plan
        ctx.save_for_backward(workspace, *inputs, *results)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *d_results: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("for gradients of gradients, set NETWRIGHT_NO_KERNELS=1")
        plan, (workspace, *saved) = ctx.plan, ctx.saved_tensors
        wanted = zip(ctx.needs_input_grad[1:], plan.layouts, strict=True)
        d_inputs = {
            number: _new(plan.shapes[number], layout)
            for number, (wants, layout) in enumerate(wanted)
            if wants and layout is not None
        }
        found = [d_inputs.get(number) for number in range(len(plan.layouts))]
        # The blocks that read a result add to its gradient, which is not ours to change.
        copied = [
            (d.clone if number in plan.chain.read_inside else d.contiguous)(memory_format=LAYOUTS[d.ndim])
            for number, d in zip(plan.chain.results, d_results, strict=True)
        ]
        d_workspace, written = torch.empty_like(workspace), set(plan.chain.results)
        at, d_at = _addresses(plan, workspace, *saved), _addresses(plan, d_workspace, *found, *copied)
        plan.backward(at, d_at, written, d_inputs)
        for number in d_inputs.keys() - written:
            d_inputs[number].zero_()
        return None, *found


def _addresses(plan: Plan, workspace: Tensor, *inputs_and_results: Tensor | None) -> list[int]:
    addresses = plan.addresses(workspace.data_ptr())
    for number, tensor in zip((*range(len(plan.layouts)), *plan.chain.results), inputs_and_results, strict=True):
        addresses[number] = 0 if tensor is None else tensor.data_ptr()
    return addresses
