"""Which lines a reviewed folder gives. The journals here are written as format 1 has them, and must keep opening."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy import write_lines

from netwright import NetwrightError, check
from netwright.ocr.data.journal import JOURNAL_NAME, Journal
from netwright.ocr.data.pairs import Pair
from netwright.ocr.data.scanning import scan

VERSION_1 = """{"format_version": 1}
{"line": "a/0000", "text": "raw"}
{"line": "a/0001", "text": "raw"}
{"line": "a/0002", "text": "raw"}
{"line": "a/0001", "status": "checked", "text": "raw"}
{"line": "a/0003", "status": "rejected", "text": "before"}
{"line": "a/0004", "status": "skipped", "text": "raw"}
{"line": "a/0005", "status": "edited", "text": "ra", "was": "r"}
{"line": "a/0006", "status": "aligned", "text": "raw", "page": "00ff", "box": [1, 2, 3, 4]}
{"later": "a kind of entry that this release does not know"}
"""


@pytest.fixture
def folder(tmp_path):
    for text in write_lines(tmp_path / "a", 8).glob("*.gt.txt"):
        text.write_bytes(b"\xef\xbb\xbfraw\r\n")
    (tmp_path / "a/0002.gt.txt").write_text("changed in an editor")
    (tmp_path / JOURNAL_NAME).write_text(VERSION_1)
    return tmp_path


def used(path):
    return [int(source.image.stem) for source in scan(path) if isinstance(source, Pair)]


def test_only_checked_and_edited_lines_are_used_and_the_others_are_counted(folder):
    assert used(folder) == used(folder / "a") == [1, 2, 5, 6]
    findings = check(folder)
    assert [(finding.severity, finding.message[:7]) for finding in findings[:2]] == [
        ("warning", "3 lines"),
        ("warning", "1 line:"),
    ]


def test_a_named_file_and_an_unrelated_subfolder_are_used_as_they_are(folder):
    assert used(folder / "a/0000.png") == [0]
    assert used(write_lines(folder / "new", 2)) == [0, 1]


def test_a_folder_that_was_only_looked_at_gives_all_its_lines(folder):
    (folder / JOURNAL_NAME).write_text("".join(VERSION_1.splitlines(True)[:4]))
    assert used(folder) == list(range(8))


def test_a_folder_without_a_checked_line_says_so(folder):
    (folder / JOURNAL_NAME).write_text('{"line": "a/0000", "status": "rejected"}')
    with pytest.raises(NetwrightError, match="no checked line yet, among 8 lines"):
        used(folder)


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format_version": 2}\n', "Upgrade netwright"), (f"{VERSION_1}<<<<<<< HEAD\n", "line 11: is damaged")],
)
def test_a_journal_that_cannot_be_trusted_is_refused(folder, text, message):
    (folder / JOURNAL_NAME).write_text(text)
    with pytest.raises(NetwrightError, match=message):
        used(folder)


def test_a_journal_may_be_cut_anywhere_and_go_on(tmp_path):
    for size in range(0, len(VERSION_1), 7):
        (tmp_path / JOURNAL_NAME).write_text(VERSION_1[:size])
        journal = Journal(tmp_path)
        journal.add([{"line": "new", "status": "checked"}])
        assert Journal(tmp_path).lines == journal.lines


@given(name=st.binary(min_size=1).map(os.fsdecode), text=st.text(), junk=st.binary(max_size=20))
def test_any_name_and_text_come_back_and_junk_gets_a_message(tmp_path, name, text, junk):
    (path := tmp_path / JOURNAL_NAME).unlink(missing_ok=True)
    Journal(tmp_path).add([{"line": name, "text": text}])
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert Journal(tmp_path).lines == {name: {"line": name, "text": text}}
    path.write_bytes(path.read_bytes() + junk + b"\n")
    try:
        assert name in Journal(tmp_path).lines
    except NetwrightError as problem:
        assert "is damaged" in str(problem)
