"""What netwright has to say about an input: where, what is wrong, and what to do."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Literal

Severity = Literal["error", "warning", "note"]
Pathish = str | PathLike[str]


@dataclass(frozen=True)
class Place:
    """One of several spots that share a cause. `detail` is what is particular to this one."""

    path: str
    position: str | None = None
    detail: str = ""

    def __str__(self) -> str:
        where = f"{self.path}, {self.position}" if self.position else self.path
        return f"{where} ({self.detail})" if self.detail else where


@dataclass(frozen=True)
class Finding:
    """`position` names its unit: "line 3", "column 14", "byte 120". `excerpt` is shown under the message."""

    severity: Severity
    path: str | None
    position: str | None
    message: str
    advice: str
    places: tuple[Place, ...] = ()
    excerpt: str = ""

    def __str__(self) -> str:
        where = ", ".join(part for part in (self.path, self.position) if part)
        return f"{where}: {self.message}" if where else self.message


class NetwrightError(Exception):
    """The input or the run is at fault. `findings` says where and why."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings

    def __str__(self) -> str:
        errors = [finding for finding in self.findings if finding.severity == "error"]
        return "\n".join(f"{finding}. {finding.advice}" for finding in errors or self.findings)


def error(path: Pathish | None, position: str | None, message: str, advice: str) -> Finding:
    return Finding("error", _text(path), position, message, advice)


def warning(path: Pathish | None, position: str | None, message: str, advice: str) -> Finding:
    return Finding("warning", _text(path), position, message, advice)


def note(path: Pathish | None, position: str | None, message: str, advice: str) -> Finding:
    return Finding("note", _text(path), position, message, advice)


def failure(path: Pathish | None, position: str | None, message: str, advice: str) -> NetwrightError:
    """The exception for a single error: `raise failure(...)`."""
    return NetwrightError(error(path, position, message, advice))


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def plural(noun: str) -> str:
    return f"{noun}es" if noun.endswith("ch") else f"{noun}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def missing_extra(extra: str, purpose: str) -> NetwrightError:
    return failure(
        None, None, f"{purpose} needs packages that are not installed", f'Run: pip install "netwright[{extra}]"'
    )


def _text(path: Pathish | None) -> str | None:
    return None if path is None else fspath(path)
