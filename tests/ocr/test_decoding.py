import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.recoder import Recoder, Spelling
from netwright.ocr.decode.decoder import Decoder, mean_confidence
from netwright.ocr.text import fold, labels_of

ABC = Alphabet.build("abc")
A, B, C, NULL = 1, 2, 3, 4
# "x" is spelled 1 2, "y" 1 2 3, and "z" 3 3.
XYZ = Alphabet(
    Alphabet.build("xyz").unicharset, Recoder(tuple(map(Spelling, [(0,), (4,), (4,), (1, 2), (1, 2, 3), (3, 3)]))), NULL
)


def best_path(decoder, probabilities):
    return decoder.text_of(decoder.likeliest_codes(probabilities))


def search(decoder, probabilities):
    return decoder.text([symbol.unichar for symbol in decoder.search(probabilities)])


both_ways = pytest.mark.parametrize("decode", [best_path, search])


def outputs(*steps, classes=5):
    """A step is a sure code, or probabilities by code."""
    probabilities = np.zeros((len(steps), classes), np.float32)
    for row, step in zip(probabilities, steps, strict=True):
        for code, probability in (step if isinstance(step, dict) else {step: 1}).items():
            row[code] = probability
    return probabilities


@both_ways
def test_repeats_merge_unless_a_null_parts_them(decode):
    assert decode(Decoder(ABC), outputs(0, A, A, NULL, A, B, 0, NULL, 0, C, 0)) == "aab c"
    assert decode(Decoder(ABC, merge_repeats=False), outputs(A, A, B, NULL)) == "aab"
    assert decode(Decoder(ABC), outputs()) == decode(Decoder(ABC), outputs(NULL)) == ""


@both_ways
def test_unichars_of_several_codes(decode):
    assert decode(Decoder(XYZ), outputs(1, NULL, 2, 1, 2, 2, 3, NULL, 3, NULL, 3, 1, 2)) == "xyzx"


@both_ways
@pytest.mark.parametrize("text", ["שלום (עולם) 120", "آب", "किताब"])
def test_text_comes_out_in_reading_order(decode, text):
    alphabet = Alphabet.build(text)
    steps = [step for code in alphabet.encode(labels_of(text)) for step in (code, alphabet.null)]
    assert decode(Decoder(alphabet), outputs(*steps, classes=alphabet.classes)) == text


def test_the_search_lets_a_label_take_in_the_nulls_around_it():
    spread = outputs(NULL, *[{A: 0.4, NULL: 0.6}] * 3, NULL)
    assert (best_path(Decoder(ABC), spread), search(Decoder(ABC), spread)) == ("", "a")


def test_the_search_takes_a_second_choice_to_spell_a_unichar():
    slip = outputs(1, {3: 0.9995, 2: 0.0005}, NULL)
    assert (best_path(Decoder(XYZ), slip), search(Decoder(XYZ), slip)) == ("", "x")


@both_ways
def test_the_outputs_of_a_broken_network_still_decode(decode):
    assert decode(Decoder(ABC), np.full((5, 5), np.nan, np.float32)) == ""


@given(st.integers(0, 2**32), st.sampled_from([ABC, XYZ]), st.booleans(), st.sampled_from([0.02, 1]))
def test_any_outputs_give_folded_text_and_are_left_unchanged(seed, alphabet, merge_repeats, concentration):
    probabilities = np.random.default_rng(seed).dirichlet([concentration] * 5, 20)
    probabilities.flags.writeable = False
    decoder = Decoder(alphabet, merge_repeats)
    for text in search(decoder, probabilities), best_path(decoder, probabilities):
        assert text == fold(text)
        assert not alphabet.missing(text)


def test_mean_confidence_ignores_nulls():
    assert mean_confidence(outputs(A, NULL, {B: 0.5, NULL: 0.3}), NULL) == pytest.approx((127 + 63) / 2 / 127)
    assert mean_confidence(outputs(NULL), NULL) == 0
