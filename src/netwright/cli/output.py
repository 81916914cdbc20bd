"""What a command prints, and its exit status."""

import json
import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any

import typer

from netwright.cli.streams import after_closed_stdout, to_stderr, to_stdout
from netwright.diagnostics.findings import Finding, NetwrightError, error, has_errors, note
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
            to_stdout(printable(text))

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
            stream, write = (sys.stdout, to_stdout) if as_result else (sys.stderr, to_stderr)
            label, _, rest = as_text(finding, every_place).partition(":")
            if stream.isatty() and not os.environ.get("NO_COLOR"):
                label = typer.style(label, fg=_COLOURS[finding.severity], bold=True)
            write(f"{label}:{rest}")

    def take(self, result: Any) -> None:
        """A job's result: its findings are reported, and its other fields become the JSON keys."""
        self.report(result.findings)
        self.values = {name: value for name, value in vars(result).items() if name != "findings"}

    def finish(self) -> int:
        if self.wants_json and not self.silent:
            findings = [as_json(finding) for finding in self.findings]
            values = {**self.values, "findings": findings, "text": "\n".join(self._lines)}
            try:
                to_stdout(json.dumps(values, default=os.fspath))
            except BrokenPipeError:
                return after_closed_stdout()
            except NetwrightError as problem:
                self.report(problem.findings)
                return 1
        return self.status or int(has_errors(self.findings))


@contextmanager
def command(wants_json: bool) -> Iterator[Output]:
    """However the block ends, there is one exit status and at most one JSON object. Slow imports belong inside it."""
    output = Output(wants_json)
    try:
        # Users' own layers print, too.
        with redirect_stdout(sys.stderr) if wants_json else nullcontext():
            yield output
    except NetwrightError as problem:
        output.report(problem.findings)
        output.status = output.status or 1  # after a signal, a summary that cannot be printed changes nothing
    except MemoryError:
        output.report([error(None, None, "there is not enough memory", "Use fewer --threads, or a smaller network.")])
    except SystemExit as stop:  # from a signal
        output.status = int(stop.code or 0)
        output.report([note(None, None, "stopped by a signal", "No file was left half written.")])
    except BrokenPipeError:
        output.status = after_closed_stdout()
    except Exception as problem:
        to_stderr(printable(traceback.format_exc()))
        advice = "This is a bug in netwright. Please report it with the traceback from stderr."
        output.report([error(None, None, f"unexpected {type(problem).__name__}: {problem}", advice)])
    raise typer.Exit(output.finish())
