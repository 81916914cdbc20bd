"""Running a graph on the CPU with ONNX Runtime."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnxruntime

from netwright.engines.onnx.emission import to_onnx
from netwright.engines.onnx.writer import lengths_name
from netwright.graph.model import Array, Graph
from netwright.graph.rewrites import pool_before_activation

_ERRORS_ONLY = 3

# Older builds for Windows report to the system, and do not read the variable that `import netwright` sets.
onnxruntime.disable_telemetry_events()


class Session:
    """A call releases the GIL. It uses one thread by default: small networks go faster side by side than split up."""

    def __init__(
        self,
        graph: Graph,
        weights: Mapping[str, Array],
        threads: int = 1,
        *,
        int8: bool = False,
        keeps_memory: bool = False,
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = _ERRORS_ONLY
        # Both only pay when sizes repeat, and they hold on to the memory of the largest input.
        options.enable_mem_pattern, options.enable_cpu_mem_arena = False, keeps_memory
        model = to_onnx(pool_before_activation(graph), weights, int8=int8).SerializeToString()
        self._graph = graph
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def __call__(self, inputs: Sequence[Array], lengths: Mapping[str, Sequence[int]]) -> list[Array]:
        feed = {lengths_name(size): np.asarray(lengths[size], np.int64) for size in self._graph.ragged}
        return self._session.run(None, feed | dict(zip(self._graph.inputs, inputs, strict=True)))
