"""Which files a batch reads, and under which name each result goes."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, Place, counted, error, note
from netwright.files.reading import unreadable
from netwright.imaging.decoding import image_suffixes
from netwright.ocr.data.names import kind_of

OVERLAY_SUFFIX = ".overlay.png"
_FURTHER_PAGE = re.compile(r"\.p\d{4,}(?=\.page\.xml$|\.overlay\.png$)")
_CLASHES_SHOWN = 20


@dataclass(frozen=True)
class Input:
    """`stem` is the path of its results below the output folder, less their suffixes."""

    path: Path
    stem: Path

    def result(self, folder: Path, suffix: str) -> Path:
        return folder / f"{self.stem}{suffix}"


def find_inputs(paths: Sequence[Path], left_out: Sequence[Path], findings: list[Finding]) -> list[Input]:
    """A folder stands for the images and PDFs in and below it, but not for those in the folders `left_out`."""
    inputs: dict[str, Input] = {}
    for path in paths:
        is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises for an overlong name)
        for file in _below(path, {os.path.realpath(folder) for folder in left_out}, findings) if is_folder else [path]:
            name = file.relative_to(path) if is_folder else Path(file.name or "page")
            stem = re.sub(r"(?i)(?<=.)((\.page|\.alto)\.xml|\.[^.]*)$", "", name.name)
            inputs.setdefault(os.path.abspath(file), Input(file, name.parent / stem))  # noqa: PTH100 (keeps links apart)
    return list(inputs.values())


def files_below(root: Path, left_out: set[str], findings: list[Finding]) -> list[Path]:
    """Without hidden files, run folders and the lines that review has cut out of the scans there.

    `left_out` has the real paths of further folders to pass over.
    """
    # These bring along all of training's formats, which one who names a file need not wait for.
    from netwright.ocr.data.folders import RUN_FOLDER_SUFFIX
    from netwright.ocr.data.journal import JOURNAL_NAME, name_in
    from netwright.ocr.data.reviewed import cut_lines

    def add_fault(problem: OSError) -> None:
        findings.extend(unreadable(Path(problem.filename), problem).findings)

    files, seen = [], {*left_out, os.path.realpath(root)}
    for folder, below, names in os.walk(root, onerror=add_fault, followlinks=True):
        wanted = (name for name in sorted(below) if not name.startswith(".") and not name.endswith(RUN_FOLDER_SUFFIX))
        real = {os.path.realpath(Path(folder, name)): name for name in reversed(list(wanted))}
        below[:] = sorted(name for path, name in real.items() if path not in seen)
        seen.update(real)
        files += [Path(folder, name) for name in sorted(names, key=_naturally) if not name.startswith(".")]
    for reviewed in [file.parent for file in files if file.name == JOURNAL_NAME]:
        cut = cut_lines(reviewed)
        files = [file for file in files if not (file.is_relative_to(reviewed) and name_in(reviewed, file) in cut)]
    return files


def _below(root: Path, left_out: set[str], findings: list[Finding]) -> list[Path]:
    files = files_below(root, left_out, findings)
    readable, unreadable_kinds = image_suffixes()
    readable.add(".pdf")
    pages = [file for file in files if file.suffix.lower() in readable and not file.name.endswith(OVERLAY_SUFFIX)]
    if unread := tuple(Place(str(file), None) for file in files if file.suffix.lower() in unreadable_kinds):
        message = f"{counted(len(unread), 'image')} left out, of a kind that netwright cannot read"
        findings.append(Finding("warning", str(root), None, message, "Convert them to PNG, TIFF or JPEG.", unread))
    layouts = [file for file in files if kind_of(file.name) == "xml"]
    if pages and layouts:
        message = f"has {counted(len(layouts), 'XML file')} beside its images; the lines are found anew"
        findings.append(note(root, None, message, "To read the lines of PAGE or ALTO files, name those files."))
    if not (pages or layouts):
        advice = f"Their names end in one of {', '.join(sorted(readable))}."
        findings.append(error(root, None, "is a folder with no images or PDFs in it", advice))
    return pages or layouts


def _naturally(name: str) -> list[str | int]:
    """Page 2 before page 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def with_distinct_stems(inputs: Sequence[Input], suffixes: Sequence[str]) -> list[Input]:
    """Files whose results would share a name keep their own suffix in it and, if need be, their folders."""
    inputs = list(inputs)
    original = {source.path: source.stem for source in inputs}
    for index in _clashing(inputs, suffixes):
        inputs[index] = replace(inputs[index], stem=inputs[index].stem.parent / (inputs[index].path.name or "page"))
    if clashing := _clashing(inputs, suffixes):
        # Absolute paths less their root, which on Windows names the drive.
        parts = {index: Path(os.path.abspath(inputs[index].path)).parts[1:] for index in clashing}  # noqa: PTH100
        shared = len(Path(os.path.commonpath([Path(*names[:-1]) for names in parts.values()])).parts)
        for index, names in parts.items():
            inputs[index] = replace(inputs[index], stem=Path(*names[shared:-1], original[inputs[index].path].name))
        for index in set(_clashing(inputs, suffixes)) & set(parts):
            inputs[index] = replace(inputs[index], stem=Path(*parts[index][shared:]))
    if clashing := _clashing(inputs, suffixes):
        advice = "Rename it, or read it into another folder."
        message = "would share its results' name with another file"
        raise NetwrightError(*(error(inputs[i].path, None, message, advice) for i in clashing[:_CLASHES_SHOWN]))
    return inputs


def _clashing(inputs: Sequence[Input], suffixes: Sequence[str]) -> list[int]:
    def names(source: Input) -> Iterator[str]:
        # Letter case counts for nothing on some disks, and further pages get numbers of their own.
        return (_FURTHER_PAGE.sub("", f"{source.stem}{suffix}".casefold()) for suffix in ("", *suffixes))

    counts = Counter(name for source in inputs for name in names(source))
    return [index for index, source in enumerate(inputs) if any(counts[name] > 1 for name in names(source))]


def with_further_pages(results: Sequence[Path]) -> list[Path]:
    """`results`, and the files that are there already under the names of their further pages."""
    wanted, further = set(results), []
    for folder in {path.parent for path in results}:
        numbered = (path for path in folder.glob("*.p[0-9]*") if _FURTHER_PAGE.search(path.name))
        further += [path for path in numbered if folder / _FURTHER_PAGE.sub("", path.name) in wanted]
    return [*results, *further]
