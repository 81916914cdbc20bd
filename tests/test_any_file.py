"""`check` and `show` on a file of every kind: sound, under a name that says nothing, spoilt, or foreign."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import every_kind
import pytest

import netwright
from netwright.cli.main import run

FOREIGN = every_kind.foreign()
# What is left of these after a cut may be a sound file of their kind.
LINE_BY_LINE = ("list.txt", "train.txt", "data/pdf.ark", "data/post.ark", "solver.prototxt")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("kinds")):
        return folder, every_kind.write_supported()


@pytest.fixture
def files(folder, monkeypatch):
    monkeypatch.chdir(folder[0])
    return folder[1]


@pytest.fixture
def cli(capfd):
    def cli(*arguments):
        status = run([*map(str, arguments), "--json"])
        printed = capfd.readouterr()
        assert "Traceback" not in printed.err, arguments
        result = json.loads(printed.out)
        return result | {"status": status, "said": " ".join(each["message"] for each in result["findings"])}

    return cli


def test_every_kind_is_known_whatever_its_name(files, cli):
    for name, called in files.items():
        nameless = shutil.copy(name, "nameless.gz" if name.endswith(".gz") else "nameless")
        checked = cli("check", nameless)
        assert (checked["status"], checked["kinds"][nameless]) == (0, cli("check", name)["kinds"][name]), name
        shown = cli("show", nameless)
        assert (shown["status"] == 1 and called in shown["said"]) if called else shown["layers"], name


@pytest.mark.parametrize("what", FOREIGN)
def test_an_unknown_file_is_said_to_look_like_something(what, cli, tmp_path):
    (path := tmp_path / "model").write_bytes(FOREIGN[what])
    for command in ("check", "show"):
        result = cli(command, path)
        assert result["status"] == 1 and what in result["said"]


@pytest.mark.parametrize("ending", [".traineddata", ".nnet", ".caffemodel", ".prototxt", ".ark", ".h5"])
def test_a_page_that_was_saved_in_place_of_a_file_is_named(ending, cli, tmp_path):
    (path := tmp_path / f"model{ending}").write_bytes(FOREIGN["web page"])
    assert "looks like a web page" in cli("check", path)["said"]


def test_a_file_that_is_empty_cut_or_of_another_kind_is_an_error(files):
    for name in files:
        data, spoilt = Path(name).read_bytes(), Path(name).with_name(f"spoilt.{Path(name).name}")
        cuts = [] if name in LINE_BY_LINE else [data[: len(data) * 3 // 5], data[: -min(len(data) // 4, 100)]]
        for content in (b"", *cuts, FOREIGN["binary"], FOREIGN["PyTorch"]):
            spoilt.write_bytes(content)
            assert any(each.severity == "error" for each in netwright.check(spoilt)), (name, len(content))
