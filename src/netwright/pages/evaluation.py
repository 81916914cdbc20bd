"""`netwright ocr eval`: a model's error rates on transcribed lines."""

from collections.abc import Sequence
from dataclasses import dataclass

from netwright.diagnostics.faults import Faults
from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, Place, error
from netwright.files.parallel import parallel_map
from netwright.files.reading import as_paths
from netwright.ocr.data import validate
from netwright.ocr.data.lines import Line
from netwright.ocr.data.scanning import scan
from netwright.ocr.metrics import Confusion, ErrorTally, LineResult
from netwright.ocr.text import labels_of
from netwright.pages.input.image import Scan
from netwright.pages.languages import load_languages
from netwright.pages.reader import PageReader


@dataclass(frozen=True)
class EvaluationResult:
    lines: int
    cer: float
    wer: float
    skipped_lines: int
    confusions: tuple[Confusion, ...]
    worst_lines: tuple[LineResult, ...]
    findings: tuple[Finding, ...]


def evaluate(
    model: Pathish,
    data: Pathish | Sequence[Pathish],
    *,
    top: int = 10,
    like_tesseract: bool = False,
    device: str = "auto",
    threads: int | None = None,
) -> EvaluationResult:
    """Every readable line counts once, also one with characters that the model lacks. `top` limits both lists."""
    languages, paths = load_languages(model, device, threads), as_paths(data)
    models = languages.models
    reader = PageReader(languages, like_tesseract=like_tesseract, threads=threads)
    for path in paths:
        next(scan(path))  # a mistyped path fails now, not after the others have been read
    tally, bad, lacking = ErrorTally(), Faults(), Faults()

    def read(line: Line) -> tuple[Line, str]:
        return line, reader.read_line(Scan(line.image))

    for line, text in parallel_map(read, validate.readable_lines(paths, models[0].scaled_width, bad), threads):
        tally.add(str(line.place), line.text, text)
        labels = labels_of(line.text)
        if missing := min((model.missing(labels) for model in models), key=len):
            lacking.add(validate.LACKING, Place(line.place.path, line.place.position, validate.named(missing)))
    findings = (*reader.findings, *bad.findings("warning", "skipped"), *lacking.findings("warning", "counted"))
    if not tally.lines:
        first = next(iter(paths), None)
        raise NetwrightError(*findings, error(first, None, "has no usable line", "Mend the faults above."))
    confusions, worst = tuple(tally.confusions(top)), tuple(tally.worst(top))
    return EvaluationResult(tally.lines, tally.cer, tally.wer, len(bad), confusions, worst, findings)
