"""The commands that serve every toolkit."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from netwright.cli import caffe, nmt, options
from netwright.cli.output import command
from netwright.diagnostics.findings import counted
from netwright.diagnostics.rendering import PLACES_SHOWN


def check(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH...", help="Models, data or run folders.", readable=False)
    ] = None,
    spec: Annotated[str | None, typer.Option(metavar="VGSL", help="A network to check against them.")] = None,
    append_index: Annotated[int | None, typer.Option(help="Check the spec on top of this layer of the model.")] = None,
    eval_data: Annotated[
        list[Path] | None, typer.Option("--eval", metavar="DATA", help="Held-out lines; repeatable.")
    ] = None,
    every_place: Annotated[
        bool, typer.Option("--all", help="List every bad line, not the first 20 of a kind.")
    ] = False,
    allow_pipes: options.AllowPipes = False,
    weights: caffe.Weights = None,
    allow_python_layers: caffe.AllowPython = False,
    plugins: caffe.Plugins = None,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Check specs, models and data, alone and against each other."""
    if not (paths or eval_data or weights) and spec is None:
        raise typer.BadParameter("give a path or a --spec to check")
    with command(json) as output:
        from netwright.api.checking import check_paths
        from netwright.toolkits import Options

        chosen = Options(
            spec=spec,
            append_index=append_index,
            eval_data=eval_data or (),
            allow_pipes=allow_pipes,
            weights=caffe.weight_paths(weights),
            allow_python_layers=allow_python_layers,
            plugins=plugins or (),
            threads=threads,
        )
        findings, kinds = check_paths(paths or (), chosen)
        output.values["kinds"] = kinds
        if len(kinds) <= PLACES_SHOWN:
            for path, kind in kinds.items():
                output.line(f"{path}: taken for {kind}")
        output.report(findings, every_place, as_result=True)
        counts = Counter(finding.severity for finding in findings)
        output.line(f"{counted(counts['error'], 'error')}, {counted(counts['warning'], 'warning')}")


def show(
    model: options.ModelName,
    svg: Annotated[Path | None, typer.Option(help="Also draw the network into this file.")] = None,
    weights: caffe.Weights = None,
    allow_python_layers: caffe.AllowPython = False,
    plugins: caffe.Plugins = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Show a model's layers, shapes, parameters and cost."""
    with command(json) as output:
        from netwright.api import loading
        from netwright.graph.sizes import describe
        from netwright.toolkits import Options

        files = caffe.weight_paths(weights)
        chosen = Options(weights=files, allow_python_layers=allow_python_layers, plugins=plugins or ())
        described = loading.describe(model, chosen, svg, overwrite)
        output.report(described.findings)
        layers = described.layers
        output.table(list(described.facts.items()))
        output.values["facts"] = dict(described.facts)
        if not layers:  # netwright only runs it, and does not know its insides
            return
        output.line()
        rows = [
            (layer.key, layer.label, describe(layer.shape), f"{layer.parameters:,}", f"{layer.multiplications:,}")
            for layer in layers
        ]
        total = ("", "total", "", f"{described.parameters:,}", f"{sum(layer.multiplications for layer in layers):,}")
        output.table([("", "layer", "output", "parameters", "multiplications"), *rows, total], right=(3, 4))
        output.values["parameters"] = described.parameters
        output.values["layers"] = [
            {
                "index": layer.key,
                "name": layer.name,
                **({"type": layer.kind} if layer.kind else {}),
                "shape": [size if isinstance(size, int) else None for size in layer.shape],
                "parameters": layer.parameters,
                "multiplications": layer.multiplications,
            }
            for layer in layers
        ]


def export(
    model: options.ModelName,
    output_path: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file; for translation, a folder.")],
    chunked: Annotated[
        bool, typer.Option("--chunked", help="For live audio: the caches become inputs and outputs.")
    ] = False,
    size: Annotated[
        str | None, typer.Option(metavar="HxW", help="Fix the input's size, as OpenCV 4 and many compilers need.")
    ] = None,
    blobs: caffe.Blobs = None,
    weights: caffe.Weights = None,
    allow_python_layers: caffe.AllowPython = False,
    plugins: caffe.Plugins = None,
    generation: nmt.GenerationOption = None,
    trust_vocabulary: nmt.TrustVocabulary = False,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write a model as ONNX, with a free batch and length or size."""
    sides = None if size is None else caffe.parse_size(size)
    with command(json) as output:
        from netwright.api import loading
        from netwright.toolkits import Options

        chosen = Options(
            chunked=chunked,
            size=sides,
            blobs=caffe.listed(blobs),
            weights=caffe.weight_paths(weights),
            allow_python_layers=allow_python_layers,
            plugins=plugins or (),
            generation=generation,
            trust_vocabulary=trust_vocabulary,
        )
        output.report(loading.export(model, output_path, chosen, overwrite))
        output.values["output"] = output_path
        output.line(f"Wrote {output_path}")


def shims(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder for them alone.", readable=False)],
    tesseract: Annotated[
        bool, typer.Option("--tesseract", help="Also `tesseract`, which shadows the real one.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Write drop-ins with the original tools' names, and print the line that puts them first on PATH."""
    with command(json) as output:
        from netwright.cli.dropin.shims import left_over, path_line, python_path_line, write_shims

        output.values["written"] = write_shims(folder, tesseract)
        output.report(() if tesseract else left_over(folder))
        # A comment, so that all of the output can go to `eval` or to the end of a file.
        output.line("# For `import caffe`:")
        output.line(python_path_line(folder))
        output.line("# Run this line. In a Kaldi recipe, append it to path.sh, which puts Kaldi's own tools first.")
        output.line(path_line(folder))
