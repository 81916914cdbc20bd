"""All that is done to one page of a batch, in whichever process gets it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, error
from netwright.files.outputs import Outputs
from netwright.imaging.decoding import encode_png
from netwright.opencl.thresholder import Thresholder
from netwright.pages.document import Page
from netwright.pages.doubts import findings_of
from netwright.pages.input.image import Scan
from netwright.pages.input.paths import OVERLAY_SUFFIX, Input
from netwright.pages.input.scans import Document, open_document
from netwright.pages.languages import load_languages
from netwright.pages.reader import Layout, PageReader
from netwright.pages.writers import FORMATS
from netwright.pages.writers.line_pairs import save_lines
from netwright.pages.writers.overlay import overlay
from netwright.pages.writers.pictures import Picture, encode_picture

COMMAND = "ocr read"


@dataclass(frozen=True)
class Settings:
    """`overlays` and `lines` are the folders for those, if they are wanted."""

    model: str
    user_words: Path | None = None
    detector: Path | None = None
    layout: Layout = "auto"
    turn: bool = True
    dpi: float | None = None
    opencl: str = "auto"
    device: str = "auto"
    threads: int | None = None
    like_tesseract: bool = False
    overlays: Path | None = None
    lines: Path | None = None
    overwrite: bool = False
    formats: tuple[str, ...] = ()


@dataclass(frozen=True)
class Task:
    """Page `index` of `count`. A file that cannot be opened is one task, with the `problems`."""

    settings: Settings
    input: Input
    index: int = 0
    count: int = 1
    pixels: int = 0
    problems: tuple[Finding, ...] = ()

    def failed(self, message: str, advice: str) -> "Result":
        position = f"page {self.index + 1}" if self.count > 1 else None
        return Result(self.input, findings=(error(self.input.path, position, message, advice),))


@dataclass(frozen=True)
class Result:
    """Without a page, the findings say why. `filled` has the input itself with the text in it, by its format's name."""

    input: Input
    page: Page | None = None
    picture: Picture | None = None
    findings: tuple[Finding, ...] = ()
    filled: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def line(self) -> str | None:
        """The text on one line, or None for a bad page."""
        return " ".join(line.text for line in self.page.lines) if self.page else None


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._outputs = Outputs(COMMAND, settings.overwrite)
        self._thresholder: Thresholder | None = None
        self._open: tuple[Path, Document] | None = None
        self.reader = PageReader(
            load_languages(settings.model, settings.device, settings.threads),
            user_words=settings.user_words,
            detector=settings.detector,
            threshold=lambda pixels: self._thresholding().otsu(pixels),
            like_tesseract=settings.like_tesseract,
            threads=settings.threads,
        )

    def do(self, task: Task) -> Result:
        result = self._attempt(task)
        return replace(result, findings=(*result.findings, *self._outputs.take_findings()))

    def _attempt(self, task: Task) -> Result:
        if task.problems:
            return Result(task.input, findings=task.problems)
        try:
            return self._read(task, self._scan(task))
        except NetwrightError as problem:
            return Result(task.input, findings=problem.findings)
        except MemoryError:
            return task.failed("does not fit in memory", "Use fewer --threads, or scale it down.")
        except Exception as problem:  # Even our own fault on one page must not cost a night's batch.
            advice = "This is a bug in netwright. Please report it, with the file."
            return task.failed(f"unexpected {type(problem).__name__}: {problem}", advice)

    def close(self) -> None:
        self._close_document()
        if self._thresholder:
            self._thresholder.close()

    def _thresholding(self) -> Thresholder:
        # Made on first use, so that each process has its own line to the device.
        self._thresholder = self._thresholder or Thresholder(self.settings.opencl)
        return self._thresholder

    def _scan(self, task: Task) -> Scan:
        # Opening a long file again for each page would take quadratic time.
        if not self._open or self._open[0] != task.input.path:
            self._close_document()
            self._open = task.input.path, open_document(task.input.path)
        return self._open[1].scan(task.index)

    def _close_document(self) -> None:
        if self._open:
            self._open[1].close()
        self._open = None

    def _read(self, task: Task, scan: Scan) -> Result:
        settings, findings = self.settings, scan.findings
        may_fill = scan.regions is not None  # No other result shows the characters.
        page, rows = self.reader.read_rows(
            scan, layout=settings.layout, turn=settings.turn, dpi=settings.dpi, characters=may_fill
        )
        if settings.overlays:
            suffix = f".p{page.number:04}{OVERLAY_SUFFIX}" if task.index else OVERLAY_SUFFIX
            self._outputs.write(task.input.result(settings.overlays, suffix), encode_png(overlay(page, scan.pixels)))
        if settings.lines:
            findings += tuple(save_lines(rows, settings.lines, f"{task.input.stem}_{page.number:04}"))
        if any(FORMATS[name].needs_regions for name in settings.formats):
            _ = page.regions  # worked out here, and not in the one process that writes
        picture = encode_picture(scan.pixels, scan.jpeg) if "pdf" in settings.formats else None
        may_try_sparse = settings.layout in ("auto", "block") and scan.regions is None
        findings = (*findings, *findings_of(page, task.count > 1, may_try_sparse), *self._thresholding().findings)
        return Result(task.input, page, picture, findings, _filled(task, scan, page))


def _filled(task: Task, scan: Scan, page: Page) -> dict[str, bytes]:
    if scan.regions is None:
        return {}
    from netwright.ocr.data.page_and_alto import read_header
    from netwright.pages.writers.filling import filled

    header = read_header(task.input.path)
    if not header or (name := header.schema.lower()) not in task.settings.formats:
        return {}
    return {name: filled(task.input.path, page, scan.line_numbers)}
