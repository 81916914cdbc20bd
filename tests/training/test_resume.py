import json
import random
import signal
import time
from functools import partial

import pytest
from training.children import run_forked, train_lines, until_killed
from training.curve import POINTS, Curve, Heard, fit, newest

from netwright.training.guard import BAD_STREAK

TROUBLED = {"nan_inputs": (5,), "spikes": (range(8 * 34, 8 * (34 + BAD_STREAK)),)}


def records(run_dir):
    """The numbers in metrics.jsonl that do not depend on the clock."""
    rows = map(json.loads, (run_dir / "metrics.jsonl").read_text().splitlines())
    clocked = ("seconds", "samples_per_second")
    return [{key: row[key] for key in row if key not in clocked} for row in rows if row.get("event") != "note"]


def kill_five_times(train, steps, seed):
    chance = random.Random(seed)
    for step in steps:
        assert run_forked(until_killed, train, step + chance.randrange(3), chance.uniform(0, 0.04)) == -signal.SIGKILL
    heard = Heard()
    train(listener=heard)
    assert heard.progress[0].step >= steps[-1]


@pytest.mark.parametrize("threads", [1, 2])
def test_an_ocr_run_killed_five_times_ends_with_the_same_bytes(lines, tmp_path, threads):
    options = {"epochs": 6, "threads": threads, "batch_size": 8}
    unbroken = train_lines(lines, tmp_path / "unbroken", **options)
    kill_five_times(partial(train_lines, lines, tmp_path, **options), [1, 14, 27, 48, 62], seed=threads)
    run_dir = tmp_path / "toy.traineddata.run"
    assert unbroken.cer < 0.5
    assert (tmp_path / "toy.traineddata").read_bytes() == unbroken.output.read_bytes()
    assert (run_dir / "best.traineddata").read_bytes() == unbroken.output.read_bytes()
    assert records(run_dir) == records(unbroken.run_dir)
    assert not list(run_dir.glob(".*"))


def test_kills_around_skipped_steps_and_a_return_change_nothing(tmp_path):
    guard = fit(tmp_path / "unbroken", Curve(**TROUBLED)).state.guard
    kill_five_times(partial(fit, tmp_path, Curve(**TROUBLED)), [3, 12, 35, 43, 55], seed=0)
    assert (guard.returns, guard.set_aside) == (1, [5])
    assert newest(tmp_path).state.guard == guard
    assert (tmp_path / "model").read_bytes() == (tmp_path / "unbroken/model").read_bytes()
    assert records(tmp_path / "run") == records(tmp_path / "unbroken/run")


def test_a_stop_after_every_step_loses_and_repeats_no_sample(tmp_path):
    fit(tmp_path / "unbroken", Curve(**TROUBLED, trace=tmp_path / "expected"), epochs=7)
    stops = 0
    while True:
        step = newest(tmp_path).state.step if stops else 0
        if not fit(tmp_path, Curve(**TROUBLED, trace=tmp_path / "taken", signal_at=(8 * step, 2)), epochs=7).signal:
            break
        stops += 1
    assert stops == 7 * POINTS / 8
    assert (tmp_path / "taken").read_text() == (tmp_path / "expected").read_text()
    assert (tmp_path / "model").read_bytes() == (tmp_path / "unbroken/model").read_bytes()


def test_a_signal_cuts_an_evaluation_short_and_the_next_run_repeats_it(tmp_path):
    class Interrupting(Curve):
        def evaluate(self, everywhere):
            if self.module.get_buffer("mean").any():
                signal.raise_signal(signal.SIGTERM)
            return super().evaluate(everywhere)

    outcome = fit(tmp_path, Interrupting())
    assert (outcome.signal, outcome.state.step, outcome.state.evaluated_step) == (signal.SIGTERM, 16, 0)
    fit(tmp_path)
    fit(tmp_path / "unbroken")
    assert records(tmp_path / "run") == records(tmp_path / "unbroken/run")


def test_a_finished_run_takes_no_step_and_puts_back_what_is_missing(tmp_path):
    fit(tmp_path)
    written = {path: path.read_bytes() for path in (tmp_path / "model", tmp_path / "run/best.safetensors")}
    for path in (*written, tmp_path / "run/report.html"):
        path.unlink()
    heard = Heard()
    assert fit(tmp_path, listener=heard).signal == 0
    assert heard.saying("already finished")
    assert not heard.progress
    assert {path: path.read_bytes() for path in written} == written
    assert "Finished at step 80" in (tmp_path / "run/report.html").read_text()


def test_a_longer_budget_continues_and_warms_up_again(tmp_path):
    short, heard = fit(tmp_path, epochs=3).state, Heard()
    longer = fit(tmp_path, listener=heard, epochs=12).state
    assert (heard.progress[0].step, longer.fresh_step) == (short.step + 1, short.step)
    assert longer.position == 12 * POINTS
    assert longer.best < short.best


def test_a_budget_that_is_already_spent_ends_the_run(tmp_path):
    fit(tmp_path, listener=Heard(stop_after=50))
    state = fit(tmp_path, epochs=2).state
    assert state.step == state.evaluated_step == 51


def test_a_run_without_a_budget_stops_by_itself(tmp_path):
    outcome = fit(tmp_path, listener=Heard(stop_after=2000), epochs=None)
    assert outcome.signal == 0
    assert 0 < outcome.state.stalled_step < outcome.state.step
    assert outcome.state.best[0] < 0.03


class Clock:
    """Stands still but for one second in each step, and for what a test adds."""

    def __init__(self, monkeypatch):
        self.now = 1000.0
        monkeypatch.setattr(time, "monotonic", lambda: self.now)

    def task(self, preparation):
        clock = self

        class Timed(Curve):
            def prepare(self, options):
                clock.now += preparation
                return super().prepare(options)

            def loss(self, batch, watch=None):
                clock.now += 1
                return super().loss(batch, watch)

        return Timed()


def test_minutes_add_up_across_resumes_and_include_preparation(tmp_path, monkeypatch):
    clock, first, second = Clock(monkeypatch), Heard(stop_after=39), Heard()
    assert fit(tmp_path, clock.task(10), listener=first, epochs=None, max_minutes=2).state.seconds == 50
    clock.now += 5000
    state = fit(tmp_path, clock.task(10), listener=second, epochs=None, max_minutes=2).state
    assert 110 < state.seconds <= 120
    assert state.step == state.seconds - 20
    fractions = [each.fraction for each in first.progress + second.progress]
    assert fractions == sorted(fractions)
    assert (fractions[0] < 0.02, fractions[-1]) == (True, 1)
    assert second.progress[0].seconds_left == pytest.approx(state.step - 41, abs=1)


def test_more_minutes_continue_from_the_matching_point_of_the_schedule(tmp_path, monkeypatch):
    clock, heard = Clock(monkeypatch), Heard()
    fit(tmp_path, clock.task(0), epochs=None, max_minutes=1)
    state = fit(tmp_path, clock.task(0), listener=heard, epochs=None, max_minutes=2).state
    assert heard.progress[0].fraction == pytest.approx(0.5, abs=0.03)
    assert 110 < state.seconds <= 120


def test_minutes_that_preparation_used_up_still_give_a_model(tmp_path, monkeypatch):
    state = fit(tmp_path, Clock(monkeypatch).task(90), epochs=None, max_minutes=1).state
    assert state.step == 1
    assert (tmp_path / "model").exists()


def test_a_checkpoint_is_never_more_than_a_minute_old(tmp_path, monkeypatch):
    ages = []

    def look(event):
        ages.append(event.seconds - newest(tmp_path).state.seconds)

    fit(tmp_path, Clock(monkeypatch).task(0), listener=look, epochs=15)
    assert 10 < max(ages) <= 60
    assert len(list((tmp_path / "run").glob("checkpoint-*"))) == 2
