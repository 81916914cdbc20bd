"""Running stock Tesseract's programs, for the oracle tests and the benchmarks."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

ONE_THREAD = {**os.environ, "OMP_THREAD_LIMIT": "1"}


def run(*command, check=True):
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, env=ONE_THREAD)
    assert not check or result.returncode == 0, result.stderr
    return result


def system_tessdata():
    return Path(re.search(r'"(.+)"', run("tesseract", "--list-langs").stdout)[1])


def read_lines(model, images, *options):
    """What `tesseract --psm 13` prints for each image."""
    with tempfile.TemporaryDirectory() as folder:
        listing = Path(folder) / "images.txt"
        listing.write_text("".join(f"{image}\n" for image in images))
        command = ["tesseract", listing, "-", "--tessdata-dir", model.parent, "-l", model.stem, "--psm", "13"]
        pages = run(*command, *options).stdout.split("\f")
    assert len(pages) == len(images)
    return [page.strip() for page in pages]
