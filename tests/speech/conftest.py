import json
import shlex
from pathlib import Path

import pytest
from speech_toy import MIDDLES, classifier, write_data

from netwright.cli.main import run


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """A working directory with `train`, `cv` and a proto for each kind of network."""
    monkeypatch.chdir(tmp_path)
    write_data(Path("train")), write_data(Path("cv"), 12, seed=1)
    for name, middle in MIDDLES.items():
        Path(f"{name}.proto").write_text(classifier(middle))


@pytest.fixture
def cli(recipe, capsys):
    def cli(command, status=0):
        found = run([*shlex.split(command), "--json"])
        printed = capsys.readouterr()
        assert found == status, printed
        return json.loads(printed.out)

    return cli
