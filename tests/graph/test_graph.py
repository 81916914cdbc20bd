from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import all_weights, random_network

from netwright.diagnostics.findings import NetwrightError
from netwright.formats.tesseract.lowering import lower
from netwright.graph import ops
from netwright.graph.builder import Builder
from netwright.graph.model import Origin
from netwright.graph.picture import draw
from netwright.graph.sizes import Free
from netwright.graph.summary import LayerSummary, summarise


@given(st.integers(0, 500), st.lists(st.tuples(st.integers(-4, 4), st.integers(1, 4)), max_size=4))
def test_a_free_size_follows_plain_arithmetic(start, steps):
    free, number = Free("width"), start
    for amount, divisor in steps:
        free, number = (free + amount) // divisor, (number + amount) // divisor
    assert free.at(start) == number


@pytest.mark.parametrize(
    ("op", "others", "words"),
    [
        (ops.Linear(), [(5, 4), (5,)], "takes 4 features but is given 3"),
        (ops.Conv(), [(5, 1, 1, 4), (5,)], "takes 4 features"),
        (ops.Conv(), [(5, 3, 1, 3), (5,)], "leaves nothing"),
        (ops.Lstm(2), [(8, 4), (8, 2), (8,)], "takes 4 features"),
        (ops.MaxPool((3, 1)), [], "leaves nothing"),
        (ops.Fold((1,), (3,)), [], "leaves nothing"),
        (ops.Concat(3), [(1, 2, 5, 3)], "joins results of different sizes"),
    ],
)
def test_a_misfit_is_told_in_the_users_terms(op, others, words):
    build = Builder("net.txt")
    build.origin = Origin("1", "conv1", "line 7")
    x = build.input((1, 2, Free("width"), 3))
    with pytest.raises(NetwrightError, match=f"net.txt, line 7: conv1 .*{words}"):
        build.add(op, x, *(build.parameter(f"p{index}", np.zeros(shape)) for index, shape in enumerate(others)))


def test_the_summary_counts_weights_and_multiplications():
    network = random_network("[1,6,0,1 Ct3,3,4 Mp3,2 Lfys5 LE2]")
    layers = summarise(lower(network, None).graph, {"width": 10})
    assert [(each.key, each.name, each.parameters, each.multiplications) for each in layers] == [
        ("1", "Ct3,3,4", 4 * 10, 60 * 4 * 9),
        ("2", "Mp3,2", 0, 0),
        ("3", "Lfys5", 20 * 10, 10 * 20 * 9),
        ("4", "LE2", 8 * 11 + 7 * 3, 5 * (8 * 10 + 7 * 2 + 3 * 7)),
    ]
    assert sum(each.parameters for each in layers) == len(all_weights(network))


def test_the_picture_is_xml_that_names_each_layer():
    layers = [LayerSummary("0", "<a&b>", (Free("width") // 3, 8), 0, 0), LayerSummary("1", "top", (7,), 1200, 5)]
    texts = set(fromstring(draw(layers)).itertext())
    assert texts >= {"<a&b>", "width/3 x 8", "top", "100% of cost, 1,200 weights"}
