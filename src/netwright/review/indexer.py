"""The work in the background: find the folder's lines, cut its scans, and read what the newest model has not."""

import os
import threading
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, NetwrightError, Place, counted, error, note, warning
from netwright.files.outputs import Outputs
from netwright.files.parallel import chunked, parallel_map
from netwright.files.reading import file_hash
from netwright.imaging.decoding import image_suffixes, read_image
from netwright.ocr.data import names
from netwright.ocr.data.folders import RUN_FOLDER_SUFFIX, scan_folder
from netwright.ocr.data.journal import JOURNAL_NAME, line_name, name_in
from netwright.ocr.data.lines import KnownBad, Source
from netwright.ocr.data.page_or_line import is_page
from netwright.ocr.data.pages import Page
from netwright.ocr.data.pairs import Pair
from netwright.pages.alignment.job import align_pages, read_transcription, require_text
from netwright.pages.alignment.matching import Match
from netwright.pages.cutting import CutPage, LineCutter, Words
from netwright.pages.input.paths import OVERLAY_SUFFIX
from netwright.pages.line_folder import LineFolder, image_path, text_path
from netwright.review.folder import ReviewFolder

_LINES_AT_ONCE, _READINGS_AT_ONCE = 50, 16
_MOST_FINDINGS = 50
_NOT_SHOWN = Fault(
    "review covers only images with .gt.txt files",
    "The texts in XML and .lstmf files are not shown or changed. A page's image is read anew.",
    noun="file",
)
_OWN_JOURNAL = Fault("it has a journal of its own", "Review it by itself.", noun="folder")


class _Stopped(Exception):
    pass


@dataclass(frozen=True)
class Activity:
    """`what` is "listing", "cutting", "reading" or "idle". `pages` are those of the current scan that are done."""

    what: str
    done: int = 0
    total: int | None = None
    pages: int = 0


@dataclass(frozen=True)
class _Model:
    cutter: LineCutter
    fingerprint: str


class Indexer:
    """`generation` goes up whenever the order of the lines may have changed a lot."""

    def __init__(self, folder: ReviewFolder, cutter: LineCutter | None, threads: int | None) -> None:
        self.activity, self.generation = Activity("listing"), 0
        self.findings: list[Finding] = []
        self._folder, self._threads = folder, threads
        self._model: _Model | None = None
        self._wake, self._is_stopping = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="review indexer", daemon=True)
        if cutter:
            self.read_with(cutter)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._is_stopping = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()

    def read_with(self, cutter: LineCutter) -> None:
        self._model = _Model(cutter, "+".join(file_hash(file)[:12] for file in cutter.files))
        if self.activity.what == "idle":
            self.activity = Activity("reading")
        self._wake.set()

    def _run(self) -> None:
        try:
            scans = self._list()
            self._folder.cover_checked_lines()
            self._cut(scans)
            while True:
                self._wake.clear()
                self._read()
                self.generation += 1
                if not self._wake.is_set():
                    self._report(Activity("idle"))
                self._wake.wait()
        except _Stopped:
            pass
        except NetwrightError as problem:
            self.findings += problem.findings
        except Exception as problem:  # The page must say so, and the lines that it has can still be corrected.
            traceback.print_exc()
            self.findings.append(_bug(None, problem))
        self.activity = Activity("idle")

    def _report(self, activity: Activity) -> None:
        if self._is_stopping:
            raise _Stopped
        self.activity = activity

    def _complain(self, findings: tuple[Finding, ...]) -> None:
        if len(self.findings) < _MOST_FINDINGS:
            # Each new model meets the same damaged images.
            self.findings += [finding for finding in findings if finding not in self.findings]
        elif len(self.findings) == _MOST_FINDINGS:
            self.findings.append(note(None, None, "there are more such files", "`netwright check` lists them all."))

    def _list(self) -> list[Path]:
        """Gives the scans."""
        folder, scans, left_out = self._folder, list[Path](), Faults()
        with folder.lock:
            gone = folder.index.ids()
        listed = 0
        for pairs in chunked(self._pairs(scans, left_out), _LINES_AT_ONCE):
            rows, problems = folder.register(pairs)
            gone.difference_update(row.id for row in rows)
            for problem in problems:
                self._complain(problem.findings)
            self._report(Activity("listing", listed := listed + len(pairs)))
        with folder.lock:
            folder.index.remove(gone)
        self.findings += left_out.findings("warning", "left out")
        return [*scans, *self._other_scans()]

    def _pairs(self, scans: list[Path], left_out: Faults) -> Iterator[tuple[Path, Path]]:
        """Each line's image and text file. What else there is goes into the arguments."""
        root, known = self._folder.path, self._folder.journal.lines
        parent, other_review = root, None
        for source in scan_folder(root):
            first, last = source.files[0], source.files[-1]
            if first.parent != parent:
                parent, other_review = first.parent, self._other_review(first.parent)
            if other_review:
                left_out.add(_OWN_JOURNAL, Place(str(other_review)))
            elif first.name.endswith(OVERLAY_SUFFIX):
                continue
            elif names.kind_of(first.name) == "image" and (isinstance(source, KnownBad | Pair)):
                text_file = last if last != first else first.with_name(names.bare_stem(first.name) + names.TEXT_SUFFIX)
                is_known = line_name(root, text_file) in known
                if not is_known and is_page(first, text_file if isinstance(source, Pair) else None):
                    scans.append(first)
                else:
                    yield first, text_file
            else:
                self._leave_out(source, scans, left_out)

    def _leave_out(self, source: Source, scans: list[Path], left_out: Faults) -> None:
        first = source.files[0]
        if isinstance(source, KnownBad):
            if not first.with_name(f"{names.stem_of(first.name)}.pdf").exists():
                left_out.add(source.line.fault, source.line.place)
            return
        left_out.add(_NOT_SHOWN, Place(str(first)))
        if isinstance(source, Page) and source.image and self._folder.is_inside(source.image):
            scans.append(self._folder.path / os.path.relpath(source.image, self._folder.path))

    def _other_review(self, folder: Path) -> Path | None:
        below_root = [path for path in (folder, *folder.parents) if self._folder.path in path.parents]
        return next((path for path in below_root if os.path.lexists(path / JOURNAL_NAME)), None)

    def _other_scans(self) -> Iterator[Path]:
        """Those of a kind that no line has. Reading says so if netwright does not know the kind."""
        suffixes = tuple({".pdf"}.union(*image_suffixes()) - set(names.IMAGE_SUFFIXES))
        for parent, below, files in os.walk(self._folder.path):
            below[:] = sorted(name for name in below if not (name.startswith(".") or name.endswith(RUN_FOLDER_SUFFIX)))
            if not self._other_review(Path(parent)):
                wanted = (name for name in files if name.lower().endswith(suffixes) and not name.startswith("."))
                yield from (Path(parent, name) for name in sorted(wanted))

    def _cut(self, scans: list[Path]) -> None:
        folder = self._folder
        waiting = [scan for scan in dict.fromkeys(scans) if not self._is_cut(scan)]
        if waiting and not self._model:
            message = f"has {counted(len(waiting), 'scan')}, and it takes a model to find the lines"
            advice = "Start again with --model, such as --model eng."
            self.findings.append(error(folder.path, None, message, advice))
            return
        with folder.lock:
            lines = LineFolder(folder.journal, Outputs(None))
        for done, scan in enumerate(waiting):
            self._report(Activity("cutting", done, len(waiting)))
            try:
                self._cut_scan(folder.file(scan.relative_to(folder.path)), lines)
            except NetwrightError as problem:
                self._complain(problem.findings)
            except _Stopped:
                raise
            except Exception as problem:  # Even our own fault on one page must not cost the rest.
                self._complain((_bug(scan, problem),))

    def _is_cut(self, scan: Path) -> bool:
        entry = self._folder.journal.scans.get(name_in(self._folder.path, scan), {})
        try:
            return (entry.get("bytes"), entry.get("text")) == (scan.stat().st_size, _text_checksum(scan))
        except (OSError, NetwrightError):
            return False  # Cutting it says what is wrong.

    def _cut_scan(self, scan: Path, lines: LineFolder) -> None:
        folder, model = self._folder, self._model
        assert model is not None
        source, found = name_in(folder.path, scan), 0
        # A subfolder with its own journal, as `ocr align` makes, is not ours to write to.
        home = Path("review-lines" if os.path.lexists(folder.path / "lines" / JOURNAL_NAME) else "lines")
        stem = home / Path(source).with_suffix("")
        folder.file(stem)
        text_file, checksum = names.first_existing(names.possible_texts(scan)), _text_checksum(scan)
        for page, matches in self._pages(scan, text_file, model.cutter):
            with folder.lock:
                added = lines.add(page, source, stem, text_file, matches)
            rows, _ = folder.register([(image_path(folder.path, name), text_path(folder.path, name)) for name in added])
            words = {name: cut.words for name, cut in zip(added, page.cuts, strict=True)}
            folder.set_readings([(row.id or 0, words[row.name]) for row in rows], model.fingerprint)
            found += len(added)
            # A book takes hours to cut, and a model that was trained meanwhile should not wait for that.
            if self._model is not model:
                cutting = self.activity
                self._read()
                self._report(cutting)
        with folder.lock:
            folder.journal.add([{"scan": source, "bytes": scan.stat().st_size, "text": checksum}])
        if not found:
            self._complain((warning(scan, None, "has no text that the model can find", "Check the image."),))

    def _pages(
        self, scan: Path, text_file: Path | None, cutter: LineCutter
    ) -> Iterator[tuple[CutPage, Sequence[Match | None]]]:
        """A scan that has a text for the whole of it is aligned with that."""
        if not text_file:
            yield from ((page, [None] * len(page.cuts)) for page in self._counted(cutter.pages(scan)))
            return
        transcription = read_transcription(self._folder.file(text_file.relative_to(self._folder.path)))
        pages = list(self._counted(cutter.pages(scan)))
        require_text(text_file, transcription, pages)
        matches = iter(align_pages(pages, transcription).matches)
        yield from ((page, [next(matches) for _ in page.cuts]) for page in pages)

    def _counted(self, pages: Iterator[CutPage]) -> Iterator[CutPage]:
        """Shows the progress within a long file, and lets the server end between its pages."""
        for done, page in enumerate(pages, 1):
            self._report(replace(self.activity, pages=done))
            yield page

    def _read(self) -> None:
        folder, model = self._folder, self._model
        if not model:
            return

        def read(line: int) -> tuple[int, Words]:
            with folder.lock:
                row = folder.index.row(line)
            try:
                return line, model.cutter.read_line(read_image(folder.file(row.image))) if row else []
            except NetwrightError as problem:
                self._complain(problem.findings)
                return line, []

        with folder.lock:
            waiting = folder.index.not_read_by(model.fingerprint)
        done = 0
        for readings in chunked(parallel_map(read, waiting, self._threads), _READINGS_AT_ONCE):
            folder.set_readings(readings, model.fingerprint)
            self._report(Activity("reading", done := done + len(readings), len(waiting)))
            if self._model is not model:
                return


def _text_checksum(scan: Path) -> str | None:
    """A text that is added or corrected later has the scan aligned again."""
    text_file = names.first_existing(names.possible_texts(scan))
    return file_hash(text_file)[:16] if text_file and text_file.is_file() else None


def _bug(path: Path | None, problem: Exception) -> Finding:
    advice = "This is a bug in netwright. Please report it."
    return error(path, None, f"unexpected {type(problem).__name__}: {problem}", advice)
