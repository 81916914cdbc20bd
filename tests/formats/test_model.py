import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import ALPHABET, all_weights, model_of, random_network
from typer.testing import CliRunner

from netwright.cli.main import app
from netwright.diagnostics.findings import NetwrightError
from netwright.files.binary import Reader
from netwright.formats.tesseract import container
from netwright.formats.tesseract.layers import group
from netwright.formats.tesseract.lowering import lower
from netwright.formats.tesseract.matrix import Matrix
from netwright.formats.tesseract.model import Model, read_model, write_model
from netwright.formats.tesseract.network import read_network, write_network
from netwright.formats.tesseract.tessdata import find_model

MODEL = model_of(random_network("[1,4,0,1 Ct3,1,1 Mp2,1 S1,2 L2xy1 Lbys1 Ct1,1,1 LE1]"))
INT8 = replace(MODEL, recogniser=MODEL.recogniser.as_int8())
DATA = INT8.to_bytes()  # mostly structure, since its weights take a byte each
EMBEDDED = replace(MODEL.recogniser, unicharset=ALPHABET.unicharset, recoder=ALPHABET.recoder)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.traineddata"

    def save(data):
        path.write_bytes(data)
        return path

    return save


@pytest.mark.parametrize("name", ["m.traineddata", "m.lstm"])
@pytest.mark.parametrize("model", [MODEL, INT8, Model(EMBEDDED, ALPHABET)], ids=["float", "int8", "embedded"])
def test_round_trip(model, name, tmp_path):
    write_model(model, tmp_path / name)
    again = read_model(tmp_path / name)
    assert again.alphabet == ALPHABET and again.to_bytes() == model.to_bytes()
    assert np.array_equal(all_weights(again.recogniser.network), all_weights(model.recogniser.network))


def test_unknown_and_empty_parts_survive(saved):
    data = replace(MODEL, parts={**MODEL.parts, 0: b"", 5: b"legacy", 29: b"later"}, slots=30).to_bytes()
    assert read_model(saved(data)).to_bytes() == data


def test_a_character_set_is_never_both_inside_and_beside(tmp_path):
    assert Model.assemble(EMBEDDED, ALPHABET, {}).to_bytes() == MODEL.to_bytes()
    write_model(MODEL, tmp_path / "m.lstm")
    write_model(Model(EMBEDDED, ALPHABET), tmp_path / "m.lstm")
    assert read_model(tmp_path / "m.lstm").parts == {}


def test_int8_rounds_half_away_from_zero():
    matrix = Matrix(np.array([[127, 0.5, -0.5, 2.5], [0, 0, 0, 0], [-254, 2.9, 0, 3.1]], np.float32)).as_int8()
    assert matrix.stored.tolist() == [[127, 1, -1, 3], [0, 0, 0, 0], [-127, 1, 0, 2]]
    assert matrix.scales.tolist() == [1, 0, 2]


def test_int8_drops_the_rest_of_a_checkpoint():
    assert replace(MODEL.recogniser, trailer=b"history").as_int8().to_bytes() == INT8.recogniser.to_bytes()


def with_recogniser(**changes):
    return replace(MODEL, recogniser=replace(MODEL.recogniser, **changes)).to_bytes()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"PK\3\4", "zip"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"hello", "not a Tesseract model"),
        (replace(MODEL, recogniser=None).to_bytes(), "starter"),
        (container.write_container(24, {1: b"legacy"}), "legacy"),
        (MODEL.recogniser.to_bytes(), "no character set"),
        (replace(MODEL, parts={21: MODEL.parts[21]}).to_bytes(), "no recoder"),
        (with_recogniser(network=random_network("[1,4,0,1 Cm1,1,9]")), "9 outputs"),
        (with_recogniser(flags=65), "int8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_usable_model_says_what_it_is(saved, data, words):
    with pytest.raises(NetwrightError, match=words):
        model = read_model(saved(data))
        model.require_recogniser()
        model.require_alphabet()


@settings(max_examples=100)
@given(st.sampled_from([DATA, EMBEDDED.to_bytes()]), st.integers(0, 1 << 20))
def test_a_cut_at_any_byte_is_refused(saved, data, size):
    with pytest.raises(NetwrightError):
        read_model(saved(data[: size % len(data)]))


NUMBERS = st.sampled_from([0, 1, 2, -1, 1 << 20, 2**31 - 1, -(2**31)]).map(struct.Struct("<i").pack)
CHANGES = st.tuples(st.sampled_from(range(len(DATA))), NUMBERS | st.binary(min_size=1, max_size=1))


@settings(max_examples=40)
@given(CHANGES)
def test_show_copes_with_any_damage(saved, change):
    at, patch = change
    path = saved(DATA[:at] + patch + DATA[at + len(patch) :])
    result = CliRunner().invoke(app, ["show", str(path), "--json"], catch_exceptions=False)
    printed = json.loads(result.stdout)
    assert result.exit_code == len(printed["findings"]) == ("layers" not in printed)


@pytest.mark.parametrize("claim", [2**31 - 1, 0])
def test_every_size_in_a_network_may_be_wrong(claim):
    data, refused = write_network(INT8.recogniser.network), 0
    for at in range(len(data) - 4):
        if 0 < int.from_bytes(data[at : at + 4], "little") < 12:
            try:
                lower(read_network(Reader(data[:at] + struct.pack("<i", claim) + data[at + 4 :], None)), None)
            except NetwrightError:
                refused += 1
    assert refused > 100


def test_endless_nesting_is_refused():
    network = MODEL.recogniser.network
    for _ in range(70):
        network = group("Series", "", network)
    with pytest.raises(NetwrightError, match="deep"):
        read_network(Reader(write_network(network), None))


def test_finding_a_model_by_its_language(tmp_path, monkeypatch):
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path))
    path = tmp_path / "klingon.traineddata"
    write_model(MODEL, path)
    assert find_model("klingon") == find_model(path) == path
    with pytest.raises(NetwrightError, match="such as: klingon"):
        find_model("klingo")
    with pytest.raises(NetwrightError, match="neither a file"):
        find_model("x" * 5000)
