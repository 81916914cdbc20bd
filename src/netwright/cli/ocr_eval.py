"""`netwright ocr eval`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netwright import ocr
from netwright.cli import ocr_read, options
from netwright.cli.output import Output, command
from netwright.diagnostics.findings import counted

if TYPE_CHECKING:
    from netwright.pages.evaluation import EvaluationResult, PageEvaluationResult


def evaluate(
    model: options.ModelName,
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...", help="Folders of images with .gt.txt, lists, .lstmf, PAGE or ALTO.", readable=False
        ),
    ],
    pages: Annotated[bool, typer.Option("--pages", help="Score whole pages, whose lines are found anew.")] = False,
    against: Annotated[str | None, typer.Option(metavar="MODEL", help="A second model, to compare with.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Show the errors side by side.")] = None,
    loose: Annotated[bool, typer.Option("--loose", help="Ignore long s, ligatures and the style of quotes.")] = False,
    top: Annotated[int, typer.Option(min=0, max=1000, help="How many confusions, lines or pages to list.")] = 10,
    like_tesseract: ocr_read.LikeTesseract = False,
    device: options.Device = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Measure a model's character and word error rates, on lines or on pages."""
    if pages and like_tesseract:
        raise typer.BadParameter("--like-tesseract is for single lines, not for --pages")
    with command(json) as output:
        from netwright.ocr.data.validate import quoted
        from netwright.pages.evaluation import PageEvaluationResult

        result = ocr.evaluate(
            model,
            data,
            pages=pages,
            against=against,
            report=report,
            loose=loose,
            top=top,
            like_tesseract=like_tesseract,
            device=device,
            threads=threads,
            overwrite=overwrite,
        )
        output.report(result.findings)
        output.values = asdict(result)
        if result.against:
            del output.values["against"]["findings"], output.values["against"]["against"]
            output.line(f"{model}: {_figures(result)}\n{against}: {_figures(result.against)}")
            noun = "page" if pages else "line"
            output.line(f"{model} is better on {counted(result.better, noun)}, and worse on {result.against.better:,}")
        else:
            output.line(_figures(result))
        if result.confusions:
            output.line("\nConfusions")
            rows = [(f"{pair.count:,}", quoted(pair.reference), quoted(pair.output)) for pair in result.confusions]
            output.table([("times", "text", "read"), *rows], right=(0,))
        if isinstance(result, PageEvaluationResult):
            _list_pages(output, result, top)
        elif result.worst_lines:
            output.line("\nWorst lines")
            for line in result.worst_lines:
                errors = counted(line.errors, "error")
                output.line(f"{line.name}: {errors}\n  text  {line.reference}\n  read  {line.output}")
        if report:
            output.line(f"\nWrote {report}")


def _figures(result: "EvaluationResult | PageEvaluationResult") -> str:
    rates = f"CER {result.cer:.2%}, WER {result.wer:.2%}"
    if hasattr(result, "pages"):
        return f"{rates}, word recall {result.word_recall:.2%} on {counted(result.pages, 'page')}"
    return f"{rates} on {counted(result.lines, 'line')}"


def _list_pages(output: Output, result: "PageEvaluationResult", top: int) -> None:
    models = [result, result.against] if result.against else [result]
    pages = zip(*(model.page_scores for model in models), strict=True)
    worst = sorted(pages, key=lambda scores: -scores[0].cer)[:top]
    if worst:
        output.line("\nWorst pages")
        headings = ("CER", "against")[: len(models)]
        rows = [(*(f"{s.cer:.2%}" for s in scores), f"{scores[0].word_recall:.2%}", scores[0].name) for scores in worst]
        output.table([(*headings, "recall", "page"), *rows], right=range(len(models) + 1))
