"""Engines for a net that is not being trained."""

from collections.abc import Sequence

from netwright.engines.devices import require_options
from netwright.engines.native.session import StagedSession
from netwright.files.parallel import available_cores
from netwright.graph.model import Array, Graph, Weights
from netwright.vision.batches import Engine, Values
from netwright.vision.network import Network

_MOST_SESSIONS = 8


class CpuEngine:
    """Its sessions hold the weights as they were when each was made."""

    def __init__(self, weights: Weights, threads: int | None) -> None:
        self.weights, self._threads = weights, threads or available_cores()
        self._sessions: dict[int, tuple[Graph, StagedSession]] = {}

    def __call__(self, graph: Graph, values: Values) -> Sequence[Array]:
        # The graph is kept with its session, so that its id stays its own.
        entry = self._sessions.pop(id(graph), None) or (graph, StagedSession(graph, self.weights, self._threads))
        self._sessions[id(graph)] = entry
        if len(self._sessions) > _MOST_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        return entry[1]({name: values[name] for name in graph.inputs})


def inference_engine(network: Network, weights: Weights, device: str, threads: int | None) -> Engine:
    """It gives NumPy arrays. On the CPU, which `auto` means, torch is not loaded."""
    require_options(device, threads)
    if device in ("auto", "cpu") and not network.draws:
        return CpuEngine(weights, threads)
    from netwright.vision.torch_engine import TorchEngine

    return TorchEngine.over(network, weights, device, threads).detached
