"""`caffe time`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from netwright.diagnostics.findings import Finding, failure
from netwright.engines.devices import require_options
from netwright.files.outputs import Outputs
from netwright.formats.caffe.data.feed import Part
from netwright.formats.caffe.deployment import has_loss
from netwright.formats.caffe.schema import TEST, TRAIN
from netwright.formats.caffe.users_code import UsersCode
from netwright.graph.model import Graph, Weights
from netwright.vision.batches import Engine, Values, run_batch, shapes_of
from netwright.vision.evaluation import Log, as_plain, checked_batch, outputs_of, reported
from netwright.vision.inference import inference_engine
from netwright.vision.load import open_net
from netwright.vision.network import Network

# Takes a graph, its inputs and a number of passes, and gives the milliseconds of one, forward and backward.
_Stopwatch = Callable[[Graph, Values, int], tuple[float, float | None]]
_MOST_PASSES_FOR_A_LAYER = 10


@dataclass(frozen=True)
class Timing:
    """Milliseconds for one pass. There is no backward pass in the TEST phase. `layers` were each timed alone."""

    iterations: int
    outputs: dict[str, Any]
    forward_ms: float
    backward_ms: float | None
    layers: list[dict[str, Any]]
    findings: tuple[Finding, ...]


def time_net(
    model: Path,
    weights: Sequence[Path],
    iterations: int,
    phase: int | None,
    stages: Sequence[str],
    level: int | None,
    code: UsersCode,
    device: str,
    threads: int | None,
    log: Log,
    overwrite: bool = False,
) -> Timing:
    """Without a `phase`, TRAIN if that has a loss. Every pass takes the first batch; an Input is uniform noise."""
    require_options(device, threads)
    if iterations < 1:
        raise failure(None, None, f"--iterations is {iterations}", "Give 1 or more.")
    code.load_plugins()
    net = open_net(model)
    if phase is None:
        phase = TRAIN if has_loss(net, net.state(TRAIN, stages, level)) else TEST
    network = Network(net, net.state(phase, stages, level), code, carries_state=False)
    network.require_data()
    values, findings = network.weights_from(weights)
    engine, stopwatch = _instruments(network, values, device, threads)
    parts, lowered = checked_batch(network, 0, _noise(network)), network.first
    written = Outputs("caffe time", overwrite)
    with network.writing(written, [model, *weights]):
        result = run_batch(network, engine, parts, reported(lowered), {})
        log(f"Initial loss: {float(result.loss()):g}")
        log("*** Benchmark begins ***")
        log(f"Testing for {iterations} iterations.")
        wholes = [stopwatch(network.program(shapes_of(part), reported(lowered)), part, iterations) for part in parts]
        forward, backward = sum(ms for ms, _ in wholes), sum(ms or 0 for _, ms in wholes)
        layers = _time_layers(network, engine, stopwatch, parts[0], min(iterations, _MOST_PASSES_FOR_A_LAYER))
    log("Average time per layer: ")
    for layer in layers:
        for way in ("forward", "backward")[: 1 + (phase == TRAIN)]:
            log(f"{layer['name']:>10}\t{way}: {layer[f'{way}_ms']:g} ms.")
    log(f"Average Forward pass: {forward:g} ms.")
    if phase == TRAIN:
        log(f"Average Backward pass: {backward:g} ms.")
        log(f"Average Forward-Backward: {forward + backward:g} ms.")
    log(f"Total Time: {(forward + backward) * iterations:g} ms.")
    log("*** Benchmark ends ***")
    outputs, found = as_plain(outputs_of(result)), (*lowered.notes.findings, *findings, *written.take_findings())
    return Timing(iterations, outputs, forward, backward if phase == TRAIN else None, layers, found)


def _noise(network: Network) -> Part:
    """Zeros where the values are labels."""
    random, labels = np.random.default_rng(0), {name for name, _ in network.indices.of_inputs}
    return {
        name: np.asarray(random.random(shape, np.float32) * (name not in labels), np.float32)
        for name, shape in network.first.inputs.items()
        if name not in network.feed.first_shapes
    }


def _time_layers(network: Network, engine: Engine, watch: _Stopwatch, part: Part, passes: int) -> list[dict[str, Any]]:
    layers, shapes, rows = network.first.layers, shapes_of(part), []
    (values,) = run_batch(network, engine, [part], (top for layer in layers for top in layer.tops), {}).parts
    for index, layer in enumerate(layers):
        if layer.nodes.stop > layer.nodes.start and layer.tops:
            forward, backward = watch(network.program(shapes, layer.tops, range(index, index + 1)), values, passes)
            rows.append({"name": layer.definition.name, "forward_ms": forward, "backward_ms": backward})
    return rows


def _instruments(network: Network, weights: Weights, device: str, threads: int | None) -> tuple[Engine, _Stopwatch]:
    if network.state.phase == TEST:
        engine = inference_engine(network, weights, device, threads)
        return engine, partial(_time_inference, engine)
    from netwright.vision.torch_engine import TorchEngine

    torch_engine = TorchEngine.over(network, weights, device, threads)
    return torch_engine.detached, torch_engine.timed


def _time_inference(engine: Engine, graph: Graph, values: Values, passes: int) -> tuple[float, None]:
    engine(graph, values)
    began = time.perf_counter()
    for _ in range(passes):
        engine(graph, values)
    return (time.perf_counter() - began) * 1000 / passes, None
