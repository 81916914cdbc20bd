"""The files of a data_dir: reading them, writing them, and what `check` says of each mistake."""

import gzip
import json
import shutil
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nmt_toy import TEXTS, VOCABULARIES, Sample, blob, lines_of, shuffle_vocabulary, write_lines, write_random_model

from netwright import NetwrightError
from netwright.formats.nmt.blobs import read_blob
from netwright.formats.nmt.folder import read_folder
from netwright.formats.nmt.names import RECORD, WEIGHTS
from netwright.formats.nmt.network import Network
from netwright.formats.nmt.record import read_record
from netwright.formats.nmt.text import joined, read_lines, tokens_of
from netwright.formats.nmt.vocabulary import PUBLISHED_MD5, read_merges, read_vocabulary
from netwright.translation.vocabulary_check import Gain, OrderCheck

SOURCE_VOCABULARY = Path("model", VOCABULARIES[0])


def test_files_round_trip():
    network = read_folder(write_random_model("model")).network
    assert all(bytes(network.blobs[part]) == Path("model", name).read_bytes() for part, name in WEIGHTS.items())
    write_random_model("again", seed=1)
    for part, own in Network.of(network.sizes, network.weights()).blobs.items():
        Path("again", WEIGHTS[part]).write_bytes(bytes(own))
    np.testing.assert_allclose(*(Sample(name).logits([3, 4], [1, 5]) for name in ("model", "again")), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("weights/decmem.bin", None, "decmem.bin None is missing"),
        ("weights/decmem.bin", b"", "is empty"),
        ("weights/decmem.bin", blob(np.zeros(36), 0, 6, 6)[:-5], "is cut short"),
        ("weights/decmem.bin", b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "Git LFS pointer"),
        ("weights/decmem.bin", blob(np.zeros(30), 0, 6, 6), "payload of 120 bytes, but its metadata say 6 x 6"),
        ("weights/decmem.bin", blob(np.zeros(25), 0, 5, 5), "5 x 5, but the other files need a matrix of 6 x 6"),
        ("weights/decmem.bin", blob(np.zeros(18), 1, 6, 6), "float16"),
        ("weights/decmem.bin", blob([0, np.nan] * 18, 0, 6, 6), "byte 4 holds values that are NaN"),
        ("weights/decmem.bin", blob([], 0, 2**31 - 1, 2**31 - 1), "the limits are"),
        ("weights/decmem.bin", blob([0], 0, -1, -1), "claims -1 x -1"),
        ("weights/decmem.bin", blob([0], 0, 0, 1, 1), "4 numbers of metadata, where 3 belong"),
        ("weights/encrnn.bin", blob(np.zeros(672), 0, 1, 2, 6), "bidirectional"),
        ("weights/decrnn.bin", blob(np.zeros(480), 0, 0, 1, 6), "1 x 6 units, but the other files need 2 x 6"),
        ("weights/decproj.bin", blob(np.zeros(48), 0, 6, 8), "need a matrix of 6 x 7"),
        (VOCABULARIES[1], b"<unk> <s> </s> a b c", "has 6 tokens, but weights/decembed.bin has 7 rows"),
        (VOCABULARIES[1], b"<unk>\n<s>\n</s>\na\nb\n\na\nc", "line 7 repeats 1 token"),
        (VOCABULARIES[1], b"<unk> a b c d e f", "lacks <s> and </s>"),
        (VOCABULARIES[1], b"<unk> 1\n<s> 1\n</s> 1\nthe 9", "column of counts"),
        (VOCABULARIES[1], "<unk> <s> </s>".encode("utf-16"), "not UTF-8"),
        (RECORD, b"{", "line 1 is not JSON"),
        (RECORD, b'{"format_version": 2}', "Upgrade netwright"),
        (RECORD, b'{"format_version": 1, "preparation": 3}', "lacks an entry"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_refused(cli, name, content, expected):
    path = write_random_model("model") / name
    path.unlink() if content is None else path.write_bytes(content)
    write_lines("in.de", ["d3"])
    for command in ("check model", "nmt translate model --input in.de", "show model"):
        said = cli(command, 1)["said"]
        assert expected in said and name in said


def test_every_fault_is_found_at_once(cli):
    write_random_model("model")
    Path("model/weights/decatt.bin").unlink(), Path("model/weights/encrnn.bin").write_bytes(b"x")
    SOURCE_VOCABULARY.write_text("<unk> <s> </s>")
    assert len(cli("check model", 1)["findings"]) == 3


def test_tokens_are_never_normalised():
    tokens = ("<unk>", "<s>", "</s>", "\ufeff", "a\xa0b", "\x85", "\u2028", "\x1c", "é", "e\u0301", "ﬁ", "fi")
    Path("vocab.x").write_bytes("\ufeff".encode() + "\r\n\r\n ".join(tokens).encode())
    vocabulary, (finding,) = read_vocabulary(Path("vocab.x"))
    assert vocabulary.tokens == tokens and "byte order mark" in finding.message


@given(st.lists(st.text("ab@\xa0é", min_size=1, max_size=4), max_size=6), st.sampled_from([" ", "\t ", " \r"]))
def test_tokens_survive_a_file(tokens, gap):
    Path("text.gz").write_bytes(gzip.compress(f"\ufeff{gap.join(tokens)}\r\n\n".encode()))
    assert [tokens_of(line) for line in read_lines(Path("text.gz"))] == [tokens, []]
    assert joined(tokens) == f"{' '.join(tokens)} ".replace("@@ ", "").strip(" ")


@given(st.binary(max_size=40), st.lists(st.integers(-2, 4), max_size=5), st.integers(-1, 6))
def test_readers_take_any_bytes(start, metadata, count):
    Path("x.bin").write_bytes(data := start + struct.pack(f"<{len(metadata) + 1}i", *metadata, count) + b"trtsamplenmt")
    with suppress(NetwrightError):
        assert bytes(read_blob(Path("x.bin"))) == data
    for read in (read_vocabulary, read_record, read_merges, lambda path: list(read_lines(path))):
        with suppress(NetwrightError):
            read(Path("x.bin"))


def test_show_lists_the_twelve_components(cli):
    write_random_model("model")
    shown = cli("show model --svg net.svg")
    assert [layer["name"] for layer in shown["layers"]][::11] == ["Data Reader", "Data Writer"]
    assert shown["parameters"] == sum((path.stat().st_size - 28) // 4 for path in Path().glob("*/*/*.bin")) - 2
    assert "Search Policy" in Path("net.svg").read_text()


def test_a_trained_model_has_no_finding(cli, trained):
    assert cli("check model train.de train.en")["findings"] == []
    for name in VOCABULARIES:
        write_lines(Path("model", name), ["", *(f"{line}\r" for line in lines_of(Path("model", name)))])
    assert cli("check model/weights")["findings"] == []


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize("sides", [(0,), (1,), (0, 1)])
def test_a_shuffled_vocabulary_is_refused(cli, trained, sides, has_record):
    for side in sides:
        shuffle_vocabulary(Path("model", VOCABULARIES[side]), seed=side)
    if not has_record:
        Path("model", RECORD).unlink()
    for command in ("check model", "nmt translate model --input valid.de --output out"):
        said = cli(command, 1)["said"]
        assert "wrong order" in said and ("its hash" if has_record else "its loss") in said
    assert not Path("out").exists()
    assert cli("nmt translate model --input valid.de --trust-vocabulary")["sentences"] == 250


def test_without_a_record_the_loss_decides(cli, trained):
    Path("model", RECORD).unlink()
    said = cli("check model")["said"]
    assert "is taken for v6: its loss" in said and "order is right" in said
    shutil.move(Path("model", TEXTS[1]), "aside")
    said = cli("check model")["said"]
    assert "order is unverified" in said and "--generation v4" in said and "is missing" in said


@pytest.mark.parametrize("generation", ["v4", "v6"])
def test_the_generation_is_the_one_that_could_have_written_the_reference(cli, generation):
    sample = Sample(write_random_model("model", layers=1, words=(9, 40), spread=2), generation == "v6")
    random, tokens = np.random.default_rng(0), lines_of(Path("model", VOCABULARIES[1]))
    sources, targets = random.integers(3, 9, (30, 3)), []
    for source in sources:
        words = [1]
        for _ in range(25):
            words.append(np.argmax(sample.logits(source, words)[-1] + random.gumbel(size=40)))
        targets.append(" ".join(tokens[word] for word in words[1:]))
    write_lines(Path("model", TEXTS[0]), [" ".join(f"d{word}" for word in each) for each in sources])
    write_lines(Path("model", TEXTS[1]), targets)
    result = cli(f"nmt translate model -i model/{TEXTS[0]} --trust-vocabulary")
    assert result["generation"] == generation and f"is taken for {generation}: its loss" in result["said"]


def test_a_record_of_other_weights_is_not_believed(cli, trained):
    path = Path("model/weights/decmem.bin")
    path.write_bytes(bytes(4) + path.read_bytes()[4:])
    record = json.loads(Path("model", RECORD).read_text())
    Path("model", RECORD).write_text(json.dumps(record | {"attention_tanh": False}))
    said = cli("check model")["said"]
    assert "records other weights" in said and "is taken for v6" in said


def test_an_untrained_model_is_unverified_but_not_refused(cli):
    write_random_model("model", words=(36_548, 36_548), spread=0.1)
    for name, letter in zip(TEXTS, "de", strict=True):
        write_lines(Path("model", name), [f"{letter}{at} {letter}{at + 9}" for at in range(3, 30)])
    said = cli("check model")["said"]
    assert "unverified" in said and PUBLISHED_MD5 in said and "github.com/mdfaijul/nmt" in said


@pytest.mark.parametrize(
    ("change", "status", "expected"),
    [
        (lambda line: line.replace("wort", "xyz"), 1, "(100.0%) are not in the vocabulary"),
        (str.capitalize, 0, "has capitals"),
        (lambda line: f"{line}.", 0, "is not tokenised"),
        (lambda line: line.replace("wort1", "wort@@ 1"), 0, "is BPE-split, and the model takes whole words"),
        (lambda line: f"{line} " * 30, 0, "longer than the 150 tokens"),
    ],
)
def test_text_that_does_not_fit(cli, trained, change, status, expected):
    write_lines("my text.txt", map(change, lines_of("valid.de")))
    assert expected in cli("check model 'my text.txt'", status)["said"]


def test_text_that_is_not_split(cli):
    write_random_model("model")
    write_lines(SOURCE_VOCABULARY, ["<unk>", "<s>", "</s>", "ein", "Haus", "Baum@@", "haus", "x@@", "y"])
    write_lines(Path("model", TEXTS[0]), ["ein Baumhaus ein Haus"] * 20)
    assert "is not BPE-split" in cli("check model", 1)["said"]


def test_unequal_line_counts_are_traced_to_the_slip(cli, trained):
    lines = lines_of("train.en")
    write_lines("train.en", lines[:1700] + lines[1701:])
    (finding,) = cli("check train.de train.en", 1)["findings"]
    assert "3,000 lines" in finding["message"] and abs(int(finding["position"].split()[-1]) - 1701) < 4
    write_lines("train.en", [*reversed(lines), "", ""])
    assert "pair up" in cli("check train.de train.en")["said"]


def test_own_text_in_place_of_the_source_is_no_wrong_order(cli, trained):
    Path("model", RECORD).unlink(), write_lines(Path("model", TEXTS[0]), lines_of("train.de")[:200])
    assert "do not pair up" in cli("nmt translate model -i valid.de")["said"]


@pytest.mark.parametrize(("shares", "is_wrong"), [((0.7, 0.3), False), ((0.9, 0.2), True), ((0.2, 0.3), True)])
def test_rare_words_are_judged_beside_the_whole(shares, is_wrong):
    assert OrderCheck(3, 9, tuple(Gain(at, 100 * share, 100) for at, share in enumerate(shares))).is_wrong == is_wrong


def test_parts_are_checked_against_each_other(cli, trained):
    assert "not in the vocabulary" in cli(f"check model/{VOCABULARIES[1]} valid.de", 1)["said"]
    write_random_model("other")
    assert "encembed.bin has 9 rows" in cli(f"check model/{VOCABULARIES[0]} other/weights/encembed.bin", 1)["said"]
    for name in ("valid.de", "valid.en"):
        Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))
    assert cli("check model valid.en.gz valid.de.gz")["findings"] == []
