"""Running a graph of large operators, and of host nodes, on the CPU with ONNX Runtime."""

from collections.abc import Mapping

import onnxruntime

from netwright.diagnostics.findings import failure
from netwright.engines.onnx.emission import serialised
from netwright.graph.blocking import in_blocks
from netwright.graph.hosting import Host, stages
from netwright.graph.model import Array, Graph, Node

_FATAL_ONLY = 4


class StagedSession:
    """Each stretch between host nodes is a model of its own. The threads share each operator."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array], threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = _FATAL_ONLY
        # Threads that spin on after a call would take the cores from whatever comes next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._outputs = graph.outputs
        self._weights = {name: weights[name] for name in graph.parameters}
        self._stages = [
            (stage, None if isinstance(stage, Node) else _open(stage, weights, options)) for stage in stages(graph)
        ]

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]:
        values = {**self._weights, **inputs}
        for stage, session in self._stages:
            if isinstance(stage, Node):
                assert isinstance(stage.op, Host)
                results = stage.op.routine.forward([values[name] for name in stage.inputs])
            else:
                results = _run(session, {name: values[name] for name in stage.inputs})
            values.update(zip(stage.outputs, results, strict=True))
        return [values[name] for name in self._outputs]


def _open(graph: Graph, weights: Mapping[str, Array], options: onnxruntime.SessionOptions) -> object:
    return onnxruntime.InferenceSession(
        serialised(in_blocks(graph), weights), options, providers=["CPUExecutionProvider"]
    )


def _run(session: onnxruntime.InferenceSession, feed: Mapping[str, Array]) -> list[Array]:
    try:
        return session.run(None, feed)
    except Exception as problem:  # its errors have no base class of their own
        cause = str(problem).rpartition("Status Message: ")[2].strip()
        if "allocate memory" in cause or "bad_alloc" in cause:
            raise MemoryError from None
        advice = "Check the sizes of the input, and the range of its labels and indices."
        raise failure(None, None, f"the network cannot take this input: {cause}", advice) from None
