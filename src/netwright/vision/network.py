"""A net in one state, with its data, at whatever sizes that has."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, Place
from netwright.files.outputs import Outputs, file_identity
from netwright.formats.caffe import parameters
from netwright.formats.caffe.data.feed import Feed
from netwright.formats.caffe.definition import LayerDefinition, NetDefinition, State
from netwright.formats.caffe.layer import Setting, Sizes
from netwright.formats.caffe.layers.endpoints import RowWriter
from netwright.formats.caffe.layers.python import PythonLayer
from netwright.formats.caffe.lowering import Lowered, lower
from netwright.formats.caffe.schema import TRAIN
from netwright.formats.caffe.users_code import UsersCode
from netwright.formats.caffe.weights import read_weights
from netwright.graph.hosting import part, pruned
from netwright.graph.model import Graph, Weights
from netwright.graph.ops import Dropout
from netwright.graph.sizes import describe
from netwright.vision.indices import IndexChecks

Shapes = Mapping[str, Sizes]
_Key = tuple[tuple[str, Sizes], ...]
_MOST_COLOURS = 4


class Network:
    """`first` is the net at the sizes of its first batch, or at those that it declares, or at `input_shapes`.

    Sizes for which the nodes come out the same have one *form*, and so share their programs and sessions.
    """

    def __init__(
        self,
        definition: NetDefinition,
        state: State,
        code: UsersCode,
        seed: int = 0,
        input_shapes: Shapes | None = None,
        carries_state: bool = True,
        pads_detections: bool = False,
    ) -> None:
        code.load_plugins()
        self.definition, self.state, self._code = definition, state, code
        self.feed = feed = Feed(definition, state, seed, input_shapes or ())
        shapes = {**feed.first_shapes, **(input_shapes or {})}
        self._setting = Setting(state, shapes, {}, carries_state, code, feed.unusable, pads_detections)
        try:
            self.first = lower(definition, self._setting)
        except NetwrightError as problem:
            place = next((source.first_place() for source in feed.sources), None)
            found = [misfit(fault, place, shapes) if _is_about_sizes(fault) else fault for fault in problem.findings]
            raise NetwrightError(*feed.faults, *found) from None
        if feed.unusable:
            raise NetwrightError(*feed.faults)
        self.indices = IndexChecks(self.first)
        self._forms = [self.first]
        self._lowered = lru_cache(16)(self._lower)
        self._form = lru_cache(1 << 16)(self._find_form)
        self._program = lru_cache(64)(self._cut)

    @cached_property
    def has_effects(self) -> bool:
        """Whether a pass runs users' code or writes a file, and so cannot be repeated unnoticed."""
        runs_code = any(self.python_layer(layer.definition) is not None for layer in self.first.layers)
        return runs_code or bool(self.first.notes.effects)

    @cached_property
    def draws(self) -> bool:
        """Whether its layers may be random."""
        return self.state.phase == TRAIN or any(isinstance(node.op, Dropout) for node in self.first.graph.nodes)

    def python_layer(self, layer: LayerDefinition) -> PythonLayer | None:
        """The user's own object, for a layer that has one."""
        return getattr(self._setting.kept.get(layer), "instance", None)

    def support_files(self) -> list[Path]:
        """What decides the results besides the prototxt, weights and samples: means, matrices and users' code."""
        names: list[str | None] = []
        for layer in (layer.definition for layer in self.first.layers):
            names += [layer.message.transform_param.mean_file, layer.message.infogain_loss_param.source]
            if (instance := self.python_layer(layer)) is not None:
                classes = (base for base in type(instance).__mro__ if base is not PythonLayer)
                names += [getattr(sys.modules.get(base.__module__), "__file__", None) for base in classes]
        return [Path(name) for name in names if name and file_identity(name)]

    def input_files(self) -> Iterator[Pathish | None]:
        """All that it reads, except weights."""
        yield from (self.definition.path, *self._code.plugins, *self.support_files())
        for source in self.feed.sources:
            message = source.definition.message
            lists = (message.hdf5_data_param, message.image_data_param, message.dense_image_data_param)
            yield from (*(block.source for block in lists), *source.data_files())

    def writers(self) -> list[RowWriter]:
        """Those of its HDF5Output layers."""
        return [kept for kept in self._setting.kept.values() if isinstance(kept, RowWriter)]

    @contextmanager
    def writing(self, outputs: Outputs, other_inputs: Iterable[Pathish | None] = ()) -> Iterator[None]:
        """Puts the files of HDF5Output layers under a command's policy. They get their names when the block ends."""
        outputs.claim([writer.path for writer in self.writers()], chain(other_inputs, self.input_files()))
        with ExitStack() as stack:
            for writer in self.writers():
                writer.redirect = lambda path: stack.enter_context(outputs.replacing(path))
            yield

    def at(self, shapes: Shapes) -> Lowered:
        """Raises if the net cannot take inputs of these sizes. Those that are left out stay as they were."""
        return self._lowered(self._key(shapes))

    def form(self, shapes: Shapes) -> Lowered:
        """As `at`, but its sizes are only an example."""
        return self._forms[self._form(self._key(shapes))]

    def program(self, shapes: Shapes, outputs: tuple[str, ...], layers: range | None = None) -> Graph:
        """What it takes to compute these values, from the inputs or from what the first of `layers` finds."""
        return self._program(self._form(self._key(shapes)), outputs, layers)

    def weights_from(self, files: Sequence[Path], seed: int = 0) -> tuple[Weights, list[Finding]]:
        """With warnings. What the files do not hold comes from the fillers."""
        found, findings = parameters.loaded(self.first, list(map(read_weights, files)))
        return parameters.completed(self.first, found, seed), findings

    def require_data(self) -> None:
        if self.feed.faults:
            raise NetwrightError(*self.feed.faults)

    def _key(self, shapes: Shapes) -> _Key:
        return tuple((name, shapes.get(name, first)) for name, first in self.first.inputs.items())

    def _lower(self, key: _Key) -> Lowered:
        if dict(key) == self.first.inputs:
            return self.first
        lowered = lower(self.definition, replace(self._setting, inputs=dict(key)))
        for slot, first in zip(lowered.notes.slots, self.first.notes.slots, strict=True):
            if slot.shape != first.shape:
                message = f"has weights of {describe(first.shape)}, but this size needs {describe(slot.shape)}"
                if slot.layer.type != "InnerProduct":
                    raise slot.layer.failure(message, "Give every sample the same number of channels.")
                advice = "It takes one size only. Scale the samples, or put global Pooling or SPP before it."
                raise slot.layer.failure(message, advice)
        return lowered

    def _find_form(self, key: _Key) -> int:
        lowered = self._lowered(key)
        for index, form in enumerate(self._forms):
            if _closed_sizes(form) == _closed_sizes(lowered) and form.graph.nodes == lowered.graph.nodes:
                return index
        self._forms.append(lowered)
        return len(self._forms) - 1

    def _cut(self, form: int, outputs: tuple[str, ...], layers: range | None) -> Graph:
        lowered = self._forms[form]
        graph = lowered.graph
        if layers is not None:
            first, last = lowered.layers[layers[0]], lowered.layers[layers[-1]]
            graph = part(graph, graph.nodes[first.nodes.start : last.nodes.stop], outputs)
        return pruned(graph, outputs)


def misfit(finding: Finding, place: Place | None, shapes: Shapes) -> Finding:
    """A layer's complaint about sizes, as a finding about the data that has them."""
    if place is None or finding.severity != "error":
        return finding
    sizes = ", ".join(f'"{name}" is {describe(shape)}' for name, shape in shapes.items())
    message = f"does not fit the layer at {finding.path}, {finding.position}: {sizes}, and {finding.message}"
    advice = channels_last_advice(shapes) or finding.advice
    return Finding("error", place.path, place.position, message, advice)


def first_error(problem: NetwrightError) -> Finding:
    return next(finding for finding in problem.findings if finding.severity == "error")


def channels_last_advice(shapes: Shapes) -> str | None:
    name, shape = next(iter(shapes.items()), ("", ()))
    if len(shape) not in (4, 5) or not shape[-1] <= _MOST_COLOURS < min(shape[1:-1]):
        return None
    wanted = describe((shape[0], shape[-1], *shape[1:-1]))
    return f'"{name}" seems to have its channels last (NHWC). Caffe has them second: transpose it to {wanted}.'


def _is_about_sizes(finding: Finding) -> bool:
    return bool(re.search(r"\d x \d", finding.message))


def _closed_sizes(lowered: Lowered) -> list[tuple[int, Sizes]]:
    """What a program takes for granted of its inputs."""
    return [(len(shape), shape[1:2]) for shape in (*lowered.inputs.values(), *lowered.notes.carried.values())]
