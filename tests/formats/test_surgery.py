from dataclasses import replace

import numpy as np
import pytest
from networks import all_weights, random_network, structure

from netwright.diagnostics.findings import NetwrightError
from netwright.engines.onnx.session import Session
from netwright.formats.tesseract import surgery
from netwright.formats.tesseract.layers import ADAM, LAYER_RATES, with_bookkeeping
from netwright.formats.tesseract.lowering import lower
from netwright.formats.tesseract.naming import spec_of
from netwright.formats.tesseract.vgsl import parse_spec

SPEC = "[1,12,0,1 Ct3,3,4 Mp3,3 Lfys5 Lbx3 O1c]"


def logits(network):
    lowered, x = lower(network, None), np.random.default_rng(0).uniform(-1, 1, (1, 12, 15, 1)).astype(np.float32)
    return Session(lowered.graph, lowered.weights)([x], {"width": [15]})[0][0, 0]


def test_fresh_weights_follow_the_seed_and_keep_the_tree():
    network = parse_spec(SPEC, 7).network
    first, again, other = (surgery.initialised(network, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert structure(first) == structure(network)
    assert np.array_equal(all_weights(first), all_weights(again))
    assert not np.array_equal(all_weights(first), all_weights(other))


@pytest.mark.parametrize("top", ["O1c", "Lfys4 O1c", "Lfys4 Rx[Lfx3 O1c]", "Lfys4 LE3", "Lfys4 LS3"])
def test_new_classes_leave_the_old_ones_alone(top):
    spec = f"[1,12,0,1 Mp3,3 {top}]"
    network = random_network(spec)
    grown = surgery.with_classes(network, 10)
    assert structure(grown) == structure(parse_spec(spec, 10).network)
    # LS feeds back probabilities, of which the new classes take a share.
    steps = slice(1 if "LS" in top else None)
    before, after = logits(network)[steps], logits(grown)[steps]
    np.testing.assert_allclose(after[:, :7], before, atol=1e-5)
    np.testing.assert_allclose(after[:, 9], before.mean(axis=1), atol=1e-5)


@pytest.mark.parametrize(("index", "extent"), [(0, (12, 0, 1)), (2, (4, 0, 4)), (4, (1, 0, 6))])
def test_cutting_and_joining(index, extent):
    network = random_network(SPEC)
    bottom, below = surgery.cut(network, index, None)
    assert below == extent
    whole = surgery.joined(bottom, parse_spec("[Lfx2 O1c]", 9, below).network)
    assert whole.children[: index + 1] == network.children[: index + 1]
    assert spec_of(whole).endswith(" Lfx2 O1c9]") and logits(whole).shape[-1] == 9


@pytest.mark.parametrize("index", [-1, 5])
def test_a_cut_outside_the_model_lists_its_layers(index):
    with pytest.raises(NetwrightError, match="2 Mp3,3, 3 Lfys5"):
        surgery.cut(random_network(SPEC), index, None)


def test_a_new_top_on_a_model_without_layer_rates_gets_them_throughout():
    bottom, below = surgery.cut(random_network(SPEC).mapped(lambda layer: replace(layer, flags=ADAM)), 3, None)
    whole = with_bookkeeping(surgery.joined(bottom, parse_spec("[O1c]", 7, below).network))
    assert all(layer.flags & LAYER_RATES and len(layer.rates) == len(layer.children) for layer in whole.walk())
