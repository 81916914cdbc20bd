"""The kernel for Kaldi's LSTMs against the scan that it stands for, in float64: results and every gradient."""

import numpy as np
import pytest
import torch
from speech_toy import layer

from netwright.engines.torch import kernels, module
from netwright.engines.torch.context import Pass
from netwright.engines.torch.module import GraphModule
from netwright.formats.kaldi.initialisation import initialised
from netwright.formats.kaldi.lowering import FRAMES, lower
from netwright.formats.kaldi.proto import read_proto
from netwright.graph.streaming import carrying, streamed

pytestmark = pytest.mark.skipif(kernels.native is None, reason="the C extension is not built")
CLIPS = {
    "usual": "",
    "none": "<CellClip> 0 <DiffClip> 0",
    "tight": "<CellClip> 0.3 <DiffClip> 0.1 <CellDiffClip> 0.2",
}


@pytest.fixture(autouse=True, params=["avx2", "avx512"])
def level(request, monkeypatch):
    if kernels.LEVELS.index(request.param) > kernels.QUICKEST_LEVEL:
        pytest.skip(f"this processor lacks {request.param}")
    monkeypatch.setattr(kernels, "QUICKEST_LEVEL", kernels.LEVELS.index(request.param))


@pytest.fixture
def lowered(tmp_path):
    def lowered(kind, inputs, cells, outputs, clips="usual", as_kaldi=False):
        options = f"<CellDim> {cells} <ParamRange> {cells**-0.5} {CLIPS[clips]}"
        (tmp_path / "proto").write_text(layer(kind, inputs, outputs, options))
        return lower(initialised(read_proto(tmp_path / "proto"), np.random.default_rng(0)), as_kaldi)

    return lowered


@pytest.fixture
def scans(monkeypatch):
    """The type of the values in each scan that ran step by step."""
    types, scan = [], module._scan
    monkeypatch.setattr(module, "_scan", lambda *given: types.append(given[-1][-1].dtype) or scan(*given))
    return types


def results(graph, weights, lengths, dtype):
    """The outputs and the gradients of a sum that leaves out the padding."""
    generator, network = torch.Generator().manual_seed(0), GraphModule(graph, weights).to(dtype)
    sizes = {"batch": len(lengths), FRAMES: max(lengths)}
    shapes = (
        [sizes[size.name] if hasattr(size, "name") else size for size in shape] for shape in graph.inputs.values()
    )
    inputs = [torch.randn(shape, generator=generator).to(dtype).requires_grad_() for shape in shapes]
    counts = torch.tensor(lengths)
    y, *last = network.compute(Pass({FRAMES: counts}), *inputs)
    outputs = [y * (torch.arange(max(lengths)) < counts[:, None])[..., None]]
    outputs += [state * (counts == max(lengths))[:, None] for state in last]
    total = sum((output * torch.randn(output.shape, generator=generator)).sum() for output in outputs)
    return [each.detach().float() for each in (*outputs, *torch.autograd.grad(total, [*inputs, *network.parameters()]))]


def assert_as_the_scan(graph, weights, lengths, scans):
    ours = results(graph, weights, lengths, torch.float32)
    assert not scans
    for found, expected in zip(ours, results(graph, weights, lengths, torch.float64), strict=True):
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=2e-5 * max(1, float(expected.abs().max())))
    assert set(scans) == {torch.float64}


@pytest.mark.parametrize("kind", ["LstmProjected", "BlstmProjected"])
@pytest.mark.parametrize("lengths", [[1], [5, 9, 0, 9, 2], [3, 17] * 20], ids=len)
@pytest.mark.parametrize("sizes", [(1, 1, 2), (5, 7, 6), (24, 64, 32), (9, 210, 106)], ids=str)
def test_sizes(lowered, scans, kind, sizes, lengths):
    network = lowered(kind, *sizes)
    assert_as_the_scan(network.graph, network.weights, lengths, scans)


@pytest.mark.parametrize("as_kaldi", [False, True])
@pytest.mark.parametrize("clips", CLIPS)
def test_clipping_and_carried_states(lowered, scans, clips, as_kaldi):
    network = lowered("LstmProjected", 5, 11, 6, clips, as_kaldi)
    assert_as_the_scan(carrying(network.graph, lambda node: True), network.weights, [4, 8, 8, 1], scans)


def test_a_nan_is_not_clipped_away(lowered):
    network = lowered("LstmProjected", 3, 4, 2, "tight", as_kaldi=True)
    lstm = GraphModule(network.graph, network.weights)
    assert lstm(torch.full((1, 2, 3), torch.nan)).isnan().all()
    gradients = torch.autograd.grad((lstm(torch.ones(1, 2, 3)) * torch.nan).sum(), list(lstm.parameters()))
    assert all(gradient.isnan().any() for gradient in gradients)


def test_the_scan_runs_without_kernels_and_where_its_body_was_changed(lowered, scans, monkeypatch):
    network, x = lowered("LstmProjected", 3, 4, 2), torch.ones(2, 5, 3)
    assert not any(
        getattr(node.op, "known_as", None) for node in streamed(network.graph, network.weights, None).graph.nodes
    )
    fused = GraphModule(network.graph, network.weights)(x)
    monkeypatch.setattr(kernels, "native", None)
    torch.testing.assert_close(GraphModule(network.graph, network.weights)(x), fused)
    assert scans == [torch.float32]
