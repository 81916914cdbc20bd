"""`.caffemodel` and `.solverstate` files, binary and HDF5."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import failure
from netwright.files.binary import DAMAGED
from netwright.files.outputs import ALWAYS_REPLACE, Outputs
from netwright.files.reading import read_bytes
from netwright.formats.caffe import blobs
from netwright.formats.caffe.hdf5_links import require_self_contained
from netwright.formats.caffe.schema import MESSAGES, Message
from netwright.graph.model import Array

# By layer, then by position. An HDF5 file leaves out the blobs that a layer shares with an earlier one.
LayerBlobs = dict[str, dict[int, Array]]


@dataclass(frozen=True)
class StoredWeights:
    """`document` is a binary file less its numbers."""

    path: Path
    layers: LayerBlobs
    document: bytes | None = None


@dataclass(frozen=True)
class SolverState:
    """`history` has a blob for each parameter in the net's order, and for Adam and AdaDelta then a second one."""

    iteration: int
    learned_net: str
    history: Sequence[Array]
    current_step: int = 0


def read_weights(path: Path) -> StoredWeights:
    if path.name.lower().endswith((".solverstate", ".solverstate.h5")):
        raise failure(path, None, "is a solver's state, not weights", "Give it as --snapshot, or give its .caffemodel.")
    if blobs.is_hdf5(path):
        return StoredWeights(path, _read_hdf5(path))
    return parse_weights(read_bytes(path, blobs.MAX_MESSAGE_BYTES), path)


def parse_weights(data: bytes, path: Path) -> StoredWeights:
    """Of a binary file."""
    document = blobs.parse_message(data, path, "StoredNet", "a caffemodel")
    del data  # it is as large as the weights
    if not (document.layer or document.layers):
        raise failure(path, None, "holds no layers, so it is not a caffemodel", DAMAGED)
    layers: LayerBlobs = {}
    for name, stored in _stored_layers(document):
        if stored:
            layers[name] = {index: blobs.to_array(blob, path, f'layer "{name}"') for index, blob in enumerate(stored)}
        for field in (field for blob in stored for field in (blob.data, blob.double_data) if field):
            field[:] = [b""]
        for blob in stored:
            if blob.raw_data and not (blob.data or blob.double_data):
                blob.raw_data = b""
    return StoredWeights(path, layers, document.SerializeToString())


def new_document(name: str, layers: Sequence[tuple[Message, int]]) -> Message:
    """From each layer's definition and its number of blobs, which are left empty."""
    document = MESSAGES["StoredNet"](name=name.encode())
    for layer, count in layers:
        stored = document.layer.add()
        stored.ParseFromString(layer.SerializeToString())
        stored.ClearField("blobs")
        for _ in range(count):
            stored.blobs.add()
    return document


def kept_document(document: bytes, layers: LayerBlobs) -> Message:
    """Less the layers whose weights the net does not use."""
    message = MESSAGES["StoredNet"].FromString(document)
    unused = [bool(stored) and not layers.get(name) for name, stored in _stored_layers(message)]
    places = [(field, index) for field in (message.layer, message.layers) for index in range(len(field))]
    for field, index in reversed(list(compress(places, unused))):
        del field[index]
    return message


def write_binary(path: Path, document: Message, layers: LayerBlobs, outputs: Outputs = ALWAYS_REPLACE) -> None:
    """Puts the blobs into the document, of which all else stays as it is, and writes it."""
    if sum(values.nbytes for arrays in layers.values() for values in arrays.values()) > blobs.MAX_MESSAGE_BYTES:
        raise failure(path, None, "would pass 2 GB, which protobuf cannot hold", "Use snapshot_format: HDF5.")
    for name, stored in _stored_layers(document):
        for index, values in layers.get(name, {}).items() if stored else ():
            blobs.put_array(stored[index], values)
    outputs.write(path, document.SerializeToString())


def write_hdf5(path: Path, layers: LayerBlobs, outputs: Outputs = ALWAYS_REPLACE) -> None:
    with outputs.replacing(path) as partial, blobs.hdf5_library().File(partial, "w") as file:
        for name, arrays in layers.items():
            group = file.require_group(f"data/{name}")
            for index, values in arrays.items():
                group[str(index)] = values


def read_solver_state(path: Path) -> SolverState:
    if blobs.is_hdf5(path):
        with blobs.open_hdf5(path) as file, blobs.hdf5_faults(path):
            require_self_contained(file, path)
            history = list(blobs.numbered_datasets(file["history"], path).values())
            learned = bytes(file["learned_net"][()]).decode() if "learned_net" in file else ""
            return SolverState(file["iter"][()].item(), learned, history, file["current_step"][()].item())
    state = blobs.read_message(path, "SolverState", "a solverstate")
    if not state.HasField("iter") or state.iter < 0 or not isinstance(state.learned_net, str):
        raise failure(path, None, "is not a solverstate", "Name a .solverstate file. A .caffemodel goes to --weights.")
    history = [blobs.to_array(blob, path, f"history blob {index}") for index, blob in enumerate(state.history)]
    return SolverState(state.iter, state.learned_net, history, state.current_step)


def write_solver_state(path: Path, state: SolverState, hdf5: bool, outputs: Outputs = ALWAYS_REPLACE) -> None:
    if not hdf5:
        message = MESSAGES["SolverState"](
            iter=state.iteration, learned_net=state.learned_net, current_step=state.current_step
        )
        for values in state.history:
            blobs.put_array(message.history.add(), values)
        outputs.write(path, message.SerializeToString())
        return
    with outputs.replacing(path) as partial, blobs.hdf5_library().File(partial, "w") as file:
        file.create_dataset("iter", data=[state.iteration], dtype="i4")
        file.create_dataset("current_step", data=[state.current_step], dtype="i4")
        # Of a fixed length and with its final zero, as Caffe's reader expects.
        name = state.learned_net.encode()
        file.create_dataset("learned_net", (), f"S{len(name) + 1}")[()] = name
        history = file.create_group("history")
        for index, values in enumerate(state.history):
            history[str(index)] = values


def _stored_layers(document: Message) -> Iterator[tuple[str, Any]]:
    old = (layer.layer if layer.HasField("layer") else layer for layer in document.layers)
    return ((layer.name.decode(errors="replace"), layer.blobs) for layer in (*document.layer, *old))


def _read_hdf5(path: Path) -> LayerBlobs:
    layers: LayerBlobs = {}

    def visit(name: str, item: Any) -> None:
        # A slash in a layer's name makes groups within groups.
        if isinstance(item, Mapping) and (arrays := blobs.numbered_datasets(item, path)):
            layers[name] = arrays

    with blobs.open_hdf5(path) as file, blobs.hdf5_faults(path):
        require_self_contained(file, path)
        if not isinstance(file.get("data"), Mapping):
            raise failure(path, None, "is an HDF5 file without the group `data` of weights", "Name a .caffemodel.h5.")
        file["data"].visititems(visit)
    return layers
