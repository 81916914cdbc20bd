"""Random graphs over images and volumes, for the tests of the kernels."""

import math
from contextlib import contextmanager
from unittest import mock

from hypothesis import strategies as st

from netwright.csrc import images
from netwright.graph import axes, ops
from netwright.graph.hosting import pruned
from netwright.graph.model import Graph, Node, Origin, Parameter
from netwright.graph.windows import ChannelNorm, Convolve, LocalResponse, Pool, Rectify

# Around the widths of vectors and of panels.
CHANNELS = st.sampled_from([1, 2, 3, 4, 6, 8, 9, 16, 17, 33, 48, 70])
AVX512 = st.booleans()
_MOST_VALUES = 100_000


@contextmanager
def with_avx512(is_allowed):
    with mock.patch.object(images, "MAY_USE_AVX512", is_allowed):
        yield


class Sketch:
    """Each step takes a value's name and gives another, or the same if it does not fit."""

    def __init__(self, data=None, shape=None):
        self.draw = data and data.draw
        self.rank = len(shape) - 2 if shape else self.draw(st.sampled_from([2, 2, 3]))
        shape = shape or (
            self.draw(st.integers(1, 2)),
            self.draw(CHANNELS),
            *self.sizes(1, 20 if self.rank == 2 else 6),
        )
        self.shapes, self.nodes, self.parameters, self.images = {"x": shape}, [], {}, ["x"]

    def graph(self, *outputs):
        whole = Graph({"x": self.shapes["x"]}, tuple(self.nodes), outputs, self.parameters, open_axes={})
        return pruned(whole, outputs)

    def grown(self, steps, most):
        self.convolve("x")
        for step in self.draw(st.lists(st.sampled_from(steps), min_size=2, max_size=most)):
            getattr(self, step)(self.draw(st.sampled_from([self.images[-1]] * 6 + self.images)))
        return self.graph(
            *dict.fromkeys([self.images[-1], *self.draw(st.lists(st.sampled_from(self.images), max_size=2))])
        )

    def sizes(self, least, most):
        return self.draw(st.tuples(*[st.integers(least, most)] * self.rank))

    def parameter(self, shape):
        name = f"p{len(self.parameters)}"
        self.parameters[name], self.shapes[name] = Parameter(shape), shape
        return name

    def node(self, op, *inputs):
        try:
            (shape,) = op.shapes(*map(self.shapes.get, inputs))
        except ops.ShapeProblem:
            return inputs[0]
        if math.prod(shape) > _MOST_VALUES:
            return inputs[0]
        name = f"v{len(self.nodes)}"
        self.nodes.append(Node(op, inputs, (name,), Origin(name, name)))
        self.shapes[name] = shape
        self.images += [name] * (len(shape) == self.rank + 2)
        return name

    def convolve(self, x, large=False):
        channels, ones = self.shapes[x][1], (1,) * self.rank
        kind = self.draw(st.sampled_from(["any", "any", "same", "pointwise", "depthwise", "depthwise 3 x 3"]))
        groups = self.draw(st.sampled_from([count for count in (1, 1, 2, 3) if channels % count == 0]))
        filters, transposed = groups * self.draw(CHANNELS), self.draw(st.booleans())
        kernel, geometry = self.sizes(1, 6 - self.rank + large), (self.sizes(1, 3), self.sizes(0, 3), self.sizes(1, 2))
        if kind.startswith("depthwise"):
            groups = filters = channels
        if kind == "depthwise 3 x 3":
            kernel, transposed, geometry = (3,) * self.rank, False, (self.sizes(1, 2), self.sizes(0, 2), ones)
        if kind == "same":
            filters, kernel, geometry = channels, (3,) * self.rank, (ones, ones, ones)
        if kind == "pointwise":
            kernel, geometry = ones, (ones, (0,) * self.rank, ones)
        leading = (channels, filters // groups) if transposed else (filters, channels // groups)
        blobs = [self.parameter((*leading, *kernel)), *[self.parameter((filters,))] * self.draw(st.booleans())]
        return self.node(Convolve(*geometry, groups, transposed), x, *blobs)

    def convolve_again(self, x):
        fitting = [
            n for n in self.nodes if isinstance(n.op, Convolve) and self.shapes[n.inputs[0]][1] == self.shapes[x][1]
        ]
        return self.node(fitting[-1].op, x, *fitting[-1].inputs[1:]) if fitting else x

    def crop(self, x):
        offsets = self.sizes(0, 2)[self.draw(st.integers(0, 1)) :]
        like = self.parameter((*self.shapes[x][:2], *(max(size - 2, 1) for size in self.shapes[x][2:])))
        return self.node(axes.Crop(offsets), x, self.draw(st.sampled_from([like, *self.images])))

    def add(self, x):
        return self.node(ops.Elementwise("add"), *self.draw(st.permutations([x, self._alike(x)])))

    def multiply(self, x):
        return self.node(ops.Elementwise("multiply"), x, self.node(Pool("mean"), self._alike(x)))

    def relu(self, x):
        return self.node(ops.Elementwise("relu"), x)

    def clip(self, x):
        return self.node(ops.Clip(-0.5, 1.0), x)

    def rectify(self, x):
        slopes = [self.parameter(self.shapes[x][1:2])] * self.draw(st.booleans())
        return self.node(Rectify(0.1), x, *slopes)

    def scale(self, x):
        shape = self.draw(st.sampled_from([(), (self.shapes[x][1], *[1] * self.rank), self.shapes[x][-1:]]))
        return self.node(ops.Elementwise(self.draw(st.sampled_from(["add", "multiply"]))), x, self.parameter(shape))

    def normalise(self, x):
        mean, variance = (self.parameter(self.shapes[x][1:2]) for _ in range(2))
        return self.node(ChannelNorm(0.1), x, mean, self.node(ops.Elementwise("abs"), variance))

    def max_pool(self, x, function="max"):
        window, strides, pads = self.sizes(2, 3), self.sizes(1, 2), self.sizes(0, 1)
        overhang = tuple(min(step - 1, size - 1 - pad) for size, step, pad in zip(window, strides, pads, strict=True))
        return self.node(Pool(function, window, strides, pads, overhang), x)

    def mean_pool(self, x):
        return self.max_pool(x, "mean")

    def concat(self, x):
        others = [
            name
            for name in self.images
            if self.shapes[name][2:] == self.shapes[x][2:] and self.shapes[name][0] == self.shapes[x][0]
        ]
        return self.node(ops.Concat(1), *self.draw(st.permutations([x, self.draw(st.sampled_from(others))])))

    def slice(self, x):
        axis = self.draw(st.integers(1, self.rank + 1))
        return self.node(ops.Slice(axis, self.shapes[x][axis] // 2, None), x)

    def transpose(self, x):
        return self.node(axes.Transpose((0, *self.draw(st.permutations(range(1, self.rank + 2))))), x)

    def dense(self, x):
        rows = self.node(axes.View((axes.Span(0, 1), -1)), x)
        y = self.node(ops.Linear(), rows, self.parameter((self.draw(CHANNELS), self.shapes[rows][1])))
        return self.node(axes.View((*axes.kept(0, 2), *[1] * self.rank)), self.relu(y))

    def softmax(self, x):
        return self.node(ops.Softmax(self.draw(st.sampled_from([1, self.rank + 1]))), x)

    def local_response(self, x):
        return (
            self.node(LocalResponse(3, 0.1, self.draw(st.sampled_from([0.75, 0.6])), 2.0), x) if self.rank == 2 else x
        )

    def foreign(self, x):
        """Something that only the libraries have."""
        return self.node(ops.Elementwise("softplus"), x)

    def _alike(self, x):
        others = [name for name in self.images if self.shapes[name] == self.shapes[x] and name != x]
        return self.draw(st.sampled_from([*others, *others, x, self.parameter(self.shapes[x])]))
