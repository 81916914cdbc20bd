"""`caffe test`, and the tests of a solver."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, failure, has_errors
from netwright.files.outputs import Outputs
from netwright.files.reading import as_paths
from netwright.formats.caffe.data.feed import Part
from netwright.formats.caffe.lowering import Lowered
from netwright.formats.caffe.schema import TEST
from netwright.formats.caffe.users_code import UsersCode
from netwright.vision.batches import BatchResult, Engine, run_batch
from netwright.vision.inference import inference_engine
from netwright.vision.load import open_net, weight_files
from netwright.vision.model import trained_weights
from netwright.vision.network import Network
from netwright.vision.validate import validate_data

MOST_VALUES_SHOWN = 1000
Numbers = NDArray[np.float64]
# A batch's outputs by name, and its loss.
BatchOutputs = tuple[dict[str, Numbers], float]
# Takes each line of Caffe's log, without its prefix.
Log = Callable[[str], None]


@dataclass(frozen=True)
class TestResult:
    """`outputs` are the means over the batches: a number, or a list for an output of several."""

    outputs: dict[str, float | list[float]]
    loss: float | None
    iterations: int
    findings: tuple[Finding, ...]


@dataclass
class OutputMeans:
    """Adds up a net's outputs. One that changes in size, or is very large, is known only by its mean."""

    lowered: Lowered
    batches: int = 0
    _loss: float = 0.0
    _sums: dict[str, Numbers] = field(default_factory=dict)

    @property
    def loss(self) -> float:
        return self._loss / max(self.batches, 1)

    @property
    def means(self) -> dict[str, Numbers]:
        return {name: total / self.batches for name, total in self._sums.items()}

    def add(self, outputs: Mapping[str, Numbers], loss: float) -> None:
        self.batches, self._loss = self.batches + 1, self._loss + loss
        for name, values in outputs.items():
            total = self._sums.get(name, np.zeros_like(values))
            self._sums[name] = total + values if total.shape == values.shape else _mean(total) + _mean(values)


def reported(lowered: Lowered) -> tuple[str, ...]:
    """The values that a test or a display needs."""
    return (*lowered.losses, *(lowered.blobs[name] for name in lowered.outputs))


def outputs_of(result: BatchResult, as_array: Callable[[Any], Any] = np.asarray) -> dict[str, Numbers]:
    lowered = result.lowered
    outputs = {name: as_array(result.whole(lowered.blobs[name])).ravel() for name in lowered.outputs}
    return {name: _mean(row) if row.size > MOST_VALUES_SHOWN else row.astype(float) for name, row in outputs.items()}


def output_lines(lowered: Lowered, outputs: Mapping[str, Numbers]) -> Iterator[str]:
    for name, values in outputs.items():
        weight = lowered.losses.get(lowered.blobs[name])
        for value in values:
            yield f"{name} = {value:g}" + (f" (* {weight:g} = {weight * value:g} loss)" if weight else "")


def as_plain(outputs: Mapping[str, Numbers]) -> dict[str, Any]:
    """For JSON, which has no NaN."""
    lists = {name: [float(value) if np.isfinite(value) else None for value in row] for name, row in outputs.items()}
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}


def checked_batch(network: Network, number: int, inputs: Part | None = None) -> list[Part]:
    """With the inputs that no data layer fills: `inputs`, or else zeros."""
    parts, filled = network.feed.batch(number), network.feed.first_shapes
    if inputs is None:
        unfilled = {name: shape for name, shape in network.first.inputs.items() if name not in filled}
        inputs = {name: np.zeros(shape, np.float32) for name, shape in unfilled.items()}
    parts = [part | inputs for part in parts]
    for part in parts:
        network.indices.require_inputs(part)
    return parts


def run_test_batch(network: Network, engine: Engine, carried: dict[str, Any], number: int) -> BatchOutputs:
    """One batch of a test. `carried` takes recurrent states on to the next."""
    result = run_batch(network, engine, checked_batch(network, number), reported(network.first), carried)
    carried.update({name: result.updates[name] for name in network.first.notes.carried})
    return outputs_of(result), float(result.loss())


def evaluate(
    model: Pathish,
    weights: Pathish | Sequence[Pathish],
    *,
    iterations: int = 50,
    stages: Sequence[str] = (),
    level: int | None = None,
    allow_python_layers: bool = False,
    plugins: Sequence[str] = (),
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    log: Log = lambda line: None,
) -> TestResult:
    """Runs `iterations` batches of the net's own data through its TEST phase."""
    if iterations < 1:
        raise failure(None, None, f"--iterations is {iterations}", "Give 1 or more.")
    definition = open_net(Path(model))
    network = Network(definition, definition.state(TEST, stages, level), UsersCode(allow_python_layers, tuple(plugins)))
    values, findings = trained_weights(network, as_paths(weights))
    findings += validate_data(network, threads).findings
    lowered, advice = network.first, "To give it data, use `netwright caffe run`."
    inputs = (layer.definition for layer in lowered.layers if layer.definition.type == "Input")
    findings += [layer.finding("warning", "has no data of its own, so it gives zeros", advice) for layer in inputs]
    if has_errors(findings):
        raise NetwrightError(*findings)
    engine, tally = inference_engine(network, values, device, threads), OutputMeans(lowered)
    log(f"Running for {iterations} iterations.")
    written = Outputs("caffe test", overwrite)
    with network.writing(written, [model, *weight_files(definition, as_paths(weights))]):
        for number, (outputs, loss) in enumerate(map(partial(run_test_batch, network, engine, {}), range(iterations))):
            tally.add(outputs, loss)
            for name, numbers in outputs.items():
                for value in numbers:
                    log(f"Batch {number}, {name} = {value:g}")
    findings += written.take_findings()
    for line in (f"Loss: {tally.loss:g}", *output_lines(lowered, tally.means)):
        log(line)
    mean_loss = tally.loss if np.isfinite(tally.loss) else None
    return TestResult(as_plain(tally.means), mean_loss, iterations, tuple(dict.fromkeys(findings)))


def _mean(values: Numbers) -> Numbers:
    return np.array([values.mean(dtype=float) if values.size else 0.0])
