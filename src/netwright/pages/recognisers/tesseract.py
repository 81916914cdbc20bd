"""Tesseract's LSTM models, with their dictionaries."""

from collections.abc import Mapping, Sequence
from pathlib import Path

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
from netwright.ocr.decode.words import DecodedWord, WordSearch
from netwright.ocr.dictionary import users_dictionary
from netwright.ocr.geometry import MAX_SCALED_WIDTH
from netwright.ocr.recognition import LineNetwork
from netwright.pages.boxes import quantile
from netwright.pages.recognisers.interface import Look, Spelled

# The published models like some room in most scripts, but Devanagari, Fraktur and condensed type often read better
# close, and wider or narrower. A user's model has learnt from close crops.
_PUBLISHED_LOOKS = (Look(padding=0.07), Look(stretch=1.14), Look(stretch=0.88))
_USERS_LOOKS = (Look(), Look(padding=0.07))
_PUBLISHED = b":synth"  # in the version of the models that were trained on rendered text for tessdata
_SHORT = 5  # heights
_STEPS_BEFORE, _STEPS_AFTER = 1, 2  # a glyph reaches so far from the step at which its symbol appears


class TesseractModel:
    def __init__(self, path: Path, device: str) -> None:
        self.network = LineNetwork(path, device, integers=True)
        self.path, self.files, self.settings = self.network.file.path, [path], self.network.settings

    def scaled_width(self, shape: Sequence[int]) -> int:
        return self.network.geometry.scaling.size(shape)[1]

    def missing(self, labels: str) -> set[str]:
        return self.network.alphabet.missing(labels)

    def recogniser(self, user_words: Sequence[str], variables: Mapping[str, str]) -> "TesseractRecogniser":
        return TesseractRecogniser(self.network, user_words, variables)


class TesseractRecogniser:
    def __init__(self, network: LineNetwork, user_words: Sequence[str], variables: Mapping[str, str]) -> None:
        self._network, model, alphabet = network, network.file, network.alphabet
        self.language = model.path.stem if model.path else ""
        is_published = _PUBLISHED in model.parts.get(VERSION, b"")
        # A search can go backwards only if each character is one code, as in the models for right-to-left scripts.
        logical_order = is_published and all(len(spelling.codes) == 1 for spelling in alphabet.recoder.spellings)
        users, self.unusable = users_dictionary(user_words, alphabet, logical_order)
        if config.is_true(network.settings.get("lstm_use_matrix", "1")):  # Tesseract's switch for all dictionaries
            lexicon = Lexicon(model.parts, alphabet, model.path, users)
        else:
            lexicon = Lexicon({}, alphabet, model.path)
        barred: set[int] = set()
        if any(map(variables.get, config.CHARACTER_LISTS)):
            unichars = enumerate(alphabet.unicharset.unichars)
            barred = {i for i, unichar in unichars if i != SPACE and not config.allows(variables, unichar.text)}
        self._search = WordSearch(alphabet, lexicon, network.geometry.uses_ctc, barred, logical_order)
        self.has_users_words = lexicon.has_users_words
        # A user's model has learnt from images of lines as they came.
        self.prefers_cropped_lines = is_published
        # Inherited dictionaries lack the letters that fine-tuning has added, and would correct them away.
        self._dictionaries_fit = is_published or lexicon.has_users_words or lexicon.has_every_letter(alphabet)
        self.looks: Sequence[Look] = _PUBLISHED_LOOKS if is_published else _USERS_LOOKS

    def read(self, lines: Sequence[Pixels]) -> list[list[Spelled]]:
        scaled = {index: self._scaled(line) for index, line in enumerate(lines)}
        outputs = self._network.probabilities({i: line for i, line in scaled.items() if line is not None}, _levels)
        readings: list[list[Spelled]] = [[] for _ in lines]
        for index, output in outputs.items():
            readings[index] = _spelled(self._search.words(output), lines[index].shape[1] / len(output))
        return readings

    def read_raw(self, line: Pixels, like_tesseract: bool) -> list[Spelled]:
        """Scaled and normalised as stock does it, and as in training. An unsure line is tried as white on black too."""
        scaled, null = self._network.geometry.scaling.apply(line), self._network.alphabet.null
        if not self._network.geometry.steps(scaled.shape):
            return []
        output = self._network.probabilities({0: scaled})[0]
        if mean_confidence(output, null) < config.invert_threshold(self._network.settings):
            inverted = self._network.probabilities({0: ~scaled})[0]
            output = max(output, inverted, key=lambda probabilities: mean_confidence(probabilities, null))
        with_dictionaries = self._dictionaries_fit and not like_tesseract
        search = self._search.words if with_dictionaries else self._search.words_like_tesseract
        return _spelled(search(output), line.shape[1] / len(output))

    def _scaled(self, pixels: Pixels) -> Pixels | None:
        """Not by Leptonica's filter, which on pages reads no better and takes far longer."""
        scaling = self._network.geometry.scaling
        height, width = scaling.size(pixels.shape)
        if width > MAX_SCALED_WIDTH or not self._network.geometry.steps((height, width)):
            return None
        method = cv2.INTER_AREA if height < len(pixels) else cv2.INTER_CUBIC
        scaled = np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)
        return scaled[..., None].repeat(3, axis=2) if scaling.colour else scaled


def _spelled(words: Sequence[DecodedWord], pitch: float) -> list[Spelled]:
    """`pitch` is the columns for each step."""
    spelled = []
    for word in words:
        spans = tuple([((step - _STEPS_BEFORE) * pitch, (step + _STEPS_AFTER) * pitch) for step in word.steps])
        spelled.append(Spelled(word.symbols, word.bidi_classes, spans, word.probabilities, word.is_known))
    return spelled


def _levels(line: Pixels) -> Array:
    """Stock judges black and white from the middle row, which in a number or a short word has too few strokes."""
    if line.ndim == 3 or line.shape[1] > _SHORT * len(line):
        return normalise(line)
    black, white = (quantile(line.ravel(), share) for share in (0.02, 0.7))
    return normalise(line) if white - black < 8 else (line.astype(np.float32) - black) * (2 / (white - black)) - 1
