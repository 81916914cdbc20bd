import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.diagnostics.findings import NetwrightError
from netwright.files.binary import Reader
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.recoder import Recoder, Spelling
from netwright.formats.tesseract.unicharset import read_unicharset

texts = st.text(st.characters(exclude_categories=["Cs", "Cc"]))


def unicharset_of(*unichars):
    lines = [str(len(unichars)), *(f"{text} 0" for text in unichars), ""]
    return read_unicharset(Reader("\n".join(lines).encode(), None))


def recoder_of(*codes):
    return Recoder(tuple(Spelling(tuple(sequence)) for sequence in codes))


def test_a_built_alphabet_has_the_space_first_and_the_null_last():
    alphabet = Alphabet.build("한b a字a")
    assert (alphabet.classes, alphabet.null) == (6, 5)
    assert alphabet.encode("a b字한") == [1, 0, 2, 3, 4]
    assert alphabet == Alphabet.build(["字", "한", "ba"]) == pickle.loads(pickle.dumps(alphabet))
    assert alphabet.has_unspaced_script
    assert not Alphabet.build("abب").has_unspaced_script


def test_without_a_recoder_codes_are_ids():
    alphabet = Alphabet.of(unicharset_of("NULL", "Joined", "|Broken|0|1", "a"), None, None, "m")
    assert (alphabet.classes, alphabet.null, alphabet.encode("a a")) == (4, 2, [3, 0, 3])
    assert alphabet.missing("Joined") == set("Joined")


def test_a_set_without_special_ids_keeps_its_null_after_the_last_unichar():
    old = Alphabet.of(unicharset_of("NULL", "a"), None, 2, "m")
    new = old.extended("b")
    assert (new.classes, new.null, new.encode("ab")) == (4, 2, [1, 3])
    assert Alphabet.of(new.unicharset, new.recoder, None, "m") == new


def test_segmentation_backtracks_and_prefers_short_unichars():
    alphabet = Alphabet.of(unicharset_of("NULL", "a", "b", "ab", "bc", "abcd"), None, None, "m")
    assert alphabet.encode("ab") == [1, 2]
    assert alphabet.encode("abc") == [1, 4]
    assert alphabet.encode("ababcd") == [1, 2, 5]
    assert alphabet.missing("abcd bc") == set()
    assert alphabet.missing("bc x abcd d") == {"x", "d"}
    with pytest.raises(NetwrightError, match=r"lacks 'c' \(U\+0063\)"):
        alphabet.encode("ac")


def test_segmentation_of_a_long_ambiguous_line_is_quick():
    alphabet = Alphabet.of(unicharset_of("NULL", "a", "aa", "aaa"), None, None, "m")
    assert alphabet.missing("a" * 5000 + "x") == {"x"}


def test_extending_leaves_multi_code_spellings_alone():
    unicharset = unicharset_of("NULL", "Joined", "|Broken|0|1", "한", "x")
    old = Alphabet.of(unicharset, recoder_of([0], [4], [4], [1, 2, 3], []), 4, "m")
    assert old.missing("한x") == {"x"}
    new = old.extended("글x한")
    assert (new.encode("한x글"), new.null, len(new.unicharset)) == ([1, 2, 3, 5, 6], 4, 6)
    assert old.extended("한 ") is old


@pytest.mark.parametrize(
    ("codes", "null", "cause"),
    [
        ([[0], [2], [2]], 2, "has 3 entries, but the character set needs 4"),
        ([[1], [2], [2], [0]], 2, "the space"),
        ([[0], [2], [], [1]], None, "no single null code"),
        ([[0], [2], [2], [1]], 7, "null code is 7, but the recoder's is 2"),
        ([[0], [2], [2], [1, 2]], 2, "spells 'a' with the null code"),
    ],
)
def test_parts_that_disagree_are_refused(codes, null, cause):
    with pytest.raises(NetwrightError, match=f"model: .*{cause}"):
        Alphabet.of(unicharset_of("NULL", "Joined", "|Broken|0|1", "a"), recoder_of(*codes), null, "model")


@given(texts, texts)
def test_extending_only_appends(first, second):
    old = Alphabet.build(first)
    new = old.extended(second)
    assert new.encode(first) == old.encode(first)
    assert new.unicharset.unichars[: len(old.unicharset)] == old.unicharset.unichars
    assert new.classes == old.classes + len(old.missing(second))
    assert not new.missing(second)
    assert Alphabet.of(new.unicharset, new.recoder, old.null, None) == new
