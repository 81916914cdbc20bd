"""The modules that Python layers and plugins name: whether they may run, and how they are found."""

import os
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import failure

# For scripts that are to run unchanged, and so can pass no option.
ALLOWING_VARIABLE = "NETWRIGHT_ALLOW_PYTHON_LAYERS"
# Users' modules begin with `import caffe`. That package is built on this one, so netwright's root provides it here.
BEFORE_IMPORT: list[Callable[[], None]] = []
_OUR_FRAMES = re.compile(r"importlib|contextlib|caffe.(users_code|layers.python)\.py$")


@dataclass(frozen=True)
class UsersCode:
    """Which of it may run: the modules that Python layers name, and `plugins`, which register types of layer.

    `trusts_imported` is for a script, which has run the modules that it imported anyway.
    """

    allows_layers: bool = False
    plugins: tuple[str, ...] = ()
    trusts_imported: bool = False

    def allows(self, module: str) -> bool:
        is_allowed = self.allows_layers or os.environ.get(ALLOWING_VARIABLE) == "1"
        return is_allowed or (self.trusts_imported and module in sys.modules)

    def load_plugins(self) -> None:
        for plugin in self.plugins:
            try:
                if plugin.endswith(".py"):
                    import_users_module(Path(plugin).stem, Path(plugin).parent)
                else:
                    import_users_module(plugin)
            except Exception as problem:
                message = f"the plugin could not be loaded: {type(problem).__name__}: {problem}"
                advice = where_it_failed(problem, "Name a module or a .py file.")
                raise failure(plugin, None, message, advice) from problem


def import_users_module(name: str, beside: Path | None = None) -> Any:
    """From Python's path, the working directory or `beside`."""
    for prepare in BEFORE_IMPORT:
        prepare()
    folders = (Path.cwd(), *([beside.resolve()] if beside else []))
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]
    return import_module(name)


def where_it_failed(problem: Exception, otherwise: str) -> str:
    frames = [frame for frame in traceback.extract_tb(problem.__traceback__) if not _OUR_FRAMES.search(frame.filename)]
    return f"Look at {frames[-1].filename}, line {frames[-1].lineno}." if frames else otherwise
