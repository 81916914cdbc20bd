"""Naming and writing the image and transcription of each line."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from netwright.diagnostics.findings import Finding, Pathish, counted, failure, note
from netwright.files.atomic import PARTIAL_SUFFIX, unwritable
from netwright.files.outputs import Outputs, refuse_inputs

_DIGEST_DIGITS = 10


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
