"""Which cached lines a given network can be trained on, and what is wrong with the others."""

import hashlib
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, Pathish, counted, note
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.ocr.data.cache import LineCache, Row
from netwright.ocr.data.lines import BadLine, Line
from netwright.ocr.data.pages import SPARE_IMAGE
from netwright.ocr.data.reviewed import LEFT_OUT
from netwright.ocr.data.scanning import scan
from netwright.ocr.geometry import MAX_SCALED_WIDTH, Geometry

STOCK_WIDEST_IN_HEIGHTS = 128

NO_LABELS = Fault("the transcription is empty once tatweel is removed", "Transcribe the line, or remove it.")
TOO_WIDE = Fault(f"the image is over {MAX_SCALED_WIDTH:,} pixels wide once scaled", "Cut it into shorter lines.")
TOO_SMALL = Fault("the image is smaller than the network's pooling", "Use a larger image, or less pooling.")
TOO_NARROW = Fault(
    "the image is too narrow for its text, so CTC cannot align them",
    "Check that the text belongs to this image and that the image has no tall margins; else pool less along the width.",
)
CROPPED = Fault("the image is wider than the input's fixed width, and is cropped", "Use a width of 0 in the spec.")
TOO_WIDE_FOR_STOCK = Fault(
    f"the image is over {STOCK_WIDEST_IN_HEIGHTS} times as wide as it is high",
    "netwright trains on it, but lstmtraining would skip it. Check that it is one line.",
)
IN_BOTH = Fault(
    "the same image is in both splits",
    "An error rate measured on lines that were trained on is too good. Remove each from one of the two.",
)
UNTRAINED = Fault(
    "the held-out text has a character that no training line has",
    "Training cannot teach it. Add lines with it to the training data, unless the start model knows it.",
)
UNSPELLED = Fault(
    "the text has a character that is not in the character set",
    "Make the starter again from all the transcriptions; in tesstrain, remove all-gt and the unicharset.",
)
LACKING = Fault(
    "the text has a character that the model lacks",
    "The model cannot read it. `ocr train --from` adds such characters; if there are many, check the language.",
)


@dataclass
class Lines:
    """Some twenty bytes for each line: its id, a key that sorts by size, and two that the hold-out goes by."""

    ids: "array[int]" = field(default_factory=lambda: array("I"))
    sizes: "array[int]" = field(default_factory=lambda: array("I"))
    image_keys: "array[int]" = field(default_factory=lambda: array("I"))
    text_keys: "array[int]" = field(default_factory=lambda: array("I"))
    content: "hashlib._Hash" = field(default_factory=hashlib.sha256)
    codes: Counter[int] = field(default_factory=Counter)
    steps: int = 0

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def fingerprint(self) -> str:
        return f"{counted(len(self), 'line')} with checksum {self.content.hexdigest()[:16]}"


@dataclass
class CheckedLines:
    """`bad` lines are left out; `doubtful` has what only deserves a warning."""

    training: Lines = field(default_factory=Lines)
    evaluation: Lines = field(default_factory=Lines)
    bad: Faults = field(default_factory=Faults)
    doubtful: Faults = field(default_factory=Faults)
    bad_in_training: int = 0


def characters_of(cache: LineCache) -> set[str]:
    characters: set[str] = set()
    for row in cache.rows():
        characters.update(row.labels)
    return characters


def check_lines(cache: LineCache, geometry: Geometry, alphabet: Alphabet, training_arguments: int) -> CheckedLines:
    """Lines of the first `training_arguments` are for training, the rest held out."""
    checked, trained = CheckedLines(), set[str]()
    for argument, line in cache.bad_lines():
        # Exports hold every scan, also the blank and the untranscribed ones.
        if line.fault == SPARE_IMAGE or line.fault in LEFT_OUT:
            checked.doubtful.add(line.fault, line.place)
            continue
        checked.bad.add(line.fault, line.place)
        checked.bad_in_training += argument < training_arguments
    for row in cache.rows():
        is_training = row.argument < training_arguments
        if found := unfit(row.labels, (row.height, row.width), geometry, alphabet):
            checked.bad.add(found[0], row.place(found[1]))
            checked.bad_in_training += is_training
            continue
        size, codes = geometry.scaling.size((row.height, row.width)), alphabet.encode(row.labels)
        if 0 < geometry.fixed_width < size[1]:
            checked.doubtful.add(CROPPED, row.place(f"{size[1]} pixels"))
        elif size[1] > STOCK_WIDEST_IN_HEIGHTS * size[0]:
            checked.doubtful.add(TOO_WIDE_FOR_STOCK, row.place(f"{row.width} x {row.height}"))
        if is_training:
            trained.update(row.labels)
        elif trained and (unseen := set(row.labels) - trained):  # training lines come first
            checked.doubtful.add(UNTRAINED, row.place(named(unseen)))
        _add(checked.training if is_training else checked.evaluation, row, size[1], codes, geometry.steps(size))
    return checked


def lines_in_both(cache: LineCache, boundary: int | None) -> tuple["array[int]", Faults]:
    ids, faults = array("I"), Faults()
    for row, twin in cache.twins(boundary):
        ids.append(row.id)
        faults.add(IN_BOTH, row.place("" if twin.place() == row.place() else f"also {twin.place()}"))
    return ids, faults


def lacking_characters(cache: LineCache, alphabet: Alphabet) -> Faults:
    faults = Faults()
    for row in cache.rows():
        if missing := alphabet.missing(row.labels):
            faults.add(LACKING, row.place(named(missing)))
    return faults


def added_characters(before: Alphabet, characters: set[str], path: Pathish | None) -> list[Finding]:
    new = {character for character in characters if before.missing(character)}
    message = f"the model lacks {counted(len(new), 'character')} of the data: {named(new, 40)}"
    return [note(path, None, message, "Training from this model adds them to its character set.")] if new else []


def quoted(text: str) -> str:
    """A leading combining mark gets a dotted circle, or it would sit on the quote."""
    return repr("◌" + text if text and unicodedata.category(text[0]).startswith("M") else text)


def named(characters: set[str], most: int = 6) -> str:
    shown = [f"{quoted(character)} U+{ord(character):04X}" for character in sorted(characters)[:most]]
    return ", ".join(shown) + ", ..." * (len(characters) > most)


def unfit(labels: str, shape: Sequence[int], geometry: Geometry, alphabet: Alphabet) -> tuple[Fault, str] | None:
    """Why a line whose image has this shape can be neither trained on nor scored, and the detail of that."""
    if not labels:
        return NO_LABELS, ""
    if missing := alphabet.missing(labels):
        return UNSPELLED, named(missing)
    size = geometry.scaling.size(shape)
    steps, needed = geometry.steps(size), geometry.steps_needed(alphabet.encode(labels))
    if size[1] > MAX_SCALED_WIDTH or not steps:
        return TOO_WIDE if steps else TOO_SMALL, f"{shape[1]} x {shape[0]}"
    if steps < needed:
        return TOO_NARROW, f"{counted(steps, 'step')} for {needed} needed"
    return None


def _add(lines: Lines, row: Row, width: int, codes: list[int], steps: int) -> None:
    text = row.text.encode()
    image_key = int.from_bytes(row.digest[:4])
    lines.ids.append(row.id)
    lines.sizes.append(width)
    lines.image_keys.append(image_key)
    # A short text, such as a page number, is no secret to keep from training; its images are told apart instead.
    lines.text_keys.append(int.from_bytes(hashlib.sha256(text).digest()[:4]) if len(row.text) >= 12 else image_key)
    lines.content.update(row.digest + text + b"\n" + row.labels.encode() + b"\n")
    lines.codes.update(codes)
    lines.steps += steps


def readable_lines(paths: Sequence[Path], scaled_width: Callable[[Sequence[int]], int], bad: Faults) -> Iterator[Line]:
    """The others are added to `bad`."""
    for line in (line for path in paths for source in scan(path) for line in source.read()):
        if isinstance(line, BadLine):
            bad.add(line.fault, line.place)
        elif scaled_width(line.image.shape) > MAX_SCALED_WIDTH:
            bad.add(TOO_WIDE, line.place)
        else:
            yield line
