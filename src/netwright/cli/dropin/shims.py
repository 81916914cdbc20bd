"""Scripts with the originals' names, which run the drop-ins with this interpreter, and a package named caffe."""

import os
import shlex
import sys
from pathlib import Path

from netwright.cli.dropin import ON_REQUEST, TOOLS
from netwright.diagnostics.findings import Finding, failure, warning
from netwright.files.atomic import unwritable
from netwright.files.outputs import ALWAYS_REPLACE

_MARK = b"# Written by `netwright shims`.\n"
_SHELL = b"#!/bin/sh\n"
# Where scripts look for pycaffe, and for those who put the folder itself on PYTHONPATH.
_PYCAFFE = ("python/caffe/__init__.py", "caffe.py")
_ALIASING = b"from netwright.caffe.aliasing import install\n\ninstall()\n"


def write_shims(folder: Path, tesseract: bool = False) -> list[Path]:
    if os.pathsep in str(folder.absolute()):
        raise failure(
            folder, None, f"has a {os.pathsep} in its path, so it cannot be on PATH", "Choose another folder."
        )
    paths = [folder / name for name in TOOLS if tesseract or name != ON_REQUEST]
    modules = [folder / name for name in _PYCAFFE]
    for path in (*paths, *modules):
        if os.path.lexists(path) and not _is_shim(path):
            raise failure(path, None, "is there already, and is not a shim", "Give the shims a folder of their own.")
    ALWAYS_REPLACE.claim([*paths, *modules], ())
    for path in paths:
        # With -P, no file in a recipe's folder is taken for a module.
        command = shlex.join([sys.executable, "-P", "-m", "netwright.cli.dropin", path.name])
        ALWAYS_REPLACE.write(path, _SHELL + _MARK + os.fsencode(f'exec {command} "$@"\n'))
        try:
            path.chmod(0o755)
        except OSError as problem:
            raise unwritable(path, problem) from None
    for path in modules:
        ALWAYS_REPLACE.write(path, _MARK + _ALIASING)
    return [*paths, *modules]


def left_over(folder: Path) -> list[Finding]:
    advice = "Delete it if tesstrain is to use this folder, since that needs the real one."
    path = folder / ON_REQUEST
    return [warning(path, None, "is still there from `shims --tesseract`", advice)] if _is_shim(path) else []


def path_line(folder: Path) -> str:
    return f'export PATH={shlex.quote(str(folder.absolute()))}:"$PATH"'


def python_path_line(folder: Path) -> str:
    return f'export PYTHONPATH={shlex.quote(str(folder.absolute() / "python"))}"${{PYTHONPATH:+:$PYTHONPATH}}"'


def _is_shim(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(_SHELL + _MARK)).removeprefix(_SHELL).startswith(_MARK)
