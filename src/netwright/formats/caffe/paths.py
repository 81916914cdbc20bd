"""Paths in prototxts and lists. As in Caffe, they count from the working directory."""

import os
from pathlib import Path

HDF5_MARK = b"\x89HDF\r\n\x1a\n"
# Unlike Path's own, these take any text: too long, empty, or with a NUL in it.
exists, is_folder = os.path.exists, os.path.isdir


def missing_file_advice(name: str, named_in: Path | None) -> str:
    folders = named_in.resolve().parents if named_in else ()
    if home := next((folder for folder in folders if exists(folder / name)), None):
        return f"Paths count from the working directory. Run the command in {home}."
    return f"Correct the path. It counts from the working directory, which is {Path.cwd()}."
