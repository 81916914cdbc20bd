"""`netwright ocr read --line`: the text of line images. A bad file does not stop the others."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, error
from netwright.files.atomic import require_writable, write_bytes
from netwright.files.reading import unreadable
from netwright.imaging.decoding import Pixels
from netwright.ocr.data.folders import RUN_FOLDER_SUFFIX
from netwright.ocr.data.names import IMAGE_SUFFIXES, kind_of
from netwright.ocr.recognition import LineReader

_CLASHES_SHOWN = 20


@dataclass
class Reading:
    """`target` is where the text goes, below the output folder."""

    path: Path
    target: Path
    text: str = ""
    problems: tuple[Finding, ...] = ()


def read_line_files(
    reader: LineReader, paths: Sequence[Path], output: Path | None, skip_existing: bool = False
) -> Iterator[Reading]:
    """A folder stands for the images in and below it. With `output`, each text goes to `<stem>.txt` there."""
    readings = [reading for path in paths for reading in _readings(path)]
    if output:
        _require_distinct_targets(readings)
        require_writable(output / readings[0].target)
        if skip_existing:
            readings = [each for each in readings if each.problems or not os.path.isfile(output / each.target)]  # noqa: PTH113

    def scaled(reading: Reading) -> Pixels | None:
        if not reading.problems:
            try:
                return reader.scaled(reading.path)
            except NetwrightError as problem:
                reading.problems = problem.findings
        return None

    for reading, text in reader.stream(readings, scaled):
        reading.text = text
        if output and not reading.problems:
            write_bytes(output / reading.target, f"{text}\n".encode())
        yield reading


def _readings(path: Path) -> list[Reading]:
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for an overlong name)
        return [Reading(path, Path(f"{path.stem}.txt"))]
    readings = []

    def add_fault(problem: OSError) -> None:
        folder = Path(problem.filename)
        readings.append(Reading(folder, folder, problems=unreadable(folder, problem).findings))

    for folder, below, names in os.walk(path, onerror=add_fault):
        below[:] = sorted(name for name in below if not name.startswith(".") and not name.endswith(RUN_FOLDER_SUFFIX))
        images = [Path(folder, name) for name in sorted(names) if not name.startswith(".") and kind_of(name) == "image"]
        readings += [Reading(image, image.relative_to(path).with_suffix(".txt")) for image in images]
    if not readings:
        advice = f"Images end in one of {', '.join(IMAGE_SUFFIXES)}."
        raise NetwrightError(error(path, None, "is a folder with no images in it", advice))
    return readings


def _require_distinct_targets(readings: Sequence[Reading]) -> None:
    first_by_target: dict[Path, Path] = {}
    clashes = [
        error(
            each.path, None, f"would be written to {each.target}, and so would {first}", "Read them in separate runs."
        )
        for each in readings
        if (first := first_by_target.setdefault(each.target, each.path)) != each.path
    ]
    if clashes:
        raise NetwrightError(*clashes[:_CLASHES_SHOWN])
