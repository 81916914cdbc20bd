"""Every primitive gives the same on every engine, for a sample alone and in a padded batch."""

from dataclasses import replace
from functools import cache
from typing import get_args, get_type_hints

import numpy as np
import onnx
import pytest
import torch
from networks import random_network

from netwright.engines.native.session import StagedSession
from netwright.engines.onnx import primitives as onnx_primitives
from netwright.engines.onnx.emission import to_onnx
from netwright.engines.onnx.session import Session
from netwright.engines.torch import kernels
from netwright.engines.torch import primitives as torch_primitives
from netwright.engines.torch.module import GraphModule
from netwright.engines.torch.session import DeviceSession
from netwright.formats.tesseract.lowering import lower
from netwright.graph import axes, ops, windows
from netwright.graph.builder import Builder
from netwright.graph.hosting import Host
from netwright.graph.model import Scan
from netwright.graph.sizes import Free, resolved

DEPTH = 3
LENGTHS = {"height": [7, 4, 6], "width": [9, 67, 5]}  # 67 is past the period of the noise


def drawn(build, *shape, low=-1):
    number = len(build.weights)
    return build.parameter(f"p{number}", np.random.default_rng(number).uniform(low, 1, shape))


def simple(op, *shapes):
    return lambda build, x: build.add(op, x, *(drawn(build, *shape) for shape in shapes))


def lstm(axis, reverse, last_only):
    return simple(ops.Lstm(axis, reverse, last_only), (20, DEPTH), (20, 5), (20,))


def chain(first, second):
    return lambda build, x: second(build, first(build, x))


def along_rows(case):
    """For an operation on (batch, time, features): the rows of the first column are its frames."""
    return chain(chain(simple(ops.Slice(2, 0, 1)), simple(ops.Reshape(2, (DEPTH,)))), chain(case, as_column))


def as_column(build, x):
    return build.add(ops.Reshape(2, (1, build.shapes[x][-1])), x)


def running_sum(build, x):
    def cell(body, states, slices):
        return [body.add(ops.Elementwise("add"), *states, *slices)] * 2

    return build.scan(2, cell, [DEPTH], x)[0]


def lstm_state(index):
    def case(build, x):
        weights = (drawn(build, *shape) for shape in ((20, DEPTH), (20, 5), (20,)))
        return build.add_many(ops.Lstm(1, with_state=True), x, *weights)[index]

    return along_rows(case)


def lstm_cell(index):
    return lambda build, x: build.add_many(ops.LstmCell(), CASES["gates"](build, x), x)[index]


def attend(build, x):
    return build.add_many(ops.Attend(), x, build.add(ops.Elementwise("exp"), x), x)[0]


def attending_scan(build, x):
    def cell(body, states, inputs):
        whole, query = inputs
        return [body.add_many(ops.Attend(), whole, whole, body.add(ops.Elementwise("add"), query, *states))[0]] * 2

    return build.scan(1, cell, [DEPTH], x, whole=[x], ragged=LENGTHS)[0]


CONV = simple(ops.Conv(), (5, 3, 2, DEPTH), (5,))
UNARY = ("tanh", "sigmoid", "relu", "exp", "stop_gradient", "identity", "abs", "floor", "softplus")
CASES = {
    **{name: simple(ops.Elementwise(name)) for name in UNARY},
    **{name: simple(ops.Elementwise(name), (DEPTH,)) for name in ("add", "subtract", "multiply")},
    **{name: chain(simple(ops.Elementwise("exp")), simple(ops.Elementwise(name))) for name in ("log", "sqrt")},
    "power": chain(simple(ops.Elementwise("exp")), simple(ops.Elementwise("power"), (DEPTH,))),
    "divide": lambda build, x: build.add(ops.Elementwise("divide"), x, drawn(build, DEPTH, low=0.5)),
    "with_gradient_of": lambda build, x: build.add(
        ops.Elementwise("with_gradient_of"), build.add(ops.Clip(0, 1), x), x
    ),
    "clip gradient": simple(ops.ClipGradient(0.1)),
    "dropout": simple(ops.Dropout(0.3)),
    "slice": simple(ops.Slice(3, 1, None)),
    "gather": simple(ops.Gather(3, (2, 0, 0, 1))),
    "reshape": chain(simple(ops.Reshape(3, (DEPTH, 1))), simple(ops.Reshape(3, (DEPTH,)))),
    **{f"{name} of features": simple(ops.Reduce(name, 3)) for name in ("sum", "mean", "max")},
    "ragged sum": simple(ops.Reduce("sum", 2)),
    "splice": along_rows(simple(ops.Splice((-2, 0, 5, 1)))),
    "memory": along_rows(simple(ops.Memory(2, 3), (3, DEPTH), (2, DEPTH))),
    "memory, one-sided": along_rows(simple(ops.Memory(2, 1), (3, DEPTH))),
    "linear without bias": simple(ops.Linear(), (5, DEPTH)),
    "where_less": simple(ops.Elementwise("where_less"), *[(DEPTH,)] * 3),
    "clip": simple(ops.Clip(-0.5, 0.25)),
    "softmax": simple(ops.Softmax(3)),
    "hardmax": simple(ops.Hardmax(3)),
    "hardmax of ties": chain(simple(ops.Clip(0, 0.1)), simple(ops.Hardmax(3))),
    **{f"flip {axis}": simple(ops.Flip(axis)) for axis in (1, 2, 3)},
    "flip after pooling": chain(simple(ops.MaxPool((2, 2))), simple(ops.Flip(2))),
    "concat": lambda build, x: build.add(ops.Concat(3), x, build.add(ops.Clip(0, 1), x)),
    "linear": simple(ops.Linear(), (5, DEPTH), (5,)),
    "noise": simple(ops.NoisePad((0, 1, 2, 0))),
    "conv": CONV,
    "fused conv and pool": chain(CONV, simple(ops.MaxPool((2, 3)))),
    "pool": simple(ops.MaxPool((3, 2))),
    "fold": simple(ops.Fold((1, 2), (2, 3))),
    "fold, x outermost": simple(ops.Fold((2, 1), (2, 3))),
    **{
        f"lstm {axis}{' reverse' * reverse}{' last' * last}": lstm(axis, reverse, last)
        for axis in (1, 2)
        for reverse in (False, True)
        for last in (False, True)
    },
    "standardize": lambda build, x: build.add(ops.Standardize(0.01), x, drawn(build, 3), drawn(build, 3, low=0.5)),
    "scan": running_sum,
    "log softmax": simple(ops.Softmax(3, log=True)),
    "gates": simple(ops.Linear(), (4 * DEPTH, DEPTH)),
    **{f"lstm cell, result {index}": lstm_cell(index) for index in range(2)},
    **{f"lstm with state, result {index}": lstm_state(index) for index in range(3)},
    "attend": along_rows(attend),
    "attending scan": along_rows(attending_scan),
}
SPECS = [
    "[1,0,0,3 Ct3,3,4 Mp2,2 Lbys3 Lfx4 Lrx4 O1c]",
    "[1,0,0,3 (Cr5,3,2 Ry[Cs3,1,2 Lfy2]) S2,2 Rx[Lbx2 Cm1,1,3] O2c]",
    "[1,0,0,3 Mp1,4 L2xy2 Lfys3 LS3]",
    "[1,0,0,3 Mp1,4 L2yx2 Lrys3 LE3]",
]
NAMES = [*CASES, *SPECS]


class Doubling:
    def forward(self, inputs):
        return [2 * inputs[0]]

    def backward(self, inputs, gradients, wanted):
        return [2 * gradients[0]]


def fixed(build, *values):
    return build.add(axes.Constant(values, (len(values),)))


def pool(function, window=(), strides=(), pads=(0, 0), overhang=(0, 0)):
    return simple(windows.Pool(function, window, strides, pads, overhang) if window else windows.Pool(function))


def with_volume(case):
    return chain(simple(axes.View((axes.Span(0, 1), 1, *axes.kept(1, 4)))), case)


def cross_entropy(build, x):
    scores = build.add(axes.View((*axes.kept(0, 2), axes.Span(2, 4))), x)
    _, labels = build.add_many(axes.Largest(1, 1), build.add(ops.Elementwise("abs"), scores))
    return build.add(axes.CrossEntropy(1, 2.0), scores, build.add(axes.View((axes.Span(0, 1), -1)), labels))


def unpool(build, x):
    values, places = (pool(function, (2, 2), (2, 2))(build, x) for function in ("max", "argmax"))
    return build.add(windows.Unpool((windows.Scaling(2, after=1),) * 2), values, places)


def as_like(op):
    return lambda build, x: build.add(op, x, pool("max", (3, 4), (1, 1))(build, x))


WINDOWS = {
    "plain": ((3, 2), (2, 1), (1, 0), (0, 0)),
    "overhanging": ((3, 3), (2, 2), (0, 0), (1, 1)),
    "padded and overhanging": ((3, 3), (2, 2), (1, 1), (1, 1)),
    "empty": ((1, 1), (3, 2), (0, 0), (2, 1)),
    "global": (),
}
# These take (batch, channels, height, width), at one size for the whole batch.
IMAGE_CASES = {
    "convolve": simple(windows.Convolve((2, 1), (1, 2), (1, 2)), (4, DEPTH, 3, 2), (4,)),
    "transposed": simple(windows.Convolve((2, 3), (1, 0), (1, 1), DEPTH, True), (DEPTH, 2, 4, 3)),
    "convolve a volume": with_volume(simple(windows.Convolve((1, 2, 1), (1, 1, 0), (1, 1, 1)), (2, 1, 3, 3, 2))),
    "pool a volume": with_volume(pool("mean", (2, 2, 2), (2, 2, 2), (0, 0, 0), (1, 1, 1))),
    **{f"{how} pool, {name}": pool(how, *WINDOWS[name]) for name in WINDOWS for how in ("max", "argmax", "mean")},
    "drawing pool": chain(simple(ops.Elementwise("exp")), pool("draw", *WINDOWS["overhanging"])),
    "nearest": simple(windows.Resize("nearest", (windows.Scaling(2), windows.Scaling(3)))),
    "linear, like": as_like(windows.Resize("linear")),
    "unpool": unpool,
    "region pool": lambda build, x: build.add(
        windows.RegionPool((2, 3), 0.5), x, build.add(axes.Constant((1, 0, 2, 9, 11, 0, 3, 3, 40, 5), (2, 5)))
    ),
    "channel norm": lambda build, x: build.add(windows.ChannelNorm(0.01), x, drawn(build, 3), drawn(build, 3, low=0.5)),
    **{
        f"batch's own norm, result {index}": lambda build, x, i=index: build.add_many(windows.ChannelNorm(0.01), x)[i]
        for index in range(3)
    },
    "local response": simple(windows.LocalResponse(3, 0.5, 0.75, 2.0)),
    "leaky": simple(windows.Rectify(0.1)),
    "learnt slopes": simple(windows.Rectify(), (DEPTH,)),
    "transpose": simple(axes.Transpose((0, 3, 1, 2))),
    "crop": as_like(axes.Crop((1, 2))),
    "take": lambda build, x: build.add(axes.Take(), x, fixed(build, 1, 1, 0)),
    "select": lambda build, x: build.add(
        axes.Select(), build.add(axes.Transpose((1, 0, 2, 3)), x), fixed(build, 1, 2, -1)
    ),
    "largest": lambda build, x: build.add_many(axes.Largest(3, 2), x)[1],
    "positions": simple(axes.Positions(2)),
    "count": simple(axes.Count(1, 4)),
    "total": simple(axes.Total()),
    "differs": simple(axes.Differs(0)),
    "cross entropy": cross_entropy,
    "host": chain(
        chain(simple(ops.Elementwise("tanh")), lambda build, x: build.add(Host(Doubling(), (build.shapes[x],)), x)),
        simple(ops.Elementwise("exp")),
    ),
}
IMAGE_SHAPES = [(2, DEPTH, 7, 8), (3, DEPTH, 10, 5)]


def built_for_images(name, shape=IMAGE_SHAPES[0]):
    build = Builder(None)
    graph = build.graph(IMAGE_CASES[name](build, build.input(shape, "x")))
    return replace(graph, open_axes={"x": {0: "batch", 2: "height", 3: "width"}}), build.weights


@cache
def built(name):
    if name in SPECS:
        lowered = lower(random_network(name, gain=1), None)
        return lowered.graph, lowered.weights
    build = Builder(None)
    x = build.input((Free("batch"), Free("height"), Free("width"), DEPTH))
    return build.graph(CASES[name](build, x), ragged=list(LENGTHS)), build.weights


def batch():
    """The padding is not zero, so that any leak shows."""
    return np.random.default_rng(0).normal(size=(3, 7, 67, DEPTH)).astype(np.float32)


def samples():
    for index, sizes in enumerate(zip(*LENGTHS.values(), strict=True)):
        yield index, dict(zip(LENGTHS, sizes, strict=True))


@cache
def expected(name):
    session, x = Session(*built(name)), batch()
    alone = ((x[i : i + 1, : own["height"], : own["width"]], {k: [v] for k, v in own.items()}) for i, own in samples())
    return [session([sample], lengths)[0][0] for sample, lengths in alone]


def assert_matches(name, y, tolerance=2e-5):
    graph, _ = built(name)
    for (index, sizes), alone in zip(samples(), expected(name), strict=True):
        rows, columns, _ = shape = resolved(graph.shapes[graph.outputs[0]][1:], sizes)
        assert alone.shape == shape
        np.testing.assert_allclose(y[index, :rows, :columns], alone, atol=tolerance, rtol=tolerance)


def test_the_table_covers_every_primitive():
    used = [node.op for name in CASES for _, node in built(name)[0].all_nodes()]
    used += [node.op for name in IMAGE_CASES for node in built_for_images(name)[0].nodes]
    kinds = {type(op) for op in used}
    assert kinds == {op for op in ops.Op.__subclasses__() if ".engines." not in op.__module__}  # their own fusions
    assert kinds - {Scan} == {*onnx_primitives.PRIMITIVES, Host} == set(torch_primitives.PRIMITIVES) & kinds
    functions = {op.function for op in used if isinstance(op, ops.Elementwise)}
    assert functions == set(get_args(get_type_hints(ops.Elementwise)["function"]))


@pytest.mark.parametrize("name", NAMES)
def test_onnx(name):
    onnx.checker.check_model(to_onnx(*built(name)), full_check=True)
    assert_matches(name, Session(*built(name))([batch()], LENGTHS)[0])


@pytest.mark.parametrize("name", NAMES)
def test_torch(name, either_path):
    module, x = GraphModule(*built(name)).eval(), torch.tensor(batch())
    with torch.no_grad():
        assert_matches(name, module(x, **LENGTHS).numpy())
        np.testing.assert_allclose(module(x[:1, :7, :9])[0], expected(name)[0], atol=2e-5, rtol=2e-5)


@pytest.mark.parametrize("name", IMAGE_CASES)
def test_one_graph_serves_images_of_every_size(name):
    graph, weights = built_for_images(name)
    session, module = StagedSession(graph, weights, 1), GraphModule(graph, weights).eval()
    for shape in IMAGE_SHAPES:
        x, sized = np.random.default_rng(0).normal(size=shape).astype(np.float32), built_for_images(name, shape)[0]
        (y,) = session({"x": x})
        assert y.shape == sized.shapes[sized.outputs[0]]
        np.testing.assert_allclose(module(torch.tensor(x)).detach(), y, atol=2e-5, rtol=2e-5)


@pytest.mark.skipif(kernels.native is None, reason="the C extension is not built")
@pytest.mark.parametrize("name", ["lstm with state, result 1", "lstm with state, result 2"])
def test_the_gradient_of_a_last_state_is_the_librarys(name, monkeypatch):
    def gradients():
        module = GraphModule(*built(name))
        return torch.autograd.grad(module(torch.tensor(batch()), **LENGTHS).square().sum(), list(module.parameters()))

    ours = gradients()
    monkeypatch.setattr(kernels, "native", None)
    torch.testing.assert_close(ours, gradients(), atol=1e-4, rtol=1e-4)


def test_a_gradient_passes_through_a_host_node():
    x = torch.linspace(-1, 1, 336).view(IMAGE_SHAPES[0]).requires_grad_()
    ours = torch.autograd.grad(GraphModule(*built_for_images("host"))(x).sum(), x)
    torch.testing.assert_close(ours, torch.autograd.grad((2 * x.tanh()).exp().sum(), x))


def test_a_device_session_is_called_like_the_onnx_one():
    assert_matches(SPECS[0], DeviceSession(*built(SPECS[0]), "cpu")([batch()], LENGTHS)[0])


@pytest.mark.parametrize("name", SPECS)
def test_mixed_precision_trains(name, either_path):
    module = GraphModule(*built(name)).eval()
    with torch.autocast("cpu", torch.bfloat16):
        y = module(torch.tensor(batch()), **LENGTHS).float()
    y.square().sum().backward()
    assert all(each.grad.dtype == torch.float32 and each.grad.isfinite().all() for each in module.parameters())
    assert_matches(name, y.detach().numpy(), tolerance=0.1)


@pytest.mark.parametrize("name", ["lstm 2", "lstm 1 reverse last", "scan", SPECS[2]])
def test_recurrence_keeps_full_precision(name, either_path):
    module, x = GraphModule(*built(name)), torch.tensor(batch()).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        y = module(x, **LENGTHS)
    assert y.dtype == torch.float32
    torch.testing.assert_close(y, module(x.float(), **LENGTHS))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("name", NAMES)
def test_cuda(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert_matches(name, DeviceSession(*built(name), "cuda")([batch()], LENGTHS)[0], tolerance=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("name", SPECS)
def test_cuda_gradients(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    def gradients(device):
        module = GraphModule(*built(name)).eval().to(device)
        # Only the first column is free of padding in every sample.
        module(torch.tensor(batch(), device=device), **LENGTHS)[:, 0, 0].square().sum().backward()
        return [each.grad.cpu() for each in module.parameters()]

    torch.testing.assert_close(gradients("cuda"), gradients("cpu"), atol=1e-3, rtol=1e-3)
