"""Signals and deaths, as a shell sees them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from filelock import FileLock
from training import children
from training.children import command, forked, is_gone, saved_step, status_of, train_arguments, wait_until

from netwright.diagnostics.findings import NetwrightError
from netwright.formats.tesseract.model import read_model
from netwright.training.distributed.launch import launch
from netwright.training.signals import stop_requests

STOPPED = "stopped by a signal"
ENDLESS = ("--epochs", "100000", "--checkpoint-seconds", "0.1", "--threads", "1", "--device", "cpu", "--json")


@contextmanager
def endless(lines, folder, processes):
    with forked(command, folder, train_arguments(lines, folder, *ENDLESS, "--processes", str(processes))) as process:
        yield process


def followers_of(process):
    return wait_until(psutil.Process(process.pid).children)


def until_training(folder):
    wait_until(lambda: saved_step(folder / "toy.traineddata.run") > 0)


def messages(folder):
    assert "Traceback" not in (folder / "err").read_text()
    return [finding["message"] for finding in json.loads((folder / "out").read_text())["findings"]]


@pytest.mark.parametrize(
    ("number", "processes"), [(signal.SIGINT, 1), (signal.SIGTERM, 1), (signal.SIGHUP, 1), (signal.SIGINT, 2)]
)
def test_a_signal_gives_a_checkpoint_the_model_and_its_status(lines, tmp_path, number, processes):
    with endless(lines, tmp_path, processes) as process:
        until_training(tmp_path)
        followers = psutil.Process(process.pid).children()
        os.killpg(process.pid, number)
        assert status_of(process) == 128 + number
    step = saved_step(tmp_path / "toy.traineddata.run")
    assert f"stopped at step {step:,}" in messages(tmp_path)
    assert read_model(tmp_path / "toy.traineddata").alphabet
    assert [is_gone(follower) for follower in followers] == [True] * (processes - 1)
    assert not list(tmp_path.glob("netwright-*"))


def test_a_signal_while_torch_loads_leaves_no_traceback(lines, tmp_path):
    arguments = [sys.executable, "-X", "importtime", "-m", "netwright", *train_arguments(lines, tmp_path, *ENDLESS)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if " torch." in line)
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=children.PATIENCE)
        finally:
            process.kill()
    assert (process.returncode, "Traceback" in err) == (130, False)
    assert [finding["message"] for finding in json.loads(out)["findings"]] == [STOPPED]


def test_a_signal_during_preparation_leaves_no_traceback(lines, tmp_path):
    cache = tmp_path / "toy.traineddata.run/cache"
    cache.mkdir(parents=True)
    with FileLock(cache / "lock"), endless(lines, tmp_path, 1) as process:
        wait_until((cache.parent / "lock").exists)
        os.killpg(process.pid, signal.SIGTERM)
        assert status_of(process) == 143
    assert messages(tmp_path) == [STOPPED]


def test_a_signal_before_the_processes_have_met_ends_them_all(lines, tmp_path):
    with endless(lines, tmp_path, 2) as process:
        (follower,) = followers_of(process)
        wait_until(lambda: "follow(" in " ".join(follower.cmdline()))
        follower.suspend()
        os.killpg(process.pid, signal.SIGINT)
        assert status_of(process) == 130
    assert is_gone(follower)
    assert messages(tmp_path) == [STOPPED]


@pytest.mark.parametrize("training", [False, True])
def test_sigkill_leaves_no_worker_behind(lines, tmp_path, training):
    with endless(lines, tmp_path, 2) as process:
        (follower,) = followers_of(process)
        if training:
            until_training(tmp_path)
        process.kill()
        assert wait_until(lambda: is_gone(follower))
    assert not list(tmp_path.glob("netwright-*"))


@pytest.mark.parametrize("training", [False, True])
def test_a_follower_that_dies_ends_the_run(lines, tmp_path, training):
    with endless(lines, tmp_path, 2) as process:
        (follower,) = followers_of(process)
        wait_until(lambda: "follow(" in " ".join(follower.cmdline()))
        if training:
            until_training(tmp_path)
        follower.kill()
        assert status_of(process) == 1
    assert "another process of this run ended" in messages(tmp_path)[-1]


def test_a_followers_own_error_is_reported_by_the_leader():
    with pytest.raises(NetwrightError, match=r"(?s)rank 1 has its own trouble.*another process"):
        launch(2, children.wait_for_followers, children.fail)


def test_processes_meet_on_loopback_and_in_a_temporary_folder_of_any_name(lines, tmp_path):
    (folder := tmp_path / "my tmp é%20").mkdir()
    with endless(lines, folder, 2) as process:  # which makes it the temporary folder
        until_training(folder)
        assert list(folder.glob("netwright-*"))
        assert {connection.laddr.ip for connection in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}


def test_under_nohup_a_hangup_stays_ignored():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with stop_requests() as request:
            signal.raise_signal(signal.SIGHUP)
        assert request.signal == 0
    finally:
        signal.signal(signal.SIGHUP, before)
