"""`netwright ocr read`."""

import io
import sys
from contextlib import nullcontext
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from netwright.cli import options
from netwright.cli.devices import OpenCL
from netwright.cli.output import command
from netwright.cli.startup import importing_the_reader
from netwright.cli.streams import after_closed_stdout
from netwright.diagnostics.findings import counted, has_errors, note
from netwright.files.atomic import unwritable
from netwright.pages.writers import FORMATS

Format = StrEnum("Format", list(FORMATS))  # type: ignore[misc]
LikeTesseract = Annotated[
    bool, typer.Option("--like-tesseract", help="Read lines as `tesseract --psm 13` does without dictionaries.")
]


class Layout(StrEnum):
    AUTO = "auto"
    BLOCK = "block"
    SPARSE = "sparse"


def read(
    images: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE...", help="Images, PDFs, folders of them, or PAGE or ALTO.", readable=False),
    ],
    model: Annotated[str, typer.Option(help="A language, a .traineddata or PaddleOCR's .onnx; + joins several.")],
    formats: Annotated[list[Format] | None, typer.Option("--format", help="What to write; repeatable.")] = None,
    folder: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Write DIR/<stem>.txt and so on, not stdout.")
    ] = None,
    skip_existing: Annotated[bool, typer.Option("--skip-existing", help="Leave out files that have results.")] = False,
    share: Annotated[
        bool, typer.Option(help="Under torchrun or in a Slurm array, read only this rank's share of the files.")
    ] = True,
    line: Annotated[bool, typer.Option("--line", help="Each image is one line of text.")] = False,
    like_tesseract: LikeTesseract = False,
    layout: Annotated[
        Layout, typer.Option(help="block reads straight across the page; sparse takes scattered text as it comes.")
    ] = Layout.AUTO,
    turn: Annotated[bool, typer.Option(help="Find out if a page lies on its side or upside down.")] = True,
    dpi: Annotated[int | None, typer.Option(min=1, max=10_000, help="The resolution to state in the results.")] = None,
    detector: Annotated[Path | None, typer.Option(metavar="FILE.onnx", help="A network that finds text.")] = None,
    user_words: Annotated[Path | None, typer.Option(metavar="FILE", help="Words to favour, one on each line.")] = None,
    overlay: Annotated[
        bool, typer.Option("--overlay", help="Draw the lines and their order into <stem>.overlay.png.")
    ] = False,
    save_lines: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save each line's image and text, to correct and train on.")
    ] = None,
    overwrite: options.Overwrite = False,
    opencl: OpenCL = "auto",
    device: options.Device = "auto",
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Read pages, or images of single lines."""
    names = list(dict.fromkeys(map(str, formats or ()))) or ["txt"]
    if not folder and (len(names) > 1 or skip_existing):
        raise typer.BadParameter(f"{'--skip-existing needs' if skip_existing else 'several formats need'} --output")
    if not folder and names == ["pdf"] and (json or sys.stdout.isatty()):
        raise typer.BadParameter("a PDF needs --output, or a redirection of stdout without --json")
    if line and (detector or layout != Layout.AUTO):
        raise typer.BadParameter("--line leaves nothing for --detector or --layout to do")
    if like_tesseract and (user_words or not line):
        raise typer.BadParameter("--like-tesseract needs --line, and takes no --user-words")
    with command(json) as output:
        with importing_the_reader():
            from netwright.pages.batch import Tally, read_files
            from netwright.pages.ranks import sparing_other_ranks
            from netwright.pages.worker import Settings

        overlays = (folder or Path()) if overlay else None
        chosen: Any = "line" if line else layout.value
        settings = Settings(model, user_words, detector, chosen, turn, dpi, opencl, device, threads, like_tesseract)
        settings = replace(settings, overlays=overlays, lines=save_lines, overwrite=overwrite, formats=tuple(names))
        held, tally = io.BytesIO(), Tally()
        target = folder or (held if json else sys.stdout.buffer)
        try:
            with sparing_other_ranks(folder, lambda: has_errors(output.findings)) if folder else nullcontext():
                may_share = share and folder is not None
                read_files(
                    images, settings, target, output.report, tally, skip_existing=skip_existing, may_share=may_share
                )
            sys.stdout.flush()
        except OSError as problem:  # Only stdout raises these: files give findings.
            after_closed_stdout()
            if isinstance(problem, BrokenPipeError):
                raise
            raise unwritable(Path("stdout"), problem) from None
        finally:
            output.values = asdict(tally)
        if "csv" in names and tally.pages and not tally.tables:
            output.report([note(None, None, "no table was found, so there is no CSV", "--format md has all the text.")])
        if folder:
            extras = {"had results already": tally.skipped, "failed": tally.failed}
            rest = "".join(f"; {counted(count, 'file')} {what}" for what, count in extras.items() if count)
            output.line(f"Read {counted(tally.pages, 'page')} of {counted(tally.files, 'file')} into {folder}{rest}")
        elif json:
            output.line(held.getvalue().decode().removesuffix("\n" if line else ""))
