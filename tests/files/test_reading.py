import os

import pytest

from netwright.diagnostics.findings import NetwrightError
from netwright.files.binary import Reader, sized
from netwright.files.reading import read_bytes, read_text


@pytest.mark.parametrize(
    ("name", "words"),
    [("missing", "no such file"), (".", "folder"), ("pipe", "pipe"), ("big", "limit"), ("a\0b", "file name")],
)
def test_what_cannot_be_read_is_a_finding(tmp_path, name, words):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "big").write_bytes(bytes(11))
    with pytest.raises(NetwrightError) as caught:
        read_bytes(tmp_path / name, 10)
    assert words in caught.value.findings[0].message


def test_a_byte_order_mark_is_dropped_but_counted(tmp_path):
    path = tmp_path / "text"
    path.write_bytes("\ufeffé".encode())
    assert read_text(path, 10) == "é"
    path.write_bytes("\ufeffé".encode() + b"\xff")
    with pytest.raises(NetwrightError, match="byte 5: is not UTF-8"):
        read_text(path, 10)


def test_a_reader_takes_little_endian_values_in_turn():
    reader = Reader(b"\1\2" + sized(b"abc") + b"\3\0\4\0", None)
    assert (reader.integer("H", "a"), reader.sized_bytes("b")) == (0x201, b"abc")
    assert reader.array("<i2", 2, "c").tolist() == [3, 4] and not reader.remaining


@pytest.mark.parametrize(("count", "words"), [(1 << 60, "is cut short"), (-1, "the table has a negative size")])
def test_a_reader_checks_a_size_before_it_allocates(count, words):
    reader = Reader(bytes(8), "file", base=100)
    reader.skip(2, "the head")
    with pytest.raises(NetwrightError, match=f"file, byte 102: {words}"):
        reader.array("<f8", count, "the table")
