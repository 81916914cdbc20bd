import struct
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.diagnostics.findings import NetwrightError
from netwright.files.binary import Reader
from netwright.formats.tesseract.dawg import MAX_WORD_LENGTH, build_dawg, read_dawg, resized, with_words

LAST, BACKWARD, END = 1, 2, 4

word_lists = st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=6).map(tuple), min_size=1, max_size=30)


def packed(*edges):
    """(id, flags, target) for five unichars, whose ids take three bits."""
    values = [unichar | flags << 3 | target << 6 for unichar, flags, target in edges]
    return struct.pack(f"<hii{len(edges)}Q", 42, 5, len(edges), *values)


def read(data):
    return read_dawg(Reader(data, "dawg"))


def test_layout_shares_endings():
    assert build_dawg([[2, 4], [1, 4], [1]], 5).to_bytes() == packed((1, END, 2), (2, LAST, 2), (4, LAST | END, 0))


def test_no_words_make_no_graph():
    assert build_dawg([[]], 5) is None


@given(word_lists)
def test_the_graph_holds_its_words_and_is_minimal(words):
    dawg = read(build_dawg(words, 5).to_bytes())
    assert list(dawg.words()) == sorted(set(words))
    stems = {word[:length] for word in words for length in range(len(word))}
    endings = {frozenset(w[len(stem) :] for w in words if w[: len(stem)] == stem and w != stem) for stem in stems}
    assert len(dawg.edges) == sum(len({ending[0] for ending in node}) for node in endings)


@given(word_lists, st.sampled_from([5, 7, 8, 70_000]))
def test_resizing_equals_building_for_that_size(words, count):
    assert resized(build_dawg(words, 5).to_bytes(), count) == build_dawg(words, count).to_bytes()


def test_resizing_cannot_drop_a_character_in_use():
    with pytest.raises(NetwrightError, match="uses character 4"):
        resized(packed((4, LAST | END, 0)), 4)


def test_a_graph_of_countless_words_is_checked_and_listed_lazily():
    edges = [edge for node in range(1, 100) for edge in ((0, 0, 2 * node), (1, LAST, 2 * node))]
    assert [len(word) for word in islice(read(packed(*edges, (2, LAST | END, 0))).words(), 2)] == [100, 100]


def test_the_limit_on_a_words_length():
    read(build_dawg([[1] * MAX_WORD_LENGTH], 5).to_bytes())
    with pytest.raises(NetwrightError, match="over 500 characters"):
        read(build_dawg([[1] * (MAX_WORD_LENGTH + 1)], 5).to_bytes())


@pytest.mark.parametrize(
    ("data", "position", "cause"),
    [
        (struct.pack("<hii", 41, 5, 1), 0, "begins with 41"),
        (struct.pack("<hii", 42, 0, 1), 2, "0 characters"),
        (struct.pack("<hii", 42, 5, 0), 6, "0 edges"),
        (struct.pack("<hii", 42, 5, 9), 10, "cut short"),
        (packed((5, LAST | END, 0)), 10, "outside the character set"),
        (packed((1, LAST | END | BACKWARD, 0)), 10, "backward"),
        (packed((1, LAST, 1)), 10, "past the last edge"),
        (packed((1, LAST, 2**57)), 10, "past the last edge"),
        (packed((1, LAST, 0)), 10, "neither"),
        (packed((1, END, 0), (2, END, 0)), 18, "does not end its node"),
        (packed((1, LAST, 1), (2, LAST, 2), (3, LAST | END, 1)), 10, "loop"),
    ],
)
def test_faults_are_located(data, position, cause):
    with pytest.raises(NetwrightError, match=f"dawg, byte {position}: .*{cause}"):
        read(data)


@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from([END, LAST, LAST | END]), st.integers(0, 4)), max_size=6))
def test_whatever_is_accepted_has_finitely_many_words(edges):
    try:
        dawg = read(packed(*edges, (0, LAST | END, 0)))
    except NetwrightError:
        return
    assert len(list(islice(dawg.words(), 1000))) < 1000


_SOME_WORDS = st.sets(st.lists(st.integers(0, 4), min_size=1, max_size=5).map(tuple), min_size=1, max_size=15)


@given(_SOME_WORDS, _SOME_WORDS)
def test_words_can_be_added_to_a_graph(old, new):
    grown = read_dawg(Reader(with_words(build_dawg(old, 5), new).to_bytes(), None))
    assert list(grown.words()) == sorted(old | new)
