"""Command lines in the manner of gflags, as Caffe's and Tesseract's tools take them, and their exit statuses."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from netwright.cli.streams import after_closed_stdout
from netwright.diagnostics.findings import Finding, NetwrightError, error, failure
from netwright.diagnostics.suggestions import did_you_mean

Kind = type[bool] | type[int] | type[float] | type[str] | tuple[str, ...]  # a tuple lists the choices
Flags = Mapping[str, Any]
_SEE_HELP = "See --help."
_TRUTHS = dict.fromkeys(("", "1", "t", "true", "y", "yes"), True) | dict.fromkeys(("0", "f", "false", "n", "no"), False)


def parse(arguments: Sequence[str], kinds: Mapping[str, Kind]) -> tuple[list[str], dict[str, Any]]:
    """The other words, and the flags that were given: one dash or two, `=` or a space, and an empty text for none."""
    words, flags, rest = [], dict[str, Any](), iter(arguments)
    for argument in rest:
        if not argument.startswith("-"):
            words.append(argument)
            continue
        typed, has_value, value = argument.partition("=")
        if (name := typed.lstrip("-").replace("-", "_")) not in kinds:
            raise failure(None, None, f"unknown command line flag '{name}'", did_you_mean(name, kinds, _SEE_HELP))
        text = value if has_value or kinds[name] is bool else next(rest, None)
        if text is None:
            raise failure(None, None, f"{typed} is missing its value", _SEE_HELP)
        if text or kinds[name] is bool:
            flags[name] = _converted(typed, text, kinds[name])
    return words, flags


def required(flags: Flags, name: str) -> Any:
    if name not in flags:
        raise failure(None, None, f"--{name} is missing", _SEE_HELP)
    return flags[name]


def exit_status(body: Callable[[], int], say: Callable[[Finding], None], on_failure: int = 1) -> int:
    try:
        return body()
    except NetwrightError as problem:
        for finding in problem.findings:
            say(finding)
    except MemoryError:
        say(error(None, None, "there is not enough memory", "Use a smaller network or batch."))
    except BrokenPipeError:
        return after_closed_stdout()
    return on_failure


def _converted(typed: str, text: str, kind: Kind) -> Any:
    value: Any = text
    if isinstance(kind, tuple):
        value, wanted = text if text in kind else None, f"one of {', '.join(kind)}"
    elif kind is bool:
        value, wanted = _TRUTHS.get(text.lower()), "true or false"
    elif kind is int:
        value, wanted = int(text) if re.fullmatch(r"[+-]?[0-9]{1,10}", text) else None, "a whole number"
    elif kind is float:
        value, wanted = _finite(text), "a number"
    if value is None:
        raise failure(None, None, f"{typed} is {text}", f"Give {wanted}.")
    return value


def _finite(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None
