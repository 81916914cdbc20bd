import json
import math
import re
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training.curve import Curve, Heard, fit, newest
from training.hostile import MARKUP, hostile_report, require_only_text

from netwright.diagnostics.findings import NetwrightError
from netwright.training import checkpoints
from netwright.training.report.charts import chart
from netwright.training.state import RunState


def test_hostile_names_and_texts_stay_text(tmp_path):
    require_only_text(hostile_report(tmp_path, threads=1).read_text())


def test_a_hostile_sample_name_stays_text_among_the_events(tmp_path):
    class Named(Curve):
        def sample_name(self, sample):
            return MARKUP + "\udcff"

    fit(tmp_path, Named(nan_inputs=(5,)), epochs=3)
    page = (tmp_path / "run/report.html").read_text()
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 4


def test_the_page_refreshes_itself_only_during_the_run(tmp_path):
    pages = []
    fit(tmp_path, listener=lambda _: pages.append((tmp_path / "run/report.html").read_text()), checkpoint_seconds=0)
    assert "Training at step 30" in pages[30]
    assert 'http-equiv="refresh"' in pages[30]
    assert 'http-equiv="refresh"' not in (tmp_path / "run/report.html").read_text()


def test_the_jobs_part_survives_a_resume(tmp_path):
    for step in (20, 22):
        fit(tmp_path, listener=Heard(stop_after=step))
        assert f"Loss of the best: {newest(tmp_path).state.best[1]}" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("values", [[0], [1], [0, 0.5], [5e-324], [1e-30, 1e38], [-3, -1], [0.999, 1.0]])
def test_any_finite_values_can_be_drawn(values, log):
    svg = chart("title", {"": list(enumerate(values))}, "x", str, log)
    (points,) = re.findall('points="([^"]+)"', svg)
    assert all(math.isfinite(float(number)) for number in re.split("[ ,]", points))


def test_curves_stay_small_and_span_a_long_run():
    state = RunState()
    for state.position in range(1, 50_000):
        state.plot("loss", 1.0)
    positions = [position for position, _ in state.curves["loss"]]
    assert len(positions) <= 600
    assert (positions[0] < 1000, positions[-1]) == (True, 49_999)


def test_tensorboard_shows_each_step_once_after_a_fall_back(tmp_path):
    for step in (25, 65):
        fit(tmp_path, listener=Heard(stop_after=step), tensorboard=True)
    checkpoints.checkpoint_paths(tmp_path / "run")[0].unlink()
    fit(tmp_path, tensorboard=True)
    events = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    rows = [json.loads(row) for row in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    for name in ("loss", "held_out_loss", "rate"):
        expected = [(row["step"], pytest.approx(row[name])) for row in rows if name in row]
        assert [(event.step, event.value) for event in events.Scalars(name)] == expected


def test_tensorboard_that_is_missing_gives_the_install_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(NetwrightError, match=r"netwright\[tensorboard\]"):
        fit(tmp_path, tensorboard=True)
