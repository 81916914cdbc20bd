"""Runs a whole command, and measures its time and the memory of all its processes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from netwright.ocr.metrics import ErrorTally

ONE_THREAD = {**os.environ, "OMP_THREAD_LIMIT": "1"}  # stock's own threads make it slower
_SAMPLE_SECONDS = 1.0


@dataclass(frozen=True)
class Measured:
    """`megabytes` is the summed PSS, about once a second."""

    seconds: float
    megabytes: list[float]
    stdout: str
    stderr: str

    @property
    def peak(self) -> float:
        return max(self.megabytes, default=0.0)

    @property
    def json(self) -> dict[str, Any]:
        return json.loads(self.stdout)


def measure(*command: object, env: dict[str, str] | None = None) -> Measured:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        began, megabytes = time.monotonic(), []
        process = subprocess.Popen([str(part) for part in command], stdout=out, stderr=log, env=env)
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SAMPLE_SECONDS)
                break
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                megabytes.append(sum(each.memory_full_info().pss for each in (parent, *parent.children(True))) / 1e6)
        seconds = time.monotonic() - began
        out.seek(0), log.seek(0)
        if process.returncode:
            sys.exit(f"{command} ended with status {process.returncode}:\n{log.read()}")
        return Measured(seconds, megabytes, out.read(), log.read())


def netwright(*arguments: object, env: dict[str, str] | None = None) -> Measured:
    return measure(sys.executable, "-m", "netwright", *arguments, "--json", env=env)


def images_of(listing: Path) -> list[Path]:
    return [listing.parent.resolve() / name for name in listing.read_text(encoding="utf-8").splitlines()]


def transcription(image: Path) -> str:
    return image.with_suffix(".gt.txt").read_text(encoding="utf-8")


def stock_cer(model: Path, listing: Path) -> float:
    """As `tesseract --psm 13` reads the listed lines."""
    images, tally = images_of(listing), ErrorTally()
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as names:
        names.write("".join(f"{image}\n" for image in images))
        names.flush()
        options = ["--tessdata-dir", model.parent, "-l", model.stem, "--psm", 13]
        pages = measure("tesseract", names.name, "-", *options, env=ONE_THREAD).stdout.split("\f")
    for image, text in zip(images, pages, strict=True):
        tally.add(image.name, transcription(image), text)
    return tally.cer


def stock_page_text(model: Path | str, image: Path) -> str:
    """`model` is a file, or the name of an installed language."""
    options = ["--tessdata-dir", model.parent, "-l", model.stem] if isinstance(model, Path) else ["-l", model]
    return measure("tesseract", image, "-", *options, env=ONE_THREAD).stdout
