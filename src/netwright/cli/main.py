"""The `netwright` command."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import typer

from netwright.cli import caffe, devices, general, nmt, ocr, speech
from netwright.cli.output import Output
from netwright.cli.streams import prepare_process
from netwright.diagnostics.findings import error

USAGE_STATUS = 2
_HELP = ["-h", "--help"]
_COMPLETION = ("--install-completion", "--show-completion")

# Options at this level only on demand: to parse one, typer loads its validators, which doubles the time to any help.
app = typer.Typer(
    help="Train and run the networks of Tesseract, Kaldi, Caffe and sampleNMT: checked first, fast, never lost.",
    epilog="--version prints the version. --install-completion, or --show-completion, sets up the shell's Tab key.",
    add_completion="_NETWRIGHT_COMPLETE" in os.environ or any(word in _COMPLETION for word in sys.argv[1:2]),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing rich's layout would double the time to the help
    context_settings={"help_option_names": _HELP},
)
app.command()(general.check)
app.command()(general.show)
app.command()(general.export)
app.command()(devices.devices)
app.command()(general.shims)
app.add_typer(ocr.app, name="ocr")
app.add_typer(speech.app, name="speech")
app.add_typer(caffe.app, name="caffe")
app.add_typer(nmt.app, name="nmt")


def main() -> None:
    prepare_process()
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Gives the exit status. Wrong usage is reported like any other finding, so it is valid JSON and plain text."""
    wants_json = "--json" in arguments
    if list(arguments[:1]) == ["--version"]:
        return _print_version(Output(wants_json))
    if len(arguments) > 1 and arguments[0] in _COMPLETION:  # typer would drop the shell's name, and use the current one
        output = Output(wants_json)
        output.report([error(None, None, f"{arguments[0]} takes nothing more", "Run it in the shell that it is for.")])
        output.status = USAGE_STATUS
        return output.finish()
    try:
        if wants_json and not set(_HELP).isdisjoint(arguments):
            return _help_as_json(arguments)
        return _invoke(arguments)
    except Exception as problem:
        # By its status, because newer releases of typer keep the class of usage errors private.
        if getattr(problem, "exit_code", None) != USAGE_STATUS:
            raise
        return _wrong_usage(problem, Output(wants_json))


def _print_version(output: Output) -> int:
    from importlib.metadata import version

    output.line(f"netwright {version('netwright')}")
    return output.finish()


def _invoke(arguments: Sequence[str]) -> int:
    return app(list(arguments), prog_name="netwright", standalone_mode=False) or 0


def _help_as_json(arguments: Sequence[str]) -> int:
    output = Output(wants_json=True)
    with redirect_stdout(io.StringIO()) as printed:
        output.status = _invoke([argument for argument in arguments if argument != "--json"])
    output.line(printed.getvalue())
    return output.finish()


def _wrong_usage(problem: Any, output: Output) -> int:
    message = problem.format_message().strip()
    # For a group without a command, typer has printed the help, or hands it over as the message.
    if message.startswith("Usage:"):
        output.line(message)
    elif message:
        name = problem.ctx.command_path if problem.ctx else "netwright"
        output.report([error(None, None, message, f"See `{name} --help`.")])
    output.status = USAGE_STATUS
    return output.finish()
