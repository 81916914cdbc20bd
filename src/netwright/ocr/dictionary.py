"""A model's three dictionaries, built from a word list or carried over from the model that training started from.

Stock favours a word only if all of it, up to the spaces, is in them. So a word list alone would do nothing for a
word before a comma, and would pull numbers towards look-alike words. Patterns of punctuation and digits prevent that.
"""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

from netwright.diagnostics.findings import Finding, Pathish, counted, failure, note, warning
from netwright.files.binary import Reader
from netwright.files.reading import read_text
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.dawg import (
    MAX_EDGES,
    MAX_WORD_LENGTH,
    Dawg,
    build_dawg,
    read_dawg,
    resized,
    with_words,
)
from netwright.formats.tesseract.unicharset import Property
from netwright.ocr.bidi import is_right_to_left
from netwright.ocr.text import fold, labels_of

MAX_WORDLIST_BYTES = 64_000_000
MAX_WORDS = 2_000_000

PUNCTUATION_PART, WORD_PART, NUMBER_PART = 18, 19, 20

# In a punctuation pattern the space stands for a word or a number, and in a number pattern for any digit.
_WORD = _DIGIT = " "
_STOPS = frozenset(".,;:!?…،؛؟۔।॥。，、；：！？")
_HYPHENS, _WITHIN_WORDS = tuple("-‐¬⸗="), "'’-⸗\u200c\u200d"
_LONGEST_LEARNT_WORD, _FEWEST_LEARNT_WORDS, _LEAST_RECURRING = 30, 200, 0.2
_NUMBER_SEPARATORS = ".,:/-–٫٬"
_MOST_DIGITS = 16
_MOST_DIGITS_IN_A_GROUP = 4
_CHARACTERS_SHOWN = 10

_COUNT = re.compile(r"\d[\d.,\s]*(?:[eE][-+]?\d+)?%?")
# A frequency list's columns are split at the first of these that most lines have. A comma may also be within a count.
_COLUMN_SEPARATORS = {"\t": "\t", ";": ";", ",": r"\D,|,\D", " ": " "}
_AFFIX_FLAGS = re.compile(r"[^\s\\]/\S")


def read_wordlist(path: Path) -> list[str]:
    """The lines that are not blank, folded, each once, and without a column of counts."""
    lines = []
    for number, line in enumerate(map(str.strip, read_text(path, MAX_WORDLIST_BYTES).splitlines()), 1):
        if len(line) > MAX_WORD_LENGTH:
            message = f"has {len(line):,} characters; the limit for a word is {MAX_WORD_LENGTH}"
            raise failure(path, f"line {number}", message, "Put one word on each line.")
        if line:
            lines.append(line)
        if len(lines) > MAX_WORDS:
            raise failure(path, f"line {number}", f"has over {MAX_WORDS:,} words", "Keep the commonest ones.")
    if _is_hunspell(path, lines):
        lines = lines[1:]
        if flagged := next(filter(_AFFIX_FLAGS.search, lines), None):
            message = f"is a Hunspell dictionary: it has stems with flags, such as {flagged!r}, and not their forms"
            raise failure(path, "line 1", message, "List the forms with `unmunch NAME.dic NAME.aff > words.txt`.")
    words = [word for word in dict.fromkeys(map(fold, _without_counts(lines))) if word]
    if not words:
        raise failure(path, None, "has no words", "Put one word on each line.")
    return words


def _is_hunspell(path: Path, lines: Sequence[str]) -> bool:
    """Such a file begins with its number of entries, which need only be about right."""
    if not lines or not lines[0].isdecimal():
        return False
    entries = len(lines) - 1
    return path.suffix.lower() == ".dic" or entries / 2 < int(lines[0]) < entries * 2


def _without_counts(lines: list[str]) -> list[str]:
    """If most lines have both a word and a number, they are a table. Each row's first word is taken."""
    separator = _column_separator(lines)
    if not separator:
        return lines
    words, counted_rows = [], 0
    for line in lines:
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        texts = [cell for cell in cells if cell and not _COUNT.fullmatch(cell)]
        counted_rows += bool(texts) and any(map(_COUNT.fullmatch, cells))
        is_heading = not counted_rows and len(cells) > 1
        if not is_heading:
            words += texts if separator == " " else texts[:1]
    return words if 2 * counted_rows > len(lines) else lines


def _column_separator(lines: Sequence[str]) -> str | None:
    for separator, pattern in _COLUMN_SEPARATORS.items():
        matching = sum(1 for _ in filter(re.compile(pattern).search, lines))
        if 2 * matching > len(lines):
            return separator
    return None


def build_dictionaries(
    words: Sequence[str], alphabet: Alphabet, path: Pathish | None
) -> tuple[dict[int, bytes], list[Finding]]:
    """The container's parts by number, and what was left out or split. Raises if no word can be used."""
    unichar_count = len(alphabet.unicharset)
    unusable: list[str] = []
    word_graph = build_dawg(_spelled(words, alphabet, unusable), unichar_count)
    if word_graph is None:
        message = "none of the words can be used" + (f": {_why_unusable(unusable, alphabet)}" if unusable else "")
        raise failure(path, None, message, "Give a list in the language of the transcriptions, one word on each line.")
    if len(word_graph.edges) > MAX_EDGES:
        message = f"makes a dictionary of {len(word_graph.edges):,} edges; the limit is {MAX_EDGES:,}"
        raise failure(path, None, message, "Keep the commonest words.")
    graphs = {
        PUNCTUATION_PART: build_dawg(_encodable(_punctuation_patterns(alphabet), alphabet), unichar_count),
        WORD_PART: word_graph,
        NUMBER_PART: build_dawg(_encodable(_number_patterns(alphabet), alphabet), unichar_count),
    }
    findings = []
    if unusable:
        message = f"the dictionary leaves out {counted(len(unusable), 'word')}: {_why_unusable(unusable, alphabet)}"
        advice = "If the model is to read such words, add lines with these characters to the training data."
        findings.append(warning(path, None, message, advice))
    if phrases := [word for word in words if " " in word]:
        message = f"{counted(len(phrases), 'line')} with spaces, such as {phrases[0]!r}, had to be split into words"
        advice = "Tesseract looks up one word at a time. If the list has further columns, such as counts, remove them."
        findings.append(note(path, None, message, advice))
    return {part: graph.to_bytes() for part, graph in graphs.items() if graph}, findings


def count_words(texts: Iterable[str]) -> Counter[str]:
    """Without their punctuation. Numbers, codes and the first halves of broken words are left out."""
    counts = Counter[str]()
    for text in texts:
        tokens = text.split()[: -1 if text.endswith(_HYPHENS) else None]
        counts.update(word for token in tokens if (word := _bare_word(token)))
        if len(counts) >= MAX_WORDS:
            break
    return counts


def learnt_dictionaries(counts: Counter[str], parts: Mapping[int, bytes], alphabet: Alphabet) -> dict[int, bytes]:
    """The transcriptions' words join the dictionary among `parts`, or make one if they are running text."""
    if WORD_PART in parts:
        dawg = read_dawg(Reader(parts[WORD_PART], None), allow_loops=True)
        grown = with_words(dawg, _spelled(counts, alphabet, []))
        return {WORD_PART: grown.to_bytes()} if len(grown.edges) <= MAX_EDGES else {}
    # Words that come only once tell how much of another page would be missing from the list.
    recurring = sum(count for count in counts.values() if count > 1)
    if len(counts) < _FEWEST_LEARNT_WORDS or recurring < _LEAST_RECURRING * counts.total():
        return {}
    return build_dictionaries(list(counts), alphabet, None)[0]


def _bare_word(token: str) -> str:
    word = token.strip("".join(character for character in token if unicodedata.category(character)[0] in "PS"))
    is_word = all(unicodedata.category(character)[0] in "LM" or character in _WITHIN_WORDS for character in word)
    return word if is_word and len(word) <= _LONGEST_LEARNT_WORD else ""


def users_dictionary(
    words: Sequence[str], alphabet: Alphabet, logical_order: bool = False
) -> tuple[Dawg | None, list[str]]:
    """The graph of the words that the model can spell, if any, and the others.

    With `logical_order`, a word with right-to-left letters is spelled from the right.
    """
    unusable: list[str] = []
    unichars = enumerate(alphabet.unicharset.unichars) if logical_order else ()
    backwards = {index for index, unichar in unichars if is_right_to_left(unichar.bidi_class)}
    spellings = (ids if backwards.isdisjoint(ids) else ids[::-1] for ids in _spelled(words, alphabet, unusable))
    return build_dawg(spellings, len(alphabet.unicharset)), unusable


def carried_dictionaries(parts: Mapping[int, bytes], alphabet: Alphabet, path: Pathish | None) -> dict[int, bytes]:
    """Those of a start model's `parts` that are dictionaries, checked, for an alphabet that extends the model's."""
    present = [part for part in (PUNCTUATION_PART, WORD_PART, NUMBER_PART) if part in parts]
    return {
        part: resized(parts[part], len(alphabet.unicharset), f"{path or 'the model'} (part {part})") for part in present
    }


def _spelled(entries: Iterable[str], alphabet: Alphabet, unusable: list[str]) -> Iterator[list[int]]:
    """Each word's ids in visual order, which is how the search meets them. Adds the others to `unusable`."""
    for entry in entries:
        for word in entry.split():
            labels = labels_of(word)
            if len(labels) <= MAX_WORD_LENGTH and (ids := alphabet.unichar_ids(labels)):
                yield ids
            else:
                unusable.append(word)


def _why_unusable(words: Sequence[str], alphabet: Alphabet) -> str:
    lacking = Counter(character for word in words for character in sorted(alphabet.missing(labels_of(word))))
    if not lacking:
        return f"a word must have 1 to {MAX_WORD_LENGTH} characters, not counting tatweel"
    shown = ", ".join(f"{character!r} ({count:,})" for character, count in lacking.most_common(_CHARACTERS_SHOWN))
    more = f" and {len(lacking) - _CHARACTERS_SHOWN:,} more" if len(lacking) > _CHARACTERS_SHOWN else ""
    example = next(word for word in words if alphabet.missing(labels_of(word)))
    return f"the model lacks {shown}{more}, as in {example!r}"


def _encodable(patterns: Iterable[str], alphabet: Alphabet) -> Iterator[list[int]]:
    return (ids for pattern in patterns if (ids := alphabet.unichar_ids(pattern)))


def _punctuation_patterns(alphabet: Alphabet) -> Iterator[str]:
    unichars = alphabet.unicharset.unichars
    # By Unicode's categories, because 5.3.0 writes character sets whose punctuation bits it misreads.
    category = {unichar.text: unicodedata.category(unichar.text) for unichar in unichars if len(unichar.text) == 1}
    marks = [text for text, name in category.items() if name[0] == "P"]
    # Languages disagree on which quotes open and which close.
    quotes = [mark for mark in marks if category[mark] in ("Pi", "Pf") or mark in "\"'"]
    openers = quotes + [mark for mark in marks if category[mark] in ("Ps", "Pd") or mark in "¿¡"]
    closers = quotes + [mark for mark in marks if category[mark] == "Pe"]
    stops = [mark for mark in marks if mark in _STOPS]
    pairs = [*product(stops, closers), *product(closers, stops), *product(".", stops)]
    endings = ["", "...", *marks, *map("".join, pairs)]
    has_right_to_left = any(is_right_to_left(unichar.bidi_class) for unichar in unichars)
    for opener, ending in product(["", *openers], endings):
        yield opener + _WORD + ending
        if has_right_to_left:
            yield ending[::-1] + _WORD + opener


def _number_patterns(alphabet: Alphabet) -> Iterator[str]:
    if not any(
        unichar.properties & Property.DIGIT and unichar.text.isdigit() for unichar in alphabet.unicharset.unichars
    ):
        return
    groups = [_DIGIT * size for size in range(1, _MOST_DIGITS_IN_A_GROUP + 1)]
    yield from (_DIGIT * size for size in range(1, _MOST_DIGITS + 1))
    for separator in _NUMBER_SEPARATORS:
        yield from (separator.join(parts) for count in (2, 3) for parts in product(groups, repeat=count))
    # Amounts, such as 1,234.50 and 1.234,50.
    for (thousands, point), leading, decimals in product([(",", "."), (".", ",")], groups, groups):
        yield leading + thousands + _DIGIT * 3 + point + decimals
