import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright import csrc
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.recoder import Recoder, Spelling
from netwright.ocr.decode.decoder import Decoder
from netwright.ocr.decode.dictionary_beam import NativeSearch, Search
from netwright.ocr.decode.lexicon import Lexicon
from netwright.ocr.decode.words import WordSearch
from netwright.ocr.dictionary import build_dictionaries, users_dictionary
from netwright.pages.recognisers.interface import Spelled

ALPHABET = Alphabet.build("abcdehot01(),-")
WORDS = ["cat", "hat", "coat", "code", "the"]


def lexicon(users=(), alphabet=ALPHABET):
    parts, _ = build_dictionaries(WORDS, alphabet, None)
    return Lexicon(parts, alphabet, None, users_dictionary(users, alphabet)[0])


def outputs(*steps, alphabet=ALPHABET):
    """A step is a character, or shares of several. A null follows each."""
    rows = np.zeros((2 * len(steps), alphabet.classes), np.float32)
    rows[1::2, alphabet.null] = 1
    for row, step in zip(rows[::2], steps, strict=True):
        for character, share in (step if isinstance(step, dict) else {step: 1}).items():
            row[alphabet.encode(character)[0] if character else alphabet.null] = share
    return rows


@pytest.fixture(params=["", "1"], ids=["native", "python"])
def read(request, monkeypatch):
    monkeypatch.setenv("NETWRIGHT_NO_KERNELS", request.param)
    return lambda *steps, users=(): WordSearch(ALPHABET, lexicon(users)).words(outputs(*steps))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (("c", {"e": 0.7, "a": 0.3}, "t"), "cat"),
        (("c", {"e": 0.99, "a": 0.01}, "t"), "cet"),
        (("(", "h", {"e": 0.7, "a": 0.3}, *"t),"), "(hat),"),
        ((*"the", {"": 0.7, " ": 0.3}, *"cat"), "the cat"),
        (("1", {"o": 0.6, "0": 0.4}, "1"), "101"),
        ((*"cat-h", {"e": 0.7, "a": 0.3}, "t"), "cat-hat"),
        ((*"the c", {"0": 0.7, "o": 0.3}, "-"), "the co-"),
        ((), ""),
    ],
)
def test_the_dictionaries_settle_doubts_but_do_not_overrule(read, steps, expected):
    assert " ".join("".join(word.symbols) for word in read(*steps)) == expected


def test_the_users_words_come_before_the_models(read):
    steps = ({"c": 0.6, "b": 0.4}, *"at")
    assert read(*steps)[0].symbols == tuple("cat")
    assert read(*steps, users=["bat"])[0].symbols == tuple("bat")


@pytest.mark.parametrize(("users", "expected"), [((), "שלום"), (["שלוס"], "שלוס")])
def test_dictionaries_in_logical_order_are_searched_from_the_right(users, expected):
    alphabet = Alphabet.build("שלוםסact")
    parts, _ = build_dictionaries(["שלום"[::-1], "cat"], alphabet, None)  # It reverses what runs from the right.
    words = Lexicon(parts, alphabet, None, users_dictionary(users, alphabet, logical_order=True)[0])
    steps = outputs(*"cat ", {"ס": 0.6, "ם": 0.4}, *"ולש", alphabet=alphabet)
    latin, hebrew = WordSearch(alphabet, words, logical_order=True).words(steps)
    assert "".join(hebrew.symbols)[::-1] == expected and hebrew.steps == (8, 10, 12, 14)
    assert latin.is_known and hebrew.is_known


def test_steps_and_confidences_are_as_stock_has_them(read):
    known, unknown, unsure = read(*"cat cbt h", {"a": 0.6, "e": 0.4}, "t")
    assert known.steps == (0, 2, 4)
    spelled = [Spelled(word.symbols, (), (), word.probabilities, word.is_known) for word in (known, unknown, unsure)]
    assert [round(word.confidence, 3) for word in spelled] == [0.97, 0.933, 0.791]


def test_a_long_line_without_spaces_is_read_whole(read):
    (word,) = read(*[{"a": 0.9, "b": 0.1}, "b"] * 400)
    assert "".join(word.symbols) == "ab" * 400


@pytest.mark.skipif(not csrc.extension(), reason="needs the C extension")
@given(st.integers(0, 10_000), st.booleans(), st.booleans(), st.booleans())
def test_the_c_search_finds_what_python_finds(seed, merge_repeats, is_last, long_codes):
    alphabet, random = ALPHABET, np.random.default_rng(seed)
    if long_codes:
        spellings, a = list(ALPHABET.recoder.spellings), ALPHABET.encode("a")
        spellings[ALPHABET.unichar_ids("e")[0]] = Spelling((*a, *a))
        spellings[ALPHABET.unichar_ids("h")[0]] = Spelling((*ALPHABET.encode("e"), *a))
        alphabet = Alphabet(ALPHABET.unicharset, Recoder(tuple(spellings)), ALPHABET.null)
    clear = outputs(*" ".join(random.choice([*WORDS, "(10)", "co-", "bat,"], 3)))
    rows = np.exp(4 * clear + random.normal(0, 2, clear.shape)).astype(np.float32)
    rows /= rows.sum(axis=1, keepdims=True)
    arguments = alphabet, Decoder(alphabet).unichar_by_codes, lexicon(["bat"], alphabet), merge_repeats
    python, native = Search(*arguments), NativeSearch(*arguments)
    found = native.best_symbols(rows, is_last)
    assert found == python.best_symbols(rows, is_last)
    unichars = [unichar for unichar, _, _ in found[:3]]
    assert native.is_word(unichars) == python.is_word(unichars)
