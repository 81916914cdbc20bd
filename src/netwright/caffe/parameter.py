"""A blob of weights, which the engines and a script both change."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from netwright.formats.caffe.buffers import Blob, buffers
from netwright.graph.model import Array

if TYPE_CHECKING:
    import torch


class Parameter:
    """The values are in `array` until PyTorch first needs them, and from then on in `tensor`.

    The blob's arrays are copies, which exist only while a script looks at them. So whatever it writes is noticed, at
    no cost for the weights that it leaves alone. A change replaces `array`, and never writes into it.

    As long as `last_touch` stays the same object, no parameter has changed or is being looked at. So a pass need not
    ask each of hundreds.
    """

    last_touch: ClassVar[object] = None

    def __init__(self, values: Array) -> None:
        self.array: Array | None = values
        self.tensor: torch.Tensor | None = None
        self.blob = Blob(values.shape, self._shown, self._gradient)
        self._data, self._diff = buffers(self.blob)

    @staticmethod
    def touch() -> None:
        Parameter.last_touch = object()

    def values(self) -> Array:
        if self.tensor is not None:
            return self.tensor.detach().cpu().numpy()
        assert self.array is not None
        return self.array

    def set(self, values: Array) -> None:
        if self.tensor is None:
            self.array = np.array(values)
        else:
            # Unseen by autograd: as in Caffe, a backward pass takes the weights as they then are.
            self.tensor.data.copy_(self.tensor.new_tensor(values))
        self._data.refresh()
        self.touch()

    def take_edits(self) -> None:
        if (edited := self._data.array) is not None:
            if not np.array_equal(edited, self.values()):
                self.set(edited)
            if self._data.release():
                self.touch()

    def on(self, device: "torch.device") -> "torch.Tensor":
        """With what a script has written into the diff as its `grad`."""
        import torch

        if self.tensor is None or self.tensor.device != device:
            gradient = self._gradient()
            self.tensor, self.array = torch.tensor(self.values(), device=device), None
            self.tensor.grad = None if gradient is None else self.tensor.new_tensor(gradient)
            self.touch()
        if self._diff.array is not None:
            self.tensor.grad = self.tensor.new_tensor(self._diff.array)
            self._diff.release()
        return self.tensor

    def clear_gradient(self) -> None:
        if self.tensor is not None:
            self.tensor.grad = None
        self._diff.refresh()

    def publish(self) -> None:
        """After the tensor or its gradient has changed."""
        self._data.refresh()
        self._diff.refresh()

    def _shown(self) -> Array:
        self.touch()
        return self.values()

    def _gradient(self) -> Array | None:
        return None if self.tensor is None or self.tensor.grad is None else self.tensor.grad.cpu().numpy()
