import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from training.children import fit_together
from training.curve import POINTS, Curve, fit, newest

from netwright.diagnostics.findings import NetwrightError
from netwright.training.distributed import rendezvous
from netwright.training.distributed.launch import RankInfo, rank_from_environment
from netwright.training.guard import STRIKES


def test_two_ranks_take_the_steps_of_one_and_only_the_leader_writes(tmp_path):
    assert fit_together([tmp_path / "a", tmp_path / "b"], [Curve(), Curve()], epochs=3) == [0, 0]
    assert newest(tmp_path / "a").state.best == pytest.approx(fit(tmp_path, epochs=3).state.best, rel=1e-3)
    assert list((tmp_path / "b").iterdir()) == []


def test_a_nan_on_one_of_two_ranks_is_skipped_by_both_and_reported(tmp_path):
    tasks = [Curve(), Curve(nan_once_at=16, nan_inputs=(5,))]
    assert fit_together([tmp_path] * 2, tasks) == [0, 0]
    state = newest(tmp_path).state
    messages = [message for _, _, message in state.events]
    assert any(message.startswith("step 2 was skipped: the gradient was not finite") for message in messages)
    assert sum("layer hidden was not finite. 1 point: point-05" in message for message in messages) == STRIKES
    assert (state.guard.skipped_steps, state.guard.set_aside, state.best_is_usable) == (1 + STRIKES, [5], True)


def test_no_sample_is_lost_or_repeated_when_the_number_of_ranks_changes(tmp_path):
    trace = tmp_path / "trace"
    for size, position in ((2, 24), (3, 88)):
        # Only the last rank gets the signal, and all must stop.
        tasks = [Curve(trace=trace)] * (size - 1) + [Curve(trace=trace, signal_at=(position, signal.SIGTERM))]
        assert fit_together([tmp_path] * size, tasks, epochs=3) == [143] * size
        assert newest(tmp_path).state.position == position + 8
    fit(tmp_path, Curve(trace=trace), epochs=3)
    taken = [tuple(map(int, row.split())) for row in trace.read_text().splitlines()]
    assert Counter((position // POINTS, sample) for position, sample in taken) == {
        (epoch, sample): 1 for epoch in range(3) for sample in range(POINTS)
    }


@pytest.mark.parametrize("victim", [0, 1])
def test_a_rank_that_dies_ends_the_other_and_the_run_continues_exactly(tmp_path, victim):
    tasks, statuses = [Curve(), Curve()], [1, 1]
    assert fit_together([tmp_path / "unbroken"] * 2, tasks) == [0, 0]
    tasks[victim], statuses[victim] = Curve(signal_at=(160, signal.SIGKILL)), -signal.SIGKILL
    assert fit_together([tmp_path] * 2, tasks, checkpoint_seconds=0) == statuses
    assert "another process of this run ended" in (tmp_path / f"error-{1 - victim}").read_text()
    assert newest(tmp_path).state.step == 20
    assert fit_together([tmp_path] * 2, [Curve(), Curve()]) == [0, 0]
    assert (tmp_path / "model").read_bytes() == (tmp_path / "unbroken/model").read_bytes()


def test_more_ranks_than_samples_in_a_step(tmp_path):
    assert fit_together([tmp_path] * 2, [Curve(batch_size=1)] * 2, epochs=1) == [0, 0]
    assert newest(tmp_path).state.position == POINTS


def test_the_leaders_error_reaches_every_rank(tmp_path):
    fit(tmp_path, epochs=1)
    assert fit_together([tmp_path] * 2, [Curve(), Curve()], seed=1) == [1, 1]
    assert "--seed was 0 and is now 1" in (tmp_path / "error-1").read_text()


def test_a_meeting_ignores_what_an_earlier_attempt_left_in_the_store(tmp_path):
    seats = [RankInfo(rank, 2, store_file=tmp_path / "store") for rank in (1, 0)]
    with ThreadPoolExecutor(2) as pool:
        (old_follower, _), (old_leader, first_was_retry) = pool.map(rendezvous.meet, seats)
        old_leader.set("address", "dead")
        (follower, _), (leader, second_was_retry) = pool.map(rendezvous.meet, seats)
    assert (first_was_retry, second_was_retry) == (False, True)
    assert not follower.check(["address"])
    leader.set("address", "live")
    assert (follower.get("address"), old_follower.get("address")) == (b"live", b"dead")


def test_a_rank_that_never_comes_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(rendezvous, "MINUTES_TO_MEET", 0)
    with pytest.raises(NetwrightError, match="could not meet: not all 2 came"):
        fit(tmp_path, rank_info=RankInfo(0, 2, store_file=tmp_path / "store"))


@pytest.mark.parametrize("wrong", [{"RANK": "x"}, {"RANK": "2"}, {"LOCAL_WORLD_SIZE": "0"}])
def test_senseless_launcher_variables_are_an_error(monkeypatch, wrong):
    monkeypatch.setattr(os, "environ", {"RANK": "0", "WORLD_SIZE": "2"} | wrong)
    with pytest.raises(NetwrightError, match="WORLD_SIZE"):
        rank_from_environment()
