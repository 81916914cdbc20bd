import pickle

import numpy as np
import pytest
from hypothesis import strategies as st

from netwright.ocr import metrics
from netwright.ocr.metrics import Confusion, ErrorTally, LineResult

pairs = st.lists(st.tuples(st.text("ab ", max_size=8), st.text("ab ", max_size=8)))


def tally_of(lines):
    tally = ErrorTally()
    for reference, output in lines:
        tally.add(f"{reference}|{output}", reference, output)
    return tally


def test_rates_are_pooled_after_folding():
    tally = tally_of([("été  long", "e\u0301te\u0301 long\u200e\n"), ("ab", "ba")])
    assert (tally.lines, tally.cer, tally.wer) == (2, pytest.approx(2 / 10), pytest.approx(1 / 3))
    assert tally.worst(5) == [LineResult("ab|ba", "ab", "ba", 2)]


def test_rates_without_reference_text():
    assert ErrorTally().cer == ErrorTally().wer == 0
    assert tally_of([("", "ab")]).cer == 2


def test_neighbouring_errors_are_one_confusion_unless_there_are_many():
    tally = tally_of([("time", "tirne"), ("am", "arn"), ("a b", "ab"), ("xxxx", "")])
    assert tally.confusions(5) == [Confusion("x", "", 4), Confusion("m", "rn", 2), Confusion(" ", "", 1)]


def test_memory_is_bounded_and_the_top_survives(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_WORST_LINES", 3)
    monkeypatch.setattr(metrics, "MAX_CONFUSIONS", 10)
    tally = tally_of([("aaaa", "bbbb"), *((chr(0x4E00 + index), "x") for index in range(2000))])
    assert len(pickle.dumps(tally)) < 2000
    assert tally.worst(1)[0].errors == 4
    assert tally.confusions(1) == [Confusion("a", "b", 4)]
    assert tally.cer == 1


@pytest.mark.parametrize("lines", [5, 20, 200])
def test_the_interval_holds_the_true_rate_although_errors_cluster(lines):
    random, held, widths = np.random.default_rng(0), [], []
    for _ in range(200):
        tally = ErrorTally()
        for errors in random.poisson(random.gamma(0.7, 1.2 / 0.7, lines)):  # 1.2 errors in 40 characters
            tally.add("", "a" * 40, "b" * errors + "a" * (40 - errors))
        low, high = tally.cer_interval
        held.append(low <= 0.03 <= high), widths.append(high - low)
    assert np.mean(held) > 0.91 and np.mean(widths) < 0.3 / lines**0.5
