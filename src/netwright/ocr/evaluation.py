"""`netwright ocr eval`: a model's error rates on transcribed lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from netwright.diagnostics.faults import Faults
from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, Place, error
from netwright.files.reading import as_paths
from netwright.imaging.decoding import Pixels
from netwright.ocr.data import validate
from netwright.ocr.data.lines import BadLine, Line
from netwright.ocr.data.scanning import scan
from netwright.ocr.geometry import MAX_SCALED_WIDTH, Geometry
from netwright.ocr.metrics import Confusion, ErrorTally, LineResult
from netwright.ocr.recognition import LineReader
from netwright.ocr.text import labels_of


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
    device: str = "auto",
    threads: int | None = None,
) -> EvaluationResult:
    """Every readable line counts once, also one with characters that the model lacks. `top` limits both lists."""
    reader, paths = LineReader(model, device, threads), as_paths(data)
    for path in paths:
        next(scan(path))  # a mistyped path fails now, not after the others have been read
    tally, bad, lacking = ErrorTally(), Faults(), Faults()

    def scaled(line: Line) -> Pixels:
        return reader.geometry.scaling.apply(line.image)

    for line, text in reader.stream(readable_lines(paths, reader.geometry, bad), scaled):
        tally.add(str(line.place), line.text, text)
        if missing := reader.alphabet.missing(labels_of(line.text)):
            lacking.add(validate.LACKING, Place(line.place.path, line.place.position, validate.named(missing)))
    findings = (*bad.findings("warning", "skipped"), *lacking.findings("warning", "counted"))
    if not tally.lines:
        raise NetwrightError(
            *findings, error(next(iter(paths), None), None, "has no usable line", "Mend the faults above.")
        )
    confusions, worst = tuple(tally.confusions(top)), tuple(tally.worst(top))
    return EvaluationResult(tally.lines, tally.cer, tally.wer, len(bad), confusions, worst, findings)


def readable_lines(paths: Sequence[Path], geometry: Geometry, bad: Faults) -> Iterator[Line]:
    """The others are added to `bad`."""
    for line in (line for path in paths for source in scan(path) for line in source.read()):
        if isinstance(line, BadLine):
            bad.add(line.fault, line.place)
        elif geometry.scaling.size(line.image.shape)[1] > MAX_SCALED_WIDTH:
            bad.add(validate.TOO_WIDE, line.place)
        else:
            yield line
