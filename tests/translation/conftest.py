import json
import shlex
import shutil

import pytest
from nmt_toy import write_corpus

from netwright import translation
from netwright.cli.main import run


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_corpus(folder / "train", 3000), write_corpus(folder / "valid", 250, seed=1)
    texts = (folder / name for name in ("train.de", "train.en", "valid.de", "valid.en"))
    options = {"units": 48, "dropout": 0, "batch_tokens": 500, "epochs": 4, "learning_rate": 0.02}
    translation.train(*texts, folder / "model", **options, device="cpu", threads=1)
    return folder


@pytest.fixture
def trained(trained_once, tmp_path):
    """`model`, its run and its text, in the working directory."""
    shutil.copytree(trained_once, tmp_path, dirs_exist_ok=True)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    def cli(command, status=0):
        found = run([*shlex.split(command), "--json"])
        printed = capsys.readouterr()
        assert found == status, printed
        result = json.loads(printed.out)
        result["said"] = "\n".join(" ".join(map(str, each.values())) for each in result["findings"])
        assert "unexpected" not in result["said"], printed.err
        return result

    return cli
