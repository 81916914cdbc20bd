"""A recogniser turns images of lines into words, whose symbols have positions and probabilities."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from netwright.imaging.decoding import Pixels

Span = tuple[float, float]
"""From one column of a line's image to another."""

# Confidences are on Tesseract's scale, which users' thresholds expect, and which lets two kinds of model compete:
# 1 + 0.35 x (ln p - 0.085) for the least sure symbol, with 2.25 times the loss for an unknown word.
_CONFIDENCE_SLOPE, _CONFIDENCE_OFFSET, _UNKNOWN_FACTOR = 0.35, 0.085, 2.25


@dataclass(frozen=True)
class Spelled:
    """A word's symbols from left to right, with Unicode's bidi class of each under ICU's number.

    A span is where the network saw the symbol: it overlaps the glyph, but does not outline it.
    `is_known` says that the model's knowledge of the language vouches for the word.
    """

    symbols: tuple[str, ...]
    bidi_classes: tuple[int, ...]
    spans: tuple[Span, ...]
    probabilities: tuple[float, ...]
    is_known: bool

    @property
    def confidence(self) -> float:
        loss = (_CONFIDENCE_OFFSET - math.log(min(self.probabilities))) * (1 if self.is_known else _UNKNOWN_FACTOR)
        return max(0.0, 1 - _CONFIDENCE_SLOPE * loss)


class Look(NamedTuple):
    """How a row's image is shown to a model: `padding` above and below as a share of its height, and how much wider."""

    padding: float = 0.0
    stretch: float = 1.0


class Recogniser(Protocol):
    """Threads may share one."""

    language: str
    """The model's name, such as "eng"."""
    unusable: list[str]
    """The user's words that it cannot spell."""
    has_users_words: bool
    prefers_cropped_lines: bool
    """Whether it reads a single line better when that is cropped and cleaned as on a page, than as it came."""
    looks: Sequence[Look]
    """The first is for every row, and the others for one that it is still unsure of."""

    def read(self, lines: Sequence[Pixels]) -> list[list[Spelled]]:
        """The words of each line, from left to right. The lines are grey, dark on light, and closely cropped."""

    def read_raw(self, line: Pixels, like_tesseract: bool) -> list[Spelled]:
        """For an image that is as the user gave it, in any colours."""


class LineModel(Protocol):
    """A model that has been loaded. It makes a recogniser for each set of options."""

    @property
    def path(self) -> Path | None: ...

    @property
    def files(self) -> Sequence[Path]:
        """All that it was loaded from."""

    @property
    def settings(self) -> Mapping[str, str]:
        """The variables that it brings along, such as a whitelist of characters."""

    def scaled_width(self, shape: Sequence[int]) -> int:
        """Of a line's image, at the height that the network reads."""

    def missing(self, labels: str) -> set[str]:
        """The characters that it cannot read."""

    def recogniser(self, user_words: Sequence[str], variables: Mapping[str, str]) -> Recogniser: ...
