import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.diagnostics.findings import NetwrightError
from netwright.formats.tesseract import lstmf
from netwright.formats.tesseract.lstmf import (
    Record,
    line_record,
    looks_like_lstmf,
    read_lstmf,
    split_lstmf,
    write_lstmf,
)

LINES = [line_record(np.full((4, 9), level, np.uint8), f"line {level}") for level in range(5)]
TEXTS = st.binary(max_size=6).map(lambda data: data.decode("utf-8", "surrogateescape"))
BOXES = st.lists(st.tuples(*[st.integers(-(2**15), 2**15 - 1)] * 4), max_size=2).map(tuple)
RECORDS = st.builds(
    Record, st.binary(), TEXTS, BOXES, st.lists(TEXTS).map(tuple), TEXTS, st.integers(-1, 9), TEXTS, st.booleans()
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("lstmf") / "x.lstmf"


@pytest.fixture(scope="module")
def whole(path):
    write_lstmf(path, LINES)
    return path.read_bytes()


@given(st.lists(RECORDS, min_size=1, max_size=4))
def test_records_round_trip(path, records):
    assert write_lstmf(path, iter(records)) == len(records)
    assert list(read_lstmf(path)) == records


@pytest.mark.parametrize(("limits", "counts"), [((2, 10**6), [2, 2, 1]), ((9, 1), [1] * 5), ((9, 10**6), [5])])
def test_spans_cover_the_file(path, whole, limits, counts):
    path.write_bytes(whole)
    spans = list(split_lstmf(path, *limits))
    assert [span.count for span in spans] == counts
    assert [record for span in spans for record in read_lstmf(path, span)] == LINES


def test_a_cut_file_gives_its_whole_lines_and_then_the_byte(path, whole):
    path.write_bytes(whole[:-60])
    spans = split_lstmf(path, 9, 10**6)
    assert list(read_lstmf(path, next(spans))) == LINES[:4]
    with pytest.raises(NetwrightError, match=r"byte \d+: is cut short: an image needs"):
        next(spans)


def test_sizes_are_checked_before_reading(path, whole, monkeypatch):
    path.write_bytes(whole[:13] + struct.pack("<I", 2**32 - 1) + whole[17:])
    with pytest.raises(NetwrightError, match="byte 17: is cut short: an image needs 4,294,967,295 bytes"):
        list(read_lstmf(path))
    path.write_bytes(whole)
    monkeypatch.setattr(lstmf, "MAX_IMAGE_BYTES", 10)
    with pytest.raises(NetwrightError, match=r"byte 13: .* the limit is 10"):
        list(read_lstmf(path))


def test_joined_files_are_not_read_as_the_first_alone(path, whole):
    path.write_bytes(whole * 2)
    with pytest.raises(NetwrightError, match=f"byte {len(whole)}: .* after its last line"):
        list(read_lstmf(path))


def test_a_file_without_lines_is_not_written(tmp_path):
    with pytest.raises(NetwrightError, match="no lines"):
        write_lstmf(tmp_path / "x.lstmf", [])
    assert not list(tmp_path.iterdir())


def test_sniffing(whole):
    assert looks_like_lstmf(whole[:64])
    for other in (b"", whole[:12], LINES[0].image, b"lines/a.lstmf\n", struct.pack("<i24q", 24, *[-1] * 24)):
        assert not looks_like_lstmf(other)


@given(st.integers(0, 400), st.integers(0, 255), st.integers(0, 200))
def test_both_readers_agree_on_damage(path, whole, offset, value, cut):
    def outcome(records):
        result = []
        try:
            result.extend(records)
        except NetwrightError as problem:
            assert problem.findings[0].position.startswith("byte ")
            result.append(problem.findings)
        return result

    path.write_bytes(whole[:offset] + bytes([value]) + whole[offset + 1 : len(whole) - cut])
    in_spans = (record for span in split_lstmf(path, 2, 10**6) for record in read_lstmf(path, span))
    assert outcome(read_lstmf(path)) == outcome(in_spans)
