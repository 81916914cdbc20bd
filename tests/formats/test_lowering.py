import numpy as np
import pytest
from networks import random_network

from netwright.diagnostics.findings import NetwrightError
from netwright.engines.onnx.session import Session
from netwright.formats.tesseract.layers import group
from netwright.formats.tesseract.lowering import lower
from netwright.graph.sizes import describe


def logits(network, image, **options):
    lowered = lower(network, None, **options)
    return Session(lowered.graph, lowered.weights)([image[None]], {"width": [image.shape[1]]})[0][0]


def image(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("spec", "shape", "ragged"),
    [
        ("[1,36,0,1 Ct3,3,4 Mp3,3 Lfys4 Lbx4 O1c]", "batch x 1 x width/3 x 7", ("width",)),
        ("[1,0,0,1 Mp2,3 S2,2 O2c]", "batch x height/4 x width/6 x 7", ("height", "width")),
        ("[1,9,20,1 Mp2,3 O0c]", "batch x 1 x 1 x 7", ()),
        ("[1,9,0,1 Lfx2 [Ct3,3,4 O2c]]", "batch x 9 x width x 7", ("width",)),
    ],
)
def test_shapes(spec, shape, ragged):
    graph = lower(random_network(spec), None).graph
    assert (describe(graph.shapes[graph.outputs[0]]), graph.ragged) == (shape, ragged)


def test_a_window_is_stored_with_x_outermost():
    network, x = random_network("[1,3,0,3 Cl3,5,2]"), image(3, 5, 3)
    expected = network.last.matrices[0].values() @ np.append(x.transpose(1, 0, 2), 1)
    np.testing.assert_allclose(logits(network, x)[1, 2], expected, atol=1e-5)


def test_a_transposed_group_swaps_the_axes_of_all_its_layers():
    plain, x = random_network("[1,9,9,3 Ct3,1,2 Mp1,2 S3,1 Lrx2]"), image(9, 9, 3)
    first, *rest = plain.children
    turned = group("Series", "", first, group("XYTranspose", "", group("Series", "", *rest)))
    # Only the middle one of the three blocks sees no noise.
    np.testing.assert_allclose(logits(turned, x.transpose(1, 0, 2).copy())[:, 1], logits(plain, x)[1], atol=1e-5)


def test_int8_networks_saturate():
    network, x = random_network("[1,2,0,1 Cl1,1,4]"), 9 * image(2, 5, 1)
    assert np.abs(logits(network, x)).max() > 1
    np.testing.assert_allclose(logits(network, x, int8=True), logits(network, x.clip(-1, 1)).clip(-1, 1), atol=1e-6)


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("[1,0,0,1 ^(Mp1,2 Mp1,3) O2c]", "different sizes"),
        ("[1,0,0,1 Mp7,1 ^Mp7,1 O2c]", "height is divided by 49"),
        ("[1,8,0,1 ^Mp1,999999999 Mp1,999999999 Mp1,999999999 O1c]", "width is divided"),
    ],
)
def test_shapes_that_cannot_work_name_their_layer(marked, words):
    with pytest.raises(NetwrightError, match=f"column {marked.index('^') + 1}: .*{words}"):
        lower(random_network(marked.replace("^", "")), None)


@pytest.mark.parametrize(
    ("order", "words"), [((1, 2), "start with an input"), ((0, 2), "takes 4 features"), ((0, 3), "Convolve layer")]
)
def test_trees_that_no_spec_builds_are_refused(order, words):
    layers = random_network("[1,8,0,1 Ct3,3,4 O2c]").children
    layers += layers[1].children
    with pytest.raises(NetwrightError, match=words):
        lower(group("Series", "", *(layers[index] for index in order)), None)
