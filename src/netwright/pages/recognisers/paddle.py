"""PaddleOCR's recognisers, as ONNX files that the user supplies.

One takes (lines, 3, height, width) with values from -1 to 1. It gives (lines, steps, classes): CTC's probabilities for
the blank, for each entry of its dictionary, and mostly for the space.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.files.reading import read_bytes, read_text
from netwright.formats.tesseract import config
from netwright.formats.tesseract.unicharset import bidi_class
from netwright.graph.model import Array
from netwright.imaging.decoding import Pixels
from netwright.pages.recognisers.interface import Look, Spelled

MAX_BYTES = 1 << 30
_MAX_DICTIONARY_BYTES = 1 << 24

_USUAL_HEIGHT, _MOST_HEIGHT = 48, 256  # pixels
_SIDE_MARGIN, _MARGIN = 0.25, 0.1  # heights; the models have learnt from a detector's loose boxes
_LONGEST_PIECE = 64  # heights; attention takes time and memory by the square of the width
_PROBE_WIDTH = 4  # heights
_KNOWN = 0.9  # It has no word list, but has learnt the language: it is this sure only of what looks like a word.
_UNSURE = 0.7  # the mean probability below which an image is tried inverted too
_LEAST_PROBABILITY = 1e-12
_FATAL_ONLY = 4
_BLANK = 0


class PaddleModel:
    """It runs on the CPU, one thread for each line, so that a process that has loaded it can still be forked."""

    def __init__(self, path: Path) -> None:
        self.path, self.files = path, [path]
        self.settings: Mapping[str, str] = {}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
        options.enable_mem_pattern = False  # it only pays when sizes repeat
        content = read_bytes(path, MAX_BYTES)
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        except Exception as problem:  # Its errors share no narrower class.
            raise self._unfit(f"cannot be loaded: {problem}") from None
        if len(self._session.get_outputs()[0].shape or ()) == 4:
            raise self._unfit("gives an image, not characters", "If it finds text, give it as --detector. ")
        self.height, self._fixed_width = self._input_size()
        output = self.probabilities(np.full((self.height, self._fixed_width or _PROBE_WIDTH * self.height), 255))
        if not np.allclose(output.sum(axis=1), 1, atol=0.01) or output.min() < 0:
            raise self._unfit("gives scores that are not probabilities")
        self.symbols = self._symbols(output.shape[1])
        self._characters = set("".join(self.symbols)) | {" "}

    def scaled_width(self, shape: Sequence[int]) -> int:
        return max(1, round(shape[1] * self.height / shape[0]))

    def missing(self, labels: str) -> set[str]:
        return set(labels) - self._characters

    def recogniser(self, user_words: Sequence[str], variables: Mapping[str, str]) -> "PaddleRecogniser":
        return PaddleRecogniser(self, user_words, variables)

    @property
    def widest(self) -> int:
        """In pixels of the scaled line."""
        return self._fixed_width or _LONGEST_PIECE * self.height

    def probabilities(self, scaled: Pixels) -> Array:
        """(steps, classes) for a grey image of the model's height. Each goes alone, since padding would change it."""
        width = scaled.shape[1]
        batch = np.zeros((1, 3, self.height, self._fixed_width or width), np.float32)
        batch[..., :width] = scaled / np.float32(127.5) - 1
        try:
            output = np.asarray(self._session.run(None, {self._session.get_inputs()[0].name: batch})[0])
        except Exception as problem:
            raise self._unfit(f"cannot be run on an image of {batch.shape}: {problem}") from None
        if output.ndim != 3 or len(output) != 1 or not output.size or output.dtype.kind != "f":
            raise self._unfit(f"gives {output.shape} for an image of {batch.shape}, not (1, steps, classes)")
        return output[0, : math.ceil(output.shape[1] * width / batch.shape[3])]

    def _input_size(self) -> tuple[int, int]:
        """The width is 0 if it is free."""
        shapes = [[n if isinstance(n, int) and n > 0 else 0 for n in put.shape] for put in self._session.get_inputs()]
        match shapes:
            case [[0 | 1, 0 | 3, height, width]] if height <= _MOST_HEIGHT and (not width or width >= height):
                if width <= _LONGEST_PIECE * _MOST_HEIGHT:
                    return height or _USUAL_HEIGHT, width
        takes = " and ".join(f"({', '.join(str(size or '?') for size in shape)})" for shape in shapes) or "nothing"
        raise self._unfit(f"takes {takes}, not images of lines as (lines, 3, height, width)")

    def _symbols(self, classes: int) -> list[str]:
        """RapidOCR's files hold their dictionary. PaddleOCR's own have it beside them."""
        source, beside = self.path, self.path.with_suffix(".txt")
        listed = self._session.get_modelmeta().custom_metadata_map.get("character")
        if listed is None:
            if not beside.is_file():
                advice = f"Save the dictionary that it was trained with as {beside.name} beside it, an entry a line."
                raise failure(self.path, None, "has no dictionary of its characters", advice)
            source, listed = beside, read_text(beside, _MAX_DICTIONARY_BYTES)
            self.files.append(beside)
        entries = [entry for line in listed.split("\n") if (entry := line.rstrip("\r"))]
        if classes - len(entries) not in (1, 2):
            message = f"lists {len(entries):,} characters, but the network has {classes:,} classes"
            advice = "It needs a class for each, for the blank, and perhaps for the space. Use its own dictionary."
            raise failure(source, None, message, advice)
        return ["", *entries, " "][:classes]

    def _unfit(self, message: str, hint: str = "") -> NetwrightError:
        advice = f"{hint}Of ONNX files, only PaddleOCR's recognisers read text: those with `rec` in their names."
        return failure(self.path, None, f"as an ONNX model, it {' '.join(message.split())}", advice)


class PaddleRecogniser:
    has_users_words = False
    prefers_cropped_lines = True
    looks: Sequence[Look] = (Look(), Look(padding=0.07))

    def __init__(self, model: PaddleModel, user_words: Sequence[str], variables: Mapping[str, str]) -> None:
        self._model, self.language = model, model.path.stem
        self.unusable = list(user_words)  # it searches no dictionary
        self._allowed: Array | None = None
        if any(map(variables.get, config.CHARACTER_LISTS)):
            is_allowed = [not symbol.strip() or config.allows(variables, symbol) for symbol in model.symbols]
            self._allowed = np.array(is_allowed, np.float32)

    def read(self, lines: Sequence[Pixels]) -> list[list[Spelled]]:
        return [self._words(_with_margin(line)) for line in lines]

    def read_raw(self, line: Pixels, like_tesseract: bool) -> list[Spelled]:
        grey = np.asarray(cv2.cvtColor(line, cv2.COLOR_RGB2GRAY), np.uint8) if line.ndim == 3 else line
        words = self._words(grey)
        return words if _mean_probability(words) >= _UNSURE else max(words, self._words(~grey), key=_mean_probability)

    def _words(self, line: Pixels) -> list[Spelled]:
        height, width = self._model.height, self._model.scaled_width(line.shape)
        method = cv2.INTER_AREA if height < len(line) else cv2.INTER_CUBIC
        scaled = np.asarray(cv2.resize(line, (width, height), interpolation=method), np.uint8)
        zoom = line.shape[1] / width
        words = []
        for is_space, run in groupby(self._symbols(scaled), key=lambda symbol: symbol[0].isspace()):
            if not is_space:
                symbols, starts, ends, probabilities = zip(*run, strict=True)
                spans = tuple((start * zoom, end * zoom) for start, end in zip(starts, ends, strict=True))
                classes = tuple(bidi_class(symbol[0]) for symbol in symbols)
                words.append(Spelled(symbols, classes, spans, probabilities, min(probabilities) >= _KNOWN))
        return words

    def _symbols(self, scaled: Pixels) -> Iterator[tuple[str, float, float, float]]:
        """CTC's best path: each symbol with its first and last column, and its probability."""
        margin, paper = round(_SIDE_MARGIN * len(scaled)), int(np.median(scaled))
        for start, end, follows_space in _pieces(scaled, self._model.widest - 2 * margin):
            if follows_space:
                yield " ", start, start, 1.0
            piece = np.pad(scaled[:, start:end], ((0, 0), (margin, margin)), constant_values=paper)
            output = self._model.probabilities(piece)
            if self._allowed is not None:
                output = (output + _LEAST_PROBABILITY) * self._allowed
                output /= output.sum(axis=1, keepdims=True)
            best, pitch = output.argmax(axis=1), piece.shape[1] / len(output)
            firsts = np.flatnonzero(np.diff(best, prepend=-1))
            tops = np.nan_to_num(output[np.arange(len(best)), best]).clip(_LEAST_PROBABILITY, 1)
            peaks, edges = np.maximum.reduceat(tops, firsts).tolist(), [*firsts.tolist(), len(best)]
            for index, label in enumerate(best[firsts].tolist()):
                if label != _BLANK:
                    left, right = (start - margin + step * pitch for step in edges[index : index + 2])
                    yield self._model.symbols[label], left, right, peaks[index]


def _with_margin(line: Pixels) -> Pixels:
    rows = round(_MARGIN * len(line))
    return np.pad(line, ((rows, rows), (0, 0)), constant_values=int(np.median(line)))


def _pieces(scaled: Pixels, widest: int) -> Iterator[tuple[int, int, bool]]:
    """A long line is cut where it is lightest. Gives each piece's columns, and whether a space stands before it."""
    height, width = scaled.shape
    start, is_space = 0, False
    if width > widest:
        darkest = scaled.min(axis=0).astype(np.float32)
        lightness = np.convolve(darkest, np.full(height // 4 + 1, 1 / (height // 4 + 1)), "same")
        paper, ink = float(darkest.max()), float(darkest.min())
    while width - start > widest:
        cut = start + widest // 2 + int(lightness[start + widest // 2 : start + widest].argmax())
        yield start, cut, is_space
        start, is_space = cut, lightness[cut] > paper - 0.15 * (paper - ink)
    yield start, width, is_space


def _mean_probability(words: Sequence[Spelled]) -> float:
    probabilities = [probability for word in words for probability in word.probabilities]
    return sum(probabilities) / len(probabilities) if probabilities else 0.0
