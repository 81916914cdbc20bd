"""What a command prints, and its exit status."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from netwright.diagnostics.findings import Finding, NetwrightError, error, has_errors
from netwright.diagnostics.rendering import as_json, as_text, printable

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


class Output:
    """Results go to stdout and findings to stderr. With --json, both are gathered into one object."""

    def __init__(self, wants_json: bool) -> None:
        self.wants_json = wants_json
        self.values: dict[str, Any] = {}
        self.findings: dict[Finding, None] = {}
        self.status = 0
        self.silent = False
        self._lines: list[str] = []

    def line(self, text: str = "") -> None:
        if self.wants_json:
            self._lines.append(text)
        elif not self.silent:
            print(printable(text))

    def table(self, rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> None:
        """Plain aligned columns, which stay whole in a narrow terminal and in a pipe."""
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row))
            self.line("  ".join(cells).rstrip())

    def report(self, findings: Iterable[Finding], every_place: bool = False, as_result: bool = False) -> None:
        """A finding that was reported before is not shown again."""
        for finding in findings:
            if finding in self.findings:
                continue
            self.findings[finding] = None
            if as_result and self.wants_json:
                self._lines.append(as_text(finding, every_place))
                continue
            stream = sys.stdout if as_result else sys.stderr
            label, _, rest = as_text(finding, every_place).partition(":")
            if stream.isatty() and not os.environ.get("NO_COLOR"):
                label = typer.style(label, fg=_COLOURS[finding.severity], bold=True)
            print(f"{label}:{rest}", file=stream)

    def finish(self) -> int:
        if self.wants_json and not self.silent:
            findings = [as_json(finding) for finding in self.findings]
            print(json.dumps({**self.values, "findings": findings, "text": "\n".join(self._lines)}, default=os.fspath))
        return self.status or int(has_errors(self.findings))


@contextmanager
def command(wants_json: bool) -> Iterator[Output]:
    output = Output(wants_json)
    try:
        yield output
    except NetwrightError as problem:
        output.report(problem.findings)
        output.status = 1
    except MemoryError:
        output.report([error(None, None, "there is not enough memory", "Use fewer --threads, or a smaller network.")])
    except SystemExit as stop:  # from a signal
        output.status = int(stop.code or 0)
    raise typer.Exit(output.finish())
