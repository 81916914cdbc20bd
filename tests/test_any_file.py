"""`check` and `show` on a file of every kind: sound, under a name that says nothing, spoilt, or foreign."""

import json
import shutil
import tempfile
import tracemalloc
from contextlib import chdir
from pathlib import Path

import every_kind
import h5py
import lmdb
import numpy as np
import pytest
import speech_toy
from hypothesis import given
from hypothesis import strategies as st

import netwright
from netwright.api.identification import identify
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


def test_a_file_named_vocab_is_what_it_holds(files):
    for name in (name for name in files if "/" not in name):
        renamed = Path(shutil.copy(name, f"vocab{''.join(Path(name).suffixes)}"))
        assert str(identify(renamed)) == str(identify(Path(name))), name
        renamed.unlink()
    Path("vocab.txt").write_text("<unk>\n<s>\n</s>\nein\n")
    assert str(identify(Path("vocab.txt"))) == "a vocabulary"


def test_a_models_folder_may_also_be_its_run_folder(files, cli, tmp_path):
    shutil.copy("text.nnet", tmp_path / "final.nnet")
    (tmp_path / "run.json").write_text("{}")
    assert cli("show", tmp_path)["layers"]


def test_a_folder_leads_to_its_language_or_to_the_models_in_it(files, cli, tmp_path, monkeypatch):
    shutil.copy("toy.traineddata", tmp_path / "data.traineddata")
    assert "data.traineddata" in cli("show", tmp_path)["findings"][0]["advice"]
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path))
    assert cli("show", "data")["layers"] == cli("show", "toy.traineddata")["layers"]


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


def test_a_part_of_a_folder_and_a_folder_of_models_lead_to_the_right_path(files, cli):
    assert "a Kaldi data folder" in cli("check", "data/text")["findings"][0]["advice"]
    assert "text.nnet" in cli("show", ".")["findings"][0]["advice"]


def test_a_dataset_that_was_never_written_is_refused(cli, tmp_path):
    for name, chunks in (("data", None), ("data", True), ("data/conv/0", None)):
        with h5py.File(path := tmp_path / "claim.h5", "w") as file:
            file.create_dataset(name, (30_000, 30_000), "f4", chunks=chunks)
        assert "next to none of them were written" in cli("check", path)["said"]


def test_a_proto_is_shown_without_making_its_weights(cli, tmp_path):
    (path := tmp_path / "wide.proto").write_text(speech_toy.affine(20_000, 20_000))
    tracemalloc.start()
    try:
        assert cli("show", path)["parameters"] == 400_020_000
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@given(st.integers(0, 10_000), st.sampled_from([0, 16_000, 2**31 - 1]))
def test_a_wrong_number_in_an_lmdb_does_not_kill_the_process(database, choice, number):
    folder, data, places = database
    place = places[choice % len(places)]
    (copy := Path(tempfile.mkdtemp(dir=folder))).joinpath("data.mdb").write_bytes(
        data[:place] + number.to_bytes(4, "little") + data[place + 4 :]
    )
    assert all(each.path.startswith(str(copy)) for each in netwright.check(copy, threads=1))


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """With a branch, leaves, and values on pages of their own; and the places of its numbers."""
    folder = tmp_path_factory.mktemp("lmdb")
    with lmdb.open(str(folder)) as opened, opened.begin(write=True) as transaction:
        for index, side in enumerate([30] * 8 + [80] * 2):
            datum = netwright.caffe.io.array_to_datum(np.zeros((1, side, side), np.uint8), 0)
            transaction.put(b"%d" % index, datum.SerializeToString())
    assert netwright.check(folder) == []
    data = (folder / "data.mdb").read_bytes()
    return folder, data, np.flatnonzero(np.frombuffer(data, "<u2")[:-2]) * 2
