"""Cutting a line into runs of one direction and one script, which is what HarfBuzz shapes."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from bidi import get_display
from fontTools.unicodedata import script as script_of

from netwright.ocr.text import clean, fold, labels_of

_SHARED_SCRIPTS = ("Zyyy", "Zinh", "Zzzz")
_RAISES_LEVEL = {"R", "AL", "AN"}


@dataclass(frozen=True)
class Run:
    start: int
    length: int
    level: int
    script: str

    @property
    def right_to_left(self) -> bool:
        return self.level % 2 == 1


def visual_runs(text: str) -> list[Run]:
    """From left to right. `text` is folded."""
    runs = []
    start = 0
    for (level, script), members in groupby(zip(_levels(text), _scripts(text), strict=True)):
        runs.append(Run(start, len(list(members)), level, script))
        start += runs[-1].length
    # Rule L2 of the Unicode bidirectional algorithm.
    for level in range(max(run.level for run in runs), 0, -1):
        runs = list(_reversed_from(level, runs))
    return runs


def _reversed_from(level: int, runs: list[Run]) -> Iterator[Run]:
    for raised, stretch in groupby(runs, lambda run: run.level >= level):
        yield from list(stretch)[:: -1 if raised else 1]


def _levels(text: str) -> list[int]:
    if _RAISES_LEVEL.isdisjoint(map(unicodedata.bidirectional, text)):
        return [0] * len(text)
    # python-bidi's complete algorithm (with bracket pairs) shows its levels only in this report, one per UTF-8 byte.
    report = str(get_display(text, base_dir=_direction(text), debug=True)).rpartition("levels: [")[2]
    levels = re.findall(r"Level\(\s*(\d+)", report)
    return [int(level) for byte, level in zip(text.encode(), levels, strict=False) if byte & 0xC0 != 0x80]


def _direction(text: str) -> str:
    """The direction that training will assume for this line, so that its labels match the image."""
    return "R" if get_display(fold(clean(text)), base_dir="R") == labels_of(text) else "L"


def _scripts(text: str) -> list[str]:
    """Spaces, digits, punctuation and marks join the script before them, or the first one."""
    scripts = [script_of(character) for character in text]
    current = next((script for script in scripts if script not in _SHARED_SCRIPTS), "Latn")
    return [current := current if script in _SHARED_SCRIPTS else script for script in scripts]
