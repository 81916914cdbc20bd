"""`netwright ocr read --line`: the text of line images. A bad file does not stop the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, error
from netwright.files.atomic import write_bytes
from netwright.imaging.decoding import Pixels
from netwright.ocr.recognition import LineReader


@dataclass
class Reading:
    path: Path
    text: str = ""
    problems: tuple[Finding, ...] = ()


def read_line_files(reader: LineReader, images: Sequence[Path], output: Path | None) -> Iterator[Reading]:
    """With `output`, each text is also written to `<stem>.txt` there."""
    if output:
        _require_distinct_names(images)

    def scaled(reading: Reading) -> Pixels | None:
        try:
            return reader.scaled(reading.path)
        except NetwrightError as problem:
            reading.problems = problem.findings
            return None

    for reading, text in reader.stream(map(Reading, images), scaled):
        reading.text = text
        if output and not reading.problems:
            write_bytes(output / f"{reading.path.stem}.txt", f"{text}\n".encode())
        yield reading


def _require_distinct_names(images: Sequence[Path]) -> None:
    first_by_stem: dict[str, Path] = {}
    clashes = [
        error(image, None, f"would be written to {image.stem}.txt, and so would {first}", "Read them in separate runs.")
        for image in images
        if (first := first_by_stem.setdefault(image.stem, image)) != image
    ]
    if clashes:
        raise NetwrightError(*clashes[:20])
