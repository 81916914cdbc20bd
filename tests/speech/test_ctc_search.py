from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright import NetwrightError
from netwright.speech.ctc.keywords import Chains, Spotter, spelt_keywords
from netwright.speech.ctc.plain import PlainTokens
from netwright.speech.ctc.search import WordSearch
from netwright.speech.ctc.tokens import Tokens, units_for, words_in

LETTERS = Tokens(("<blank>", "<space>", *"senvtx你好"))
WORDS = Tokens(("<blank>", "<unk>", "hey", "jo", "stop"))


def frames(tokens, script, sureness=0.98):
    """A frame for each item: a token, _ for the blank, or several with their probabilities."""
    rows = np.full((len(script), len(tokens.names)), 1e-6)
    for row, item in zip(rows, script, strict=True):
        shares = item if isinstance(item, dict) else {"_": 1 - sureness, item: sureness}
        for name, share in shares.items():
            row[tokens.numbers[{"_": "<blank>", "|": "<space>"}.get(name, name)]] = share
    return np.log(rows / rows.sum(axis=1, keepdims=True)).astype(np.float32)


def spotted(tokens, keywords, script, cuts=()):
    plain = PlainTokens(tokens)
    spotter = Spotter(Chains(spelt_keywords(keywords, plain), plain.tokens, 0.5, 0.1))
    chunks = np.split(frames(tokens, script), sorted(cuts))
    found = [hit for chunk in chunks for hit in spotter.push(plain.summed(chunk))]
    return [(hit.keyword, hit.start, hit.end) for hit in found + spotter.finish()]


def test_few_words_are_tokens_and_many_are_spelt():
    assert units_for(Counter(yes=40, no=30, um=1)) == "words"
    assert units_for(Counter("the cat sat on the mat".split())) == "characters"  # noqa: SIM905


@pytest.mark.parametrize(
    ("tokens", "text", "spelling"),
    [
        (LETTERS, "Ten 你好", "t e n <space> 你 好"),
        (WORDS, "HEY jo", "hey jo"),
        (Tokens(("<blank>", "▁he", "▁", "llo", "l", "o")), "hello lo", "▁he llo ▁ l o"),
        (Tokens(("<blank>", "he@@", "llo", "he")), "hello he", "he@@ llo he"),
        (Tokens(("<blank>", "<space>", "é")), "e\u0301", "é <space>"),
    ],
)
def test_text_is_spelt_and_joined_again(tokens, text, spelling):
    assert tokens.spelling(words_in(text)) == spelling.split()
    assert tokens.words(tokens.numbers[name] for name in spelling.split()) == tokens.comparable(words_in(text.lower()))


def test_a_lexicon_spells_words_and_new_tokens_come_after_the_old():
    phones = Tokens(("<blank>", "HH", "EY"), lexicon={"hey": ("HH", "EY")})
    assert phones.spelling(["Hey"]) == ["HH", "EY"] and phones.extended(["hey"]) == phones
    assert WORDS.extended(["jo", "go"]).names == (*WORDS.names, "go")
    assert Tokens(("<blank>", "你", "a")).extended(["ab", "好"]).names[3:] == ("<space>", "b", "好")


@pytest.mark.parametrize(
    "content", ["<blk>\na\nb", "\ufeff<blk> 0\r\n\r\nb\t2\r\na 1\r\n", "<eps> 0\n<blk> 1\nsil 1\na 2\nb 3\n"]
)
def test_tokens_are_read_in_each_form(tmp_path, content):
    (path := tmp_path / "tokens.txt").write_bytes(content.encode())
    assert Tokens.read(path, 3).names == Tokens.read(path).names == ("<blk>", "a", "b")


@given(st.text("ab<blk> 012-\n", max_size=30))
def test_any_tokens_file_is_read_or_refused(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "tokens.txt").write_text(content)
    with suppress(NetwrightError):
        assert len(set(Tokens.read(path, 2).names)) == 2


def test_the_vocabulary_mends_a_doubtful_letter_and_lets_a_sure_new_word_pass():
    def words(tokens, script):
        search = WordSearch(tokens).begin()
        for chunk in np.array_split(frames(tokens, script, 0.9999), 3):
            search.push(chunk)
        return " ".join(search.words())

    knowing, script = replace(LETTERS, vocabulary={"ten": 9, "seen": 1}), ["t", {"e": 0.3, "x": 0.7}, *"nn_|se_en"]
    assert (words(LETTERS, script), words(knowing, script)) == ("txn seen", "ten seen")
    assert words(knowing, "next|你好") == "next 你 好"


@given(st.integers(0, 1000))
def test_the_search_sums_a_texts_paths(seed):
    tokens = Tokens(("<blank>", "<space>", "a"), vocabulary={"a" * length: 1 for length in (1, 2)})
    probabilities, totals = np.random.default_rng(seed).dirichlet([5] * 3, 3), Counter()
    for path in product(range(3), repeat=3):
        totals[tuple(token for token, _ in groupby(path) if token)] += probabilities[range(3), path].prod()
    (search := WordSearch(tokens).begin()).push(np.log(probabilities))
    assert search.words() == tokens.words(totals.most_common(1)[0][0])


@given(st.lists(st.integers(0, 30), max_size=5))
def test_each_keyword_is_found_once_wherever_the_chunks_end(cuts):
    script = ["_", "hey", "hey", "_", "jo", "_", "stop", "stop", "_", "stop", "hey", "stop", "jo"]
    expected = [("hey jo", 0.1, 0.5), ("stop", 0.6, 0.8), ("stop", 0.9, 1.0), ("stop", 1.1, 1.2)]
    assert spotted(WORDS, ["hey jo", "stop", "STOP"], script, cuts) == expected


def test_a_keyword_is_whole_words_without_a_long_pause():
    assert spotted(LETTERS, ["seven"], "ten|_sev_en_|") == [("seven", 0.5, 1.1)]
    assert spotted(LETTERS, ["seven"], "seven") == spotted(LETTERS, ["seven"], "seven" + "_" * 20 + "ten") != []
    for script in ("sevente_en|", "xseven|", "sevex|", "sev" + "_" * 20 + "en|"):
        assert spotted(LETTERS, ["seven"], script) == []
    assert spotted(LETTERS, ["seen"], "seeen|") == [] != spotted(LETTERS, ["seen"], "se_en|")
    assert len(spotted(LETTERS, ["你好", "ten"], "你_好ten|")) == 2


def test_a_keyword_that_cannot_be_spelt_is_named_with_its_line(tmp_path):
    (path := tmp_path / "keywords").write_bytes(b"\xef\xbb\xbf# wake\r\nHey  Jo\r\n\r\nhey siri\r\n")
    with pytest.raises(NetwrightError, match="line 4: the keyword hey siri needs tokens that the model lacks: siri"):
        spelt_keywords(path, PlainTokens(WORDS))
    with pytest.raises(NetwrightError, match="there is no keyword"):
        spelt_keywords([" "], PlainTokens(WORDS))
    for row, said in (("hey jo, stop", "one keyword or several"), ("...", "has no word")):
        with pytest.raises(NetwrightError, match=said):
            spelt_keywords([row], PlainTokens(WORDS))


def test_a_keyword_is_found_in_any_letter_case_and_before_punctuation():
    words = Tokens(("<blank>", "Go", "go", "on", "on.", "it's", "。", "好"))
    script = ["Go", "on.", "_", {"Go": 0.3, "go": 0.3, "_": 0.4}, "on", "it's", "好", "。", "好"]
    assert spotted(words, ["go on!", "It\u2019s", "好好"], script, cuts=[0, 4]) == [
        *(("go on!", 0.0, 0.2), ("go on!", 0.3, 0.5)),
        *(("It\u2019s", 0.5, 0.6), ("好好", 0.6, 0.9)),
    ]
    letters = Tokens(("<blank>", "<space>", *"Ttens.,"))
    assert len(spotted(letters, ["ten", "set"], "Ten,|set.|tens|ten.|")) == 3


def test_phones_keep_their_letter_case():
    phones = Tokens(("<blank>", "s", "S", "i:"), lexicon={"see": ("s", "i:"), "she": ("S", "i:")})
    assert spotted(phones, ["see", "She"], ["S", "i:"]) == [("She", 0.0, 0.2)]


def test_a_new_models_letters_are_those_of_its_text():
    assert Tokens.for_words(Counter(["straße"]), "characters").names[3:] == tuple("aerstß")
