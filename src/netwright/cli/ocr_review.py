"""`netwright ocr review` and `netwright ocr align`: two ways from pages to lines that can be trained on."""

import sys
import threading
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from netwright import ocr
from netwright.cli import options
from netwright.cli.output import command
from netwright.cli.streams import to_stderr
from netwright.diagnostics.findings import Finding, counted


def review(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of scans, or of lines.", readable=False)],
    model: Annotated[
        str | None,
        typer.Option(help="The model that reads the lines, and that Train starts from; by default the last."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="By default any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in the browser.")] = True,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Correct lines in the browser, and train on them."""
    stdout = sys.stdout
    with (
        command(json) as output,
        ocr.review(folder, model=model, port=port, seed=seed, device=device, threads=threads) as served,
    ):
        import webbrowser

        output.values["url"] = served.url
        output.line(served.url)
        output.report(served.findings)
        # Whoever started it needs the address now, and not when the server ends.
        with redirect_stdout(stdout):
            output.finish()
        output.silent = True
        to_stderr("Open this address to review the lines. Every edit is saved at once. Ctrl-C ends it.")
        if browser:  # On a thread, since a browser for the terminal does not return.
            threading.Thread(target=webbrowser.open, args=(served.url,), daemon=True).start()
        while True:
            time.sleep(60)


def align(
    pages: Annotated[
        list[Path],
        typer.Argument(metavar="PAGES...", help="Scans with a NAME.gt.txt each, or folders of them.", readable=False),
    ],
    model: Annotated[str, typer.Option(help="A model's path, or a language in the tessdata folder.")],
    folder: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write the lines into.")],
    hyphen: Annotated[
        str | None, typer.Option(metavar="C", help="Ends a line whose word the text has rejoined; by default as read.")
    ] = None,
    train: Annotated[bool, typer.Option(help="If the model is poor, train on the sure lines and align again.")] = True,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Also replace texts that were corrected.")] = False,
    device: options.Device = "auto",
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Cut pages that have a text for the whole page into lines to train on."""
    with command(json) as output:
        result = ocr.align(
            pages,
            folder,
            model=model,
            hyphen=hyphen,
            train=train,
            overwrite=overwrite,
            device=device,
            threads=threads,
            listener=lambda event: output.report([event] if isinstance(event, Finding) else []),
        )
        output.take(result)
        output.line(f"Wrote {counted(result.lines, 'line')} of {counted(result.pages, 'page')} into {result.output}")
        output.line(f"They hold {result.matched_text:.1%} of the text; {result.unmatched_lines:,} more are unmatched")
