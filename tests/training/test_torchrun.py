"""Two nodes on the loopback interface, each with a folder of its own, as without a shared disk."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from training.children import PATIENCE, kill_family, saved_step, train_arguments, wait_until

EPOCHS = 10


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def static(node, port):
    return [f"--node-rank={node}", "--master-addr=127.0.0.1", f"--master-port={port}"]


def c10d(node, port):
    host = f"--rdzv-conf=is_host={int(node == 0)}"
    return ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}", "--rdzv-id=toy", "--local-addr=127.0.0.1", host]


@contextmanager
def nodes(lines, folders, rendezvous, restarts, *more):
    port, environment = free_port(), os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    options = f"--epochs={EPOCHS}", "--checkpoint-seconds=0", "--threads=1", "--device=cpu", "--json", *more
    with ExitStack() as stack:
        started = []
        for node, folder in enumerate(folders):
            folder.mkdir(exist_ok=True)
            launcher = ["torch.distributed.run", "--nnodes=2", f"--max-restarts={restarts}", *rendezvous(node, port)]
            arguments = [sys.executable, "-m", *launcher, "-m", "netwright", *train_arguments(lines, folder, *options)]
            out, err = (stack.enter_context((folder / f"{name}{node}").open("w")) for name in ("out", "err"))
            process = stack.enter_context(subprocess.Popen(arguments, stdout=out, stderr=err, env=environment))
            stack.callback(lambda process=process: process.poll() is None and kill_family(process.pid))
            started.append(process)
        yield started


def until_training(folder, started):
    wait_until(lambda: saved_step(folder / "toy.traineddata.run") >= 3 or started[0].poll() is not None)
    assert started[0].poll() is None, (folder / "err0").read_text()


def require_continued_to_the_end(printed):
    result = json.loads(printed.splitlines()[-1])
    assert any(finding["message"].startswith("continuing from step") for finding in result["findings"])
    assert result["lines_seen"] == EPOCHS * int(re.findall(r"(\d+) to train on", printed)[-1])
    assert result["cer"] < 0.3


def test_after_a_node_is_killed_the_same_commands_finish_the_run(lines, tmp_path):
    first, second = folders = tmp_path / "first", tmp_path / "second"
    with nodes(lines, folders, static, 0) as started:
        until_training(first, started)
        kill_family(started[1].pid)
        assert started[0].wait(PATIENCE) == 1
    assert "another process of this run ended" in (first / "err0").read_text()
    with nodes(lines, folders, static, 0) as started:
        assert [node.wait(PATIENCE) for node in started] == [0, 0]
    assert len((first / "out0").read_text().splitlines()) == 1
    require_continued_to_the_end((first / "out0").read_text())
    assert (second / "out1").read_text() == ""
    assert sorted(path.name for path in second.iterdir()) == ["err1", "out1", "toy.traineddata.run"]
    assert [path.name for path in (second / "toy.traineddata.run").iterdir()] == ["cache"]


@pytest.mark.parametrize("rendezvous", [static, c10d])
def test_torchruns_restart_continues_the_run_even_with_restart_given(lines, tmp_path, rendezvous):
    # One folder for both, since c10d chooses which node leads.
    with nodes(lines, [tmp_path] * 2, rendezvous, 2, "--restart") as started:
        until_training(tmp_path, started)
        (worker,) = psutil.Process(started[1].pid).children()
        worker.kill()
        assert [node.wait(PATIENCE) for node in started] == [0, 0]
    printed = [(tmp_path / f"out{node}").read_text() for node in (0, 1)]
    require_continued_to_the_end(max(printed, key=len))
    assert not list(tmp_path.glob("*.old*"))
