"""The general text that fine-tuning mixes in, and the user's conventions for it."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.dawg import build_dawg
from netwright.formats.tesseract.model import Model
from netwright.ocr.dictionary import build_dictionaries
from netwright.ocr.rendering.fonts import embedded_font
from netwright.ocr.training import corpus
from netwright.ocr.training.conventions import find_conventions, find_stand_ins
from netwright.ocr.training.general_text import GeneralText, dictionary_words
from netwright.ocr.training.replay import Replay


@given(st.sets(st.lists(st.integers(0, 3), min_size=1, max_size=5).map(tuple), min_size=1, max_size=12))
def test_a_dictionary_is_sampled_evenly_within_each_length(words):
    drawn = Counter(map(tuple, build_dawg(words, 4).sample(dict.fromkeys(range(1, 7), 2000), np.random.default_rng(0))))
    lengths = Counter(map(len, words))
    assert drawn == pytest.approx({word: 2000 / lengths[len(word)] for word in words}, rel=0.3)


def test_right_to_left_words_come_out_in_reading_order():
    words = ["שלום", "ספר"]
    alphabet = Alphabet.build(words)
    model = Model.assemble(None, alphabet, build_dictionaries(words, alphabet, None)[0])
    assert set(dictionary_words(model, np.random.default_rng(0))) == set(words)


def test_general_text_has_believable_case_punctuation_and_numbers_and_only_known_characters():
    characters = set("abcdeABCDE0123456789.,§")
    source, random = GeneralText(["Abe", "Dead", "bad", "ax"], characters, unspaced=False), np.random.default_rng(0)
    words = " ".join(source(random, 50) for _ in range(200)).split()
    assert set("".join(words)) == characters
    assert 0.1 < np.mean([word[0].isupper() for word in words]) < 0.3
    assert 0.05 < np.mean([word[-1] in ".," for word in words]) < 0.2
    assert 0.02 < np.mean([word[0].isdigit() for word in words]) < 0.1


@pytest.mark.parametrize(
    ("typed", "read", "printed", "transcribed"),
    [
        ("l'eau", "l’eau", "d’or", "d'or"),
        ("a-b en¬", "a-b en-", "c-d de-", "c-d de¬"),
        ("fast", "faſt", "iſt", "ist"),
        ("12", "١٢", "٢١", "21"),
        ("A0", "AO", "ON", "ON"),  # a mistake of the model, and no convention
        ("ſo", "fo", "fa", "fa"),
        ("l'a l’a", "l’a l’a", "d’or", "d’or"),  # the user writes both
    ],
)
def test_general_text_is_transcribed_as_the_user_does_it(typed, read, printed, transcribed):
    replay = Replay("", "", False, [], find_conventions([(typed, read)] * 3))
    assert replay.transcribe(printed) == transcribed


def test_a_new_character_starts_from_what_is_read_in_its_place():
    readings = [("ſo ſa", "fo fa"), ("aſ õ ﬁ", "al o f")]
    assert find_stand_ins(readings, Alphabet.build("afol"), Alphabet.build("afoliſõ")) == {"ſ": "f", "õ": "o"}


def test_a_long_text_is_sampled_without_losing_a_character(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "_MOST_CHARACTERS", 4000)
    (tmp_path / "text.txt").write_text("some words " * 500 + "rare Q " + "more words " * 5000)
    (tmp_path / "font.otf").write_bytes(embedded_font().data)
    read = corpus.Corpus.read([tmp_path / "text.txt"], [tmp_path / "font.otf"])
    assert "Q" in read.characters and read.characters.total() < 7000
