from collections import Counter
from itertools import product

import pytest

from netwright.diagnostics.findings import NetwrightError
from netwright.files.binary import Reader
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.dawg import read_dawg
from netwright.ocr import dictionary
from netwright.ocr.dictionary import (
    WORD_PART,
    build_dictionaries,
    carried_dictionaries,
    count_words,
    learnt_dictionaries,
    read_wordlist,
)


def listed(data, alphabet):
    unichars = alphabet.unicharset.unichars
    return {"".join(unichars[index].text for index in word) for word in read_dawg(Reader(data, None)).words()}


@pytest.mark.parametrize(
    "saved", ["été\nchat", "\ufeffété\r\nchat\r\n", "été\rchat\r", "\n e\u0301te\u0301 \t\n\nchat\nété\n\n"]
)
def test_word_lists_as_people_save_them(tmp_path, saved):
    (tmp_path / "words").write_bytes(saved.encode())
    assert read_wordlist(tmp_path / "words") == ["été", "chat"]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b" \n\n", "has no words"),
        ("été".encode("utf-16"), "not UTF-8"),
        (b"a\n" + b"b" * 501, "line 2: has 501 characters"),
        (b"a\nb\nc\n", "line 3: has over 2 words"),
    ],
)
def test_bad_word_lists(tmp_path, monkeypatch, saved, cause):
    monkeypatch.setattr(dictionary, "MAX_WORDS", 2)
    (tmp_path / "words").write_bytes(saved)
    with pytest.raises(NetwrightError, match=cause):
        read_wordlist(tmp_path / "words")


def test_words_come_with_patterns_of_punctuation_and_digits():
    alphabet = Alphabet.build("act1().,")
    parts, findings = build_dictionaries(["cat", "act"], alphabet, "words")
    assert not findings
    assert listed(parts[19], alphabet) == {"cat", "act"}
    assert listed(parts[18], alphabet) >= {" ", " ,", "( ).", " ..."}
    assert ". " not in listed(parts[18], alphabet)
    assert listed(parts[20], alphabet) >= {" ", "    ", " ,   .  "}


def test_right_to_left_words_and_their_punctuation_are_reversed():
    alphabet = Alphabet.build("אב.")
    parts, _ = build_dictionaries(["אב"], alphabet, "words")
    assert listed(parts[19], alphabet) == {"בא"}
    assert ". " in listed(parts[18], alphabet)
    assert 20 not in parts


def test_what_is_left_out_or_split_is_reported_once():
    alphabet = Alphabet.build("act")
    parts, (left_out, split) = build_dictionaries(["cot", "a cat", "too", "cut"], alphabet, "words")
    assert listed(parts[19], alphabet) == {"a", "cat"}
    assert str(left_out) == "words: the dictionary leaves out 3 words: the model lacks 'o' (2), 'u' (1), as in 'cot'"
    assert "1 line with spaces, such as 'a cat'" in split.message


@pytest.mark.parametrize("words", [[], ["жук"], ["ـ"], ["a" * 501]])
def test_a_list_without_a_usable_word_is_an_error(words):
    with pytest.raises(NetwrightError, match="words: none of the words can be used"):
        build_dictionaries(words, Alphabet.build("a"), "words")


def test_dictionaries_are_carried_to_a_grown_alphabet():
    old = Alphabet.build("act")
    new = old.extended("uvwxyz")
    parts, _ = build_dictionaries(["cat"], old, "words")
    assert carried_dictionaries({**parts, 17: b"network"}, old, "model") == parts
    carried = carried_dictionaries(parts, new, "model")
    assert read_dawg(Reader(carried[19], None)).unichar_count == len(new.unicharset)
    assert listed(carried[19], new) == {"cat"}
    with pytest.raises(NetwrightError, match=r"model \(part 19\), byte 10: is cut short"):
        carried_dictionaries({19: parts[19][:-1]}, new, "model")


@pytest.mark.parametrize(
    "saved",
    [
        "the 120\ncat 7\nB2 1\n",
        "the\t0.5\r\ncat\t1e-3\r\nB2\t0.1\r\n",
        'word,count\n"the",120\ncat,7\nB2,1\n',
        '"word","count","note",\n"the","1,200","x",\n"cat","7","y",\n"B2","1","z",\n',
        "the 1,200\ncat 7,000\nB2 1,000\n",
        "the; 120\ncat; 7\nB2\n",
        "    120 the\n      7 cat\n      1 B2\n",
        "1\tthe\t120\n2\tcat\t7\n3\tB2\t1\n",
        "3\nthe\ncat\nB2\n",
        "the\nc\u00adat\nB\u200b2\n",
    ],
)
def test_counts_are_not_words(tmp_path, saved):
    (tmp_path / "words").write_bytes(saved.encode())
    assert read_wordlist(tmp_path / "words") == ["the", "cat", "B2"]


@pytest.mark.parametrize("words", [["1990", "and/or", "km/h"], ["1,5", "2,5"], ["Route 66", "cat", "dog"]])
def test_numbers_and_slashes_in_a_plain_list_stay(tmp_path, words):
    (tmp_path / "words").write_text("\n".join(words))
    assert read_wordlist(tmp_path / "words") == words


@pytest.mark.parametrize(("name", "count"), [("en.dic", 900), ("words.txt", 2)])
def test_hunspell_stems_are_refused(tmp_path, name, count):
    (tmp_path / name).write_text(f"{count}\nthe\ncat/SM\n")
    with pytest.raises(NetwrightError, match=r"is a Hunspell dictionary.*cat/SM"):
        read_wordlist(tmp_path / name)


def test_words_are_learnt_without_punctuation_codes_or_broken_halves():
    assert count_words(["«L’eau», dit-il, à 3 h. A7X ca¬", "l’eau"]) == dict.fromkeys(
        ["L’eau", "dit-il", "à", "h", "l’eau"], 1
    )


def test_learnt_words_join_a_dictionary_but_make_one_only_from_running_text():
    alphabet, words = Alphabet.build("abcd"), list(map("".join, product("abcd", repeat=4)))
    assert learnt_dictionaries(Counter(words), {}, alphabet) == {}
    assert learnt_dictionaries(Counter(words * 2), {}, alphabet) == build_dictionaries(words, alphabet, None)[0]
    grown = learnt_dictionaries(Counter(["dab"]), build_dictionaries(["bad"], alphabet, None)[0], alphabet)
    found = read_dawg(Reader(grown[WORD_PART], None)).words()
    assert list(map(list, found)) == [alphabet.unichar_ids("bad"), alphabet.unichar_ids("dab")]
