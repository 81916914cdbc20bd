"""A CTC model's tokens: how text is spelt in them, and how they join into words again."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from netwright.diagnostics.findings import Pathish, counted, failure
from netwright.files.reading import read_text

Units = Literal["words", "characters"]
BLANK, UNKNOWN, SEPARATOR = "<blank>", "<unk>", "<space>"
MAX_TOKENS = 100_000
_MAX_FILE_BYTES = 64 << 20
_BLANKS, _UNKNOWNS, _SEPARATORS = (BLANK, "<blk>"), (UNKNOWN, "<filler>"), (SEPARATOR, "|")
_WORD_START, _WORD_GOES_ON = "▁", "@@"  # the marks of SentencePiece and of subword-nmt
_SILENT = (*_BLANKS, "<eps>", "<s>", "</s>", "<sos/eos>", "<filler>")
# Han and kana are written without spaces, so each character counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_PARTS = re.compile(rf"<[^<>]+>|\[[^\[\]]+\]|[{_UNSPACED}]|[^{_UNSPACED}]+")
_IS_UNSPACED, _IS_TAG = re.compile(f"[{_UNSPACED}]"), re.compile(r"<[^<>]+>|\[[^\[\]]+\]")
# Whole words are the better tokens for a set of commands: few words, of which hardly any is heard only once.
_MOST_WORD_TOKENS, _MOST_HEARD_ONCE = 200, 0.02


def words_in(text: str) -> list[str]:
    return [part for word in unicodedata.normalize("NFC", text).split() for part in _PARTS.findall(word)]


def units_for(counts: Counter[str]) -> Units:
    heard_once = sum(count == 1 for count in counts.values())
    is_closed = len(counts) <= _MOST_WORD_TOKENS and heard_once <= _MOST_HEARD_ONCE * counts.total()
    return "words" if is_closed else "characters"


@dataclass(frozen=True)
class Tokens:
    """`names` has each output's token. `synonyms` are further names of outputs.

    `lexicon` spells words, as in phones. `vocabulary` counts the words that the search prefers.
    """

    names: tuple[str, ...]
    path: Path | None = None
    synonyms: Mapping[str, int] = field(default_factory=dict)
    lexicon: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    vocabulary: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def for_words(cls, counts: Counter[str], units: Units) -> "Tokens":
        if units == "words":
            return cls((BLANK, UNKNOWN, *sorted(set(counts) - {BLANK, UNKNOWN})))
        return cls((BLANK, UNKNOWN)).extended(counts, "characters")

    @classmethod
    def read(cls, path: Path, outputs: int | None = None) -> "Tokens":
        """A JSON list, a token on each line, or a token and its number on each line."""
        text = read_text(path, _MAX_FILE_BYTES)
        if path.suffix.lower() == ".json":
            try:
                names = json.loads(text)
            except (ValueError, RecursionError):
                names = None
            if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
                raise failure(path, None, "is not a JSON list of tokens", "Correct it, or copy it again.")
            return cls.listed(names, outputs, path)
        rows = [(number, line.split()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        if rows and len(rows[0][1]) == 1:
            for number, fields in rows:
                if len(fields) > 1:
                    raise failure(path, f"line {number}", "has more than a token", "Write one token on each line.")
            return cls.listed([fields[0] for _, fields in rows], outputs, path)
        return cls._numbered(rows, outputs, path)

    @classmethod
    def listed(cls, names: Sequence[str], outputs: int | None, path: Path) -> "Tokens":
        if outputs is not None and len(names) != outputs:
            message = f"lists {counted(len(names), 'token')}, but the model has {outputs:,} outputs"
            raise failure(path, None, message, "Give the tokens that it was trained with, the blank among them.")
        if not 2 <= len(names) <= MAX_TOKENS:
            raise failure(path, None, f"lists {counted(len(names), 'token')}", f"Give 2 to {MAX_TOKENS:,}.")
        names = [name.strip() or SEPARATOR for name in names]
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise failure(path, None, f"lists the token {name} {count} times", "Give each output a token of its own.")
        return cls(tuple(names), path)

    @classmethod
    def _numbered(cls, rows: list[tuple[int, list[str]]], outputs: int | None, path: Path) -> "Tokens":
        numbers: dict[str, int] = {}
        for line, fields in rows:
            if len(fields) != 2 or not re.fullmatch(r"-?[0-9]{1,5}", fields[1]):
                raise failure(path, f"line {line}", "is not a token and its number", "Correct the line.")
            numbers[fields[0]] = int(fields[1])
        # The tokens.txt of wekws's recipes counts from 1, and gives some outputs several names.
        first = next((numbers[name] for name in _BLANKS if numbers.get(name) == 1), 0)
        first *= outputs is None or max(numbers.values(), default=0) == outputs
        numbers = {name: number - first for name, number in numbers.items() if number >= first}
        shown = {number: name for name, number in reversed(numbers.items())}
        shown |= {number: name for name, number in numbers.items() if name in (*_UNKNOWNS, *_BLANKS)}
        names = [shown.get(number, f"<{number}>") for number in range(max(shown, default=-1) + 1)]
        synonyms = {name: number for name, number in numbers.items() if shown[number] != name}
        return replace(cls.listed(names, outputs, path), synonyms=synonyms)

    def with_files(self, lexicon: Pathish | None, vocabulary: Pathish | None) -> "Tokens":
        spellings = {word: tuple(rest) for _, word, rest in reversed(list(_rows(lexicon))) if rest}
        counts = {}
        for line, word, rest in _rows(vocabulary):
            if rest and not re.fullmatch(r"[0-9]{1,15}", " ".join(rest)):
                raise failure(vocabulary, f"line {line}", "is not a word and its count", "Correct the line.")
            counts[word] = int(rest[0]) if rest else 1
        return replace(self, lexicon=spellings, vocabulary=counts)

    @cached_property
    def numbers(self) -> dict[str, int]:
        named = {**self.synonyms, **{name: number for number, name in enumerate(self.names)}}
        return {unicodedata.normalize("NFC", name): number for name, number in named.items()} | named

    @cached_property
    def blank(self) -> int:
        return self._first_of(_BLANKS) or 0

    @cached_property
    def unknown(self) -> int | None:
        return self._first_of(_UNKNOWNS)

    @cached_property
    def separator(self) -> int | None:
        """The token that ends a word, where words are spelt in characters."""
        return self._first_of(_SEPARATORS if self._marks_starts else (*_SEPARATORS, _WORD_START))

    @cached_property
    def units(self) -> Units:
        spaced = [name for name in self.names if not (_IS_TAG.fullmatch(name) or _IS_UNSPACED.match(name))]
        are_whole = 2 * sum(len(name) > 1 for name in spaced) > len(spaced)
        return "words" if are_whole and not self._joins else "characters"

    def spelling(self, words: Iterable[str]) -> list[str]:
        """It may have tokens that the model lacks."""
        return [name for word in words for name in self._spelt(word)]

    def missing(self, spelling: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(spelling) if self.numbers.get(name, self.blank) == self.blank]

    def extended(self, words: Iterable[str], units: Units | None = None) -> "Tokens":
        """With the tokens that these words lack after its own, so that every output keeps its meaning."""
        words, tokens = list(words), self
        is_spelt_out = any(len(self._spelt(word)) > 1 and not self._in_lexicon(word) for word in words)
        if (units or self.units) == "characters" and is_spelt_out and not self._joins:
            tokens = replace(self, names=(*self.names, SEPARATOR))
        new = sorted(set(tokens.missing(tokens.spelling(words))) - set(tokens.numbers))
        return replace(tokens, names=(*tokens.names, *new))

    def is_spelt_with_others(self, number: int) -> bool:
        """Whether this token is a part of a word that a separator ends."""
        return not _IS_UNSPACED.match(self.names[number])

    def words(self, numbers: Iterable[int]) -> list[str]:
        return self._joined(self.names[number] for number in numbers if number != self.blank)

    def comparable(self, words: Sequence[str]) -> list[str]:
        """A reference as `words` would give it, in one letter case. Where tokens do not join, these are tokens."""
        return [word.casefold() for word in (words if self._joins else self._joined(self.spelling(words)))]

    def file(self, numbered: bool) -> bytes:
        if not numbered:
            return "".join(f"{name}\n" for name in self.names).encode()
        rows = [*((name, number) for number, name in enumerate(self.names)), *self.synonyms.items()]
        return "".join(f"{name} {number}\n" for name, number in rows).encode()

    @cached_property
    def _marks_starts(self) -> bool:
        return any(name.startswith(_WORD_START) and len(name) > 1 for name in self.names)

    @cached_property
    def _marks_pieces(self) -> bool:
        return any(name.endswith(_WORD_GOES_ON) for name in self.names)

    @property
    def _joins(self) -> bool:
        return self.separator is not None or self._marks_starts or self._marks_pieces

    def _first_of(self, names: Sequence[str]) -> int | None:
        return next((self.numbers[name] for name in names if name in self.numbers), None)

    def _in_lexicon(self, word: str) -> bool:
        return any(form in self.lexicon for form in _cases(word))

    def _spelt(self, word: str) -> list[str]:
        """In the first letter case that the model can spell, or else in the one that it lacks least of."""
        best: list[str] = []
        for form in _cases(word):
            pieces = self._pieces(form)
            if not self.missing(pieces):
                return pieces
            if not best or self._unknown_count(pieces) < self._unknown_count(best):
                best = pieces
        return best

    def _unknown_count(self, spelling: list[str]) -> int:
        """With repeats, or `straße` would be better spelt as `STRASSE`."""
        return sum(map(spelling.count, self.missing(spelling)))

    def _pieces(self, word: str) -> list[str]:
        ending = [] if self.separator is None or _IS_UNSPACED.match(word) else [self.names[self.separator]]
        if word in self.lexicon:
            return [*self.lexicon[word], *ending]
        if _IS_TAG.fullmatch(word) or _IS_UNSPACED.match(word):
            return [word, *ending]
        if self._marks_starts:
            return self._longest_first(_WORD_START + word, "")
        if self._marks_pieces:
            return self._longest_first(word, _WORD_GOES_ON)
        if self.separator is None and (word in self.numbers or self.units == "words"):
            return [word]
        return [*word, *ending]

    def _longest_first(self, word: str, mark: str) -> list[str]:
        """Each piece but the last ends with the `mark`."""
        pieces, start = [], 0
        while start < len(word):
            ends = range(min(len(word), start + self._longest), start, -1)
            candidates = [(end, word[start:end] + mark * (end < len(word))) for end in ends]
            start, piece = next((found for found in candidates if found[1] in self.numbers), candidates[-1])
            pieces.append(piece)
        return pieces

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self.names))

    def _joined(self, names: Iterable[str]) -> list[str]:
        text = []
        for name in names:
            if name in _SILENT or (self.separator is not None and name == self.names[self.separator]):
                text.append(" ")
            elif self._marks_starts or self.separator is not None:
                text.append(f" {name} " if _IS_TAG.fullmatch(name) else name.replace(_WORD_START, " "))
            else:
                text.append(name.removesuffix(_WORD_GOES_ON) if name.endswith(_WORD_GOES_ON) else f"{name} ")
        return words_in("".join(text))


def _cases(word: str) -> Iterable[str]:
    return dict.fromkeys((word, word.lower(), word.upper(), word.capitalize()))


def _rows(path: Pathish | None) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in enumerate(read_text(Path(path), _MAX_FILE_BYTES).split("\n") if path else (), 1):
        if fields := unicodedata.normalize("NFC", line).split():
            yield number, fields[0], fields[1:]
