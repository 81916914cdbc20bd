"""`load`, and what `show` and `export` do with any supported model."""

from pathlib import Path
from typing import Any

from netwright.api.families import family_of, imported
from netwright.diagnostics.findings import Pathish, failure
from netwright.graph.summary import Description


def load(model: Pathish, *, device: str = "auto", threads: int | None = None) -> Any:
    """`model` is a path, or the name of a language in the tessdata folder. Opening it runs no code of its own.

    Each toolkit's models have methods of their own, and all have `to_torch`.
    """
    return imported(family_of(model).load)(model, device=device, threads=threads)


def describe(model: Pathish) -> Description:
    return imported(family_of(model).describe)(model)


def export(model: Pathish, output: Path, chunked: bool = False) -> None:
    if not (exporter := family_of(model).export):
        describe(model)  # which says what is wrong, if it is no model at all
        raise failure(model, None, "is a Tesseract model, which has no export", "Use `netwright.load` or `ocr read`.")
    if output.resolve() == Path(model).resolve():
        raise failure(output, None, "is both the model and the output", "Give --output another name.")
    imported(exporter)(model, output, chunked)
