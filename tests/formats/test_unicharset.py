import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.diagnostics.findings import NetwrightError
from netwright.files.binary import Reader
from netwright.formats.tesseract.unicharset import BidiClass, Property, empty_unicharset, read_unicharset

EVERY_FORM = """6
NULL 0 NULL 0
a 3 0,255,0,255,0,0,0,0,0,0 Latin 1 0 1 a\t# a
ב 1 0,255,0,255 Hebrew 2 1 2
ג 1 0,255,0,255 Hebrew 3
. 10 Common 4\r
7 8
""".encode()

storable = st.characters(exclude_categories=["Cs"], exclude_characters="\0\t\n\v\f\r ")


def read(data):
    return read_unicharset(Reader(data, "set"))


def test_every_line_form_is_read_and_kept():
    unicharset = read(EVERY_FORM)
    assert [(u.text, u.properties, u.script, u.bidi_class) for u in unicharset.unichars] == [
        (" ", 0, "NULL", 0),
        ("a", 3, "Latin", 0),
        ("ב", 1, "Hebrew", 1),
        ("ג", 1, "Hebrew", 0),
        (".", 16, "Common", 0),
        ("7", 8, "NULL", 0),
    ]
    assert not unicharset.has_special_ids
    assert unicharset.to_bytes() == EVERY_FORM


def test_only_its_own_bytes_are_consumed():
    reader = Reader(b"ab" + EVERY_FORM + b"\x05\0\0\0rest\n", "model")
    reader.skip(2, "a prefix")
    read_unicharset(reader)
    assert reader.offset == 2 + len(EVERY_FORM)


def test_a_set_without_a_last_line_break_can_be_kept_and_extended():
    unicharset = read(EVERY_FORM[:-1])
    assert unicharset.to_bytes() == EVERY_FORM[:-1]
    assert [u.text for u in read(unicharset.extended("z").to_bytes()).unichars[-2:]] == ["7", "z"]


def test_new_entries_know_their_case_mirror_and_direction():
    unichars = empty_unicharset().extended("Aa()ب—").unichars[3:]
    assert [unichar.line.decode().split()[3:8] for unichar in unichars] == [
        ["Latin", "4", "0", "3", "A"],
        ["Latin", "3", "0", "4", "a"],
        ["Common", "5", "10", "6", "("],
        ["Common", "6", "10", "5", ")"],
        ["Arabic", "7", "13", "7", "ب"],
        ["Common", "8", "10", "8", "-"],
    ]
    assert unichars[2].properties == Property.PUNCTUATION
    assert unichars[2].line.startswith(b"( 10 ")
    assert unichars[4].bidi_class == BidiClass.AL


@pytest.mark.parametrize(
    ("data", "position", "cause"),
    [
        (b"", 0, "cut short"),
        (b"many\n", 0, "count"),
        (b"99999999999\n", 0, "count"),
        (b"2\nNULL 0\n", 9, "entry 1 of the character set's 2 is missing"),
        (b"2\nNULL 0\na\n", 9, "followed by its properties"),
        (b"2\nNULL 0\n\xff 0\n", 9, "UTF-8"),
        (b"2\nNULL 0\n" + b"a" * 31 + b" 0\n", 9, "30 bytes"),
        (b"2\nNULL 0\na 0 " + b"x" * 300 + b"\n", 9, "255 bytes"),
        (b"3\nNULL 0\na 0\na 0\n", 13, "repeats 'a'"),
    ],
)
def test_faults_are_located(data, position, cause):
    with pytest.raises(NetwrightError, match=f"set, byte {position}: .*{cause}"):
        read(data)


@pytest.mark.parametrize("character", "\0\t\ud800")
def test_what_the_format_cannot_hold_is_refused(character):
    with pytest.raises(NetwrightError, match=f"{ord(character):04X}"):
        empty_unicharset().extended(character)


@given(st.lists(storable, unique=True))
def test_any_characters_round_trip(characters):
    unicharset = empty_unicharset().extended(characters)
    assert read(unicharset.to_bytes()) == unicharset
    assert [unichar.text for unichar in unicharset.unichars[3:]] == characters


@given(st.integers(0, len(EVERY_FORM)), st.integers(0, 20), st.binary(max_size=8))
def test_damage_is_reported_or_kept(start, length, patch):
    data = EVERY_FORM[:start] + patch + EVERY_FORM[start + length :]
    try:
        assert data.startswith(read(data).to_bytes())
    except NetwrightError as problem:
        assert problem.findings[0].position
