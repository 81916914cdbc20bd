"""A picture of what was found: each line's outline and baseline, and its number in the reading order."""

from itertools import cycle

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.pages.document import Page

_LONGEST_SIDE = 4000
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_COLOURS = ((0, 114, 178), (213, 94, 0), (0, 140, 90), (170, 60, 150))  # by turns for each paragraph


def overlay(page: Page, pixels: Pixels) -> Pixels:
    zoom = min(1, _LONGEST_SIDE / max(page.width, page.height))
    size = max(1, round(page.width * zoom)), max(1, round(page.height * zoom))
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    rgb = small if small.ndim == 3 else cv2.cvtColor(small, cv2.COLOR_GRAY2RGB)
    picture = np.ascontiguousarray(rgb // 3 * 2 + 85)  # paler, so that the drawing stands out
    stroke = max(size) // 1200 + 1
    coloured = zip(page.paragraphs, cycle(_COLOURS))
    lines = [(line, colour) for paragraph, colour in coloured for line in paragraph.lines]
    starts = [np.rint(np.array(line.baseline[line.right_to_left]) * zoom).astype(np.int32) for line, _ in lines]
    if starts:
        cv2.polylines(picture, [np.array(starts)], False, (200, 30, 30), 1, cv2.LINE_AA)
    for number, ((line, colour), (x, y)) in enumerate(zip(lines, starts, strict=True), 1):
        for points, width in ((line.outline, stroke), (line.baseline, 1)):
            corners = np.rint(np.array(points) * zoom).astype(np.int32)
            cv2.polylines(picture, [corners], True, colour, width, cv2.LINE_AA)
        scale = min(max(line.ascent * zoom / 30, 0.4), 1.2)
        (width, height), _ = cv2.getTextSize(str(number), _FONT, scale, 1)
        left = min(max(int(x) + 4 if line.right_to_left else int(x) - width - 8, 0), size[0] - width - 4)
        cv2.rectangle(picture, (left, int(y) - height - 3), (left + width + 4, int(y) + 2), colour, cv2.FILLED)
        cv2.putText(picture, str(number), (left + 2, int(y)), _FONT, scale, (255,) * 3, 1, cv2.LINE_AA)
    return picture.astype(np.uint8, copy=False)
