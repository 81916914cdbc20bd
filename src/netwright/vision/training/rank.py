"""One process's share of `caffe train`."""

import signal
from dataclasses import dataclass
from pathlib import Path

from netwright.diagnostics.findings import note
from netwright.engines.torch.convolution import kernel_threads
from netwright.graph.model import Graph
from netwright.graph.sizes import known
from netwright.graph.summary import multiplications
from netwright.training.distributed.launch import Seat
from netwright.training.loop import Outcome
from netwright.training.session import open_session
from netwright.training.signals import handled
from netwright.training.state import Listener
from netwright.training.task import Conduct
from netwright.vision.training.request import JOB, Request
from netwright.vision.training.task import SolverTask

_MOST_MULTIPLICATIONS_OF_A_SMALL_NET = 300_000_000


@dataclass(frozen=True)
class Trained:
    outcome: Outcome
    iterations: int
    iterations_per_second: float
    weights: Path | None


def run_rank(request: Request, listener: Listener, seat: Seat) -> Trained:
    plan, leads = request.own_plan(), seat.rank == 0
    solver, log = plan.solver, request.log if request.log and leads else lambda line: None
    with open_session(JOB, request.settings, request.options, seat, listener) as session:
        if solver.asks_for_gpu and request.options.device != "cpu" and session.device.type == "cpu":
            listener(note(solver.path, None, "asks for a GPU, but none was found", "Training runs on the CPU."))
        task = SolverTask(plan, session.resolve("replicas", session.ranks.size), log, leads)
        effects = {signal.SIGTERM: "stop", **request.effects}
        is_small = _is_small(plan.train.first.graph)
        conduct = Conduct(
            is_serial=True,
            operator_threads=1 if is_small else session.threads,
            loads_ahead=not task.is_in_memory,
            constants=plan.weights.keys() - plan.train.first.notes.updates.keys(),
            sets_grad=False,
            may_round=False,
            trusts_user=True,
            writes_output=False,
            stop_signals=tuple(number for number, effect in effects.items() if effect == "stop"),
            follow=task.follow,
        )

        def take_signal(number: int) -> None:
            task.wants_snapshot |= effects[number] == "snapshot"

        others = [number for number in effects if number not in conduct.stop_signals]
        with handled(others, take_signal), kernel_threads(session.threads if is_small else 1):
            outcome = session.train(task, request.data, solver.snapshot_paths(solver.message.max_iter)[0], conduct)
        if outcome.signal or solver.message.snapshot_after_train or solver.snapshots_at(task.iteration):
            task.snapshot()
        log("Optimization stopped early." if outcome.signal else "Optimization Done.")
        speed = (task.iteration - task.schedule.first) / max(outcome.state.training_seconds, 1e-6)
        return Trained(outcome, task.iteration, speed, task.written[1] if task.written else None)


def _is_small(graph: Graph) -> bool:
    """Then PyTorch's threads lose more in waiting for each other than they gain, above all on a busy machine."""
    costs = ((multiplications(graph, node, {}), known(graph.shapes[node.outputs[0]])) for node in graph.nodes)
    return sum(cost * shape[0] for cost, shape in costs if shape) <= _MOST_MULTIPLICATIONS_OF_A_SMALL_NET
