"""`netwright ocr read`: many files, with their pages spread over the cores. A bad file does not stop the others."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO, NamedTuple

import cv2

from netwright import csrc
from netwright.diagnostics.findings import Finding, NetwrightError, counted, failure, note
from netwright.diagnostics.rendering import printable
from netwright.files.atomic import require_writable
from netwright.files.outputs import Outputs, file_identity
from netwright.files.parallel import available_cores
from netwright.files.processes import process_map
from netwright.pages.input.paths import OVERLAY_SUFFIX, Input, find_inputs, with_distinct_stems, with_further_pages
from netwright.pages.input.scans import open_document, with_their_images
from netwright.pages.ranks import Share, share_from_environment
from netwright.pages.worker import COMMAND, Result, Settings, Task, Worker
from netwright.pages.writers import FORMATS, Writer, tables, writing

_PIXELS_AT_ONCE = 400_000_000
_ANY_RESULT = "(results)"  # stands for them in a message about their folder

Report = Callable[[Iterable[Finding]], None]


class Written(NamedTuple):
    """What is kept of a page. `line` is its `Result.line`, and `tables` are counted only for CSV."""

    source: Input
    line: str | None
    tables: int = 0
    doubt: dict[str, object] | None = None

    @classmethod
    def of(cls, result: Result, formats: Sequence[str]) -> "Written":
        if not (page := result.page):
            return cls(result.input, None)
        doubt = {"path": result.input.path, "page": page.number, "confidence": round(page.confidence, 4)}
        doubt["reasons"] = [asdict(each) for each in page.doubts]
        return cls(
            result.input, result.line, len(page.tables) if "csv" in formats else 0, doubt if page.doubts else None
        )


_worker: Worker | None = None  # this process's; a forked one inherits it


@dataclass
class Tally:
    """`pages` were read and written, and `tables` went into CSV. The other numbers count files.

    `readings` are those of single lines, and `doubtful` has the pages to look at.
    """

    pages: int = 0
    files: int = 0
    skipped: int = 0
    failed: int = 0
    tables: int = 0
    readings: list[dict[str, Path | str]] = field(default_factory=list)
    doubtful: list[dict[str, object]] = field(default_factory=list)

    def count(self, written: Iterator[Written], keep_lines: bool) -> None:
        for source, pages in groupby(written, lambda page: page[0]):
            is_whole = True
            for _, line, table_count, doubt in pages:
                self.doubtful += [doubt] if doubt else []
                self.tables += table_count
                is_whole &= line is not None
                self.pages += line is not None
                if keep_lines and line is not None:
                    self.readings.append({"path": source.path, "text": line})
            self.files += is_whole
            self.failed += not is_whole


class _BadFile(Exception):
    """Unwinds a file's writers."""


def read_files(
    paths: Sequence[Path],
    settings: Settings,
    target: Path | IO[bytes],
    report: Report,
    tally: Tally,
    *,
    skip_existing: bool = False,
    may_share: bool = False,
) -> None:
    """Into a folder, each file on its own, or into a stream, as one document in one format.

    With `may_share`, a rank of torchrun or of a Slurm array reads only its share of the files.
    """
    folder, formats = target if isinstance(target, Path) else None, settings.formats
    findings: list[Finding] = []
    inputs = find_inputs(paths, [place for place in (folder, settings.lines) if place], findings)
    report(findings)
    share = share_from_environment(len(inputs)) if may_share else Share()
    places = [(folder, FORMATS[name].suffix) for name in formats if folder]
    places += [(settings.overlays, OVERLAY_SUFFIX)] if settings.overlays else []
    if places or settings.lines:
        inputs = _without_results(inputs, places) if skip_existing or share.size > 1 else inputs
        inputs = with_distinct_stems(inputs, [suffix for _, suffix in places])
    # Files are dealt out before any is skipped, since each rank would find other results there already.
    share_of_inputs = share.of(inputs)
    if share.size > 1:
        message = f"rank {share.rank} of {share.size} takes {len(share_of_inputs):,} of {counted(len(inputs), 'file')}"
        report([note(None, None, message, "All ranks must be given the same files. Otherwise add --no-share.")])
        settings = replace(settings, threads=settings.threads or max(available_cores() // share.local_size, 1))
    to_read = [source for source in share_of_inputs if not (skip_existing and _has_results(source, places))]
    tally.skipped = len(share_of_inputs) - len(to_read)
    if settings.lines:
        require_writable(settings.lines / "line.png")
    outputs = Outputs(COMMAND, settings.overwrite)
    with _reading(to_read, settings, report) as results:
        claimed = with_further_pages([source.result(*place) for source in to_read for place in places])
        claimed += tables.existing_tables([path for path in claimed if path.name.endswith(tables.SUFFIX)])
        sources = with_their_images(source.path for source in inputs)
        outputs.claim(claimed, chain(_worker_for(settings).reader.files, sources))
        if isinstance(target, Path):
            written = _write_files(results, formats, target, outputs, report)
        elif settings.layout == "line" and formats[0] == "txt":
            written = _write_lines(results, target)
        else:
            written = _write_stream(results, formats[0], target, is_one_file=len(inputs) == 1)
        tally.count(written, keep_lines=settings.layout == "line")


def _without_results(inputs: list[Input], places: list[tuple[Path, str]]) -> list[Input]:
    """Beside their images, the PDFs of an earlier run are results, not more input."""
    made: set[str] = set()
    for source in inputs:
        made |= {os.path.realpath(source.result(*place)) for place in places} - {os.path.realpath(source.path)}
    return [source for source in inputs if os.path.realpath(source.path) not in made]


def _has_results(source: Input, places: list[tuple[Path, str]]) -> bool:
    """A file is never its own result."""
    paths = [source.result(*place) for place in places]
    paths = [path for path in paths if not (path.name.endswith(tables.SUFFIX) and tables.none_found(path).exists())]
    identities = set(map(file_identity, paths))
    return identities.isdisjoint({None, file_identity(source.path)})


@contextmanager
def _reading(inputs: Sequence[Input], settings: Settings, report: Report) -> Iterator[Iterator[Result]]:
    """A process takes whole pages, since layout holds the interpreter's lock. Cores that are left over share rows."""
    cores = settings.threads or available_cores()
    tasks = (task for source in inputs for task in _tasks(source, settings))
    first = list(islice(tasks, cores))
    processes = 1 if settings.device.startswith("cuda") else max(len(first), 1)
    settings = replace(settings, threads=cores // processes)
    tasks = (replace(task, settings=settings) for task in chain(first, tasks))

    def reported(result: Result) -> Result:
        report(result.findings)
        return result

    with ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        stack.callback(_dismiss_worker)
        report(_worker_for(settings).reader.findings)
        if processes == 1:
            yield map(reported, map(_do, tasks))
        else:
            results = process_map(_do, tasks, processes, _crashed, lambda task: task.pixels / _PIXELS_AT_ONCE)
            yield map(reported, stack.enter_context(closing(results)))


def _tasks(source: Input, settings: Settings) -> Iterator[Task]:
    try:
        with closing(open_document(source.path)) as document:
            sizes = document.sizes
    except NetwrightError as problem:
        yield Task(settings, source, problems=problem.findings)
    else:
        yield from (Task(settings, source, index, len(sizes), pixels) for index, pixels in enumerate(sizes))


def _worker_for(settings: Settings) -> Worker:
    global _worker
    if not _worker:
        cv2.setNumThreads(settings.threads or 1)
        if native := csrc.extension():
            native.keep_freed_memory()  # Each stage wants an array as large as the one that the last has freed.
        _worker = Worker(settings)
    return _worker


def _dismiss_worker() -> None:
    global _worker
    if _worker:
        _worker.close()
    _worker = None


def _do(task: Task) -> Result:
    return _worker_for(task.settings).do(task)


def _crashed(task: Task) -> Result:
    return task.failed("ended the process that read it", "It may be damaged, or too large for the memory.")


def _write_files(
    results: Iterator[Result], formats: Sequence[str], folder: Path, outputs: Outputs, report: Report
) -> Iterator[Written]:
    """A file with a bad page gets no result, since that could be taken for its whole text."""
    for source, pages in groupby(results, lambda result: result.input):
        written = []
        try:
            with ExitStack() as stack:
                writers: dict[str, Writer] = {}
                for result in pages:
                    if not result.page:
                        raise _BadFile
                    for name in formats:
                        path = source.result(folder, FORMATS[name].suffix)
                        if name in result.filled:
                            stack.enter_context(outputs.replacing(path)).write_bytes(result.filled[name])
                            continue
                        if name not in writers:
                            writers[name] = stack.enter_context(writing(FORMATS[name], path, outputs))
                        writers[name].add(result.page, result.picture)
                    written.append(Written.of(result, formats))
        except _BadFile:
            written = [Written(source, None)]
        except NetwrightError as problem:
            report(problem.findings)
            require_writable(folder / _ANY_RESULT, size=1 << 20)  # On a full disk, there is no use in going on.
            written = [Written(source, None)]
        finally:
            report(outputs.take_findings())
        yield from written


def _write_lines(results: Iterator[Result], stream: IO[bytes]) -> Iterator[Written]:
    """An empty line for a blank or bad image, so that lines and images stay in step."""
    for result in results:
        stream.write(f"{printable(result.line or '')}\n".encode())
        yield Written.of(result, ())


def _write_stream(results: Iterator[Result], name: str, stream: IO[bytes], is_one_file: bool) -> Iterator[Written]:
    with FORMATS[name].writing(stream) as writer:
        is_full = False
        for result in results:
            if result.page and is_full:
                raise failure(result.input.path, None, "has a second page, and PAGE holds one", "Give --output.")
            if name in result.filled:
                if not is_one_file:
                    message = "comes back as a document of its own, and stdout holds one"
                    raise failure(result.input.path, None, message, "Give --output.")
                stream.write(result.filled[name])
            elif result.page:
                writer.add(result.page, result.picture)
                is_full = FORMATS[name].holds_one_page
            yield Written.of(result, [name])
