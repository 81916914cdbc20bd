"""`netwright ocr eval`: the error rates of one model or two, on transcribed lines or pages."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal, overload

from netwright.diagnostics.faults import Faults
from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, Place, counted, error, failure
from netwright.files.outputs import Outputs
from netwright.files.parallel import available_cores, parallel_map
from netwright.files.reading import as_paths
from netwright.imaging.decoding import Pixels
from netwright.ocr.data import validate
from netwright.ocr.data.lines import Line
from netwright.ocr.data.scanning import files_of, scan
from netwright.ocr.metrics import Confusion, ErrorTally, LineResult
from netwright.ocr.text import fold, labels_of
from netwright.pages.comparison import Comparison, Sample
from netwright.pages.input.image import Scan
from netwright.pages.input.scans import scans
from netwright.pages.input.transcribed import FORMS, TranscribedFile, transcribed_files
from netwright.pages.languages import Languages, load_languages
from netwright.pages.reader import PageReader

_ALIKE = str.maketrans("‘’“”¬⸗", "''\"\"--")


@dataclass(frozen=True)
class EvaluationResult:
    """`better` counts the lines on which this model made fewer errors than the other, if there is one."""

    lines: int
    cer: float
    wer: float
    word_recall: float
    skipped_lines: int
    confusions: tuple[Confusion, ...]
    worst_lines: tuple[LineResult, ...]
    better: int
    findings: tuple[Finding, ...] = ()
    against: "EvaluationResult | None" = None


@dataclass(frozen=True)
class PageScore:
    """Of one page, or of a whole file if no form feeds part its true text into as many pages."""

    name: str
    cer: float
    wer: float
    word_recall: float


@dataclass(frozen=True)
class PageEvaluationResult:
    """`better` counts the `page_scores` with fewer errors than the other model's, if there is one."""

    pages: int
    cer: float
    wer: float
    word_recall: float
    skipped_pages: int
    confusions: tuple[Confusion, ...]
    page_scores: tuple[PageScore, ...]
    better: int
    findings: tuple[Finding, ...] = ()
    against: "PageEvaluationResult | None" = None


class _Scores:
    """Of each model, on the same texts."""

    def __init__(self, models: Sequence[Pathish], loose: bool) -> None:
        self.tallies = [ErrorTally() for _ in models]
        self.better = [0 for _ in models]
        self.comparison = Comparison([os.fspath(model) for model in models])
        self._loose = loose

    def add(self, name: str, truth: str, readings: Sequence[str], image: Pixels | None = None) -> list[PageScore]:
        lines = list(filter(None, map(self._folded, truth.splitlines())))
        readings = [self._folded(reading) for reading in readings]
        errors, scores = [], []
        for tally, reading in zip(self.tallies, readings, strict=True):
            before = replace(tally)
            errors.append(tally.add(name, " ".join(lines), reading))
            characters, words = max(tally.characters - before.characters, 1), max(tally.words - before.words, 1)
            wrong, missed = tally.word_errors - before.word_errors, tally.missed_words - before.missed_words
            scores.append(PageScore(name, errors[-1] / characters, wrong / words, 1 - missed / words))
        if len(set(errors)) > 1:
            self.better[errors.index(min(errors))] += 1
        self.comparison.add(Sample(name, lines or [""], readings, errors, image))
        return scores

    def _folded(self, text: str) -> str:
        text = fold(text)
        if not self._loose:
            return text
        visible = (each for each in unicodedata.normalize("NFKC", text) if unicodedata.category(each) != "Cf")
        return fold("".join(visible).translate(_ALIKE))


@overload
def evaluate(
    model: Pathish, data: Pathish | Sequence[Pathish], *, pages: Literal[False] = False, **options: Any
) -> EvaluationResult: ...
@overload
def evaluate(
    model: Pathish, data: Pathish | Sequence[Pathish], *, pages: Literal[True], **options: Any
) -> PageEvaluationResult: ...
@overload
def evaluate(
    model: Pathish, data: Pathish | Sequence[Pathish], *, pages: bool, **options: Any
) -> EvaluationResult | PageEvaluationResult: ...
def evaluate(  # type: ignore[misc]
    model: Pathish,
    data: Pathish | Sequence[Pathish],
    *,
    pages: bool = False,
    against: Pathish | None = None,
    report: Pathish | None = None,
    loose: bool = False,
    top: int = 10,
    like_tesseract: bool = False,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
) -> EvaluationResult | PageEvaluationResult:
    """Every readable line or page counts once, also one with characters that the model lacks. `top` limits the lists
    of confusions and of worst lines."""
    if pages and like_tesseract:
        raise failure(None, None, "only single lines can be read like Tesseract", "Leave out one of the two options.")
    models, paths = [model] if against is None else [model, against], as_paths(data)
    languages = [load_languages(name, device, threads) for name in models]
    findings: list[Finding] = []
    transcribed = transcribed_files(paths, findings) if pages else []
    # Files are read side by side, and cores that are left over share a page's lines.
    per_page = max(1, (threads or available_cores()) // max(len(transcribed), 1))
    readers = [PageReader(each, like_tesseract=like_tesseract, threads=per_page) for each in languages]
    findings += [finding for reader in readers for finding in reader.findings]
    for path in () if pages else paths:
        next(scan(path))  # a mistyped path fails now, not after the others have been read
    outputs, scores = Outputs("ocr eval", overwrite), _Scores(models, loose)
    if report is not None:
        inputs = chain(paths, *((file.image, file.truth) for file in transcribed)) if pages else files_of(paths)
        outputs.claim([Path(report)], chain(inputs, *(reader.files for reader in readers)))
    results: Any
    if pages:
        results = _on_pages(readers, transcribed, scores, top, threads, findings)
        count, noun = results[0].pages, "page"
    else:
        results = _on_lines(readers, languages[0], paths, scores, top, threads, findings)
        count, noun = results[0].lines, "line"
    if not count:
        advice = FORMS if pages else "Mend the faults above. For whole pages with a .gt.txt each, add --pages."
        raise NetwrightError(*findings, error(next(iter(paths), None), None, f"has no usable {noun}", advice))
    if report is not None:
        outputs.write(Path(report), scores.comparison.html(scores.tallies, counted(count, noun)).encode())
    findings += outputs.take_findings()
    other = None if against is None else results[1]
    return replace(results[0], findings=tuple(dict.fromkeys(findings)), against=other)


def _on_lines(
    readers: Sequence[PageReader],
    languages: Languages,
    paths: Sequence[Path],
    scores: _Scores,
    top: int,
    threads: int | None,
    findings: list[Finding],
) -> list[EvaluationResult]:
    models, bad, lacking = languages.models, Faults(), Faults()

    def read(line: Line) -> tuple[Line, list[str]]:
        return line, [reader.read_line(Scan(line.image)) for reader in readers]

    for line, texts in parallel_map(read, validate.readable_lines(paths, models[0].scaled_width, bad), threads):
        scores.add(str(line.place), line.text, texts, line.image)
        labels = labels_of(line.text)
        if missing := min((model.missing(labels) for model in models), key=len):
            lacking.add(validate.LACKING, Place(line.place.path, line.place.position, validate.named(missing)))
    findings += [*bad.findings("warning", "skipped"), *lacking.findings("warning", "counted")]
    return [
        EvaluationResult(
            tally.lines,
            tally.cer,
            tally.wer,
            tally.word_recall,
            len(bad),
            tuple(tally.confusions(top)),
            tuple(tally.worst(top)),
            better,
        )
        for tally, better in zip(scores.tallies, scores.better, strict=True)
    ]


def _on_pages(
    readers: Sequence[PageReader],
    files: Sequence[TranscribedFile],
    scores: _Scores,
    top: int,
    threads: int | None,
    findings: list[Finding],
) -> list[PageEvaluationResult]:
    def read(file: TranscribedFile) -> tuple[list[str], list[list[str]], list[Finding]]:
        """The true texts, and for each page each model's. A bad file has no pages."""
        found: list[Finding] = []
        try:
            truths = file.texts(found)
            return truths, [[reader.read(page).text for reader in readers] for page in scans(file.image)], found
        except NetwrightError as problem:
            skipped = (replace(f, severity="warning", message=f"{f.message} (skipped)") for f in problem.findings)
            return [], [], list(skipped)

    count = skipped = 0
    page_scores = []
    for file, (truths, readings, found) in zip(files, parallel_map(read, files, threads), strict=True):
        findings += found
        count, skipped = count + len(readings), skipped + (not readings)
        page_scores += [scores.add(*page) for page in _paired(str(file.image), truths, readings)]
    return [
        PageEvaluationResult(
            count,
            tally.cer,
            tally.wer,
            tally.word_recall,
            skipped,
            tuple(tally.confusions(top)),
            tuple(page[model] for page in page_scores),
            scores.better[model],
        )
        for model, tally in enumerate(scores.tallies)
    ]


def _paired(name: str, truths: list[str], readings: list[list[str]]) -> Iterator[tuple[str, str, Sequence[str]]]:
    if len(truths) == len(readings) + 1 and not truths[-1].strip():  # A form feed may also end the last page.
        truths = truths[:-1]
    if len(truths) == len(readings) > 1:
        for number, (truth, texts) in enumerate(zip(truths, readings, strict=True), 1):
            yield f"{name}, page {number}", truth, texts
    elif readings:
        yield name, "\n".join(truths), ["\n".join(texts) for texts in zip(*readings, strict=True)]
