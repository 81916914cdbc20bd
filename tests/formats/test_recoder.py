import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.diagnostics.findings import NetwrightError
from netwright.files.binary import Reader
from netwright.formats.tesseract.recoder import Recoder, Spelling, read_recoder

SAMPLE = struct.pack("<I bii bi biii", 3, 1, 1, 0, 1, 0, 0, 2, 4, 2)

spellings = st.builds(Spelling, st.lists(st.integers(0, 5000), max_size=9).map(tuple), st.integers(-128, 127))


def test_layout():
    recoder = read_recoder(Reader(SAMPLE, "recoder"))
    assert recoder == Recoder((Spelling((0,)), Spelling(()), Spelling((4, 2), 0)))
    assert recoder.classes == 5
    assert recoder.to_bytes() == SAMPLE


@pytest.mark.parametrize(
    ("data", "position", "cause"),
    [
        (struct.pack("<I", 0), 0, "0 entries"),
        (struct.pack("<i", -1), 0, "4,294,967,295 entries"),
        (struct.pack("<Ibi", 1, 1, 10), 4, "10 codes"),
        (struct.pack("<Ibii", 1, 1, 1, -3), 4, "code -3"),
        (struct.pack("<Ibii", 1, 1, 1, 2**30), 4, "code 1,073,741,824"),
        (SAMPLE[:-1], 23, "cut short"),
    ],
)
def test_faults_are_located(data, position, cause):
    with pytest.raises(NetwrightError, match=f"recoder, byte {position}: .*{cause}"):
        read_recoder(Reader(data, "recoder"))


@given(st.lists(spellings, min_size=1), st.binary(max_size=4))
def test_round_trip_consumes_only_its_own_bytes(entries, following):
    recoder = Recoder(tuple(entries))
    reader = Reader(recoder.to_bytes() + following, None)
    assert read_recoder(reader) == recoder
    assert reader.remaining == len(following)


@given(st.integers(0, len(SAMPLE)), st.binary(min_size=1, max_size=4))
def test_damage_is_reported_or_kept(start, patch):
    data = SAMPLE[:start] + patch + SAMPLE[start + len(patch) :]
    try:
        assert data.startswith(read_recoder(Reader(data, None)).to_bytes())
    except NetwrightError as problem:
        assert problem.findings[0].position
