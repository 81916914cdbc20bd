"""Scripts with the originals' names, which run the drop-ins with this interpreter."""

import os
import shlex
import sys
from pathlib import Path

from netwright.cli.dropin import TOOLS
from netwright.diagnostics.findings import failure
from netwright.files.atomic import require_writable, unwritable, write_bytes

_MARK = b"#!/bin/sh\n# Written by `netwright shims`.\n"


def write_shims(folder: Path) -> list[Path]:
    if os.pathsep in str(folder.absolute()):
        raise failure(
            folder, None, f"has a {os.pathsep} in its path, so it cannot be on PATH", "Choose another folder."
        )
    paths = [folder / name for name in TOOLS]
    for path in paths:
        if os.path.lexists(path) and not _is_shim(path):
            raise failure(path, None, "is there already, and is not a shim", "Give the shims a folder of their own.")
        require_writable(path)
    for path in paths:
        # With -P, no file in a recipe's folder is taken for a module.
        command = shlex.join([sys.executable, "-P", "-m", "netwright.cli.dropin", path.name])
        write_bytes(path, _MARK + os.fsencode(f'exec {command} "$@"\n'))
        try:
            path.chmod(0o755)
        except OSError as problem:
            raise unwritable(path, problem) from None
    return paths


def path_line(folder: Path) -> str:
    return f'export PATH={shlex.quote(str(folder.absolute()))}:"$PATH"'


def _is_shim(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(_MARK)) == _MARK
