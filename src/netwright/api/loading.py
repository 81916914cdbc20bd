"""`load`, and what `show` and `export` do with any supported model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netwright.api.families import CAFFE, family_of, imported
from netwright.diagnostics.findings import Finding, Pathish, failure
from netwright.files.reading import as_paths
from netwright.graph.summary import Description


@dataclass(frozen=True)
class CaffeOptions:
    """What only a Caffe net takes."""

    weights: Sequence[Path] = ()
    allow_python_layers: bool = False
    plugins: Sequence[str] = ()

    def arguments_for(self, model: Pathish) -> dict[str, Any]:
        if family_of(model) is CAFFE:
            from netwright.formats.caffe.layers.python import UsersCode

            return {"weights": self.weights, "code": UsersCode(self.allow_python_layers, tuple(self.plugins))}
        if self.weights:
            advice = "Name a net's .prototxt, or leave --weights out: other models hold their own."
            raise failure(model, None, "is not a Caffe net, so it takes no --weights", advice)
        return {}


_NO_OPTIONS = CaffeOptions()


def load(
    model: Pathish,
    *,
    weights: Pathish | Sequence[Pathish] = (),
    allow_python_layers: bool = False,
    plugins: Sequence[str] = (),
    device: str = "auto",
    threads: int | None = None,
) -> Any:
    """`model` is a path, or the name of a language in the tessdata folder. Unless allowed, it runs no code of its own.

    Each toolkit's models have methods of their own, and all have `to_torch`.
    """
    arguments = CaffeOptions(as_paths(weights), allow_python_layers, plugins).arguments_for(model)
    return imported(family_of(model).load)(model, device=device, threads=threads, **arguments)


def describe(model: Pathish, options: CaffeOptions = _NO_OPTIONS) -> Description:
    return imported(family_of(model).describe)(model, **options.arguments_for(model))


def export(model: Pathish, output: Path, chunked: bool = False, options: CaffeOptions = _NO_OPTIONS) -> list[Finding]:
    """Gives warnings."""
    family, arguments = family_of(model), options.arguments_for(model)
    if not family.export:
        describe(model)  # which says what is wrong, if it is no model at all
        raise failure(model, None, "is a Tesseract model, which has no export", "Use `netwright.load` or `ocr read`.")
    if output.resolve() in [path.resolve() for path in (Path(model), *options.weights)]:
        raise failure(output, None, "is both the model and the output", "Give --output another name.")
    if family is not CAFFE:
        arguments["chunked"] = chunked
    elif chunked:
        raise failure(model, None, "is a Caffe net, and --chunked is for acoustic models", "Leave it out.")
    return imported(family.export)(model, output, **arguments) or []
