"""`check`: specs, models and lines, alone and against each other."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from toy import TINY_SPEC, write_lines
from toy_model import write_starter, write_toy_model

from netwright import check, ocr
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.lstmf import line_record, write_lstmf
from netwright.formats.tesseract.matrix import Matrix
from netwright.formats.tesseract.model import Model, read_model, write_model

USERS_SPEC = "[1,0,0,1 Ct5,5,16 Ct3,3,8 Mp3,3 Lfys64 Lfx128 Lbx64 Lby64 Lrx128 Lfx128 O1c105]"


@pytest.fixture
def lines(tmp_path):
    return write_lines(tmp_path / "lines", 12)


@pytest.fixture
def model(tmp_path):
    return write_toy_model(tmp_path)


def only(findings, words):
    (finding,) = [finding for finding in findings if words in finding.message]
    assert finding.advice
    return finding


def severities(findings):
    return {finding.severity for finding in findings}


def test_sound_inputs_give_only_a_summary(lines, model):
    assert check(model) == check(spec=TINY_SPEC) == []
    assert [finding.message for finding in check([model, lines])] == [
        "12 usable lines and 0 bad; the network gets 10 classes"
    ]


@pytest.mark.parametrize(
    ("spec", "severity", "at", "words"),
    [
        ("[1,36,0,1 Ct3,3,16 Do0.2 Lfys48 O1c]", "error", "Do", "not a known layer"),
        ("[1,36,0,1 Lfys48 Ft64 O1c]", "error", "Ft", "width varies"),
        ("[1,36,0,1 Lfys48 O1c7]", "warning", "O1c", "states 7 classes, but the character set has 10"),
        ("[1,36,0,1 Lfys48 O1c ]", "note", " ]", "space before ]"),
        ("[1,36,0,1 Lfys48 O1c] Lfx96", "warning", "Lfx", "after the last ]"),
        ("[1,36,0,1 Lfys48 Lfx96]", "error", "Lfx", "no output layer"),
        ("[1,36,0,1 Lfys48 O1l10]", "error", "l10", "logistic"),
        ("[1,0,0,1 Ct3,3,16 Lfx96 O1c]", "error", "O1c", "height still varies"),
        ("[1,36,0,1 Lfys48 Lfxs96 O1c]", "error", "Lfxs", "summarises along x"),
        ("[1,36,0,1 Lfys48 Mp3,3 O1c]", "error", "Mp", "leaving nothing"),
        ("[1,36,0,1 Lfys48 O1c", "error", "[", "never closed"),
        ("[1,36,0,1 Mp3,3 O2c]", "warning", "O2c", "height of 12"),
        (USERS_SPEC, "warning", "Lby64", "Lby64 runs over a height of 1"),
        (USERS_SPEC, "warning", "O1c105", "states 105 classes, but the character set has 10"),
    ],
)
def test_a_mistake_in_a_spec_is_shown_at_its_column(lines, spec, severity, at, words):
    findings = check(lines, spec=spec)
    finding = only(findings, words)
    assert (finding.severity, finding.path, finding.position) == (severity, "--spec", f"column {spec.index(at) + 1}")
    assert finding.excerpt == f"{spec}\n{' ' * spec.index(at)}^"
    assert ("error" in severities(findings)) == (severity == "error")


def test_without_data_a_stated_count_is_only_noted():
    findings = check(spec=USERS_SPEC)
    assert only(findings, "states 105 classes, but the data decides").severity == "note"
    assert only(findings, "height of 1").severity == "warning"


def write(ending, content):
    return lambda stem: stem.with_suffix(ending).write_bytes(content)


def resize(width, height):
    return lambda stem: Image.new("L", (width, height), 255).save(stem.with_suffix(".png"))


@pytest.mark.parametrize(
    ("spoil", "severity", "words"),
    [
        (lambda stem: stem.with_suffix(".gt.txt").unlink(), "error", "transcription is missing"),
        (lambda stem: stem.with_suffix(".png").unlink(), "error", "image is missing"),
        (write(".gt.txt", b" \n"), "error", "empty"),
        (write(".gt.txt", "ـ".encode()), "error", "tatweel"),
        (write(".gt.txt", b"AB\nBA\n"), "error", "more than one line"),
        (write(".gt.txt", b"A\xffB"), "error", "UTF-8"),
        (write(".gt.txt", b"AB" * 100), "error", "too narrow"),
        (write(".png", b"no image"), "error", "image cannot be read"),
        (resize(1, 40), "error", "smaller than the network's pooling"),
        (resize(4000, 2), "error", "over 65,535 pixels"),
        (resize(2100, 16), "warning", "128 times as wide"),
    ],
)
def test_bad_lines_are_one_finding_that_lists_each_file(lines, spoil, severity, words):
    for stem in ("0002", "0005", "0009"):
        spoil(lines / stem)
    finding, summary = check(lines)
    assert finding.severity == severity and finding.message.startswith("3 lines: ") and words in finding.message
    assert [place.path.removeprefix(str(lines))[1:5] for place in finding.places] == ["0002", "0005", "0009"]
    assert summary.message.startswith("9 usable lines and 3 bad" if severity == "error" else "12 usable")


def test_data_that_training_would_refuse_is_said_to_be(lines):
    texts = sorted(lines.glob("*.gt.txt"))
    for text in texts[:7]:
        text.write_text("AB" * 100)
    assert "would refuse" in only(check(lines), "5 usable lines").advice
    for text in texts:
        text.write_text("AB" * 100)
    assert only(check(lines), "no usable line").severity == "error"


def test_a_fixed_width_warns_of_cropping(lines):
    assert only(check(lines, spec="[1,16,40,1 Mp2,2 O1c]"), "is cropped").message.startswith("12 lines")


@pytest.mark.parametrize("named_as_held_out", [True, False])
def test_a_line_in_both_splits_is_found_under_any_name(tmp_path, lines, named_as_held_out):
    held_out = write_lines(tmp_path / "eval", 3, seed=1)
    for ending in (".png", ".gt.txt"):
        shutil.copy(lines / f"0004{ending}", held_out / f"copy{ending}")
    findings = check(lines, eval_data=held_out) if named_as_held_out else check([lines, held_out])
    (place,) = only(findings, "both splits").places
    assert (place.path, place.detail) == (str(lines / "0004.png"), f"also {held_out / 'copy.png'}")


def test_a_character_that_only_held_out_lines_have_is_named(tmp_path, lines):
    held_out = write_lines(tmp_path / "eval", 3, seed=1)
    (held_out / "0001.gt.txt").write_text("AZ")
    (place,) = only(check(lines, eval_data=held_out), "no training line has").places
    assert (place.path, place.detail) == (str(held_out / "0001.png"), "'Z' U+005A")


def test_a_character_that_the_model_lacks_is_named_with_its_line(lines, model):
    (lines / "0003.gt.txt").write_text("Aͤ", "utf-8")
    findings = check([model, lines])
    (place,) = only(findings, "a character that the model lacks").places
    assert (place.path, place.detail) == (str(lines / "0003.png"), "'◌ͤ' U+0364")
    assert "error" not in severities(findings)


def test_lists(tmp_path, lines):
    listing = tmp_path / "list.train"
    listing.write_bytes(b"gone.lstmf\r\nlines/0001.png\r\n")
    findings = check(listing)
    assert only(findings, "does not exist").position == "line 1"
    assert only(findings, "CRLF").severity == only(findings, "1 usable line").severity == "note"
    listing.write_bytes(b"")
    assert only(check(listing), "empty list").severity == "error"


def test_a_cut_lstmf_file_gives_its_position(tmp_path):
    path = tmp_path / "cut.lstmf"
    write_lstmf(path, [line_record(np.full((16, 60), 255, np.uint8), "AB")] * 3)
    path.write_bytes(path.read_bytes()[:-9])
    finding, summary = check(path)
    assert (finding.severity, finding.path) == ("error", str(path)) and "byte" in finding.position
    assert summary.message.startswith("2 usable lines and 1 bad")


def test_every_wrong_path_is_reported_and_the_others_are_still_checked(tmp_path, lines, model):
    contents = {
        "cut.traineddata": model.read_bytes()[:3000],
        "cut": model.read_bytes()[:3000],
        "empty.traineddata": b"",
        "page.traineddata": b"<!DOCTYPE html>",
        "noise.bin": bytes(range(256)),
        "prose.md": b"Nothing to see.\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "hollow").mkdir()
    wrong = [tmp_path / name for name in (*contents, "hollow", "gone", "gone.traineddata", "x" * 300)]
    findings = check([*wrong, lines])
    assert sorted(each.path for each in findings if each.severity == "error") == sorted(map(str, wrong))
    assert only(findings, "12 usable lines")


def test_a_starter_is_an_error_only_on_its_own(tmp_path, lines, model):
    starter = write_starter(model, tmp_path / "starter.traineddata")
    assert only(check(starter), "is a starter").severity == "error"
    assert severities(check([starter, lines], spec=TINY_SPEC)) == {"note"}


def test_an_int8_model_is_noted(tmp_path, model):
    assert only(check(ocr.convert(model, tmp_path / "fast.traineddata", int8=True).output), "int8").severity == "note"


@pytest.mark.parametrize(
    ("characters", "words"), [("abc", "10 outputs, and that has 5"), ("abcdefgh", "character set")]
)
def test_a_network_is_checked_against_another_character_set(tmp_path, model, characters, words):
    network, alphabet = ocr.convert(model, tmp_path / "toy.lstm").output, Alphabet.build(characters)
    assert check([network, model]) == []
    other = replace(Model.assemble(read_model(model).recogniser, alphabet, {}), recogniser=None)
    write_model(other, tmp_path / "other.traineddata")
    assert words in only(check([network, tmp_path / "other.traineddata"]), "was not trained with").message


def test_a_lone_network_has_no_character_set(tmp_path, model):
    (tmp_path / "toy_checkpoint").write_bytes(read_model(model).recogniser.to_bytes())
    assert only(check(tmp_path / "toy_checkpoint"), "no character set").severity == "note"


def test_nan_weights_are_an_error(model):
    source = read_model(model)
    network = source.recogniser.network.mapped(
        lambda layer: replace(layer, matrices=tuple(Matrix(each.values() * np.nan) for each in layer.matrices))
    )
    write_model(replace(source, recogniser=replace(source.recogniser, network=network)), model)
    assert only(check(model), "Lfx32 has weights that are NaN").severity == "error"


def test_a_spec_with_a_model(model):
    assert only(check(model, spec=TINY_SPEC), "network of its own").severity == "warning"
    assert check(model, spec="[Lfx8 O1c]", append_index=3) == []
    assert "4 Lfx32" in only(check(model, spec="[Lfx8 O1c]", append_index=9), "--append-index 9").message
    assert only(check(spec="[Lfx8 O1c]", append_index=3), "needs a model").severity == "error"


def test_a_run_folder(tmp_path, lines):
    run_dir = ocr.train(lines, tmp_path / "m.traineddata", spec=TINY_SPEC, epochs=1, threads=1).run_dir
    assert only(check(run_dir), "can continue from step 2").severity == "note"
    for path in run_dir.rglob("*.safetensors"):
        path.write_bytes(b"damaged")
    assert only(check(run_dir), "no sound checkpoint").severity == "error"


def test_a_width_reduced_by_more_than_the_height_is_a_warning():
    finding = only(check(spec="[1,12,0,1 Mp3,4 S1,4 O1c]"), "reduces the width by 16")
    assert (finding.severity, finding.position) == ("warning", "column 2")
    assert not check(spec="[1,16,0,1 Mp3,4 S1,4 O1c]")
