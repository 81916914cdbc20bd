"""Nothing leaves the machine, and nothing stays in the user's home outside netwright's cache folder."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import caffe_nets
import fsmn_toy
import nmt_toy
import psutil
import pytest
import speech_toy
from toy import write_lines
from toy_model import write_toy_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="knows where Linux programs keep their files")

_NMT_DATA = "--source text.de --target text.en --valid-source text.de --valid-target text.en"
COMMANDS = [
    "check toy.traineddata lines",
    "devices",
    "ocr read lines/0000.png --model toy.traineddata --line",
    "ocr read lines/0000.png lines/0001.png --model toy.traineddata --format pdf --output pages",
    "ocr eval toy.traineddata lines",
    "export toy.traineddata --output toy.onnx",
    "ocr train lines --from toy.traineddata --output new.traineddata --epochs 1 --processes 2",
    "speech train --data train --cv cv --proto net.proto --output speech --epochs 1 --tensorboard",
    "speech segment vad tones",
    "caffe train --solver solver.prototxt",
    f"nmt train {_NMT_DATA} --output deen --epochs 1 --units 8 --layers 1",
    "nmt translate deen -i text.de",
]
SCRIPT = f"""
from netwright.cli.main import run
for command in {COMMANDS!r}:
    assert run(command.split()) == 0, command
"""


def environment_with(home):
    """That of a user who has set nothing to keep a library quiet."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "ORT_", "POCL_"))}
    return {**kept, "HOME": str(home)}


def files_in(folder):
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


@pytest.fixture(scope="module")
def after_every_job(tmp_path_factory):
    """The home folder, and the log of every process's calls for sockets if strace is there to write it."""
    home, work = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("work")
    with chdir(work):
        write_toy_model(work)
        write_lines(work / "lines", 20)
        speech_toy.write_data(Path("train"), 4), speech_toy.write_data(Path("cv"), 2, seed=1)
        Path("net.proto").write_text(speech_toy.classifier(speech_toy.MIDDLES["unifsmn"]))
        fsmn_toy.write_detector("vad"), fsmn_toy.write_recordings("tones", 1)
        caffe_nets.write_job(Path(), solver="max_iter: 2 test_iter: 1 test_interval: 2")
        nmt_toy.write_corpus("text", 20)
    log = work / "sockets.log"
    tracer = ["strace", "--follow-forks", "--seccomp-bpf", "-qq", "--trace=connect,sendto,sendmsg,sendmmsg", "-o", log]
    command = [*(tracer if shutil.which("strace") else []), sys.executable, "-c", SCRIPT]
    result = subprocess.run(command, cwd=work, env=environment_with(home), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return home, log


def test_nothing_is_left_outside_the_cache_folder(after_every_job):
    left = files_in(after_every_job[0])
    assert left and [name for name in left if not name.startswith(".cache/netwright/")] == []


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, which also sees what native code does")
def test_only_a_runs_own_processes_are_connected_to(after_every_job):
    calls = after_every_job[1].read_text()
    ports = re.findall(r"sin6?_port=htons\((\d+)\)", calls)
    addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls)
    assert addresses, "the two processes that train must have been seen to meet"
    this_machine = {found.address for interface in psutil.net_if_addrs().values() for found in interface}
    assert [address for address in addresses if not (address in this_machine or "127.0." in address)] == []
    assert "53" not in ports  # a local name server would pass a question on


def test_importing_the_package_turns_telemetry_off(tmp_path):
    """Every entry point and every child process begins with that import."""
    script = "import netwright, onnxruntime"
    subprocess.run([sys.executable, "-c", script], env=environment_with(tmp_path), check=True)
    assert files_in(tmp_path) == []


def test_a_runtime_that_was_loaded_first_is_told_to_stop():
    script = """
import sys, unittest.mock
runtime = sys.modules["onnxruntime"] = unittest.mock.Mock()
import netwright
runtime.disable_telemetry_events.assert_called_once()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
