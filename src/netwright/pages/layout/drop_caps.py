"""Dropped capitals, which belong to the first word of the row at their top."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from netwright.pages.boxes import Boxes
from netwright.pages.lines.dewarp import Shape, Strip
from netwright.pages.recognition import Row, merit

Read = Callable[[Sequence[Shape], Sequence[Strip]], list[Row]]


def with_drop_caps(rows: list[Row], read: Read) -> list[Row]:
    """A row is read again with the large mark to its left scaled down before it. An icon would not make a word."""
    boxes = Boxes.of(row.shape.bounds for row in rows)
    ascents, letters = np.array([(row.shape.ascent, row.shape.letters) for row in rows]).reshape(-1, 2).T
    kept = dict(enumerate(rows))
    is_lone = (letters <= 3) & (boxes.width < 1.6 * ascents) & (boxes.width > 0.15 * ascents)
    for index in np.flatnonzero(is_lone & (ascents > 1.7 * ascents[letters > 3].min(initial=np.inf))):
        initial = rows[index].shape
        gaps = (boxes.left - initial.right) / ascents
        is_smaller = (initial.ascent > 1.7 * ascents) & (initial.ascent < 12 * ascents)
        beside = is_smaller & (letters > 3) & (gaps > -1) & (gaps < 2)
        beside &= (boxes.y > boxes.top[index]) & (boxes.y < initial.curve[0])
        if not beside.any():
            continue
        first = int(np.flatnonzero(beside)[boxes.top[beside].argmin()])
        row = rows[first]
        if row.words and (strip := _joined(rows[index].strip, row)):
            (longer,) = read([row.shape], [strip])
            makes_a_word = longer.words and longer.words[0].spelled.is_known
            if makes_a_word and merit(longer.words[:1]) > merit(row.words[:1]) - 0.3:
                kept[first] = longer
                kept.pop(int(index), None)
    return list(kept.values())


def _joined(initial: Strip, row: Row) -> Strip | None:
    x, y, width, height = cv2.boundingRect(initial.ink.view(np.uint8))
    strip, tall = row.strip, round(row.shape.ascent)
    if not width or not strip.ink.any():
        return None
    letter = initial.pixels[y : y + height, x : x + width]
    small = cv2.resize(letter, (round(width * tall / height) + 1, tall), interpolation=cv2.INTER_AREA)
    start = int(strip.ink.any(axis=0).argmax())
    top = min(max(round(row.shape.baseline(strip.left) - strip.tops[0]) - tall, 0), len(strip.pixels) - tall)
    added = small.shape[1] + tall // 12 + 1
    pixels = np.pad(strip.pixels, ((0, 0), (added, 0)), constant_values=255)
    ink = np.pad(strip.ink, ((0, 0), (added, 0)))
    place = np.s_[top : top + tall, start : start + small.shape[1]]
    pixels[place], ink[place] = small, small < 128
    return Strip(pixels, ink, strip.left - added, np.pad(strip.tops, (added, 0), "edge"))
