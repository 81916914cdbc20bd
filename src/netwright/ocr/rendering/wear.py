"""What printing, age and scanning do to a line. `wear` runs from 0, which changes nothing, to 1."""

from statistics import NormalDist

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]

# Blur and speckles are sized for type of this many pixels to the em, and shrink or grow with it.
_REFERENCE_EM = 40
# Random bytes through this table are normal noise, several times faster than drawing it directly.
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((level + 0.5) / 256) for level in range(256)], np.float32)


def spacing(wear: float, random: Generator) -> tuple[float, float]:
    """Extra ems between letters, and between words."""
    return wear * random.uniform(-0.015, 0.05), wear * random.uniform(-0.03, 0.3)


def scan(ink: Pixels, em: int, height: int, wear: float, random: Generator) -> Pixels:
    """Turns coverage, drawn large at `em` pixels to the em, into a grey image of `height` rows, dark on light."""
    if not wear:
        return ~_framed(ink, height, wear, random)
    type_size = em * height / ink.shape[0] / _REFERENCE_EM
    line = _framed(_reweighted(ink, em, wear, random), height, wear, random)
    _speckle(line, type_size, wear, random)
    return _on_paper(line, type_size, wear, random)


def restyled(ink: Pixels, em: int, random: Generator) -> Pixels:
    """As if in another typeface: written with a broad pen, with other proportions, and with each letter bent a little.

    A model that has seen only a few fonts otherwise knows their exact shapes, and little else.
    """
    ink = np.pad(ink, em // 10)
    if random.random() < 0.5:
        reach, angle = random.uniform(0.02, 0.045) * em, random.uniform(0, np.pi)
        across, down, size = round(reach * np.cos(angle)), round(reach * np.sin(angle)), round(reach)
        pen = np.zeros((2 * size + 1, 2 * size + 1), np.uint8)
        cv2.line(pen, (size - across, size - down), (size + across, size + down), (1,))
        thin = cv2.addWeighted(ink, 0.4, cv2.erode(ink, np.ones((2, 2), np.uint8)), 0.6, 0)
        ink = np.asarray(cv2.dilate(thin, pen), np.uint8)
    height, width = ink.shape[0], max(round(ink.shape[1] * np.exp(random.uniform(-0.2, 0.2))), 1)
    knots = (4, 2 + 3 * width // em)
    bend = em * random.uniform(0, 0.035)
    # Level parts such as the baseline stay nearly straight. They move together, which changes the proportions.
    shifts = random.normal(0, bend, knots), random.normal(0, bend / 3, knots) + random.normal(0, 0.03 * em, (4, 1))
    xs, ys = (cv2.resize(shift.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC) for shift in shifts)
    xs = (xs + np.arange(width) * (ink.shape[1] / width)).astype(np.float32)
    ys = (ys + np.arange(height)[:, None]).astype(np.float32)
    return np.asarray(cv2.remap(ink, xs, ys, cv2.INTER_LINEAR), np.uint8)[em // 20 : height - em // 20]


def _reweighted(ink: Pixels, em: int, wear: float, random: Generator) -> Pixels:
    """Spreads or thins the strokes."""
    change = wear * random.uniform(-1, 1)
    reach = max(1, round(em / 60))
    ink = np.pad(ink, reach)
    brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
    # Thinning is a blend that stops short of the eroded shape, so hairlines and dots fade but never vanish.
    extreme, share = (cv2.dilate(ink, brush), change) if change > 0 else (cv2.erode(ink, brush), -0.4 * change)
    return np.asarray(cv2.addWeighted(ink, 1 - share, extreme, share, 0, ink), np.uint8)


def _framed(ink: Pixels, height: int, wear: float, random: Generator) -> Pixels:
    """Scales the ink down and sets it between margins, on a baseline that slopes and wobbles."""
    above, below = height * (0.08 + wear * random.uniform(-0.05, 0.06, 2))
    before, after = height * (0.15 + wear * random.uniform(-0.1, 0.35, 2))
    # The second bound holds a short line to about one degree.
    drift = wear * random.uniform(-1, 1) * height * min(0.08, 0.02 * ink.shape[1] / ink.shape[0])
    wobble = wear * random.uniform(0, 0.02) * height
    rows = round(height - above - below - abs(drift) - 2 * wobble)
    stretch = 1 + wear * random.uniform(-0.1, 0.1)
    columns = max(1, round(ink.shape[1] * rows / ink.shape[0] * stretch))
    small = cv2.resize(ink, (columns, rows), interpolation=cv2.INTER_AREA)

    x = np.arange(-round(before), columns + round(after), dtype=np.float32)
    wave = np.sin(2 * np.pi * (x / (height * random.uniform(3, 10)) + random.random()))
    top = round(above) + abs(drift) / 2 + drift * (x / columns - 0.5) + wobble * (1 + wave)
    y = np.arange(height, dtype=np.float32)[:, None] - top.astype(np.float32)
    return np.asarray(cv2.remap(small, np.tile(x, (height, 1)), y, cv2.INTER_LINEAR), np.uint8)


def _speckle(line: Pixels, type_size: float, wear: float, random: Generator) -> None:
    """Adds dirt and pinholes, smaller and fainter than a dot, since a dot turns one Arabic letter into another."""
    height, width = line.shape
    size = max(1, round(type_size))
    count = random.poisson(wear * random.uniform(0, 4) * width / height)
    y, x = random.integers(0, (height - size + 1, width - size + 1), (count, 2)).T
    strength = random.uniform(0.3, 0.9, count) * min(1, type_size)
    for down, right in np.ndindex(size, size):
        spots = y + down, x + right
        line[spots] = line[spots] + strength * (255 - 2.0 * line[spots])


def _on_paper(line: Pixels, type_size: float, wear: float, random: Generator) -> Pixels:
    """Grey levels: uneven ink on shaded paper, through a scanner's blur and noise."""
    height = line.shape[0]
    blurred = cv2.GaussianBlur(line, (0, 0), 0.01 + wear * random.uniform(0.2, 0.9) * type_size)
    lightest, depth = 255 - wear * random.uniform(0, 50), 255 - wear * random.uniform(0, 45)
    paper = _clouds(line.shape, 2 * height, lightest - wear * random.uniform(0, 30), lightest, random)
    density = _clouds(line.shape, height // 6, depth * (1 - wear * random.uniform(0, 0.35)), depth, random)
    printed = cv2.multiply(paper, cv2.bitwise_not(cv2.multiply(blurred, density, scale=1 / 255)), scale=1 / 255)
    levels = np.rint(_NORMAL_QUANTILES * wear * random.uniform(1, 12)).astype(np.int8)
    noise = cv2.LUT(np.frombuffer(random.bytes(line.size), np.uint8).reshape(line.shape), levels)
    return np.asarray(cv2.add(printed, noise, dtype=cv2.CV_8U), np.uint8)


def _clouds(shape: tuple[int, ...], size: int, low: float, high: float, random: Generator) -> Pixels:
    """Smooth noise between `low` and `high`, in patches of about `size` pixels."""
    height, width = shape
    coarse = random.uniform(low, high, (height // size + 2, width // size + 2)).astype(np.uint8)
    return np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_LINEAR), np.uint8)
