"""Kaldi's `--name=value` options, on a command line and in config files."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.diagnostics.suggestions import did_you_mean
from netwright.files.reading import read_text
from netwright.formats.kaldi.source import quoted

_MAX_CONFIG_BYTES = 1 << 20
_TRUTHS = {"true": True, "t": True, "1": True, "": True, "false": False, "f": False, "0": False}


@dataclass(frozen=True)
class Option:
    """One option as it was typed."""

    text: str
    path: Path | None = None
    position: str | None = None

    @property
    def name(self) -> str:
        return self.text.partition("=")[0].strip().removeprefix("--").lower().replace("_", "-")

    @property
    def value(self) -> str:
        return self.text.partition("=")[2].strip()

    def failure(self, message: str, advice: str) -> NetwrightError:
        return failure(self.path, self.position, message, advice)


def read_config(path: Path, several_on_a_line: bool = False) -> Iterator[Option]:
    for number, line in enumerate(read_text(path, _MAX_CONFIG_BYTES).split("\n"), 1):
        content = line.partition("#")[0].strip()
        for text in filter(None, content.split() if several_on_a_line else [content]):
            option = Option(text, path, f"line {number}")
            if not text.startswith("--"):
                raise option.failure(f"{quoted(text)} is not an option", "Write one --name=value on each line.")
            yield option


def parse_options(options: Iterable[Option], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Each option has the type of its default. The last one of a name counts."""
    values = dict(defaults)
    for option in options:
        if option.name not in defaults:
            known = [f"--{name}" for name in sorted(defaults)]
            advice = did_you_mean(f"--{option.name}", known, f"The options are {', '.join(known)}.")
            raise option.failure(f"there is no option {quoted('--' + option.name)}", advice)
        values[option.name] = _converted(option, type(defaults[option.name]))
    return values


def _converted(option: Option, kind: type) -> Any:
    try:
        value = _TRUTHS[option.value.lower()] if kind is bool else kind(option.value)
        if kind is bool or ("=" in option.text and (kind is str or (math.isfinite(value) and abs(value) < 1e38))):
            return value
    except (KeyError, ValueError, OverflowError):
        pass
    wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "a value"}[kind]
    raise option.failure(f"{quoted(option.text)} needs {wanted}", f"Write --{option.name}=VALUE, without spaces.")
