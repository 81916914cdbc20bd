"""Reading the images of rows with one model or several, into words that know where they are."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from netwright.formats.tesseract import config
from netwright.formats.tesseract.container import VERSION
from netwright.formats.tesseract.pixels import normalise
from netwright.formats.tesseract.unicharset import SPACE
from netwright.graph.model import Array
from netwright.imaging.decoding import Pixels
from netwright.ocr.decode.decoder import mean_confidence
from netwright.ocr.decode.lexicon import Lexicon
from netwright.ocr.decode.words import Spelled, WordSearch
from netwright.ocr.dictionary import users_dictionary
from netwright.ocr.geometry import MAX_SCALED_WIDTH
from netwright.ocr.recognition import LineNetwork
from netwright.pages.boxes import quantile
from netwright.pages.lines.dewarp import Shape, Strip

# These were chosen on pages made of the shared training lines and of rendered text.
_SURE = 0.85  # a row whose words all have this confidence is not given to further models
_SECOND_LOOK = 0.6  # a row with a word below this confidence is read again, from further away
_FURTHER = 0.07  # of a strip's height, above and below
_SQUEEZE = 0.88
_PUBLISHED = b":synth"  # in the version of the models that were trained on rendered text for tessdata
_SHORT = 5  # heights
_HOPELESS = 0.5


@dataclass(frozen=True)
class Placed:
    """A word and the columns of its strip that its ink takes up."""

    spelled: Spelled
    language: str
    left: int
    right: int


@dataclass(frozen=True)
class Row:
    shape: Shape
    strip: Strip
    words: list[Placed]

    @property
    def length(self) -> int:
        return sum(len(word.spelled.symbols) + 1 for word in self.words) - bool(self.words)


class Recogniser:
    """One model with its dictionaries, and the `character_lists` of Tesseract's variables. Threads may share it."""

    def __init__(self, network: LineNetwork, user_words: Sequence[str], character_lists: Mapping[str, str]) -> None:
        self.network, model, alphabet = network, network.file, network.alphabet
        self.language = model.path.stem if model.path else ""
        users, self.unusable = users_dictionary(user_words, alphabet)
        if config.is_true(network.settings.get("lstm_use_matrix", "1")):  # Tesseract's switch for all dictionaries
            lexicon = Lexicon(model.parts, alphabet, model.path, users)
        else:
            lexicon = Lexicon({}, alphabet, model.path)
        barred: set[int] = set()
        if any(map(character_lists.get, config.CHARACTER_LISTS)):
            unichars = enumerate(alphabet.unicharset.unichars)
            barred = {i for i, unichar in unichars if i != SPACE and not config.allows(character_lists, unichar.text)}
        self._search = WordSearch(alphabet, lexicon, network.geometry.uses_ctc, barred)
        self.is_published = _PUBLISHED in model.parts.get(VERSION, b"")
        # Inherited dictionaries lack the letters that fine-tuning has added, and would correct them away.
        self._dictionaries_fit = self.is_published or lexicon.has_users_words or lexicon.has_every_letter(alphabet)
        # It was measured on the published fast models. A user's model reads worse so, and keeps its proportions.
        self._squeeze = _SQUEEZE if self.is_published and model.require_recogniser().is_int8 else 1

    def read(self, strips: Sequence[Strip], padding: float = 0) -> list[list[Placed]]:
        lines = {index: self._scaled(strip.pixels, padding) for index, strip in enumerate(strips)}
        outputs = self.network.probabilities({i: line for i, line in lines.items() if line is not None}, _levels)
        readings: list[list[Placed]] = [[] for _ in strips]
        for index, output in outputs.items():
            readings[index] = _placed(self._search.words(output), self.language, strips[index], len(output))
        return readings

    def read_twice(self, strips: Sequence[Strip]) -> list[list[Placed]]:
        readings = self.read(strips)
        unsure = [
            index
            for index, words in enumerate(readings)
            if _least_confidence(words) < _SECOND_LOOK and (len(words) < 2 or certainty(words) > _HOPELESS)
        ]
        for index, words in zip(unsure, self.read([strips[index] for index in unsure], _FURTHER), strict=True):
            readings[index] = best_of(readings[index], words)
        return readings

    def read_raw(self, strip: Strip, like_tesseract: bool) -> list[Placed]:
        """Scaled and normalised as stock does it, and as in training. An unsure line is tried as white on black too."""
        line, null = self.network.geometry.scaling.apply(strip.pixels), self.network.alphabet.null
        if not self.network.geometry.steps(line.shape):
            return []
        output = self.network.probabilities({0: line})[0]
        if mean_confidence(output, null) < config.invert_threshold(self.network.settings):
            inverted = self.network.probabilities({0: ~line})[0]
            output = max(output, inverted, key=lambda probabilities: mean_confidence(probabilities, null))
        with_dictionaries = self._dictionaries_fit and not like_tesseract
        search = self._search.words if with_dictionaries else self._search.words_like_tesseract
        return _placed(search(output), self.language, strip, len(output))

    def _scaled(self, pixels: Pixels, padding: float) -> Pixels | None:
        """Not by Leptonica's filter, which on pages reads no better and takes far longer."""
        if rows := round(padding * len(pixels)):
            paper = float(np.median(pixels[::2, ::4]))
            pixels = np.asarray(cv2.copyMakeBorder(pixels, rows, rows, 0, 0, cv2.BORDER_CONSTANT, value=(paper,)))
        scaling = self.network.geometry.scaling
        height, width = scaling.size((len(pixels), math.ceil(self._squeeze * pixels.shape[1])))
        if width > MAX_SCALED_WIDTH or not self.network.geometry.steps((height, width)):
            return None
        method = cv2.INTER_AREA if height < len(pixels) else cv2.INTER_CUBIC
        scaled = np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)
        return scaled[..., None].repeat(3, axis=2) if scaling.colour else scaled


def _placed(words: Sequence[Spelled], language: str, strip: Strip, steps: int) -> list[Placed]:
    """Words part in the widest blank stretch between their steps, and shrink to the ink between the partings."""
    inked = strip.ink.max(axis=0)
    pitch = len(inked) / steps
    edges = np.flatnonzero(np.diff(inked, prepend=True, append=True)).reshape(-1, 2).tolist()
    starts, ends, cuts = [start for start, _ in edges], [end for _, end in edges], [0]
    for before, after in pairwise(words):
        low, high = (before.steps[-1] - 1) * pitch, (after.steps[0] + 2) * pitch
        near = edges[bisect_left(ends, low) : bisect_left(starts, high)]
        blanks = [(min(end, high) - max(start, low), (start + end) // 2) for start, end in near]
        width, middle = max(blanks, default=(0, 0))
        cuts.append(max(cuts[-1], middle if width > 0 else round((low + high) / 2)))
    placed = []
    for word, (start, end) in zip(words, pairwise([*cuts, len(inked)]), strict=False):
        (columns,) = np.nonzero(inked[start:end])
        first, last = columns[[0, -1]].tolist() if len(columns) else (0, max(end - start - 1, 0))
        placed.append(Placed(word, language, start + first, start + last + 1))
    return placed


def _levels(line: Pixels) -> Array:
    """Stock judges black and white from the middle row, which in a number or a short word has too few strokes."""
    if line.ndim == 3 or line.shape[1] > _SHORT * len(line):
        return normalise(line)
    black, white = (quantile(line.ravel(), share) for share in (0.02, 0.7))
    return normalise(line) if white - black < 8 else (line.astype(np.float32) - black) * (2 / (white - black)) - 1


def read_strips(recognisers: Sequence[Recogniser], strips: Sequence[Strip]) -> list[list[Placed]]:
    """With several models, each word is taken from the one that is surest of it."""
    readings: list[list[Placed]] = [[] for _ in strips]
    for recogniser in recognisers:
        wanted = [index for index, words in enumerate(readings) if _least_confidence(words) < _SURE]
        for index, words in zip(wanted, recogniser.read_twice([strips[i] for i in wanted]), strict=True):
            readings[index] = best_of(readings[index], words)
    return readings


def _least_confidence(words: Sequence[Placed]) -> float:
    return min((word.spelled.confidence for word in words), default=0)


def best_of(first: list[Placed], second: list[Placed]) -> list[Placed]:
    """Readings are compared between the spaces on which they agree."""
    stretches: list[defaultdict[int, list[Placed]]] = []
    reached = -1
    candidates = [(side, word) for side, words in enumerate((first, second)) for word in words]
    for side, word in sorted(candidates, key=lambda pair: pair[1].left):
        if word.left >= reached:
            stretches.append(defaultdict(list))
        stretches[-1][side].append(word)
        reached = max(reached, word.right)
    return [word for rivals in stretches for word in max(rivals.values(), key=merit)]


def certainty(words: Sequence[Placed]) -> float:
    """The mean probability of the symbols."""
    probabilities = [probability for word in words for probability in word.spelled.probabilities]
    return sum(probabilities) / len(probabilities) if probabilities else 0.0


def merit(words: Sequence[Placed]) -> float:
    count = sum(len(word.spelled.symbols) for word in words)
    return sum(len(w.spelled.symbols) * w.spelled.confidence for w in words) / count + certainty(words)
