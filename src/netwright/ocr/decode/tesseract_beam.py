"""The beam search over a line's outputs: stock's RecodeBeamSearch (lstm/recodebeam.cpp), without a dictionary.

It differs from a textbook CTC search in three ways. It follows only the two likeliest codes of a step and the null.
It keeps only sequences of codes that spell unichars. And it never sums over paths, but lets a code take in the
null's probability on the steps just before and after one where it stands alone.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Codes = tuple[int, ...]

# How many paths are kept, by the number of codes that they have read of an unfinished unichar.
_BEAM_WIDTHS = (5, 10, 16, 16, 16, 16, 16, 16, 16, 16)
# Stock drops codes whose certainty is under -20. It first subtracts 0.085, and scales by 2.25 unless a unichar ends.
_LEAST_TO_END = math.exp(-20 + 0.085)
_LEAST_TO_GO_ON = math.exp(-20 / 2.25 + 0.085)
_LEAST_PROBABILITY = math.exp(-20)
# Above this, a step's other codes are not tried. That changes a path's probability by a thousandth at most.
_SURE = 0.999

# What a path may do next. It is bound for one step after it has taken in the null's probability.
_ANYTHING, _MUST_REPEAT, _MUST_MOVE_ON = range(3)


class Emitted(NamedTuple):
    """A unichar, the step of its last code, and the unichars before it."""

    unichar: int
    step: int
    previous: "Emitted | None"


# A path is a plain tuple, because named ones would double the time of the search:
# log probability, last code, what it may do next, codes of the unfinished unichar, hash of all codes, output so far.
_Path = tuple[float, int, int, Codes, int, Emitted | None]


class _Step(NamedTuple):
    """`candidates` has the probabilities of the codes to try; `top_two` is empty on a step taken for sure."""

    number: int
    candidates: dict[int, float]
    top_two: Codes


class BeamSearch:
    def __init__(self, unichar_by_codes: Mapping[Codes, int], null: int, merge_repeats: bool) -> None:
        self._unichar_by_codes = unichar_by_codes
        self._prefixes = {codes[:length] for codes in unichar_by_codes for length in range(1, len(codes))}
        self._null = null
        self._merge_repeats = merge_repeats

    def run(self, probabilities: NDArray[np.floating], trust_sure_steps: bool) -> list[Emitted]:
        """The best path through (steps, classes). Sure steps may be trusted if the likeliest codes spell unichars."""
        paths: list[_Path] = [(0.0, self._null, _ANYTHING, (), 0, None)]
        for step in self._steps(probabilities, trust_sure_steps and self._merge_repeats):
            # A sure code may fit no path. The null always does.
            paths = self._advance(paths, step) or self._advance(paths, _Step(step.number, {self._null: 1.0}, ()))
        finished = [path for path in paths if path[2] != _MUST_REPEAT and not path[3]]
        emitted, output = max(finished or paths, key=itemgetter(0))[5], []
        while emitted:
            output.append(emitted)
            emitted = emitted.previous
        return output[::-1]

    def _steps(self, probabilities: NDArray[np.floating], trust_sure_steps: bool) -> Iterator[_Step]:
        rows = np.arange(len(probabilities))
        first = probabilities.argmax(1)
        others = probabilities.copy()
        others[rows, first] = -1
        codes = np.stack([first, others.argmax(1), np.full_like(first, self._null)], 1)
        # The floor also replaces the NaNs of a broken network.
        values = np.fmax(probabilities[rows[:, None], codes].astype(np.float64), _LEAST_PROBABILITY)
        sure_code = None
        for number, (step_codes, step_values) in enumerate(zip(codes.tolist(), values.tolist(), strict=True)):
            if not trust_sure_steps or step_values[0] < _SURE:
                sure_code = None
                yield _Step(number, dict(zip(step_codes, step_values, strict=True)), tuple(step_codes[:2]))
            elif step_codes[0] != sure_code:
                sure_code = step_codes[0]
                yield _Step(number, {sure_code: 1.0}, ())

    def _advance(self, paths: list[_Path], step: _Step) -> list[_Path]:
        beams: defaultdict[tuple[int, int], dict[tuple[int, int], _Path]] = defaultdict(dict)
        for path in paths:
            for successor in self._successors(path, step):
                score, code, may, prefix, spelled, _ = successor
                beam = beams[may, len(prefix)]
                rival = beam.get((code, spelled))
                if rival is None or score > rival[0]:
                    beam[code, spelled] = successor
        kept = [
            path
            for (_, length), beam in beams.items()
            for path in sorted(beam.values(), key=itemgetter(0), reverse=True)[: _BEAM_WIDTHS[length]]
        ]
        if step.top_two:
            return kept
        # After a sure step, paths with the same unfinished unichar share their future, so the best will stay ahead.
        return list({path[3]: path for path in reversed(kept)}.values())

    def _successors(self, path: _Path, step: _Step) -> Iterator[_Path]:
        score, last, may, prefix, spelled, output = path
        null, candidates = self._null, step.candidates
        for code, alone in candidates.items():
            if code == last and self._merge_repeats:
                if may != _MUST_MOVE_ON and (alone >= _LEAST_TO_GO_ON or code == null):
                    yield score + math.log(alone), code, _ANYTHING, prefix, spelled, output
                if may == _ANYTHING and code != null and step.top_two and alone + candidates[null] >= _LEAST_TO_GO_ON:
                    yield score + math.log(alone + candidates[null]), code, _MUST_MOVE_ON, prefix, spelled, output
            elif may == _MUST_REPEAT and self._merge_repeats:
                continue
            elif code == null:
                if self._merge_repeats or not prefix:
                    yield score + math.log(alone), code, _ANYTHING, prefix, spelled, output
            else:
                yield from self._with_new_code(path, step, code)

    def _with_new_code(self, path: _Path, step: _Step, code: int) -> Iterator[_Path]:
        score, last, may, prefix, spelled, output = path
        alone = step.candidates[code]
        options = [(alone, _ANYTHING)]
        if step.top_two:
            # While one code gives way to the next, the step counts for both.
            handover = may == _ANYTHING and last not in (self._null, code) and last in step.top_two
            shared = alone + step.candidates[self._null] + (step.candidates[last] if handover else 0)
            options.append((shared, _MUST_REPEAT))
        codes, spelled = (*prefix, code), hash((spelled, code))
        unichar = self._unichar_by_codes.get(codes)
        if unichar is not None and alone >= _LEAST_TO_END:
            emitted = Emitted(unichar, step.number, output)
            for probability, may_next in options:
                yield score + math.log(probability), code, may_next, (), spelled, emitted
        if codes in self._prefixes:
            for probability, may_next in options:
                if probability >= _LEAST_TO_GO_ON:
                    yield score + math.log(probability), code, may_next, codes, spelled, output
