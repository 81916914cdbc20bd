import json
import sys

import pytest

from netwright.cli.main import run


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def cli(capfd):
    """Runs a command with --json, and gives its object, with the `status`, the `log`, and the findings as one text."""

    def command(line, *more):
        capfd.readouterr()
        status = run([*line.split(), *map(str, more), "--json"])
        out, log = capfd.readouterr()
        assert "Traceback" not in log, log
        result = json.loads(out)
        said = "\n".join(" | ".join(str(each[key]) for key in list(each)[:5]) for each in result["findings"])
        return result | {"status": status, "log": log, "said": said}

    return command
