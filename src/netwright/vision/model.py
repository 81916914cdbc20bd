"""What `netwright.load` gives for a Caffe net, and the part of a net that makes some blobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from netwright.diagnostics.findings import Finding, Pathish, failure
from netwright.engines.devices import require_options
from netwright.files.reading import as_paths
from netwright.formats.caffe.definition import NetDefinition, State
from netwright.formats.caffe.deployment import fed_with, needed_for, predictions
from netwright.formats.caffe.schema import TEST
from netwright.formats.caffe.users_code import UsersCode
from netwright.graph.model import Array, Graph, Weights
from netwright.vision.batches import Engine, run_batch, shapes_of
from netwright.vision.inference import inference_engine
from netwright.vision.load import open_net, states_with_data, weights_for
from netwright.vision.network import Network, Shapes

if TYPE_CHECKING:
    from torch import nn

_NO_CODE = UsersCode()


@dataclass(frozen=True)
class Excerpt:
    """The layers that it takes to make `blobs` from `inputs`."""

    definition: NetDefinition
    state: State
    inputs: list[str]
    blobs: tuple[str, ...]
    code: UsersCode

    @classmethod
    def of(cls, net: NetDefinition, blobs: Sequence[str], code: UsersCode) -> "Excerpt":
        """Without `blobs`, what the net predicts."""
        code.load_plugins()
        state = states_with_data(net)[0]
        blobs = tuple(dict.fromkeys(blobs or predictions(net, state)))
        needed, inputs = needed_for(net, state, blobs)
        # A file for training only still runs as in a test.
        return cls(needed.in_phase(state, TEST), State(TEST, state.stages, state.level), inputs, blobs, code)

    def require_inputs(self, names: Sequence[str], spare: Sequence[str] = ()) -> None:
        """`spare` are the net's other inputs, which these blobs do not need."""
        advice = f"Its inputs are: {', '.join(self.inputs) or 'none'}."
        if unknown := [name for name in names if name not in (*self.inputs, *spare)]:
            raise failure(self.definition.path, None, f'has no input "{unknown[0]}" for these blobs', advice)
        if missing := [name for name in self.inputs if name not in names]:
            raise failure(self.definition.path, None, f'is given nothing for its input "{missing[0]}"', advice)

    def network(self, shapes: Shapes | None = None) -> Network:
        """Without `shapes`, a data layer looks at its files for them."""
        definition = self.definition if shapes is None else fed_with(self.definition, shapes)
        return Network(definition, self.state, self.code, carries_state=False, pads_detections=True)

    def graph(self, network: Network) -> Graph:
        return network.program({}, tuple(network.first.blobs[name] for name in self.blobs))


def trained_weights(network: Network, files: Sequence[Path]) -> tuple[Weights, list[Finding]]:
    """With all the net's warnings. A net with parameters must have a file of them."""
    path = network.definition.path
    files, notes = weights_for(path, files) if path else (files, [])
    if network.first.owners and not files:
        raise failure(path, None, "defines a net, but holds no weights", "Give its .caffemodel as --weights.")
    weights, findings = network.weights_from(files)
    return weights, [*notes, *network.first.notes.findings, *findings]


class Predictor:
    def __init__(
        self, excerpt: Excerpt, files: Sequence[Path], shapes: Shapes | None, device: str, threads: int | None
    ) -> None:
        self.excerpt, self.network = excerpt, excerpt.network(shapes)
        self.weights, self.findings = trained_weights(self.network, files)
        self._engine: Engine = inference_engine(self.network, self.weights, device, threads)

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        self.network.indices.require_inputs(inputs)
        values = {name: self.network.form(shapes_of(inputs)).blobs[name] for name in self.excerpt.blobs}
        (computed,) = run_batch(self.network, self._engine, [inputs], values.values(), {}).parts
        return {name: computed[value] for name, value in values.items()}


class CaffeModel:
    """A net in its TEST phase, without its data layers, losses and metrics. `findings` are the warnings about it."""

    def __init__(
        self,
        path: Pathish,
        *,
        weights: Pathish | Sequence[Pathish] = (),
        code: UsersCode = _NO_CODE,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        require_options(device, threads)
        self._net, self._files, self._options = open_net(Path(path)), as_paths(weights), (device, threads)
        self._whole = Predictor(Excerpt.of(self._net, (), code), self._files, None, *self._options)
        self._predictors: dict[tuple[str, ...], Predictor] = {(): self._whole}
        self.findings = tuple(self._whole.findings)

    def run(self, inputs: ArrayLike | Mapping[str, ArrayLike], blobs: Sequence[str] = ()) -> dict[str, Array]:
        """The net's outputs, or these blobs, by name. The inputs reshape the net; a single one needs no name."""
        whole, key = self._whole.excerpt, (blobs,) if isinstance(blobs, str) else tuple(blobs)
        if key not in self._predictors:
            self._predictors[key] = Predictor(Excerpt.of(self._net, key, whole.code), self._files, None, *self._options)
        predictor = self._predictors[key]
        named = inputs if isinstance(inputs, Mapping) else dict.fromkeys(predictor.excerpt.inputs[:1], inputs)
        predictor.excerpt.require_inputs(list(named), whole.inputs)
        return predictor({name: np.asarray(named[name], np.float32, order="C") for name in predictor.excerpt.inputs})

    def to_torch(self) -> "nn.Module":
        """In evaluation mode. It takes the inputs in the file's order, and gives the outputs in that of their names."""
        from netwright.engines.torch.module import GraphModule

        return GraphModule(self._whole.excerpt.graph(self._whole.network), self._whole.weights).eval()
