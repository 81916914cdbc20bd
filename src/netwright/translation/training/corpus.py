"""One language's side of a corpus as arrays. What is done to words is done once for each distinct word."""

import hashlib
from array import array
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from netwright.files.atomic import write_bytes
from netwright.files.reading import file_hash
from netwright.formats.nmt.text import is_compressed, read_lines
from netwright.formats.nmt.vocabulary import Vocabulary
from netwright.translation.preparation import Preparer

_LINES_IN_HEAD = 10_000


@dataclass(frozen=True)
class Side:
    """`ids` index `words`, with the sentences end to end."""

    words: Sequence[str]
    ids: NDArray[np.int32]
    lengths: NDArray[np.int32]

    @classmethod
    def of(cls, sentences: Iterable[Sequence[str]]) -> "Side":
        numbers: dict[str, int] = {}
        ids, lengths = array("i"), array("i")
        for sentence in sentences:
            ids.extend([numbers.setdefault(word, len(numbers)) for word in sentence])
            lengths.append(len(sentence))
        return cls(list(numbers), np.asarray(ids, np.int32), np.asarray(lengths, np.int32))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, sentence: int) -> NDArray[np.int32]:
        return self.ids[self.starts[sentence] : self.starts[sentence + 1]]

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return np.concatenate([[0], np.cumsum(self.lengths, dtype=np.int64)])

    def line(self, sentence: int) -> str:
        return " ".join(self.words[number] for number in self[sentence])

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.ids, minlength=len(self.words)).tolist()
        return {word: count for word, count in zip(self.words, counts, strict=True) if count}

    def only(self, wanted: NDArray[np.bool_]) -> "Side":
        return Side(self.words, self.ids[np.repeat(wanted, self.lengths)], self.lengths[wanted])

    def split(self, pieces_of: Callable[[str], Sequence[str]]) -> "Side":
        pieces = Side.of(map(pieces_of, self.words))
        counts = pieces.lengths[self.ids]
        ends = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        places = np.repeat(pieces.starts[self.ids] - ends[:-1], counts) + np.arange(ends[-1])
        return Side(pieces.words, pieces.ids[places], np.diff(ends[self.starts]).astype(np.int32))

    def encoded(self, vocabulary: Vocabulary) -> "Side":
        return Side(vocabulary.tokens, np.array(vocabulary.encode(self.words), np.int32)[self.ids], self.lengths)


def cached(folder: Path, key: Any, make: Callable[[], Side]) -> Side:
    """Tokenising a large corpus and learning its merges take long, and a resumed run should not wait for them."""
    path = folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.safetensors"
    with suppress(OSError, KeyError, ValueError, safetensors.SafetensorError):
        saved = safetensors.numpy.load_file(path)
        return Side(saved["words"].tobytes().decode().split("\n")[:-1], saved["ids"], saved["lengths"])
    side = make()
    words = np.frombuffer("".join(f"{word}\n" for word in side.words).encode(), np.uint8)
    write_bytes(path, safetensors.numpy.save({"words": words, "ids": side.ids, "lengths": side.lengths}))
    return side


class Text:
    """A file whose first lines can be looked at before it is read, even if it is a pipe."""

    def __init__(self, path: Path) -> None:
        self.path, self._rest = path, read_lines(path)

    @cached_property
    def head(self) -> list[str]:
        return list(islice(self._rest, _LINES_IN_HEAD))

    def side(self, preparer: Preparer, cache: Path) -> Side:
        """In words, before any BPE."""

        def read() -> Side:
            return Side.of(map(preparer.words, chain(self.head, self._rest)))

        if not self.path.is_file():
            return read()
        # By content: an edit may keep the size and the time, and hashing takes far less than tokenising.
        tokeniser = version("sacremoses") if preparer.language else None
        return cached(cache, (file_hash(self.path), is_compressed(self.path), preparer, tokeniser), read)
