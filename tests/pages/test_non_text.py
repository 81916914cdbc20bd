import numpy as np
import pytest

from netwright.pages.layout.non_text import without_non_text
from netwright.pages.lines.dewarp import Shape, Strip
from netwright.pages.recognisers.interface import Spelled
from netwright.pages.recognition import Placed, Row


def row(text, left, base, probability=1.0):
    count = len(text)
    spelled = Spelled(tuple(text), (0,) * count, ((0, 1),) * count, (probability,) * count, False)
    paper = np.full((40, 20 * count), 255, np.uint8)
    shape = Shape(left, left + 20 * count, (base, 0, 0), 20, 28, 6, count)
    return Row(shape, Strip(paper, paper == 0, left, np.zeros(20 * count)), [Placed(spelled, "eng", 0, 20 * count)])


@pytest.mark.parametrize(
    ("sign", "left", "is_kept"), [("-", 400, True), ("—", 400, True), ("~", 400, False), ("—", 900, False)]
)
def test_an_unsure_dash_is_kept_in_a_column_of_figures(sign, left, is_kept):
    names = [row(name, 50, 100 + 60 * number) for number, name in enumerate(["Rovers", "United", "Albion"])]
    unsure = row(sign, left, 160, probability=0.55)
    kept = without_non_text([*names, row("7", 400, 100), unsure, row("1", 400, 220)])
    assert len(kept) == 5 + is_kept and any(each is unsure for each in kept) == is_kept
