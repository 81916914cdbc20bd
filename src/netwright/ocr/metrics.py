"""Error rates by edit distance, pooled over lines, with the commonest confusions and the worst lines."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from rapidfuzz.distance import Levenshtein, Opcodes

from netwright.ocr.text import fold

MAX_WORST_LINES = 1_000
MAX_CONFUSIONS = 100_000
# A longer stretch of errors says nothing about its characters as a group.
_LONGEST_CONFUSION = 3
_LEAST_CLUSTERING = 2  # errors in a cluster; a few lines may happen to show fewer


@dataclass(frozen=True)
class Confusion:
    """An empty `reference` is an insertion, and an empty `output` a deletion."""

    reference: str
    output: str
    count: int


@dataclass(frozen=True)
class LineResult:
    name: str
    reference: str
    output: str
    errors: int


@dataclass
class ErrorTally:
    """Rates are exact. Memory is bounded: beyond `MAX_CONFUSIONS` kinds of confusion, the rarest are forgotten."""

    lines: int = 0
    characters: int = 0
    character_errors: int = 0
    words: int = 0
    word_errors: int = 0
    missed_words: int = 0
    # Sums over the lines of errors², errors × length and length², which give the spread between lines.
    _moments: list[int] = field(default_factory=lambda: [0, 0, 0], init=False, repr=False)
    _confusions: Counter[tuple[str, str]] = field(default_factory=Counter, init=False, repr=False)
    _worst: list[LineResult] = field(default_factory=list, init=False, repr=False)

    @property
    def cer(self) -> float:
        """Can exceed 1. Without any reference text, it is the number of errors."""
        return self.character_errors / max(self.characters, 1)

    @property
    def wer(self) -> float:
        return self.word_errors / max(self.words, 1)

    @property
    def word_recall(self) -> float:
        """The share of the references' words that were read, in whatever order."""
        return 1 - self.missed_words / max(self.words, 1)

    @property
    def cer_interval(self) -> tuple[float, float]:
        """Where the rate on other such lines lies, 19 times in 20.

        This is Wilson's interval, widened because errors come in clusters within lines, and for few lines.
        """
        rate, (squares, products, lengths) = min(self.cer, 1), self._moments
        spread = (squares - 2 * self.cer * products + self.cer**2 * lengths) * self.lines / max(self.lines - 1, 1)
        clustering = max(spread / max(rate * (1 - rate) * self.characters, 1), _LEAST_CLUSTERING)
        count = max(self.characters, 1) / clustering
        z = 1.96 + 2.5 / max(self.lines - 1.5, 0.25)  # close to Student's t
        centre, reach = rate + z**2 / (2 * count), z * math.sqrt(rate * (1 - rate) / count + (z / (2 * count)) ** 2)
        return max((centre - reach) / (1 + z**2 / count), 0.0), max((centre + reach) / (1 + z**2 / count), self.cer)

    def add(self, name: str, reference: str, output: str) -> int:
        """Gives the number of character errors."""
        reference, output = fold(reference), fold(output)
        words = reference.split()
        self.lines += 1
        self.characters += len(reference)
        self.words += len(words)
        self._moments[2] += len(reference) ** 2
        if reference == output:
            return 0
        edits = Levenshtein.editops(reference, output)
        self.character_errors += len(edits)
        self._moments[0] += len(edits) ** 2
        self._moments[1] += len(edits) * len(reference)
        self.word_errors += Levenshtein.distance(words, output.split())
        self.missed_words += (Counter(words) - Counter(output.split())).total()
        self._confusions.update(_confused(reference, output, edits.as_opcodes()))
        self._worst.append(LineResult(name, reference, output, len(edits)))
        self._trim()
        return len(edits)

    def confusions(self, n: int) -> list[Confusion]:
        """The commonest first. Neighbouring errors count as one, such as "m" read as "rn"."""
        ranked = sorted(self._confusions.items(), key=lambda item: (-item[1], item[0]))
        return [Confusion(reference, output, count) for (reference, output), count in ranked[:n]]

    def worst(self, n: int) -> list[LineResult]:
        """The lines with the most errors, up to `MAX_WORST_LINES`. Lines without errors are never among them."""
        return sorted(self._worst, key=lambda line: (-line.errors, line.name))[: min(n, MAX_WORST_LINES)]

    def _trim(self) -> None:
        if len(self._worst) > 2 * MAX_WORST_LINES:
            self._worst = self.worst(MAX_WORST_LINES)
        if len(self._confusions) > MAX_CONFUSIONS:
            self._confusions = Counter(dict(self._confusions.most_common(MAX_CONFUSIONS // 2)))


def _confused(reference: str, output: str, opcodes: Opcodes) -> Iterator[tuple[str, str]]:
    for wrong, group in groupby(opcodes, lambda opcode: opcode.tag != "equal"):
        if not wrong:
            continue
        pairs = [(reference[edit.src_start : edit.src_end], output[edit.dest_start : edit.dest_end]) for edit in group]
        expected, found = map("".join, zip(*pairs, strict=True))
        if max(len(expected), len(found)) <= _LONGEST_CONFUSION:
            yield expected, found
        else:
            yield from ((old[i : i + 1], new[i : i + 1]) for old, new in pairs for i in range(max(len(old), len(new))))
