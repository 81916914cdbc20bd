"""`ocr train` as users call it: pages with whole-page texts are first aligned, and their lines trained on instead."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, counted, failure, note
from netwright.files.atomic import write_bytes
from netwright.files.reading import as_paths, file_hash
from netwright.formats.tesseract.tessdata import find_model
from netwright.ocr.data.journal import JOURNAL_NAME, TRUSTED, Journal, stored_text
from netwright.ocr.data.lines import Source
from netwright.ocr.data.names import TEXT_SUFFIX
from netwright.ocr.data.page_or_line import is_page
from netwright.ocr.data.pairs import Pair
from netwright.ocr.data.scanning import scan
from netwright.ocr.training import job
from netwright.training.run import TrainingResult

LINES_SUFFIX = ".lines"
_SOURCES_LOOKED_AT = 50  # so that a million lines are not opened twice


@wraps(job.train)
def train(data: Pathish | Sequence[Pathish], output: Pathish, **options: Any) -> TrainingResult:
    findings: list[Finding] = []

    def as_lines(paths: Pathish | Sequence[Pathish]) -> list[Path]:
        folder = Path(f"{Path(output)}{LINES_SUFFIX}")
        return [_lines_of(path, folder, options, findings) if _has_pages(path) else path for path in as_paths(paths)]

    lines, options["eval_data"] = as_lines(data), as_lines(options.get("eval_data", ()))
    result = job.train(lines, output, **options)
    return replace(result, findings=(*findings, *result.findings))


def _is_transcribed_page(source: Source) -> bool:
    return isinstance(source, Pair) and is_page(source.image, source.text)


def _has_pages(path: Path) -> bool:
    try:
        pairs = [source for source in islice(scan(path), _SOURCES_LOOKED_AT) if isinstance(source, Pair)]
    except NetwrightError:
        return False  # Training explains it.
    # Subfolders come last, and may hold the lines that were cut from these very pages.
    pairs = [pair for pair in pairs if pair.image.parent == pairs[0].image.parent]
    return 2 * sum(map(_is_transcribed_page, pairs)) > len(pairs)


def _lines_of(path: Path, folder: Path, options: dict[str, Any], findings: list[Finding]) -> Path:
    """A list of the pages' sure lines, and of whatever else `path` holds."""
    # Only now, since the page reader takes a while to load.
    from netwright.pages.alignment.job import Aligner
    from netwright.pages.input.paths import Input
    from netwright.pages.line_folder import CACHE_FOLDER, image_path, locked_journal

    if options.get("from_model") is None:
        advice = "Add --from with a model for their script, or cut them with `netwright ocr align --model` first."
        raise failure(path, None, "holds whole pages, and it takes a model to find their lines", advice)
    model, listener = find_model(options["from_model"]), options.get("listener")
    pages, others = _pages_and_others(path)
    inputs = {Input(page.image, Path(page.image.stem)): page.text for page in pages}
    files = [model, *(file for page in pages for file in page.files)]
    fingerprint = hashlib.sha256(" ".join(map(file_hash, files)).encode()).hexdigest()[:16]
    aligner = Aligner(model, None, True, False, options.get("device", "auto"), options.get("threads"), listener)
    found: list[Finding] = []
    with locked_journal(folder) as journal:
        if pages and fingerprint not in journal.alignments:  # A run that continues must find the same lines.
            result, digests = aligner.run(inputs, journal, [])
            if not result.lines:
                raise NetwrightError(*result.findings)
            found += (
                replace(item, severity="warning") if item.severity == "error" else item for item in result.findings
            )
            journal.add([{"alignment": fingerprint, "pages": digests}])
        trusted, left_out = _trusted_lines(journal, set(journal.alignments.get(fingerprint, {}).get("pages", ())))
    message = f"{counted(len(pages), 'page')} gave {counted(len(trusted), 'line')}, and {left_out:,} are left out"
    if pages:
        found.append(note(path, None, message, f"They are in {folder}, where `netwright ocr review` can check them."))
    findings += found
    for finding in found if listener else ():
        listener(finding)  # type: ignore[misc]
    listing = folder / CACHE_FOLDER / f"{fingerprint}.list"
    entries = dict.fromkeys([*(image_path(folder, name) for name in trusted), *others])
    write_bytes(listing, b"".join(os.fsencode(entry.absolute()) + b"\n" for entry in entries))
    return listing


def _pages_and_others(path: Path) -> tuple[list[Pair], list[Path]]:
    pages, others = [], []
    for source in scan(path):
        first = source.files[0]
        if isinstance(source, Pair) and _is_transcribed_page(source):
            pages.append(source)
        elif source.files[-1].name != JOURNAL_NAME and not _is_from_a_run(first.parent):
            others.append(first)
    # Where `ocr align` has written into a subfolder, its lines are among the others, perhaps corrected since.
    aligned = [Journal(folder) for folder in {file.parent for file in others} if (folder / JOURNAL_NAME).exists()]
    cut = {page.get("file") for journal in aligned for page in journal.pages.values()}
    return [page for page in pages if page.image.name not in cut], others


def _is_from_a_run(folder: Path) -> bool:
    return folder.name.endswith(LINES_SUFFIX) and (folder / JOURNAL_NAME).exists()


def _trusted_lines(journal: Journal, pages: set[str]) -> tuple[list[str], int]:
    """Those of these pages, and the number of their other lines."""
    on_pages = [name for name, entry in journal.lines.items() if entry.get("page") in pages]
    texts = {name: stored_text(journal.folder / f"{name}{TEXT_SUFFIX}") for name in on_pages}
    trusted = [name for name in on_pages if journal.status(name, texts[name]) in TRUSTED]
    return trusted, len(on_pages) - len(trusted)
