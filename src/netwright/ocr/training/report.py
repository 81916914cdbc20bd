"""The OCR part of the report: the errors before and after, the worst held-out lines, and the commonest confusions."""

import base64
import unicodedata
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from rapidfuzz.distance import Levenshtein

from netwright.imaging.decoding import encode_png
from netwright.ocr.metrics import ErrorTally, LineResult
from netwright.ocr.training.examples import Example

WORST_LINES, CONFUSIONS = 12, 20


def figures_html(figures: Mapping[str, Any]) -> str:
    """One table, with a row for pair kind of text that was measured."""
    rows = ""
    for title, name in (("your held-out lines", "cer"), ("general text, rendered", "general_cer")):
        if figures.get(name) is not None:
            before, (low, high) = figures.get(f"start_{name}"), figures[f"{name}_interval"]
            cells = ("" if before is None else f"{before:.2%}", f"{figures[name]:.2%}", f"{low:.1%} to {high:.1%}")
            rows += f"<tr><td>{title}" + "".join(f"<td class=n>{cell}" for cell in cells)
    headings = "".join(f"<th class=n>{heading}" for heading in ("before", "after", "95% interval"))
    return f"<h2>Character errors</h2><table><tr><th>{headings}{rows}</table>"


def details_html(tally: ErrorTally, lines: Sequence[Example]) -> str:
    """The tally names pair line by its index."""
    worst = "".join(_line(result, lines[int(result.name)]) for result in tally.worst(WORST_LINES))
    confusions = "".join(
        f"<tr><td>{_symbols(pair.reference)}</td><td>{_symbols(pair.output)}</td><td class=n>{pair.count:,}</td></tr>"
        for pair in tally.confusions(CONFUSIONS)
    )
    if not worst:
        return f"<h2>Held-out lines</h2><p>The best model reads all {tally.lines:,} without an error.</p>"
    return (
        f"<h2>Worst held-out lines</h2><p>The best model has a CER of {tally.cer:.2%} and a WER of {tally.wer:.2%} on "
        f"{tally.lines:,} lines. Under pair image are the transcription, with <del>what was missed</del>, and the "
        f"reading, with <ins>what was added</ins>. The worst lines are often transcribed wrongly.</p>{worst}"
        "<h2>Confusions</h2>"
        f"<table><tr><th>transcribed</th><th>read</th><th class=n>times</th></tr>{confusions}</table>"
    )


def _line(result: LineResult, line: Example) -> str:
    reference, output = [], []
    for edit in Levenshtein.opcodes(result.reference, result.output):
        old = escape(result.reference[edit.src_start : edit.src_end])
        new = escape(result.output[edit.dest_start : edit.dest_end])
        reference.append(old if edit.tag == "equal" else f"<del>{old}</del>")
        output.append(new if edit.tag == "equal" else f"<ins>{new}</ins>")
    image = base64.b64encode(encode_png(line.pixels)).decode()
    return (
        f'<figure class=line><img alt="the line" src="data:image/png;base64,{image}">'
        f"<p dir=auto>{''.join(reference)}</p><p dir=auto>{''.join(output)}</p>"
        f"<figcaption>{escape(line.name)}; errors: {result.errors}</figcaption></figure>"
    )


def _symbols(text: str) -> str:
    if text in ("", " "):
        return f"<i>{'space' if text else 'nothing'}</i>"
    return escape("◌" * bool(unicodedata.combining(text[0])) + text)
