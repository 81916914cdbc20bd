"""`load`, and what `show` and `export` do with any supported model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netwright.api.families import CAFFE, KALDI, NMT, Family, family_of, imported, is_model_file
from netwright.api.identification import second_opinion
from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, failure
from netwright.files.reading import as_paths
from netwright.formats.nmt.names import Generation
from netwright.graph.summary import Description


@dataclass(frozen=True)
class OwnOptions:
    """What only a Caffe net takes, and then what only a translation model does."""

    weights: Sequence[Path] = ()
    allow_python_layers: bool = False
    plugins: Sequence[str] = ()
    generation: Generation | None = None
    trust_vocabulary: bool = False

    def arguments_for(self, model: Pathish, family: Family) -> dict[str, Any]:
        if family is not NMT and (self.generation or self.trust_vocabulary):
            message = "is not a translation model, which --generation and --trust-vocabulary are for"
            raise failure(model, None, message, "Leave them out.")
        if family is CAFFE:
            from netwright.formats.caffe.users_code import UsersCode

            return {"weights": self.weights, "code": UsersCode(self.allow_python_layers, tuple(self.plugins))}
        if self.weights:
            advice = "Name a net's .prototxt, or leave --weights out: other models hold their own."
            raise failure(model, None, "is not a Caffe net, so it takes no --weights", advice)
        return {"generation": self.generation, "trust_vocabulary": self.trust_vocabulary} if family is NMT else {}


_NO_OPTIONS = OwnOptions()


def load(
    model: Pathish,
    *,
    weights: Pathish | Sequence[Pathish] = (),
    allow_python_layers: bool = False,
    plugins: Sequence[str] = (),
    generation: Generation | None = None,
    trust_vocabulary: bool = False,
    device: str = "auto",
    threads: int | None = None,
) -> Any:
    """`model` is a path, or the name of a language in the tessdata folder. Unless allowed, it runs no code of its own.

    Each toolkit's models have methods of their own, and all have `to_torch`.
    """
    options = OwnOptions(as_paths(weights), allow_python_layers, plugins, generation, trust_vocabulary)
    family = family_of(model)
    return _call(family.load, model, device=device, threads=threads, **options.arguments_for(model, family))


def describe(model: Pathish, options: OwnOptions = _NO_OPTIONS) -> Description:
    family = family_of(model)
    return _call(family.describe, model, **options.arguments_for(model, family))


def export(model: Pathish, output: Path, chunked: bool = False, options: OwnOptions = _NO_OPTIONS) -> list[Finding]:
    """Gives warnings."""
    family = family_of(model)
    arguments = options.arguments_for(model, family)
    if output.resolve() in [path.resolve() for path in (Path(model), *options.weights)]:
        raise failure(output, None, "is both the model and the output", "Give --output another name.")
    if output.suffix != ".onnx" and is_model_file(output):
        raise failure(output, None, "is a model, which the export would replace", "Give --output another name.")
    if family is KALDI:
        arguments["chunked"] = chunked
    elif chunked:
        raise failure(model, None, "is not an acoustic model, which --chunked is for", "Leave it out.")
    return _call(family.export, model, output=output, **arguments)


def _call(function: str, model: Pathish, **arguments: Any) -> Any:
    try:
        return imported(function)(model, **arguments)
    except NetwrightError as problem:
        raise NetwrightError(*problem.findings, *second_opinion(Path(model), list(problem.findings))) from None
