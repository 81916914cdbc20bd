"""One process's share of `caffe train`."""

import atexit
import gc
import secrets
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from netwright.diagnostics.findings import note
from netwright.engines.torch.convolution import kernel_threads
from netwright.files.outputs import Outputs
from netwright.graph.model import Graph
from netwright.graph.sizes import known
from netwright.graph.summary import multiplications
from netwright.training.guard import Guard, divergence
from netwright.training.run import TrainingResult
from netwright.training.session import Session
from netwright.training.signals import handled
from netwright.vision.training.job import SolverJob
from netwright.vision.training.task import SolverTask

_MOST_MULTIPLICATIONS_OF_A_SMALL_NET = 300_000_000


class SolverGuard(Guard):
    """A solver's rates are the user's choice. Only what is not finite is a divergence, and the result is not judged."""

    def is_spike(self, loss: float, lowest: float) -> bool:
        return False

    def conclude(self, folder: Path) -> None:
        if self._state.never_stepped:
            raise divergence(self._task, self._run, folder)


def train(job: SolverJob, session: Session) -> TrainingResult:
    atexit.register(gc.freeze)  # collecting torch's objects on the way out takes half a second
    setup, leads = job.local_setup(), session.ranks.leads
    solver, log = setup.solver, job.log if job.log and leads else lambda line: None
    if solver.asks_for_gpu and job.options.device != "cpu" and session.device.type == "cpu":
        session.listener(note(solver.path, None, "asks for a GPU, but none was found", "Training runs on the CPU."))
    is_small = _is_small(setup.train.first.graph)
    replicas = session.resolve("replicas", session.ranks.size)
    for name, checksum in job.fingerprint.details.items():
        session.resolve(name, checksum)  # which puts it into a new run's description
    # Two runs with one fingerprint can still differ: in max_iter under `poly`, or in what Python layers read.
    outputs = Outputs(f"{job.name} {session.resolve('run id', secrets.token_hex(4))}", job.options.overwrite)
    threads = 1 if is_small else session.threads
    task = SolverTask(setup, replicas, log, session.listener, outputs if leads else None, threads)
    task.evaluation_fingerprint = job.fingerprint.tests
    task.stop_signals = [number for number, effect in job.effects.items() if effect == "stop"]

    def take_signal(number: int) -> None:
        task.wants_snapshot |= job.effects[number] == "snapshot"

    others = [number for number in job.effects if number not in task.stop_signals]
    with handled(others, take_signal), kernel_threads(session.threads if is_small else 1), ExitStack() as stack:
        for network in setup.networks:
            stack.enter_context(network.writing(outputs, setup.input_files()))
        outcome = session.train(task, job.fingerprint.data, SolverGuard)
    session.report(outputs.take_findings())
    if outcome.signal or solver.message.snapshot_after_train or solver.snapshots_at(task.iteration):
        task.snapshot()
    log("Optimization stopped early." if outcome.signal else "Optimization Done.")
    speed = (task.iteration - task.schedule.first) / max(outcome.state.training_seconds, 1e-6)
    result = session.result(
        outcome, iterations=task.iteration, outputs=outcome.state.results, iterations_per_second=speed
    )
    return replace(result, output=task.written[1] if task.written else None)


def _is_small(graph: Graph) -> bool:
    """Then PyTorch's threads lose more in waiting for each other than they gain, above all on a busy machine."""
    costs = ((multiplications(graph, node, {}), known(graph.shapes[node.outputs[0]])) for node in graph.nodes)
    return sum(cost * shape[0] for cost, shape in costs if shape) <= _MOST_MULTIPLICATIONS_OF_A_SMALL_NET
