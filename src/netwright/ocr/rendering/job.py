"""`netwright ocr render`: line images and transcriptions from a text and some fonts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import cv2

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, error, failure, missing_extra
from netwright.files.outputs import Outputs
from netwright.files.parallel import available_cores, parallel_map
from netwright.files.reading import read_text
from netwright.ocr.rendering.pairs import PairWriter
from netwright.ocr.rendering.settings import Settings
from netwright.ocr.rendering.wear import scan

MAX_TEXT_BYTES = 128_000_000
# One thread sets the type for all the others, and cannot keep more than this busy.
_MAX_THREADS = 8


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
    try:
        from netwright.ocr.rendering.fonts import open_fonts
        from netwright.ocr.rendering.typesetting import Proof, Typesetter
    except ModuleNotFoundError as problem:
        if problem.name not in ("freetype", "uharfbuzz"):
            raise
        raise missing_extra("render", "rendering text") from None

    source, folder = Path(text), Path(output)
    settings = Settings(height, float(wear), copies, max_characters, seed)
    if threads is not None and threads < 1:
        raise failure(None, None, f"--threads is {threads}", "Give 1 or more.")
    content = read_text(source, MAX_TEXT_BYTES)
    faces, findings = open_fonts(fonts)
    font_files = (face.data for face in faces if face.index == 0)
    outputs = Outputs("ocr render", overwrite)
    writer = PairWriter(folder, source, chain([content.encode(), repr(settings).encode()], font_files), outputs)
    writer.claim([source, *(face.path for face in faces)])
    typesetter = Typesetter(source, faces, settings)

    def finish(proof: Proof) -> None:
        image = scan(proof.ink, settings.em, settings.height, settings.wear, proof.random)
        writer.write(proof.number, proof.part, proof.copy, proof.text, cv2.imencode(".png", image)[1].tobytes())

    with _serial_opencv():
        finished = parallel_map(finish, typesetter.proofs(content), min(threads or available_cores(), _MAX_THREADS))
        lines = sum(1 for _ in finished)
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
