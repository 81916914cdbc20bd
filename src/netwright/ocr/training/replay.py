"""Keeping what a start model could read, by training on rendered text in its language beside the user's lines."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from netwright.diagnostics.findings import Finding, NetwrightError, counted, note, warning
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.model import Model
from netwright.ocr.geometry import Geometry
from netwright.ocr.rendering.fonts import Font, open_fonts
from netwright.ocr.rendering.installed_fonts import fonts_covering
from netwright.ocr.training.conventions import LINE_END, Readings, find_conventions
from netwright.ocr.training.examples import RenderedLines, Renderer
from netwright.ocr.training.general_text import GeneralText, dictionary_words, is_unspaced
from netwright.ocr.training.network import Network

_MOST_FONTS = 32
_FEWEST_WORDS = 200  # that differ. A smaller dictionary is a vocabulary for one task, and no language.
_TRIAL_LENGTH = 40  # characters
_WORST_READABLE_CER = 0.35  # a font that the start model reads worse than this shows nothing that it could forget


@dataclass(frozen=True)
class Replay:
    """All that decides the rendered lines. The run folder keeps it, so that a resumed run renders the same ones.

    `conventions` maps a printed character to the one that the user writes for it. With `$` after it, that holds only at
    the end of a line.
    """

    words: str
    characters: str
    unspaced: bool
    fonts: list[str]
    conventions: dict[str, str]

    def transcribe(self, printed: str) -> str:
        last = self.conventions.get(printed[-1:] + LINE_END)
        text = "".join(self.conventions.get(character, character) for character in printed)
        return text[:-1] + last if last else text

    def lines(self, geometry: Geometry, alphabet: Alphabet) -> tuple[RenderedLines | None, list[Finding]]:
        fonts = [font for path in self.fonts for font in _opened(path)]
        findings = []
        if lost := sorted(set(self.fonts) - {font.path for font in fonts}):
            message = f"and {len(lost) - 1} more of the fonts that this run began with cannot be opened here"
            advice = "Training goes on without them. Install them to get the model that an unbroken run would give."
            findings.append(warning(lost[0], None, message, advice))
        source = GeneralText(self.words.split(), set(self.characters), self.unspaced)
        renderer = Renderer(fonts, geometry, alphabet, self.transcribe)
        return RenderedLines(renderer, source) if fonts else None, findings


def plan_replay(model: Model | None, network: Network, readings: Readings, seed: int) -> dict[str, Any] | str:
    """A `Replay`'s fields, or the reason that there can be none."""
    random = np.random.default_rng(seed)
    words = dictionary_words(model, random) if model else []
    if not (model and model.alphabet) or len(set(words)) < _FEWEST_WORDS:
        return "it has no dictionary of its language"
    characters = {character for text in model.alphabet.codes_by_text() for character in text}
    characters &= {character for text in network.alphabet.codes_by_text() for character in text}
    fonts = [font for path in fonts_covering("".join(words), _MOST_FONTS) for font in _opened(str(path))]
    characters = {character for character in characters if not all(font.lacking({character}) for font in fonts)}
    words = [word for word in words if characters.issuperset(word)]
    if not words:
        return "no font on this machine covers its script"

    unspaced, renderer = is_unspaced(model.alphabet), Renderer(fonts, network.geometry, network.alphabet)
    trials = {}
    for font in fonts:
        source = GeneralText(words, characters - font.lacking(characters), unspaced)
        if example := renderer.render(source(random, _TRIAL_LENGTH), [font], random):
            trials[font.path] = example
    results = zip(trials.items(), network.texts(list(trials.values())), strict=True)
    readable = [
        path
        for (path, example), reading in results
        if Levenshtein.normalized_distance(example.text, reading) <= _WORST_READABLE_CER
    ]
    if not readable:
        return "it reads none of this machine's fonts"
    conventions = find_conventions(readings)
    return asdict(Replay(" ".join(words), "".join(sorted(characters)), unspaced, readable, conventions))


def described(plan: dict[str, Any] | str, start: str | None) -> Finding:
    if isinstance(plan, str):
        message = (
            f"cannot be kept fresh with rendered text, because {plan}. Its weights are held near their start instead"
        )
        return note(start, None, message, "That keeps less of its range. Adding lines of other kinds keeps more.")
    message = f"keeps its range by also training on its language's words in {counted(len(plan['fonts']), 'font')}"
    if pairs := dict.fromkeys(f"{typed} for {key[0]}" for key, typed in plan["conventions"].items()):
        message += f", transcribed as your lines are: {', '.join(pairs)}"
    return note(start, None, message, "`ocr train --forget` trains on your lines alone.")


def _opened(path: str) -> list[Font]:
    try:
        return open_fonts([path])[0][:1]
    except NetwrightError:
        return []
