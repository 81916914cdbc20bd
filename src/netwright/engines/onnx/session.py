"""Running a graph on the CPU with ONNX Runtime."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnxruntime

from netwright.diagnostics.findings import failure
from netwright.engines.onnx.emission import serialised, to_onnx
from netwright.engines.onnx.writer import lengths_name
from netwright.graph.model import Array, Graph
from netwright.graph.rewrites import pool_before_activation

_ERRORS_ONLY, _FATAL_ONLY = 3, 4
_CPU = ["CPUExecutionProvider"]

# Older builds for Windows report to the system, and do not read the variable that `import netwright` sets.
onnxruntime.disable_telemetry_events()


def _options(threads: int, log_level: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = log_level
    return options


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
        options = _options(threads, _ERRORS_ONLY)
        # Both only pay when sizes repeat, and they hold on to the memory of the largest input.
        options.enable_mem_pattern, options.enable_cpu_mem_arena = False, keeps_memory
        model = to_onnx(pool_before_activation(graph), weights, int8=int8).SerializeToString()
        self._graph = graph
        self._session = onnxruntime.InferenceSession(model, options, providers=_CPU)

    def __call__(self, inputs: Sequence[Array], lengths: Mapping[str, Sequence[int]]) -> list[Array]:
        feed = {lengths_name(size): np.asarray(lengths[size], np.int64) for size in self._graph.ragged}
        return self._session.run(None, feed | dict(zip(self._graph.inputs, inputs, strict=True)))


class ThreadedSession:
    """For large operators, which the threads share."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array], threads: int) -> None:
        options = _options(threads, _FATAL_ONLY)
        # Threads that spin on after a call would take the cores from whatever comes next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._inputs = tuple(graph.inputs)
        self._session = onnxruntime.InferenceSession(serialised(graph, weights), options, providers=_CPU)

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        try:
            return self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))
        except Exception as problem:  # its errors have no base class of their own
            cause = str(problem).rpartition("Status Message: ")[2].strip()
            if "allocate memory" in cause or "bad_alloc" in cause:
                raise MemoryError from None
            advice = "Check the sizes of the input, and the range of its labels and indices."
            raise failure(None, None, f"the network cannot take this input: {cause}", advice) from None
