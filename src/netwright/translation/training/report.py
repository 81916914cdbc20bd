"""The report's sample translations, each with a picture of where the decoder looked."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from netwright.formats.nmt.text import joined, tokens_of
from netwright.formats.nmt.vocabulary import END
from netwright.graph.model import Array

_CELL, _LETTER, _MOST_LETTERS, _MOST_TOKENS = 16, 7, 18, 50
_FAINTEST = 0.02


@dataclass(frozen=True)
class Example:
    """`alignment` is (translation, source)."""

    source: list[str]
    translation: list[str]
    reference: str
    alignment: Array


def examples_html(examples: Sequence[Example]) -> str:
    return f"<h2>Sample translations</h2><div class=charts>{''.join(map(_figure, examples))}</div>"


def _figure(example: Example) -> str:
    texts = {
        "source": example.source,
        "translation": [token for token in example.translation if token != END],
        "reference": tokens_of(example.reference),
    }
    rows = "".join(f"<tr><th>{name}<td>{escape(joined(tokens))}" for name, tokens in texts.items())
    return f"<figure><table class=example>{rows}</table>{_picture(example)}</figure>"


def _picture(example: Example) -> str:
    columns = [token[:_MOST_LETTERS] for token in example.source[:_MOST_TOKENS]]
    rows = [token[:_MOST_LETTERS] for token in example.translation[:_MOST_TOKENS]]
    left, top = (_LETTER * max(map(len, tokens)) + 8 for tokens in (rows, columns))
    width, height = left + _CELL * len(columns), top + _CELL * len(rows)
    weights = example.alignment[: len(rows), : len(columns)]
    parts = [f"<rect class=frame x={left} y={top} width={width - left} height={height - top} />"]
    parts += [
        f"<rect x={left + _CELL * x} y={top + _CELL * y} width={_CELL} height={_CELL} opacity={weights[y, x]:.2f} />"
        for y, x in np.argwhere(weights >= _FAINTEST)
    ]
    for at, token in enumerate(rows):
        parts.append(f"<text x={left - 4} y={top + _CELL * at + 12} text-anchor=end>{escape(token)}</text>")
    for at, token in enumerate(columns):
        place = f"translate({left + _CELL * at + 12} {top - 4}) rotate(-90)"
        parts.append(f'<text transform="{place}">{escape(token)}</text>')
    size = f'viewBox="0 0 {width + 1} {height + 1}" width={width + 1}'
    return f'<svg class="attention s0" role=img aria-label="attention" {size}>{"".join(parts)}</svg>'
