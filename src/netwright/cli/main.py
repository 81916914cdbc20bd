"""The `netwright` command."""

import io
import signal
import sys
from typing import Annotated

import typer

from netwright.cli import general, ocr
from netwright.cli.output import Output
from netwright.diagnostics.findings import error

USAGE_STATUS = 2

app = typer.Typer(
    help="Train OCR models for stock Tesseract: checked first, fast, and never losing a run.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(general.check)
app.command()(general.show)
app.add_typer(ocr.app, name="ocr")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"netwright {version('netwright')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Unwinding removes half-written files. Training takes both signals over, to write a checkpoint first.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda got, _: sys.exit(128 + got))
    if "--json" not in sys.argv:
        app(prog_name="netwright")
    try:
        sys.exit(app(prog_name="netwright", standalone_mode=False))
    except Exception as problem:
        # By its status, because newer releases of typer keep the class of usage errors private.
        if getattr(problem, "exit_code", None) != USAGE_STATUS:
            raise
        output = Output(wants_json=True)
        output.report([error(None, None, problem.format_message(), "Add --help to see the options.")])  # type: ignore[attr-defined]
        output.finish()
        sys.exit(USAGE_STATUS)
