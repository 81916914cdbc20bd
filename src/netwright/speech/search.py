"""A graph folder, and the best path through its HCLG."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import Pathish, failure, missing_extra
from netwright.formats.kaldi.fst import read_labels
from netwright.formats.kaldi.tables import lines
from netwright.formats.kaldi.transitions import Transitions, read_transitions
from netwright.graph.model import Array
from netwright.speech.kinds import FST, TRANSITION_MODEL

WORDS = "words.txt"
_FRAMES_AT_ONCE = 100  # the decoder wants a column for each transition id, and there may be very many
_MIN_ACTIVE = 200


@dataclass(frozen=True)
class DecodingGraph:
    fst: Path
    words: dict[int, str]
    transitions: Transitions

    @classmethod
    def of(cls, folder: Path, transition_model: Pathish | None = None) -> "DecodingGraph":
        labels, words = read_labels(folder / FST), _words(folder / WORDS)
        # A link has two parents.
        folders = (folder, Path(os.path.normpath(folder / os.pardir)), folder / os.pardir)
        places = (place / TRANSITION_MODEL for place in folders)
        if not (model := transition_model or next(filter(os.path.lexists, places), None)):
            raise failure(folder, None, f"has no {TRANSITION_MODEL}, nor has its parent", "Give --transition-model.")
        transitions = read_transitions(model)
        if labels.highest_input > len(transitions.pdfs):
            message = f"has transition id {labels.highest_input}, but {transitions.path} has {len(transitions.pdfs)}"
            raise failure(folder / FST, None, message, "Give the transition model that the graph was made with.")
        if labels.highest_output and labels.highest_output not in words:
            message = f"lacks word {labels.highest_output} of {FST}"
            raise failure(folder / WORDS, None, message, f"Use the {WORDS} that the graph was made with.")
        return cls(folder / FST, words, transitions)

    def sources(self) -> list[Pathish]:
        return [self.fst, self.fst.with_name(WORDS), self.transitions.path]


def _words(path: Path) -> dict[int, str]:
    words = {}
    for line in lines(path):
        if not (line.rest.isascii() and line.rest.isdigit() and len(line.rest) <= 10):
            raise failure(path, f"line {line.number}", "is not a word and its number", "Correct the line.")
        words[int(line.rest)] = line.key
    return words


class Search:
    def __init__(self, graph: DecodingGraph, acoustic_scale: float, beam: float, max_active: int) -> None:
        try:
            import kaldi_decoder
            import kaldifst
        except ImportError:
            raise missing_extra("speech", "decoding") from None
        self._graph, self._scale = graph, np.float32(acoustic_scale)
        self._fst = kaldifst.StdFst.read(str(graph.fst))
        if self._fst is None:
            raise failure(graph.fst, None, "cannot be loaded by OpenFst", "Make the graph again.")
        options = kaldi_decoder.FasterDecoderOptions(beam, max_active, min(_MIN_ACTIVE, max_active - 1))
        self._decoder = kaldi_decoder.FasterDecoder(self._fst, options)
        self._decodable, self._symbols = kaldi_decoder.DecodableCtc, kaldifst.get_linear_symbol_sequence

    def words(self, likelihoods: Array) -> tuple[list[str], bool]:
        """Also whether the path ends where the graph allows."""
        decoder, graph = self._decoder, self._graph
        decoder.init_decoding()
        for start in range(0, len(likelihoods), _FRAMES_AT_ONCE):
            scores = (likelihoods[start : start + _FRAMES_AT_ONCE] * self._scale).take(graph.transitions.pdfs, axis=1)
            decoder.advance_decoding(self._decodable(scores, start))
        found, path = decoder.get_best_path()
        numbers = self._symbols(path)[2] if found else []
        if unknown := set(numbers) - graph.words.keys():
            advice = f"Use the {WORDS} that the graph was made with."
            raise failure(graph.fst.with_name(WORDS), None, f"lacks word {min(unknown)} of {FST}", advice)
        return [graph.words[number] for number in numbers], decoder.reached_final()
