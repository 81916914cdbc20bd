"""`netwright ocr read`: many files, with their pages spread over the cores. A bad file does not stop the others."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO

import cv2

from netwright.diagnostics.findings import Finding, NetwrightError, error, failure
from netwright.files.atomic import require_writable
from netwright.files.parallel import available_cores
from netwright.files.processes import process_map
from netwright.pages.input.paths import OVERLAY_SUFFIX, Input, find_inputs, told_apart
from netwright.pages.input.scans import open_document
from netwright.pages.worker import Result, Settings, Task, Worker
from netwright.pages.writers import SUFFIXES, Writer, writing

_PIXELS_AT_ONCE = 400_000_000
_ANY_RESULT = "(results)"  # stands for them in a message about their folder

Report = Callable[[Iterable[Finding]], None]

_worker: Worker | None = None  # this process's; a forked one inherits it


@dataclass
class Tally:
    """`pages` were read and written. The others count files."""

    pages: int = 0
    files: int = 0
    skipped: int = 0
    failed: int = 0


class _BadFile(Exception):
    """Unwinds a file's writers, so that nothing is left that could be taken for its whole text."""


def read_files(
    paths: Sequence[Path],
    settings: Settings,
    formats: Sequence[str],
    target: Path | IO[bytes],
    skip_existing: bool,
    report: Report,
    tally: Tally,
) -> None:
    """Into a folder, each file on its own, or into a stream, as one document in one format."""
    folder = target if isinstance(target, Path) else None
    findings: list[Finding] = []
    inputs = find_inputs(paths, [each for each in (folder, settings.lines) if each], findings)
    report(findings)
    places = [(folder, SUFFIXES[name]) for name in formats if folder]
    places += [(settings.overlays, OVERLAY_SUFFIX)] if settings.overlays else []
    if places or settings.lines:
        inputs = _still_to_read(inputs, places, skip_existing, tally)
    if settings.lines:
        require_writable(settings.lines / "line.png")
    with _reading(inputs, replace(settings, pictures="pdf" in formats), report) as results:
        if isinstance(target, Path):
            _write_files(results, formats, target, report, tally)
        elif settings.layout == "line" and formats[0] == "txt":
            _write_lines(results, target, report, tally)
        else:
            _write_stream(results, formats[0], target, report, tally)


def _still_to_read(inputs: list[Input], places: list[tuple[Path, str]], skip: bool, tally: Tally) -> list[Input]:
    def results(each: Input) -> list[str]:
        return [os.path.realpath(each.result(*place)) for place in places]

    if skip:
        # Beside their images, the PDFs of an earlier run are results, not more input.
        made = {path for each in inputs for path in results(each) if path != os.path.realpath(each.path)}
        inputs = [each for each in inputs if os.path.realpath(each.path) not in made]
    inputs = told_apart(inputs, [suffix for _, suffix in places])
    own = {os.path.realpath(each.path): each.path for each in inputs}
    if endangered := [own[path] for each in inputs for path in results(each) if path in own]:
        raise failure(endangered[0], None, "is an input, and a result would replace it", "Give another --output.")
    left = [each for each in inputs if not (skip and all(map(os.path.isfile, results(each))))]
    tally.skipped = len(inputs) - len(left)
    for folder in {folder for folder, _ in places if left}:
        require_writable(folder / _ANY_RESULT)
    return left


@contextmanager
def _reading(inputs: Sequence[Input], settings: Settings, report: Report) -> Iterator[Iterator[Result]]:
    """A process takes whole pages, since layout holds the interpreter's lock. Cores that are left over share rows."""
    cores = settings.threads or available_cores()
    tasks = (task for each in inputs for task in _tasks(each, settings))
    first = list(islice(tasks, cores))
    processes = 1 if settings.device.startswith("cuda") else max(len(first), 1)
    settings = replace(settings, threads=cores // processes)
    tasks = (replace(task, settings=settings) for task in chain(first, tasks))
    with ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        stack.callback(_dismiss_worker)
        report(_worker_for(settings).reader.findings)
        if processes == 1:
            yield map(_do, tasks)
        else:
            results = process_map(_do, tasks, processes, _crashed, lambda task: task.pixels / _PIXELS_AT_ONCE)
            yield stack.enter_context(closing(results))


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


def _write_files(results: Iterator[Result], formats: Sequence[str], folder: Path, report: Report, tally: Tally) -> None:
    for source, own in groupby(results, lambda result: result.input):
        pages = 0
        try:
            with ExitStack() as stack:
                writers: list[Writer] = []
                for result in own:
                    report(result.findings)
                    if not result.page:
                        raise _BadFile
                    if not writers:
                        writers = [stack.enter_context(writing(n, source.result(folder, SUFFIXES[n]))) for n in formats]
                    for writer in writers:
                        writer.add(result.page, result.picture)
                    pages += 1
        except _BadFile:
            tally.failed += 1
        except NetwrightError as problem:
            report(problem.findings)
            require_writable(folder / _ANY_RESULT, size=1 << 20)  # On a full disk, there is no use in going on.
            tally.failed += 1
        else:
            tally.files, tally.pages = tally.files + 1, tally.pages + pages


def _write_lines(results: Iterator[Result], stream: IO[bytes], report: Report, tally: Tally) -> None:
    """An empty line for a blank or bad image, so that lines and images stay in step."""
    for _, own in groupby(results, lambda result: result.input):
        is_whole = True
        for result in own:
            report(result.findings)
            stream.write(f"{result.page.text.strip() if result.page else ''}\n".encode())
            is_whole &= result.page is not None
            tally.pages += result.page is not None
        tally.files, tally.failed = tally.files + is_whole, tally.failed + (not is_whole)


def _write_stream(results: Iterator[Result], name: str, stream: IO[bytes], report: Report, tally: Tally) -> None:
    with ExitStack() as stack:
        writer = None
        for source, own in groupby(results, lambda result: result.input):
            is_whole = True
            for result in own:
                report(result.findings)
                if not result.page:
                    is_whole = False
                elif writer and name == "page":
                    report([error(source.path, None, "has a second page, and PAGE holds one", "Give --output.")])
                    return
                else:
                    writer = writer or stack.enter_context(writing(name, stream))
                    writer.add(result.page, result.picture)
                    stream.flush()
                    tally.pages += 1
            tally.files, tally.failed = tally.files + is_whole, tally.failed + (not is_whole)
