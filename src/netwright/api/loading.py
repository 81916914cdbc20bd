"""`load`, and what `show` and `export` do with any supported model."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from netwright.api.identification import has_content, identify, second_opinion, unknown
from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, failure
from netwright.files.outputs import Outputs
from netwright.files.reading import as_paths
from netwright.formats.nmt.names import Generation, folder_of
from netwright.formats.tesseract.tessdata import installed_model
from netwright.graph.picture import draw
from netwright.graph.summary import Description
from netwright.toolkits import NMT, TESSERACT, TOOLKITS, Models, Options, Toolkit, imported

_MODELS_IN_A_FOLDER = ("best", "best.*", "*.prototxt", "*.traineddata", "*_checkpoint")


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
    options = Options(
        weights=as_paths(weights),
        allow_python_layers=allow_python_layers,
        plugins=plugins,
        generation=generation,
        trust_vocabulary=trust_vocabulary,
    )
    job = _job_for(model, options)
    return _call(job.model_class, model, device=device, threads=threads, **job.arguments(options))


def describe(model: Pathish, options: Options, svg: Path | None = None, overwrite: bool = False) -> Description:
    """With `svg`, it also draws the network."""
    job, outputs = _job_for(model, options), Outputs("show", overwrite)
    outputs.claim([svg] if svg else [], job.inputs(Path(model), options))
    described: Description = _call(f"{job.package}.show:describe_model", model, **job.arguments(options))
    if svg and not described.layers:
        raise failure(model, None, f"is {job.name}, whose layers netwright does not draw", "Leave out --svg.")
    if svg:
        outputs.write(svg, draw(described.layers))
    return replace(described, findings=(*described.findings, *outputs.take_findings()))


def export(model: Pathish, output: Path, options: Options, overwrite: bool = False) -> list[Finding]:
    """Gives warnings."""
    job, outputs = _job_for(model, options), Outputs("export", overwrite)
    if job.exported_files and output.exists() and not output.is_dir():
        message = f"is a file, but {job.name} is {' and '.join(job.exported_files)} in a folder"
        raise failure(output, None, message, "Name a folder.")
    paths = [output / name for name in job.exported_files] or [output]
    outputs.claim(paths, job.inputs(Path(model), options))
    contents, findings = _call(f"{job.package}.export:export_model", model, **job.arguments(options))
    for path, content in zip(paths, contents, strict=True):
        outputs.write(path, content)
    return [*findings, *outputs.take_findings()]


def _job_for(model: Pathish, options: Options) -> Models:
    job = _toolkit_of(Path(model)).models
    assert job
    for other in (toolkit.models for toolkit in TOOLKITS if toolkit.models):
        for name in other.options:
            if getattr(options, name) and name not in job.options:
                message = f"is not {other.name}, so it takes no --{name.replace('_', '-')}"
                raise failure(model, None, message, f"Leave that option out, or name {other.name}.")
    return job


def _toolkit_of(path: Path) -> Toolkit:
    identity = identify(path)
    if not identity:
        raise NetwrightError(unknown(path))
    toolkit, kind = identity.toolkit, identity.kind
    is_stray = (toolkit, kind) == (NMT, "weights") and folder_of(path) == path
    if toolkit.models and kind in toolkit.models.kinds and not is_stray:
        return toolkit
    is_folder = os.path.isdir(path)  # noqa: PTH112 (it never raises)
    if is_folder and installed_model(path):
        return TESSERACT  # a folder may share its name with a language, as tesstrain's do
    if kind == "lines" and not (is_folder or has_content(path)):
        return TESSERACT  # whose reader says what is wrong, and lists the installed languages
    inside = [found for pattern in _MODELS_IN_A_FOLDER for found in sorted(path.glob(pattern))]
    advice = f"Name a model in it, such as {inside[0]}." if inside else "`netwright check` takes it."
    what = "a folder" if kind == "lines" and is_folder else identity
    raise failure(path, None, f"is {what}, not a model", advice)


def _call(function: str, model: Pathish, **arguments: Any) -> Any:
    try:
        return imported(function)(model, **arguments)
    except NetwrightError as problem:
        raise NetwrightError(*problem.findings, *second_opinion(Path(model), list(problem.findings))) from None
