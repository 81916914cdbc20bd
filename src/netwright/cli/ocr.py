"""`netwright ocr ...`. A job is imported only when its command runs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from netwright import ocr
from netwright.cli import devices, ocr_eval, ocr_read, ocr_review, options
from netwright.cli.output import command
from netwright.cli.training import conclude, training_command, with_run_options
from netwright.diagnostics.findings import counted

app = typer.Typer(help="Train and evaluate Tesseract's models, and read pages with them.", no_args_is_help=True)

_DATA = typer.Argument(
    metavar="DATA...", help="Folders of images with .gt.txt, lists, .lstmf, PAGE or ALTO.", readable=False
)
Data = Annotated[list[Path], _DATA]
_FONT_SUFFIXES = (".ttf", ".otf", ".ttc", ".otc", ".woff", ".woff2")


@app.command()
@with_run_options()
def train(
    output_path: Annotated[Path, typer.Option("--output", "-o", help="The .traineddata file to write.")],
    data: Annotated[list[Path] | None, _DATA] = None,
    text: Annotated[
        list[Path] | None, typer.Option(metavar="F", help="Running text to render fresh lines from; repeatable.")
    ] = None,
    fonts: Annotated[
        list[Path] | None,
        typer.Option("--font", metavar="F", help="A font or a folder of them; repeatable. By default the machine's."),
    ] = None,
    eval_data: Annotated[
        list[Path] | None,
        typer.Option(
            "--eval", metavar="DATA", help="Lines to measure the error on; repeatable. By default a share of DATA."
        ),
    ] = None,
    spec: Annotated[str | None, typer.Option(metavar="VGSL", help="The network; by default tesstrain's.")] = None,
    from_model: Annotated[str | None, typer.Option("--from", metavar="MODEL", help="A model to fine-tune.")] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Do not keep what the --from model could read.")] = False,
    append_index: Annotated[
        int | None, typer.Option(help="Keep the model's layers up to this one, under --spec.")
    ] = None,
    wordlist: Annotated[Path | None, typer.Option(help="Words, one on each line, for a dictionary.")] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="Lines in a step; by default up to 4 for each thread.")
    ] = None,
    augment: Annotated[bool, typer.Option(help="Change each line a little each time it is used.")] = True,
    json: options.Json = False,
    **run_options: Any,
) -> None:
    """Train a model, from scratch or from another. The same command again continues the run."""
    # An option takes one value, so the others of `--font a.ttf b.ttf` arrive as arguments.
    more_fonts = [path for path in data or () if fonts and path.suffix.lower() in _FONT_SUFFIXES]
    if not (data or text):
        raise typer.BadParameter("give DATA, or --text to render lines from")
    with training_command(json) as output:
        from netwright.cli.progress import showing_progress

        with showing_progress(output, "line", "CER") as listener:
            result = ocr.train(
                [path for path in data or () if path not in more_fonts],
                output_path,
                text=text or (),
                fonts=[*(fonts or ()), *more_fonts],
                forget=forget,
                eval_data=eval_data or (),
                spec=spec,
                from_model=from_model,
                append_index=append_index,
                wordlist=wordlist,
                batch_size=batch_size,
                augment=augment,
                listener=listener,
                **run_options,
            )
        wrote = f"Wrote {result.output}" if result.output else f"Left {output_path} as it was"
        speed = f"Trained on {counted(result.lines_seen, 'line')} at {result.lines_per_second:,.0f} a second"
        skipped = [f"Skipped {counted(result.skipped_lines, 'bad line')}"] if result.skipped_lines else []
        conclude(output, result, wrote, *_error_rates(result.figures), speed, *skipped)


def _error_rates(figures: Mapping[str, Any]) -> Iterator[str]:
    for name, lines in (("cer", "the held-out lines"), ("general_cer", "general text")):
        if figures[name] is not None:
            before, interval = figures[f"start_{name}"], figures.get(f"{name}_interval")
            line = f"CER {figures[name]:.2%} on {lines}"
            line += f" (95% interval {interval[0]:.1%} to {interval[1]:.1%})" if interval else ""
            yield line if before is None else f"{line}, from {before:.2%} before"


app.command("eval")(ocr_eval.evaluate)
app.command()(ocr_read.read)
app.command()(ocr_review.review)
app.command()(ocr_review.align)
app.command()(devices.binarize)


@app.command()
def convert(
    model: options.ModelName,
    output_path: Annotated[Path, typer.Option("--output", "-o", help="The .traineddata or .lstm file to write.")],
    int8: Annotated[bool, typer.Option("--int8", help="Write the small, fast form.")] = False,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write a model in another form."""
    with command(json) as output:
        result = ocr.convert(model, output_path, int8=int8, overwrite=overwrite)
        output.report(result.findings)
        output.values["output"] = result.output
        output.line(f"Wrote {result.output}")


@app.command()
def render(
    text: Annotated[Path, typer.Argument(metavar="TEXT", help="A UTF-8 text file.", readable=False)],
    folder: Annotated[Path, typer.Option("--output", "-o", help="The folder to write the lines into.")],
    fonts: Annotated[
        list[Path] | None, typer.Option("--font", metavar="F...", help="Fonts or folders of them; by default Pillow's.")
    ] = None,
    # An option takes one value, so the others of `--font a.ttf b.ttf` arrive as arguments.
    more_fonts: Annotated[list[Path] | None, typer.Argument(metavar="F", hidden=True, readable=False)] = None,
    height: Annotated[int, typer.Option(help="Of the images, in pixels.")] = 48,
    wear: Annotated[float, typer.Option(help="From 0, clean, to 1, heavily worn.")] = 0.5,
    copies: Annotated[int, typer.Option(help="Images of each line.")] = 1,
    max_characters: Annotated[int, typer.Option(help="Longer lines are wrapped.")] = 80,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Make training lines from a text and fonts."""
    if more_fonts and not fonts:
        raise typer.BadParameter("give one TEXT, and fonts after --font")
    with command(json) as output:
        result = ocr.render(
            text,
            folder,
            fonts=[*(fonts or ()), *(more_fonts or ())],
            height=height,
            wear=wear,
            copies=copies,
            max_characters=max_characters,
            seed=seed,
            threads=threads,
            overwrite=overwrite,
        )
        output.report(result.findings)
        output.values = {"lines": result.lines, "output": result.output}
        output.line(f"Wrote {counted(result.lines, 'line')} into {result.output}")
