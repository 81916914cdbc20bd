"""Folders, single files, lists and .lstmf files."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from netwright.diagnostics.findings import NetwrightError
from netwright.formats.tesseract.lstmf import Record, line_record, write_lstmf
from netwright.ocr.data import folders, pairs, scanning
from netwright.ocr.data import lines as line_faults
from netwright.ocr.data import lstmf as lstmf_source
from netwright.ocr.data.lines import BadLine, Line
from netwright.ocr.data.scanning import is_data, scan

BLANK = np.full((8, 20), 255, np.uint8)


def image(path, level=255):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (20, 8), level).save(path)


def pair(stem, text, suffix=".png"):
    image(Path(f"{stem}{suffix}"))
    Path(f"{stem}.gt.txt").write_bytes(text if isinstance(text, bytes) else text.encode())


def lstmf(path, *texts):
    write_lstmf(path, (line_record(BLANK, text) for text in texts))


def read(path):
    return [line for source in scan(path) for line in source.read()]


def outcomes(path):
    return [line.text if isinstance(line, Line) else line.fault for line in read(path)]


def test_a_folder_is_read_recursively_in_order(tmp_path):
    for name, suffix in [("a/z", ".tif"), ("c", ".JPG"), ("b", ".nrm.png"), ("d.1 x", ".BIN.PNG"), ("e.bin", ".png")]:
        pair(tmp_path / name, name, suffix)
    (tmp_path / "c.gt.txt").rename(tmp_path / "c.GT.TXT")
    assert outcomes(tmp_path) == ["b", "c", "d.1 x", "e.bin", "a/z"]
    assert next(scan(tmp_path)).files == (tmp_path / "b.nrm.png", tmp_path / "b.gt.txt")


def test_a_line_counts_once(tmp_path):
    pair(tmp_path / "a", "a", ".tif")
    image(tmp_path / "a.nrm.png", 2)
    image(tmp_path / "a.bin.png", 1)
    lstmf(tmp_path / "a.lstmf", "stale")
    for name in ("a.box", "list.txt", "._a.png"):
        (tmp_path / name).write_text("a.tif")
    pair(tmp_path / ".hidden" / "b", "b")
    pair(tmp_path / "model.traineddata.run" / "c", "c")
    (line,) = read(tmp_path)
    assert (line.text, line.image.max()) == ("a", 1)


def test_links_are_followed_once(tmp_path):
    pair(tmp_path / "elsewhere" / "a", "a")
    (data := tmp_path / "data").mkdir()
    for name, target in [("loop", "."), ("self", "self"), ("one", "../elsewhere"), ("two", "../elsewhere")]:
        (data / name).symlink_to(target)
    assert outcomes(data) == ["a"]


def test_depth_is_limited(tmp_path):
    pair(tmp_path.joinpath(*"d" * (folders.MAX_DEPTH + 1), "a"), "a")
    assert [fault.message for fault in outcomes(tmp_path)] == [folders.UNREADABLE_FOLDER]


def test_halves_of_pairs_are_bad_lines(tmp_path):
    image(tmp_path / "a.png")
    image(tmp_path / "a.bin.png")
    (tmp_path / "a.txt").write_text("a")
    (tmp_path / "b.gt.txt").write_text("b")
    assert outcomes(tmp_path) == [pairs.MISSING_IMAGE, pairs.MISSING_TEXT]
    assert outcomes(tmp_path / "b.gt.txt") == [pairs.MISSING_IMAGE]
    assert "rename a.txt" in read(tmp_path / "a.png")[0].place.detail


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("\ufeff  a\u0308 \t b\u200f\r\n\r\n", "ä b"),
        ("\nab\n\f", "ab"),
        ("", line_faults.EMPTY),
        (" \u200e\n", line_faults.EMPTY),
        ("a\nb", line_faults.SEVERAL_LINES),
        ("a\rb", line_faults.SEVERAL_LINES),
        ("Grüße".encode("cp1252"), line_faults.NOT_UTF8),
        ("ab".encode("utf-16"), line_faults.NOT_UTF8),
        ("ab".encode("utf-16-le"), line_faults.CONTROL_CHARACTER),
        ("a\x1bb", line_faults.CONTROL_CHARACTER),
        pytest.param("a" * 10_001, line_faults.TOO_LONG, id="long"),
    ],
)
def test_transcriptions(tmp_path, content, expected):
    pair(tmp_path / "a", content)
    for path in (tmp_path, tmp_path / "a.png", tmp_path / "a.gt.txt"):
        assert is_data(path)
        assert outcomes(path) == [expected]


def test_unreadable_files_are_named_with_their_cause(tmp_path):
    pair(tmp_path / "a", "a")
    (tmp_path / "a.png").write_bytes(b"")
    image(tmp_path / "b.png")
    os.mkfifo(tmp_path / "b.gt.txt")
    empty, pipe = read(tmp_path)
    assert (empty.fault.message, str(empty.place)) == (pairs.UNREADABLE_IMAGE, f"{tmp_path / 'a.png'} (is empty)")
    assert pipe.fault.message == pairs.UNREADABLE_TEXT


def test_a_list_as_people_write_it(tmp_path, monkeypatch):
    pair(tmp_path / "set" / "lines" / "a b", "beside the list")
    pair(tmp_path / "c", "in the working directory")
    lstmf(tmp_path / "d.lstmf", "packed")
    (tmp_path / "notes.md").write_text("notes")
    entries = ["lines/a b.png ", "", "c.png", '"lines\\a b.png"', "gone.png", str(tmp_path / "d.lstmf"), "notes.md"]
    (listing := tmp_path / "set" / "list.train").write_bytes("\r\n".join(entries).encode("utf-8-sig"))
    monkeypatch.chdir(tmp_path)
    assert is_data(listing)
    assert outcomes(listing) == [
        *("beside the list", "in the working directory", "beside the list"),
        *(scanning.MISSING_ENTRY, "packed", scanning.UNKNOWN_ENTRY),
    ]
    assert str(read(listing)[3].place) == f"{listing}, line 5 (gone.png)"


@pytest.mark.parametrize(
    ("name", "content", "cause", "ours"),
    [
        ("list.txt", b"", "is an empty list", True),
        ("list.txt", b"\r\n \n", "is an empty list", True),
        ("list.txt", "a.png".encode("utf-16"), "line 1: is not UTF-8", True),
        pytest.param("list.txt", b"a.png\n" + b"x" * 5000, "line 2: has a line of more than 4,096", True, id="long"),
        ("story.txt", b"Once upon a time", "is not OCR data", False),
        ("x.traineddata", b"\x18\0\0\0" + b"\xff" * 200, "is not OCR data", False),
        ("mets.xml", b"<mets/>", "is not OCR data", False),
    ],
)
def test_files_without_lines_are_errors(tmp_path, name, content, cause, ours):
    (tmp_path / name).write_bytes(content)
    assert is_data(tmp_path / name) == ours
    with pytest.raises(NetwrightError, match=cause):
        read(tmp_path / name)


def test_other_paths_without_lines_are_errors(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("", "no lines in it"), ("gone.png", "does not exist"), ("pipe", "is a pipe")]:
        assert is_data(tmp_path / name) == (not name)
        with pytest.raises(NetwrightError, match=cause):
            read(tmp_path / name)


def test_lstmf_text_is_put_in_reading_order(tmp_path):
    lstmf(tmp_path / "unnamed", "12 גבא ")
    (line,) = read(tmp_path / "unnamed")
    assert (line.text, line.visual, line.place.position) == ("אבג 12", "12 גבא", "line 1")


def test_an_lstmf_stands_for_the_page_that_it_was_made_from(tmp_path):
    image(tmp_path / "exp0.tif")
    records = [line_record(BLANK, "a"), line_record(BLANK, ""), Record(b"no image", "c")]
    write_lstmf(tmp_path / "exp0.lstmf", records)
    text, empty, unreadable = outcomes(tmp_path)
    assert (text, empty, unreadable.message) == ("a", line_faults.EMPTY, pairs.UNREADABLE_IMAGE)


@pytest.mark.parametrize(("small", "sources"), [(0, 4), (10**6, 1)])
def test_a_cut_lstmf_gives_its_whole_lines(tmp_path, monkeypatch, small, sources):
    monkeypatch.setattr(lstmf_source, "SMALL_FILE_BYTES", small)
    lstmf(path := tmp_path / "a.lstmf", *map(str, range(150)))
    path.write_bytes(path.read_bytes()[:-50])
    *lines, bad = read(path)
    assert len(list(scan(path))) == sources
    assert [(line.text, line.place.position) for line in lines] == [(str(n), f"line {n + 1}") for n in range(149)]
    assert bad.fault.message == lstmf_source.UNREADABLE_LSTMF
    assert bad.place.position.startswith("byte") and "cut short" in bad.place.detail


@given(st.binary(max_size=30) | st.lists(st.integers(0, 0x2100).map(chr)).map("".join))
def test_any_transcription_gives_one_line_or_one_fault(tmp_path, content):
    pair(tmp_path / "a", content)
    (line,) = read(tmp_path)
    assert isinstance(line, BadLine) or line.text == " ".join(line.text.split()) != ""


@given(
    st.lists(st.sampled_from([b"a.png", b"\n", b"\r", b"/", b"..", b"\\", b'"', b"x" * 300]) | st.binary(max_size=3))
)
def test_any_list_gives_lines_or_a_finding(tmp_path, parts):
    pair(tmp_path / "a", "a")
    (tmp_path / "list").write_bytes(b"a.png\n" + b"".join(parts))
    try:
        assert outcomes(tmp_path / "list")[0] == "a"
    except NetwrightError as problem:
        assert problem.findings[0].advice


@pytest.mark.parametrize(("image_stem", "text_stem"), [("\u00e9", "e\u0301"), ("e\u0301", "\u00e9")])
def test_names_pair_up_in_either_normal_form(tmp_path, image_stem, text_stem):
    image(tmp_path / f"{image_stem}.bin.png")
    (tmp_path / f"{text_stem}.gt.txt").write_text("a")
    (tmp_path / "list").write_text(f"{text_stem}.bin.png\n{image_stem}.gt.txt", "utf-8")
    assert outcomes(tmp_path) == ["a"]
    assert outcomes(tmp_path / "list") == ["a", "a"]


def test_lines_are_ordered_by_their_names_as_spelled(tmp_path):
    pair(tmp_path / "f", "second")
    pair(tmp_path / "e\u0301", "first")
    assert outcomes(tmp_path) == ["first", "second"]


def test_files_that_were_kept_aside_are_no_data(tmp_path):
    pair(tmp_path / "a", "new")
    for name in ("a.gt.txt", "b.gt.txt", "b.png", "c.lstmf", "d.xml"):
        (tmp_path / f"{name}.~1~").write_text("old")
    assert outcomes(tmp_path) == ["new"]


def test_invisible_characters_are_dropped_and_a_lost_one_makes_a_bad_line(tmp_path):
    for name, text in enumerate(["mor\u00adning", "mor\u200bning", "m\ufffdrning", "mor\u00ad\n", "\u2060"]):
        pair(tmp_path / str(name), text)
    assert outcomes(tmp_path) == ["morning", "morning", line_faults.LOST_CHARACTER, "mor-", line_faults.EMPTY]
