"""All that is done to one page of a batch, in whichever process gets it."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, error, note
from netwright.files.atomic import write_bytes
from netwright.imaging.decoding import encode_png
from netwright.opencl.thresholder import Thresholder
from netwright.pages.document import Page
from netwright.pages.input.image import Scan
from netwright.pages.input.paths import OVERLAY_SUFFIX, Input
from netwright.pages.input.scans import Document, open_document
from netwright.pages.layout.assembly import text_of
from netwright.pages.reader import Layout, PageReader
from netwright.pages.recognition import Row, load_networks
from netwright.pages.writers.overlay import overlay
from netwright.pages.writers.pictures import Picture, encode_picture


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
    pictures: bool = False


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
    """Without a page, the findings say why."""

    input: Input
    page: Page | None = None
    picture: Picture | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def line(self) -> str | None:
        """The text on one line, or None for a bad page."""
        return " ".join(line.text for line in self.page.lines) if self.page else None


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._thresholder: Thresholder | None = None
        self._open: tuple[Path, Document] | None = None
        self.reader = PageReader(
            load_networks(settings.model, settings.device, settings.threads),
            user_words=settings.user_words,
            detector=settings.detector,
            threshold=lambda pixels: self._thresholding().otsu(pixels),
            like_tesseract=settings.like_tesseract,
            threads=settings.threads,
        )

    def do(self, task: Task) -> Result:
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
        if task.count == 1:
            with closing(open_document(task.input.path)) as document:
                return document.scan(0)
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
        page, rows = self.reader.read_rows(scan, layout=settings.layout, turn=settings.turn)
        page = replace(page, dpi=settings.dpi or page.dpi)
        if settings.overlays:
            suffix = f".p{page.number:04}{OVERLAY_SUFFIX}" if task.index else OVERLAY_SUFFIX
            write_bytes(task.input.result(settings.overlays, suffix), encode_png(overlay(page, scan.pixels)))
        if settings.lines and not _save_lines(rows, task.input.result(settings.lines, f"_{page.number:04}")):
            message = "has some of these lines already, and they were left as they are"
            findings += (
                note(settings.lines, None, message, "They may have been corrected. Delete them to start anew."),
            )
        picture = encode_picture(scan.pixels, scan.jpeg) if settings.pictures else None
        return Result(task.input, page, picture, (*findings, *self._thresholding().findings))


def _save_lines(rows: list[Row], stem: Path) -> bool:
    """Whether all were new. The text comes last, so that a pair which has one is whole."""
    all_new = True
    for number, row in enumerate(rows, 1):
        text = Path(f"{stem}_{number:03}.gt.txt")
        if text.exists():
            all_new = False
        else:
            write_bytes(Path(f"{stem}_{number:03}.png"), encode_png(row.strip.pixels))
            write_bytes(text, f"{text_of(row)}\n".encode())
    return all_new
