"""Between the blobs of a weights file, which go by layer and position, and the parameters of a lowered net."""

import zlib
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, counted, error, has_errors
from netwright.diagnostics.suggestions import nearest
from netwright.files.outputs import ALWAYS_REPLACE, Outputs
from netwright.formats.caffe import weights as files
from netwright.formats.caffe.blobs import fits
from netwright.formats.caffe.fillers import filled
from netwright.formats.caffe.layer import Slot
from netwright.formats.caffe.layers.convolution import TRANSPOSED
from netwright.formats.caffe.lowering import Lowered
from netwright.formats.caffe.weights import LayerBlobs, StoredWeights
from netwright.graph.model import Array, Weights
from netwright.graph.sizes import describe

_NEEDING_A_FILLER = ("Convolution", "NdConvolution", "InnerProduct", *TRANSPOSED)
_MOST_SUGGESTIONS = 20


def loaded(lowered: Lowered, stored: Sequence[StoredWeights]) -> tuple[Weights, list[Finding]]:
    """What these files hold for the net, and warnings. A later file replaces an earlier one. Errors are raised."""
    found: Weights = {}
    findings: list[Finding] = []
    for layer in (layer for layer in lowered.layers if layer.slots):
        for file in stored:
            if blobs := file.layers.get(layer.definition.name):
                findings += _take(layer.slots, blobs, file.path, lowered, found)
    if has_errors(findings):
        raise NetwrightError(*findings)
    return found, _unloaded(lowered, stored, found) if stored else []


def completed(lowered: Lowered, found: Mapping[str, Array], seed: int) -> Weights:
    """Every parameter: from `found`, or else from its filler."""
    return {slot.name: found[slot.name] if slot.name in found else _first(slot, seed) for slot in lowered.owners}


def zero_starts(lowered: Lowered, found: Mapping[str, Array]) -> list[Finding]:
    """For training: weights that start at 0 only because no filler was named."""
    advice = 'Give it a weight_filler, such as type: "msra", or type: "bilinear" with one group for each channel.'
    return [
        slot.layer.finding("warning", "has no weight_filler, so all its weights start at 0 and may stay there", advice)
        for slot in lowered.owners
        if slot.layer.type in _NEEDING_A_FILLER and not slot.index and slot.name not in found
        if not isinstance(slot.filler, np.ndarray) and not slot.filler.ListFields()
    ]


def by_layer(lowered: Lowered, weights: Mapping[str, Array], owners_only: bool = False) -> LayerBlobs:
    layers: LayerBlobs = {layer.definition.name: {} for layer in lowered.layers}
    for slot in lowered.owners if owners_only else lowered.notes.slots:
        layers[slot.layer.name][slot.index] = weights[slot.name].reshape(slot.shape)
    return layers


def document_for(lowered: Lowered, stored: Sequence[StoredWeights]) -> bytes | None:
    """That of a loaded file with all the net's blobs. Weights that go back into it keep what a fork has added."""
    counts = {layer.definition.name: len(layer.slots) for layer in lowered.layers if layer.slots}
    whole = (file for file in stored if all(len(file.layers.get(name, ())) == count for name, count in counts.items()))
    return next((file.document for file in whole if counts), None)


def write_weights(
    path: Path,
    name: str,
    lowered: Lowered,
    weights: Mapping[str, Array],
    hdf5: bool,
    kept: bytes | None = None,
    outputs: Outputs = ALWAYS_REPLACE,
) -> None:
    """`kept` is from `document_for`."""
    if hdf5:
        files.write_hdf5(path, by_layer(lowered, weights, owners_only=True), outputs)
    elif kept:
        layers = by_layer(lowered, weights)
        files.write_binary(path, files.kept_document(kept, layers), layers, outputs)
    else:
        document = files.new_document(name, [(layer.definition.message, len(layer.slots)) for layer in lowered.layers])
        files.write_binary(path, document, by_layer(lowered, weights), outputs)


def counterparts(test: Lowered, train: Lowered) -> dict[str, str]:
    """For each parameter of a test net that has one, the training net's: that of the layer with the same name."""
    trained = {(slot.layer.name, slot.index): slot for slot in train.notes.slots}
    names = {}
    for slot in test.notes.slots:
        if other := trained.get((slot.layer.name, slot.index)):
            if other.shape != slot.shape:
                message = f"has a blob of {describe(slot.shape)} in testing, but of {describe(other.shape)} in training"
                raise slot.layer.failure(message, "Give both the same settings, and data of sizes that suit them.")
            names[slot.name] = other.name
    return names


def _first(slot: Slot, seed: int) -> Array:
    if isinstance(slot.filler, np.ndarray):
        return slot.filler.copy()
    # By name, so that a layer starts the same whichever others are loaded or left out.
    return filled(slot.filler, slot.shape, np.random.default_rng([seed, zlib.crc32(slot.name.encode())]))


def _take(
    slots: Sequence[Slot], blobs: Mapping[int, Array], path: Path, lowered: Lowered, found: Weights
) -> list[Finding]:
    layer = slots[0].layer
    renaming = "Use the prototxt that belongs to these weights, or rename the layer to train it anew."
    if max(blobs) >= len(slots) or any(slot.is_owner and slot.index not in blobs for slot in slots):
        return [layer.finding("error", f"has {counted(len(slots), 'blob')}, but {path} holds {len(blobs)}", renaming)]
    for slot in (slot for slot in slots if slot.index in blobs):
        values = blobs[slot.index]
        # Forks write BN's vectors in shapes of their own.
        if not (fits(values.shape, slot.shape) or (layer.type == "BN" and values.size == slot.shape[1])):
            message = f"needs {describe(slot.shape)} as blob {slot.index}, but {path} holds {describe(values.shape)}"
            return [layer.finding("error", message, renaming)]
        if not np.isfinite(values).all():
            return [not_finite(path, layer.name)]
        found[slot.name] = values.reshape(lowered.graph.parameters[slot.name].shape)
    return []


def not_finite(path: Path, layer: str) -> Finding:
    advice = "Its training had diverged. Use an earlier snapshot."
    return error(path, f'layer "{layer}"', "has weights that are NaN or infinite", advice)


def _unloaded(lowered: Lowered, stored: Sequence[StoredWeights], found: Weights) -> list[Finding]:
    used = {layer.definition.name for layer in lowered.layers}
    spare = [name for file in stored for name in file.layers if name not in used]
    names = " and ".join(str(file.path) for file in stored)
    if lowered.owners and not found:
        message = f"has weights for none of the net's layers; its own begin with {', '.join(spare[:3]) or 'nothing'}"
        raise NetwrightError(error(stored[-1].path, None, message, "Name the weights that belong to this prototxt."))
    findings: list[Finding] = []
    for layer, _ in groupby(slot.layer for slot in lowered.owners if slot.name not in found):
        advice = "That is right for a new layer. Otherwise give it the name that it has in the weights"
        former = None
        if len(findings) < _MOST_SUGGESTIONS:
            former = nearest(layer.name, spare) or (spare[0] if len(spare) == 1 else None)
        advice += f', perhaps "{former}", which nothing uses.' if former else "."
        findings.append(layer.finding("warning", f"is not in {names}, so it keeps its filler's values", advice, "name"))
    return findings
