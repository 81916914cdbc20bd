"""The OCR part of the report: the worst held-out lines, and the commonest confusions."""

import base64
import unicodedata
from collections.abc import Mapping
from html import escape

from rapidfuzz.distance import Levenshtein

from netwright.imaging.decoding import encode_png
from netwright.ocr.data.cache import LineCache, Row
from netwright.ocr.metrics import ErrorTally, LineResult

WORST_LINES, CONFUSIONS = 12, 20


def details_html(tally: ErrorTally, rows: Mapping[str, Row], cache: LineCache) -> str:
    """`rows` has the line for each name in the tally."""
    worst = "".join(_line(result, rows[result.name], cache) for result in tally.worst(WORST_LINES))
    confusions = "".join(
        f"<tr><td>{_symbols(each.reference)}</td><td>{_symbols(each.output)}</td><td class=n>{each.count:,}</td></tr>"
        for each in tally.confusions(CONFUSIONS)
    )
    if not worst:
        return f"<h2>Held-out lines</h2><p>The best model reads all {tally.lines:,} without an error.</p>"
    return (
        f"<h2>Worst held-out lines</h2><p>The best model has a CER of {tally.cer:.2%} and a WER of {tally.wer:.2%} on "
        f"{tally.lines:,} lines. Under each image are the transcription, with <del>what was missed</del>, and the "
        f"reading, with <ins>what was added</ins>. The worst lines are often transcribed wrongly.</p>{worst}"
        "<h2>Confusions</h2>"
        f"<table><tr><th>transcribed</th><th>read</th><th class=n>times</th></tr>{confusions}</table>"
    )


def _line(result: LineResult, row: Row, cache: LineCache) -> str:
    reference, output = [], []
    for edit in Levenshtein.opcodes(result.reference, result.output):
        old = escape(result.reference[edit.src_start : edit.src_end])
        new = escape(result.output[edit.dest_start : edit.dest_end])
        reference.append(old if edit.tag == "equal" else f"<del>{old}</del>")
        output.append(new if edit.tag == "equal" else f"<ins>{new}</ins>")
    image = base64.b64encode(encode_png(cache.pixels(row))).decode()
    return (
        f'<figure class=line><img alt="the line" src="data:image/png;base64,{image}">'
        f"<p dir=auto>{''.join(reference)}</p><p dir=auto>{''.join(output)}</p>"
        f"<figcaption>{escape(str(row.place()))}; errors: {result.errors}</figcaption></figure>"
    )


def _symbols(text: str) -> str:
    if text in ("", " "):
        return f"<i>{'space' if text else 'nothing'}</i>"
    return escape("◌" * bool(unicodedata.combining(text[0])) + text)
