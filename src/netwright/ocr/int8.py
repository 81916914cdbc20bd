"""Running Tesseract's "fast" models in integers, as stock does, through the optional kernels in `csrc`.

They cover the one shape that all published models have: a convolution, a pool, an LSTM down the columns, LSTMs along
the line, and the output. Any other network, and any other processor than an x86-64 with AVX2, is left to ONNX Runtime.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright import csrc
from netwright.formats.tesseract.lowering import WIDTH, Lowered
from netwright.formats.tesseract.naming import spec_of
from netwright.graph import ops
from netwright.graph.model import Array
from netwright.graph.noise import PERIOD, noise_pattern

_SHAPE = re.compile(r"\[1,[1-9]\d*,0,1 Ct3,3,16 Mp3,3 Lfys\d+( L[fr]x\d+)+ O1c\d+\]")
_BLOCK, _GATES, _POOL, _LARGEST, _CACHE_LINE = 16, 4, 3, 127, 64


def kernel_levels() -> int:
    """How many sets of kernels this machine can run. The last is the fastest."""
    return csrc.extension().int8_levels() if csrc.extension() else 0


def has_kernels_for(lowered: Lowered) -> bool:
    if not kernel_levels() or not _SHAPE.fullmatch(spec_of(lowered.network)):
        return False
    lstms = [node for node in lowered.graph.nodes if isinstance(node.op, ops.Lstm)]
    return all(lowered.weights[node.inputs[2]].shape[1] % _BLOCK == 0 for node in lstms)


class _Matrix:
    """From floats of (blocks, gates, units of a block, inputs and then the bias), each row a multiple of integers."""

    def __init__(self, values: Array) -> None:
        self.blocks, depth = len(values), values.shape[-1] - 1
        unit = np.maximum(np.abs(values).max(axis=-1), np.finfo(np.float32).tiny) / _LARGEST
        whole = np.rint(values[..., :-1] / unit[..., None]).astype(np.int8)
        self._arrays = [
            _aligned(whole.reshape(self.blocks, _GATES, _BLOCK, -1, 4).transpose(0, 3, 1, 2, 4)),
            _aligned(whole.sum(axis=-1, dtype=np.int32)),
            _aligned((unit / _LARGEST).astype(np.float32)),
            _aligned(values[..., -1].astype(np.float32)),
        ]
        self.arguments = (self.blocks, depth, *(array.ctypes.data for array in self._arrays))


class Int8Session:
    """Called like the engines' sessions, for an int8 model that `has_kernels_for` accepts. It releases the GIL."""

    def __init__(self, lowered: Lowered, level: int | None = None) -> None:
        self._native = csrc.extension()
        self._level = kernel_levels() - 1 if level is None else level
        self._lstms: list[tuple[ops.Lstm, _Matrix]] = []
        for node in lowered.graph.nodes:
            parameters = [lowered.weights[name] for name in node.inputs[1:]]
            if isinstance(node.op, ops.Conv):
                self._filters, self._biases = _aligned(parameters[0].reshape(_BLOCK, -1).T), _aligned(parameters[1])
            elif isinstance(node.op, ops.Lstm):
                values = np.column_stack(parameters)
                by_block = values.reshape(_GATES, -1, _BLOCK, values.shape[1]).swapaxes(0, 1)
                self._lstms.append((node.op, _Matrix(by_block)))
            elif isinstance(node.op, ops.Linear):
                self._classes = len(parameters[0])
                values = np.pad(np.column_stack(parameters), ((0, -self._classes % (_GATES * _BLOCK)), (0, 0)))
                self._output = _Matrix(values.reshape(-1, _GATES, _BLOCK, values.shape[1]))

    def __call__(self, inputs: Sequence[Array], lengths: Mapping[str, Sequence[int]]) -> list[Array]:
        (batch,), widths = inputs, lengths[WIDTH]
        steps = np.array(widths, np.int64) // _POOL
        (summarising, first), *others = self._lstms
        x = np.zeros((len(batch), steps.max(), first.blocks * _BLOCK), np.uint8)
        for target, line, width in zip(x, batch, widths, strict=True):
            columns = self._convolved(line[:, :width, 0])
            heights = np.full(len(columns), columns.shape[1], np.int64)
            target[: len(columns)] = self._lstm(summarising, first, columns, heights)
        for op, matrix in others:
            x = self._lstm(op, matrix, x, steps)
        logits = np.zeros((len(x), 1, x.shape[1], self._output.blocks * _GATES * _BLOCK), np.float32)
        for target, line, count in zip(logits, x, steps.tolist(), strict=True):
            self._native.int8_dense(self._level, self._output.arguments, line.ctypes.data, count, target.ctypes.data)
        return [logits[..., : self._classes]]

    def _convolved(self, line: Array) -> NDArray[np.uint8]:
        height, width = line.shape
        noise = noise_pattern((1, PERIOD, PERIOD, 1))[0, :, :, 0].take(np.arange(height + 2), axis=0, mode="wrap")
        padded = np.ascontiguousarray(np.tile(noise, (width + 2) // PERIOD + 1)[:, : width + 2])
        np.clip(line, -1, 1, out=padded[1:-1, 1:-1])
        y = np.empty((width // _POOL, height // _POOL, _BLOCK), np.uint8)
        weights = self._filters.ctypes.data, self._biases.ctypes.data
        self._native.int8_convolve(self._level, padded.ctypes.data, height, width, *weights, y.ctypes.data)
        return y

    def _lstm(self, op: ops.Lstm, matrix: _Matrix, x: NDArray[np.uint8], steps: NDArray[np.int64]) -> NDArray[np.uint8]:
        y = np.zeros((*x.shape[: 1 if op.last_only else 2], matrix.blocks * _BLOCK), np.uint8)
        sequences = (*x.shape[:2], steps.ctypes.data, op.reverse, op.last_only)
        self._native.int8_lstm(self._level, matrix.arguments, *sequences, x.ctypes.data, y.ctypes.data)
        return y


def _aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous copy that starts on a cache line, so that no vector load straddles two."""
    memory = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    copy = memory[-memory.ctypes.data % _CACHE_LINE :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
