"""`netwright ocr render`: line images and transcriptions from a text and some fonts."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import cv2

from netwright.diagnostics.findings import (
    Finding,
    NetwrightError,
    Pathish,
    counted,
    error,
    failure,
    note,
)
from netwright.files.atomic import PARTIAL_SUFFIX, unwritable
from netwright.files.outputs import Outputs, refuse_inputs
from netwright.files.parallel import available_cores, parallel_map
from netwright.files.reading import read_text
from netwright.ocr.rendering.fonts import open_fonts
from netwright.ocr.rendering.typesetting import CleanLine, Settings, Typesetter
from netwright.ocr.rendering.wear import scan

MAX_TEXT_BYTES = 128_000_000
# One thread sets the type for all the others, and cannot keep more than this busy.
_MAX_THREADS = 8

_DIGEST_DIGITS = 10


@dataclass(frozen=True)
class RenderResult:
    lines: int
    output: Path
    findings: tuple[Finding, ...]


def render(
    text: Pathish,
    output: Pathish,
    *,
    fonts: Sequence[Pathish] = (),
    height: int = 48,
    wear: float = 0.5,
    copies: int = 1,
    max_characters: int = 80,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
) -> RenderResult:
    """Writes `NAME.png` and `NAME.gt.txt` into the folder `output`, for each line of the file `text` and each copy."""
    source, folder = Path(text), Path(output)
    settings = Settings(height, float(wear), copies, max_characters, seed)
    if threads is not None and threads < 1:
        raise failure(None, None, f"--threads is {threads}", "Give 1 or more.")
    content = read_text(source, MAX_TEXT_BYTES)
    faces, findings = open_fonts(fonts)
    font_files = {face.path: face.data for face in faces}.values()
    outputs = Outputs("ocr render", overwrite)
    writer = PairWriter(folder, source, chain([content.encode(), repr(settings).encode()], font_files), outputs)
    writer.claim([source, *(face.path for face in faces)])
    typesetter = Typesetter(source, faces, settings)

    def wear_and_write(line: CleanLine) -> None:
        image = scan(line.ink, settings.em, settings.height, settings.wear, line.random)
        writer.write(line.number, line.part, line.copy, line.text, cv2.imencode(".png", image)[1].tobytes())

    threads = min(threads or available_cores(), _MAX_THREADS)
    with _serial_opencv():
        lines = sum(1 for _ in parallel_map(wear_and_write, typesetter.clean_lines(content), threads))
    omissions = typesetter.findings()
    if not lines:
        empty = error(source, None, "has no text to render", "Give a UTF-8 text file with at least one line of text.")
        raise NetwrightError(*findings, *([replace(finding, severity="error") for finding in omissions] or [empty]))
    findings += [*omissions, *typesetter.unused_fonts(), *writer.earlier_renderings(), *outputs.take_findings()]
    return RenderResult(lines, folder, tuple(findings))


@contextmanager
def _serial_opencv() -> Iterator[None]:
    """On images this small OpenCV's own threads cost more than they save, and they would ignore `--threads`."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


class PairWriter:
    """Names hold a digest of all that decides a pair's content, so one name never stands for two different lines."""

    def __init__(self, folder: Path, source: Path, ingredients: Iterable[bytes], outputs: Outputs) -> None:
        digest = hashlib.sha256()
        for ingredient in ingredients:
            digest.update(hashlib.sha256(ingredient).digest())
        self._folder = folder
        self._outputs = outputs
        # Tesstrain's Makefile cannot take spaces in a name, and cuts it at the dots.
        self._stem = re.sub(r"\W+", "_", source.stem)[:40]
        self._prefix = f"{self._stem}-{digest.hexdigest()[:_DIGEST_DIGITS]}-"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except FileExistsError:
            raise failure(folder, None, "is a file, not a folder", "Name a folder with --output.") from None
        except OSError as problem:
            raise unwritable(folder, problem) from None

    def claim(self, inputs: Iterable[Pathish]) -> None:
        """The names to come are not known yet, but they all have the prefix."""
        refuse_inputs(self._folder.glob(f"{self._prefix}*"), inputs)

    def write(self, number: int, part: int, copy: int, text: str, png: bytes) -> None:
        name = f"{self._prefix}{number:06}-{part}-{copy}"
        # The image gets its name last: it is what makes a line count as data.
        files = {self._folder / f"{name}.gt.txt": f"{text}\n".encode(), self._folder / f"{name}.png": png}
        # Recording each new file would take longer than drawing it. Nor is there need: it is known by its bytes.
        for path in [path for path in files if os.path.lexists(path)]:
            data = files.pop(path)
            if not _holds(path, data):
                self._outputs.write(path, data, sync=False)
        _write_together(files)

    def earlier_renderings(self) -> list[Finding]:
        pattern = re.compile(rf"(?!{self._prefix}){self._stem}-[0-9a-f]{{{_DIGEST_DIGITS}}}-[\d-]+\.png")
        with suppress(OSError), os.scandir(self._folder) as entries:
            if count := sum(1 for entry in entries if pattern.fullmatch(entry.name)):
                message = f"also holds {counted(count, 'line')} from another rendering of a text with this name"
                advice = f"To train on the new lines alone, keep only the files that start with {self._prefix}"
                return [note(self._folder, None, message, advice)]
        return []


def _holds(path: Path, data: bytes) -> bool:
    with suppress(OSError):
        return path.stat().st_size == len(data) and path.read_bytes() == data
    return False


def _write_together(files: dict[Path, bytes]) -> None:
    # Not synced: that would take far longer than drawing, and the same command makes the same files again.
    partials = {path: path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}") for path in files}
    try:
        for path, partial in partials.items():
            partial.write_bytes(files[path])
        for path, partial in partials.items():
            partial.replace(path)
    except OSError as problem:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()
        raise unwritable(path, problem) from None
