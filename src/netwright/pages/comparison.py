"""The report of `ocr eval`: the true text beside each model's reading, in one page with no scripts."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from itertools import accumulate, pairwise

from rapidfuzz.distance import Levenshtein

from netwright.diagnostics.rendering import printable
from netwright.imaging.decoding import Pixels, encode_png
from netwright.ocr.metrics import ErrorTally

MAX_SAMPLES = 200
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """body { max-width: 1500px; } .texts { width: 100%; table-layout: fixed; }
.texts td { white-space: pre-wrap; text-align: start; } .same { color: var(--faint); }
h3 { font-size: 1rem; margin: 1.5rem 0 .3rem; overflow-wrap: anywhere; } img { max-width: 100%; max-height: 4rem; }"""


@dataclass(frozen=True)
class Sample:
    """A line or a page: its true lines, and each model's reading and number of errors. All texts are folded."""

    name: str
    truth: Sequence[str]
    readings: Sequence[str]
    errors: Sequence[int]
    image: Pixels | None = None

    @property
    def interest(self) -> tuple[int, bool, int]:
        return max(self.errors) - min(self.errors), len(set(self.readings)) > 1, max(self.errors)


@dataclass
class Comparison:
    """Keeps the samples on which the models differ most, and after those the ones with most errors."""

    models: Sequence[str]
    _samples: list[Sample] = field(default_factory=list)
    _count: int = 0

    def add(self, sample: Sample) -> None:
        if any(sample.errors):
            self._count += 1
            self._samples.append(sample)
        if len(self._samples) > 2 * MAX_SAMPLES:
            self._trim()

    def html(self, tallies: Sequence[ErrorTally], scored: str) -> str:
        """`scored` says what the figures are of, such as "4 pages"."""
        self._trim()
        title = _text(" against ".join(self.models))
        figures = "".join(
            f"<tr><td>{_text(model)}<td class=n>{tally.cer:.2%}<td class=n>{tally.wer:.2%}"
            f"<td class=n>{tally.word_recall:.2%}"
            for model, tally in zip(self.models, tallies, strict=True)
        )
        shown = f"Shown are {len(self._samples):,} of the {self._count:,} with errors." if self._count else "No errors."
        style = files("netwright.training.report").joinpath("report.css").read_text("utf-8")
        return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{title}: netwright</title><style>{style}{_STYLE}</style>
<h1>{title}</h1><p class=status>On {scored}</p>
<table><tr><th>model<th class=n>CER<th class=n>WER<th class=n>word recall{figures}</table>
<h2>Differences</h2>
<p>{shown} Each reading has <del>what was missed</del> and <ins>what was added</ins>.
Lines that were read without an error are left out, and an error that both models make is grey.</p>
{"".join(map(self._section, self._samples))}
</html>
"""

    def _trim(self) -> None:
        self._samples.sort(key=lambda sample: sample.interest, reverse=True)
        del self._samples[MAX_SAMPLES:]

    def _section(self, sample: Sample) -> str:
        counts = zip(self.models, sample.errors, strict=True)
        headings = "".join(f"<th>{_text(model)}; errors: {errors:,}" for model, errors in counts)
        rows = []
        for truth, *parts in zip(sample.truth, *(_cut(text, sample.truth) for text in sample.readings), strict=True):
            if any(part != truth for part in parts):
                kind = " class=same" if len(parts) > 1 and len(set(parts)) == 1 else ""
                cells = "".join(f"<td dir=auto>{_marked(truth, part)}" for part in parts)
                rows.append(f"<tr{kind}><td dir=auto>{_text(truth)}{cells}")
        image = ""
        if sample.image is not None:
            data = base64.b64encode(encode_png(sample.image)).decode()
            image = f'<img alt="the line" src="data:image/png;base64,{data}">'
        table = f"<table class=texts><tr><th>true text{headings}{''.join(rows)}</table>"
        return f"<h3>{_text(sample.name)}</h3>{image}{table}\n"


def _cut(reading: str, lines: Sequence[str]) -> list[str]:
    """The part of the reading that stands for each true line."""
    truth = " ".join(lines)
    positions = [len(reading)] * (len(truth) + 1)
    for edit in Levenshtein.opcodes(truth, reading):
        for offset in range(edit.src_end - edit.src_start):
            positions[edit.src_start + offset] = min(edit.dest_start + offset, edit.dest_end)
    cuts = [positions[end - 1] for end in accumulate(len(line) + 1 for line in lines[:-1])]
    return [reading[start:end].strip() for start, end in pairwise([0, *cuts, len(reading)])]


def _marked(truth: str, reading: str) -> str:
    parts = []
    for edit in Levenshtein.opcodes(truth, reading):
        old, new = _text(truth[edit.src_start : edit.src_end]), _text(reading[edit.dest_start : edit.dest_end])
        if edit.tag == "equal":
            parts.append(new)
        else:
            parts += [f"<{tag}>{text}</{tag}>" for tag, text in (("del", old), ("ins", new)) if text]
    return "".join(parts)


def _text(text: str) -> str:
    return escape(printable(text))
