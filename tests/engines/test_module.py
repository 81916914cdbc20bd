import numpy as np
import pytest
import torch
from networks import random_network

from netwright.engines.torch.context import Pass
from netwright.engines.torch.module import GraphModule
from netwright.formats.tesseract.lowering import lower
from netwright.graph.normalisation import normalised
from netwright.graph.ops import MaxPool
from netwright.graph.rewrites import pool_before_activation

LENGTHS = {"height": [8, 5], "width": [11, 20]}


def lowered(spec="[1,0,0,1 Ct3,3,4 Mp2,2 Lfys5 Lbx3 O1c]", **options):
    return lower(random_network(spec), None, **options)


def images(height=8, width=20, seed=0):
    return torch.randn(2, height, width, 1, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("activation", "tsrpn")
def test_pooling_first_changes_nothing(activation):
    net = lowered(f"[1,0,0,1 C{activation}1,1,4 Mp2,2 O2c]", int8=True)
    rewritten = pool_before_activation(net.graph)
    assert isinstance(rewritten.nodes[2].op, MaxPool)
    torch.testing.assert_close(*(GraphModule(graph, net.weights)(images()) for graph in (net.graph, rewritten)))


@pytest.mark.parametrize("layers", ["Cm1,1,4 Mp2,2", "Ct1,1,4 (Mp2,2 S2,2)"])
def test_pooling_does_not_pass_a_softmax_or_a_shared_result(layers):
    graph = lowered(f"[1,0,0,1 {layers} O2c]").graph
    assert pool_before_activation(graph) == graph


def test_normalisation_starts_as_the_identity_and_folds_exactly(either_path):
    net = lowered()
    norm = normalised(net.graph, net.weights, lambda node: True)
    module, plain = GraphModule(norm.graph, norm.weights), GraphModule(net.graph, net.weights).eval()
    before = plain(images(), **LENGTHS)
    torch.testing.assert_close(module.eval()(images(), **LENGTHS), before, atol=1e-4, rtol=0)

    for seed in range(5):
        module.train()(images(seed=seed), **LENGTHS)
    plain.set_weights(norm.fold(module.weights()))
    after = plain(images(), **LENGTHS)
    torch.testing.assert_close(module.eval()(images(), **LENGTHS), after, atol=1e-4, rtol=0)
    assert not torch.allclose(before, after, atol=0.01)


def test_statistics_ignore_padding_and_leave_the_module_alone(either_path):
    net = lowered("[1,0,0,1 Mp2,2 Lfys5 Lbx3 O1c]")
    norm = normalised(net.graph, net.weights, lambda node: True)
    module, padded = GraphModule(norm.graph, norm.weights), 50 * images(12, 30)
    for index, (height, width) in enumerate(zip(*LENGTHS.values(), strict=True)):
        padded[index, :height, :width] = images()[index, :height, :width]
    runs = [Pass({name: torch.tensor(each) for name, each in LENGTHS.items()}, training=True) for _ in range(2)]
    for run, x in zip(runs, (images(), padded), strict=True):
        module.compute(run, x)
    assert runs[0].statistics
    torch.testing.assert_close(runs[0].statistics, runs[1].statistics)
    np.testing.assert_equal(module.weights(), norm.weights)


def test_training_noise_follows_the_generator():
    net = lowered()
    module = GraphModule(net.graph, net.weights)
    runs = [Pass(training=True, generator=torch.Generator().manual_seed(seed)) for seed in (1, 1, 2)]
    first, again, other = (module.compute(run, images())[0] for run in runs)
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_no_gradient_passes_through_feedback():
    net = lowered("[1,1,0,4 LS3]")
    module = GraphModule(net.graph, net.weights)
    module(torch.ones(1, 1, 2, 4))[0, 0, 1, 0].backward()
    assert module.layer1_0_bias.grad.tolist() == [1, 0, 0, 0, 0, 0, 0]


def test_a_misspelt_length_is_refused():
    net = lowered()
    with pytest.raises(TypeError, match="widths"):
        GraphModule(net.graph, net.weights)(images(), widths=[3, 4])
