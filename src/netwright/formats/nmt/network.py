"""The seven weight files as one network, and their arrangement as the graph's weights."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import NetwrightError, error
from netwright.formats.nmt.blobs import Blob
from netwright.formats.nmt.names import WEIGHTS
from netwright.graph.model import Array, Weights

_MATRICES = {"decmem": "alignment", "decatt": "attention", "decproj": "projection"}  # stored as [in, out]
_TABLES = {"encembed": "source_embedding", "decembed": "target_embedding"}
_LSTMS = {"encrnn": "encoder", "decrnn": "decoder"}


@dataclass(frozen=True)
class Sizes:
    units: int
    layers: int
    source_words: int
    target_words: int

    def of_files(self) -> dict[str, tuple[int, ...]]:
        units, lstm = self.units, (0, self.layers, self.units)
        return {
            "encembed": (self.source_words, units),
            "encrnn": lstm,
            "decembed": (self.target_words, units),
            "decrnn": lstm,
            "decmem": (units, units),
            "decatt": (2 * units, units),
            "decproj": (units, self.target_words),
        }

    def of_weights(self) -> dict[str, tuple[int, ...]]:
        """The decoder's first layer has its weights for the word as `input`, and for the attention as `feed`."""
        units = self.units
        shapes: dict[str, tuple[int, ...]] = {
            "source_embedding": (self.source_words, units),
            "target_embedding": (self.target_words, units),
        }
        for name in (f"{side}{layer}" for side in _LSTMS.values() for layer in range(self.layers)):
            shapes |= {f"{name}_{part}": (4 * units, units) for part in ("input", "recurrent")}
            shapes[f"{name}_bias"] = (4 * units,)
        return shapes | {
            "decoder0_feed": (4 * units, units),
            "alignment": (units, units),
            "attention": (units, 2 * units),
            "projection": (self.target_words, units),
        }


@dataclass(frozen=True)
class Network:
    sizes: Sizes
    blobs: Mapping[str, Blob]

    @classmethod
    def checked(cls, blobs: Mapping[str, Blob], folder: Path) -> "Network":
        """The width is the one that most files have, so that the odd one out gets the blame."""
        widths = Counter(blob.sizes[0 if part == "decproj" else -1] for part, blob in blobs.items())
        first = blobs["encrnn"].sizes[1], blobs["encembed"].sizes[0], blobs["decembed"].sizes[0]
        sizes = Sizes(widths.most_common(1)[0][0], *first)
        findings = [
            error(
                folder / WEIGHTS[part],
                f"byte {blobs[part].payload.nbytes}",
                f"holds {_shown(blobs[part].sizes)}, but the other files need {_shown(expected)}",
                "Take all seven files from one checkpoint, whose encoder and decoder have the same depth and width.",
            )
            for part, expected in sizes.of_files().items()
            if blobs[part].sizes != expected
        ]
        if findings:
            raise NetwrightError(*findings)
        return cls(sizes, blobs)

    @classmethod
    def of(cls, sizes: Sizes, weights: Mapping[str, Array]) -> "Network":
        payloads = {part: weights[name].ravel() for part, name in _TABLES.items()}
        payloads |= {part: weights[name].T.ravel() for part, name in _MATRICES.items()}
        payloads |= {part: _lstm_payload(sizes, side, weights) for part, side in _LSTMS.items()}
        return cls(sizes, {part: Blob(shape, payloads[part]) for part, shape in sizes.of_files().items()})

    def weights(self) -> Weights:
        """The large ones are views of the files' own."""
        weights = {name: self.blobs[part].matrix for part, name in _TABLES.items()}
        weights |= {name: self.blobs[part].matrix.T for part, name in _MATRICES.items()}
        for part, side in _LSTMS.items():
            weights |= _lstm_weights(self.sizes, side, self.blobs[part].payload)
        return weights


def _shown(sizes: tuple[int, ...]) -> str:
    return ("{1:,} x {2:,} units" if len(sizes) == 3 else "a matrix of {:,} x {:,}").format(*sizes)


def _swapped(gates: Array) -> Array:
    """The files order the gates forget, input, cell, output. The graph has the first two the other way round."""
    return gates.reshape(4, -1)[[1, 0, 2, 3]].reshape(gates.shape)


def _lstm_weights(sizes: Sizes, side: str, payload: Array) -> Weights:
    units, weights, at = sizes.units, Weights(), 0
    biases = payload[-8 * units * sizes.layers :].reshape(sizes.layers, 2, -1)
    for layer in range(sizes.layers):
        parts = ["input", *["feed"] * ((side, layer) == ("decoder", 0))]
        for joined in (parts, ["recurrent"]):
            count = 4 * units * units * len(joined)
            kernel, at = _swapped(payload[at : at + count].reshape(4 * units, -1)), at + count
            for part, columns in zip(joined, np.hsplit(kernel, len(joined)), strict=True):
                weights[f"{side}{layer}_{part}"] = columns
        weights[f"{side}{layer}_bias"] = _swapped(biases[layer].sum(0))
    return weights


def _lstm_payload(sizes: Sizes, side: str, weights: Mapping[str, Array]) -> Array:
    kernels, biases = [], []
    for name in (f"{side}{layer}" for layer in range(sizes.layers)):
        inputs = np.hstack([weights[key] for key in (f"{name}_input", f"{name}_feed") if key in weights])
        kernels += [inputs, weights[f"{name}_recurrent"]]
        biases += [weights[f"{name}_bias"], np.zeros(4 * sizes.units, np.float32)]
    return np.concatenate([_swapped(gates).ravel() for gates in (*kernels, *biases)])
