"""What shows only in a process of its own: imports, pipes and terminals."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from toy import TINY_SPEC, write_lines
from toy_model import write_toy_model

NETWRIGHT = [sys.executable, "-m", "netwright"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and terminals")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_toy_model(tmp_path)
    write_lines(tmp_path / "lines", 10)


def test_only_training_imports_torch():
    script = """
import sys
from netwright.cli.main import run

assert run(["--help"]) == run(["ocr", "train", "--help"]) == run(["--version"]) == 0
assert "numpy" not in sys.modules
for command in [
    "check toy.traineddata lines",
    "show toy.traineddata --svg net.svg",
    "ocr eval toy.traineddata lines",
    "ocr read lines --model toy.traineddata --line",
    "ocr convert toy.traineddata --int8 --output fast.traineddata",
]:
    assert run(command.split()) == 0
assert run("ocr train lines --output new.traineddata --spec wrong".split()) == 1
assert "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@posix_only
@pytest.mark.parametrize(
    "command", ["ocr read lines --model toy.traineddata --line", "show toy.traineddata --json", "show --json", "--help"]
)
def test_a_closed_pipe_gives_no_traceback(command):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*NETWRIGHT, *command.split()], stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert result.returncode in (1, 141) and "Error" not in result.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_reported():
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([*NETWRIGHT, "show", "toy.traineddata"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("error: the output cannot be written: no space left on device\n")


@posix_only
def test_a_terminal_gets_a_bar_below_the_findings_and_ctrl_c_keeps_the_run():
    Path("lines/0001.gt.txt").rename("lines/[red]0001.gt.txt")
    screen, terminal = os.openpty()
    command = [*NETWRIGHT, "ocr", "train", "lines", "-o", "new.traineddata", "--spec", TINY_SPEC, "--max-minutes", "2"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "80"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        while b" left" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):  # Linux's way to say that the other end has closed
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert process.returncode == 130 and Path("new.traineddata").exists()
    # What stays on each row is what follows its last erasure.
    rows = [re.sub(r"\x1b\[[0-9;?]*\w", "", row.rpartition("\x1b[2K")[2]) for row in shown.decode().split("\r\n")]
    assert "warning: 1 line skipped: the image is missing" in rows and "    lines/[red]0001.gt.txt" in rows
    assert re.search(r"\d lines/s  CER [\d.]+%  0:0\d:\d\d left", shown.decode())


@posix_only
@pytest.mark.parametrize(("setting", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_no_color_keeps_colours_out_of_a_terminal(setting, is_coloured):
    screen, terminal = os.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | setting
    subprocess.run([*NETWRIGHT, "show", "nowhere"], stderr=terminal, env=environment)
    os.close(terminal)
    assert (b"\x1b[" in os.read(screen, 4096)) == is_coloured
    os.close(screen)


def test_the_shell_completes_commands_and_options():
    def completed(*words):
        typed = {"COMP_WORDS": " ".join(["netwright", *words]), "COMP_CWORD": str(len(words))}
        environment = os.environ | typed | {"_NETWRIGHT_COMPLETE": "complete_bash"}
        return subprocess.run(NETWRIGHT, env=environment, capture_output=True, text=True).stdout.split()

    assert completed("spe") == ["speech"]
    assert completed("ocr", "train", "--max") == ["--max-minutes"]
