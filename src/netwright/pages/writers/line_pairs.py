"""`--save-lines`: each line's image and text, to correct and train on. No file is ever replaced."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, note
from netwright.files.outputs import Outputs
from netwright.imaging.decoding import encode_png, read_image
from netwright.pages.layout.assembly import text_of
from netwright.pages.recognition import Row

Pair = tuple[Path, Path]
"""A line's image and its text."""


def save_lines(rows: Sequence[Row], folder: Path, page_name: str) -> list[Finding]:
    """A line that is there already is known by its pixels, since another model may number a page's lines otherwise."""
    wanted = [row.strip.pixels.tobytes() for row in rows]
    for attempt in itertools.count(1):
        name = f"{page_name}-{attempt}" if attempt > 1 else page_name
        saved = _saved_lines(folder, name, len(rows))
        shared = sum(pixels in saved for pixels in wanted)
        if 2 * shared >= min(len(saved), len(rows)):  # Otherwise the name is another page's, as in a second book.
            break
    outputs, free = Outputs(None), (pair for pair in _pairs(folder, name) if not _is_taken(pair))
    for row, pixels in zip(rows, wanted, strict=True):
        image, text = saved.get(pixels) or next(free)
        if pixels not in saved:
            outputs.write(image, encode_png(row.strip.pixels))
        if not os.path.lexists(text):
            outputs.write(text, f"{text_of(row)}\n".encode())
    findings = []
    if attempt > 1:
        message = f"has another page's lines under {page_name}, so these are under {name}"
        findings.append(note(folder, None, message, "If both are scans of one page, correct and keep only one."))
    if shared:
        message = "has some of these lines already, and they were left as they are"
        findings.append(note(folder, None, message, "They may have been corrected. Delete them to start anew."))
    return findings


def _pairs(folder: Path, name: str) -> Iterator[Pair]:
    for number in itertools.count(1):
        yield folder / f"{name}_{number:03}.png", folder / f"{name}_{number:03}.gt.txt"


def _is_taken(pair: Pair) -> bool:
    return any(map(os.path.lexists, pair))


def _saved_lines(folder: Path, name: str, count: int) -> dict[bytes, Pair]:
    """By their pixels. Among the first `count`, some may have been deleted."""
    saved = {}
    for number, pair in enumerate(_pairs(folder, name), 1):
        if number > count and not _is_taken(pair):
            break
        with suppress(NetwrightError):
            saved[read_image(pair[0]).tobytes()] = pair
    return saved
