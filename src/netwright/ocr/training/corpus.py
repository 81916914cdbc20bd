"""A text and fonts to train from: lines are cut from the text at random places, and rendered as training goes."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.random import Generator

from netwright.diagnostics.findings import Finding, counted, failure, warning
from netwright.files.reading import read_text
from netwright.ocr.data.validate import named
from netwright.ocr.dictionary import count_words
from netwright.ocr.rendering.fonts import Font, open_fonts
from netwright.ocr.rendering.installed_fonts import fonts_covering
from netwright.ocr.rendering.job import MAX_TEXT_BYTES
from netwright.ocr.rendering.typesetting import wrap
from netwright.ocr.text import REPLACEMENT_CHARACTER, fold, labels_of
from netwright.ocr.training.splitting import HELD_OUT_SHARE

_MOST_INSTALLED_FONTS = 64
_LONGEST_WORD = 12  # characters; longer ones, as in text without spaces, are cut into such pieces
_WORDS_IN_A_PASSAGE = 8  # the unit that is held out
_FEWEST_PASSAGES = 20  # to hold any out
_RARE_LINES = 0.25  # the share of the lines that begin near a character drawn without regard to its frequency
_PLACES_PER_CHARACTER = 50
_SAMPLE_CHARACTERS = 100_000  # to choose fonts by
_MOST_CHARACTERS, _STRETCH = 4_000_000, 2000  # of one text. A run of ten minutes renders about as many.


class Passages:
    """A `TextSource`. Each word carries the space that follows it, if there is one."""

    def __init__(self, words: Sequence[str]) -> None:
        self.characters = sum(map(len, words))
        self._words = words
        places: dict[str, list[int]] = {}
        for index, word in enumerate(words):
            for character in word:
                if len(found := places.setdefault(character, [])) < _PLACES_PER_CHARACTER:
                    found.append(index)
        self._places = [places[character] for character in sorted(places)]

    def __call__(self, random: Generator, length: int) -> str:
        index = int(random.integers(len(self._words)))
        if random.random() < _RARE_LINES:
            index = int(random.choice(self._places[random.integers(len(self._places))]) - random.integers(3))
        text = ""
        while len(text) < length:
            text += self._words[index % len(self._words)]
            index += 1
        return text.rstrip()


@dataclass(frozen=True)
class Corpus:
    """`characters` are those of the labels, with how often each occurs."""

    training: Passages
    held_out: Passages
    words: Counter[str]
    characters: Counter[str]
    fonts: list[Font]
    font_files: Sequence[Path]
    fingerprint: str
    findings: list[Finding]

    @classmethod
    def read(cls, texts: Sequence[Path], font_paths: Sequence[Path]) -> "Corpus":
        """Without `font_paths`, the machine's fonts that cover the text are taken."""
        digest, samples = hashlib.sha256(), []
        for path in texts:
            whole = _plain_text(path)
            digest.update(hashlib.sha256(whole.encode()).digest())
            samples.append(fold(_sample_of(whole)))
        text = " ".join(samples)
        if not font_paths:
            font_paths = fonts_covering(text[:: len(text) // _SAMPLE_CHARACTERS + 1], _MOST_INSTALLED_FONTS)
        fonts, findings = open_fonts(font_paths)
        undrawable = set.intersection(*(font.lacking(set(text)) for font in fonts)) | {REPLACEMENT_CHARACTER}
        whole_words = text.split()
        kept = [word for word in whole_words if undrawable.isdisjoint(word) and labels_of(word)]
        if len(kept) < len(whole_words) and (lacking := undrawable & set(text)):
            message = f"{len(whole_words) - len(kept):,} of {counted(len(whole_words), 'word')} have characters"
            message += f" that no font has: {named(lacking, 12)}"
            if 2 * len(kept) < len(whole_words):
                raise failure(texts[0], None, message, "Give fonts for this script with --font.")
            findings.append(
                warning(texts[0], None, message, "They are left out. Add a font that has them with --font.")
            )
        if not kept:
            raise failure(texts[0], None, "has no word to train on", "Give a UTF-8 file with running text.")
        training, held_out = _split([piece for word in kept for piece in _pieces(word)])
        for data in {font.path: font.data for font in fonts}.values():
            digest.update(data)
        checksum = digest.hexdigest()[:16]
        characters = Counter(" ".join(map(labels_of, kept)))
        fingerprint = f"{counted(len(kept), 'word')} in {counted(len(fonts), 'font')} with checksum {checksum}"
        words = count_words(kept)
        return cls(Passages(training), Passages(held_out), words, characters, fonts, font_paths, fingerprint, findings)


def _plain_text(path: Path) -> str:
    text = read_text(path, MAX_TEXT_BYTES)
    if control := re.search(r"[\x00-\x08\x0e-\x1b]", text):
        position = f"line {text.count(chr(10), 0, control.start()) + 1}"
        raise failure(path, position, "has a control character, so it is no plain text", "Save it as UTF-8 text.")
    return text


def _sample_of(text: str) -> str:
    """Of a long text, stretches from all over it, and the places where its other characters first occur."""
    if len(text) <= _MOST_CHARACTERS:
        return text
    stride = _STRETCH * len(text) // _MOST_CHARACTERS
    sample = [text[start : start + _STRETCH] for start in range(0, len(text), stride)]
    for character in sorted(set(text).difference(*sample)):
        start = max(text.index(character) - _LONGEST_WORD, 0)
        sample.append(text[start : start + 3 * _LONGEST_WORD])
    return " ".join(sample)


def _pieces(word: str) -> list[str]:
    *first, last = wrap(word, _LONGEST_WORD) if len(word) > 3 * _LONGEST_WORD else [word]
    return [*first, f"{last} "]


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """A passage's side goes by its content. A short text is all trained on, and only its images are new."""
    sides: tuple[list[str], list[str]] = [], []
    for start in range(0, len(words), _WORDS_IN_A_PASSAGE):
        passage = words[start : start + _WORDS_IN_A_PASSAGE]
        key = int.from_bytes(hashlib.sha256("".join(passage).encode()).digest()[:4])
        sides[key < HELD_OUT_SHARE * 2**32].extend(passage)
    # A character that only the held-out passages have would never be learnt.
    trained = set("".join(sides[0]))
    sides[0].extend(word for word in sides[1] if not trained.issuperset(word))
    return sides if all(sides) and len(words) >= _FEWEST_PASSAGES * _WORDS_IN_A_PASSAGE else (words, words)
