"""`netwright caffe ...`. A job is imported only when its command runs."""

import math
import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from netwright import vision
from netwright.cli import options
from netwright.cli.output import command
from netwright.cli.streams import to_stderr
from netwright.cli.training import conclude, training_command, with_run_options
from netwright.diagnostics.findings import Finding
from netwright.formats.caffe.paths import exists
from netwright.formats.caffe.users_code import UsersCode
from netwright.graph.sizes import describe
from netwright.vision.glog import log_lines

app = typer.Typer(help="Train and run Caffe's nets, on samples of any size.", no_args_is_help=True)

Weights = Annotated[
    list[str] | None, typer.Option(metavar="W", help="A .caffemodel. Of several, a later one replaces an earlier.")
]
AllowPython = Annotated[bool, typer.Option("--allow-python-layers", help="Run the modules that Python layers name.")]
Plugins = Annotated[
    list[str] | None, typer.Option("--plugin", metavar="MODULE", help="Code that registers types of layer; repeatable.")
]
Blobs = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="The blobs to give; by default the net's outputs.")
]
_Model = Annotated[Path, typer.Option(metavar="PROTOTXT", help="The net.", readable=False)]
_Iterations = Annotated[int, typer.Option(min=1, help="Batches to run.")]
_Stages = Annotated[list[str] | None, typer.Option("--stage", metavar="A,B", help="Stages for the net's rules.")]
_Level = Annotated[int | None, typer.Option(help="The level for the net's rules.")]
_LONGEST_SIDE = 1 << 15
_VALUES_SHOWN = 10


class Phase(StrEnum):
    TRAIN = "TRAIN"
    TEST = "TEST"


def listed(texts: Sequence[str] | None) -> list[str]:
    """Of an option that may be repeated, or have commas."""
    return [name for text in texts or () for part in text.split(",") if (name := part.strip())]


def weight_paths(texts: Sequence[str] | None) -> list[Path]:
    return [Path(name) for text in texts or () for name in ([text] if exists(text) else listed([text]))]


def log(*events: str | Finding) -> None:
    for line in chain(*map(log_lines, events)):
        to_stderr(line)


@app.command()
@with_run_options(has_schedule=False)
def train(
    solver: Annotated[Path, typer.Option(metavar="F", help="The solver's prototxt.", readable=False)],
    weights: Weights = None,
    snapshot: Annotated[
        Path | None, typer.Option(metavar="S", help="A .solverstate to continue from.", readable=False)
    ] = None,
    stages: _Stages = None,
    level: _Level = None,
    allow_python_layers: AllowPython = False,
    plugins: Plugins = None,
    seed: Annotated[int, typer.Option(min=0, help="For a solver without a random_seed.")] = 0,
    run_dir: Annotated[Path | None, typer.Option(help="By default <snapshot_prefix>.run.")] = None,
    json: options.Json = False,
    **run_options: Any,
) -> None:
    """Train as a solver says. The same command again continues the run."""
    if weights and snapshot:
        raise typer.BadParameter("give either --weights or --snapshot")
    with training_command(json) as output:
        result = vision.train(
            solver,
            weights=weight_paths(weights),
            snapshot=snapshot,
            stages=listed(stages),
            level=level,
            allow_python_layers=allow_python_layers,
            plugins=plugins or (),
            seed=seed,
            run_dir=run_dir,
            listener=lambda event: output.report([event] if isinstance(event, Finding) else []),
            log=log,
            **run_options,
        )
        wrote = f"Wrote {result.output}" if result.output else "Wrote no snapshot"
        conclude(output, result, f"{wrote} at iteration {result.iterations:,}", *_output_lines(result.outputs))


@app.command()
def test(
    model: _Model,
    weights: Weights = None,
    iterations: _Iterations = 50,
    stages: _Stages = None,
    level: _Level = None,
    allow_python_layers: AllowPython = False,
    plugins: Plugins = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Average a net's outputs over batches of its TEST phase's data."""
    with command(json) as output:
        result = vision.evaluate(
            model,
            weight_paths(weights),
            iterations=iterations,
            stages=listed(stages),
            level=level,
            allow_python_layers=allow_python_layers,
            plugins=plugins or (),
            device=device,
            threads=threads,
            overwrite=overwrite,
            log=log,
        )
        output.take(result)
        for line in _output_lines(result.outputs):
            output.line(line)


@app.command()
def time(
    model: _Model,
    weights: Weights = None,
    iterations: _Iterations = 50,
    phase: Annotated[
        Phase | None, typer.Option(case_sensitive=False, help="By default TRAIN for a net with a loss.")
    ] = None,
    stages: _Stages = None,
    level: _Level = None,
    allow_python_layers: AllowPython = False,
    plugins: Plugins = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Time a net's passes, and each of its layers."""
    with command(json) as output:
        from netwright.vision.timing import time_net

        code, number = UsersCode(allow_python_layers, tuple(plugins or ())), list(Phase).index(phase) if phase else None
        files = weight_paths(weights)
        result = time_net(
            model, files, iterations, number, listed(stages), level, code, device, threads, log, overwrite
        )
        output.take(result)
        backward = "" if result.backward_ms is None else f", backward {result.backward_ms:.3f} ms"
        output.line(f"Forward {result.forward_ms:.3f} ms{backward}")


@app.command()
def run(
    model: Annotated[Path, typer.Argument(metavar="PROTOTXT", help="The net.", readable=False)],
    output_path: Annotated[Path, typer.Option("--output", "-o", metavar="F.npz", help="For the blobs, by name.")],
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="[NAME=]F...", help=".npy arrays or images: one batch.")
    ] = None,
    # An option takes one value, so the others of `--input a.png b.png` arrive as arguments.
    more_inputs: Annotated[list[str] | None, typer.Argument(metavar="F", hidden=True)] = None,
    weights: Weights = None,
    blobs: Blobs = None,
    mean: Annotated[str | None, typer.Option(metavar="B,G,R|F", help="To subtract; F is .binaryproto or .npy.")] = None,
    scale: Annotated[float, typer.Option(help="To multiply by, after the mean.")] = 1.0,
    size: Annotated[str | None, typer.Option(metavar="HxW", help="To scale images to.")] = None,
    allow_python_layers: AllowPython = False,
    plugins: Plugins = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Run a net forward on arrays, which reshape it, or on images (BGR, 0 to 255)."""
    files, sides = [*(inputs or ()), *(more_inputs or ())], parse_size(size) if size else None
    if more_inputs and (len(inputs or ()) != 1):
        raise typer.BadParameter("give one PROTOTXT, and all files after one --input or each after its own")
    if not math.isfinite(scale):
        raise typer.BadParameter("give --scale a finite number")
    with command(json) as output:
        from netwright.vision.running import Preparation, run_files

        code, preparation = UsersCode(allow_python_layers, tuple(plugins or ())), Preparation(mean, scale, sides)
        results, findings = run_files(
            model,
            weight_paths(weights),
            files,
            output_path,
            listed(blobs),
            preparation,
            code,
            device,
            threads,
            overwrite,
        )
        output.report(findings)
        output.values = {"blobs": {name: list(values.shape) for name, values in results.items()}, "output": output_path}
        output.table([(name, describe(values.shape) or "a scalar") for name, values in results.items()])
        output.line(f"Wrote {output_path}")


def parse_size(size: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})(?:\s*[x,]\s*([0-9]{1,6}))?", size.strip().lower())
    height, width = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 0 < min(height, width) <= max(height, width) <= _LONGEST_SIDE:
        raise typer.BadParameter(f"give --size as HEIGHTxWIDTH, each from 1 to {_LONGEST_SIDE:,}")
    return height, width


def _output_lines(outputs: dict[str, Any]) -> Iterator[str]:
    for name, output in outputs.items():
        values = output if isinstance(output, list) else [output]
        shown = " ".join("nan" if value is None else f"{value:g}" for value in values[:_VALUES_SHOWN])
        yield f"{name} = {shown}{' ...' * (len(values) > _VALUES_SHOWN)}"
