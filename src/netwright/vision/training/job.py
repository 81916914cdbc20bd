"""`netwright caffe train`: what was asked for, and what makes two such jobs the same run."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, failure
from netwright.files.outputs import refuse_inputs
from netwright.files.reading import as_paths
from netwright.formats.caffe.paths import exists
from netwright.formats.caffe.solver import read_solver
from netwright.formats.caffe.users_code import UsersCode
from netwright.training import checkpoints, run_folder
from netwright.training.options import RunOptions, refuse_options
from netwright.training.run import Job, TrainingResult, run
from netwright.training.state import Listener, RunState
from netwright.vision.evaluation import Log
from netwright.vision.solver_setup import SolverSetup, Start, set_up_solver, unfilled_inputs
from netwright.vision.training.fingerprint import Fingerprint
from netwright.vision.training.snapshots import BEST_MODEL, claim_snapshots

if TYPE_CHECKING:
    from netwright.training.session import Session

Effect = Literal["stop", "snapshot", "none"]
_IN_THE_SOLVER = ("learning_rate", "epochs", "max_minutes")


def train(
    solver: Pathish,
    *,
    weights: Pathish | Sequence[Pathish] = (),
    snapshot: Pathish | None = None,
    stages: Sequence[str] = (),
    level: int | None = None,
    allow_python_layers: bool = False,
    plugins: Sequence[str] = (),
    listener: Listener | None = None,
    log: Log | None = None,
    **run_options: Any,
) -> TrainingResult:
    """Trains as the solver's prototxt says, or continues its run.

    `log` takes Caffe's log lines, and `run_options` are the fields of `RunOptions`.
    """
    code = UsersCode(allow_python_layers, tuple(plugins))
    state = Path(snapshot) if snapshot else None
    start = Start(Path(solver), tuple(as_paths(weights)), state, tuple(stages), level, code)
    options = RunOptions.of(run_options, default_run_dir(start))
    refuse_options(options, [(name, "it in the solver") for name in _IN_THE_SOLVER if getattr(options, name)])
    return solve(start, options, listener, log, replaces_other_run=bool(snapshot))


def default_run_dir(start: Start) -> Path:
    return Path(f"{read_solver(start.solver)[0].prefix}.run")


def solve(
    start: Start,
    options: RunOptions,
    listener: Listener | None,
    log: Log | None,
    replaces_other_run: bool,
    on_interrupt: Effect = "stop",
    on_hangup: Effect = "snapshot",
) -> TrainingResult:
    """With `replaces_other_run`, a run with other settings or data is set aside, where otherwise it is an error."""
    if start.weights and start.snapshot:
        raise failure(None, None, "--weights and --snapshot exclude each other", "Fine-tune or resume, but not both.")
    setup = set_up_solver(start, threads=options.threads, seed=options.seed)
    if faults := unfilled_inputs(setup):
        raise NetwrightError(*setup.findings, *faults)
    effects: dict[int, Effect] = {signal.SIGINT: on_interrupt, signal.SIGTERM: "stop"}
    if hasattr(signal, "SIGHUP"):
        effects[signal.SIGHUP] = on_hangup
    if options.device == "auto":
        options = replace(options, device=setup.solver.device)
    job = SolverJob(
        output=setup.solver.snapshot_paths(setup.solver.message.max_iter)[0],
        options=options,
        start=start,
        effects=effects,
        fingerprint=Fingerprint.of(setup),
        setup=setup,
        log=log,
    )
    if replaces_other_run and job.is_another_run():
        job = replace(job, options=replace(options, restart=True))
    return run(job, listener)


@dataclass(frozen=True)
class SolverJob(Job):
    """`effects` says what each signal does. Other processes get neither the `setup` nor the `log`."""

    name = "caffe train"

    start: Start
    effects: dict[int, Effect]
    fingerprint: Fingerprint
    setup: SolverSetup | None
    log: Log | None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"setup": None, "log": None}

    @property
    def model_file(self) -> None:
        """The results are the solver's snapshots."""

    def local_setup(self) -> SolverSetup:
        return self.setup or set_up_solver(self.start, reads_data=False, seed=self.options.seed)

    def settings(self) -> dict[str, Any]:
        return self.fingerprint.settings

    def check(self) -> list[Finding]:
        setup = self.local_setup()
        if not self.options.restart and self.overshoots():
            message = f"holds a run that is already past the max_iter of {setup.solver.message.max_iter:,}"
            raise failure(self.options.run_dir, None, message, "Raise max_iter, or add --restart to begin anew.")
        earlier = None if self.options.restart else self._earlier_description()
        if earlier and (changed := self.fingerprint.changed_details(earlier)):
            advice = "Undo the change to continue it, or add --restart to set it aside and begin anew."
            raise failure(self.options.run_dir, None, f"holds another run: {changed[0]} has changed", advice)
        claim_snapshots(setup)
        refuse_inputs([self.options.run_dir / BEST_MODEL], setup.input_files())
        return setup.findings

    def train(self, session: "Session") -> TrainingResult:
        from netwright.vision.training import trainer

        return trainer.train(self, session)

    def is_another_run(self) -> bool:
        """Than the one in the run folder."""
        if not (earlier := self._earlier_description()):
            return False
        if not self.fingerprint.has_same_training(earlier) or self.overshoots():
            return True
        # What a Python layer reads or does cannot be compared, so a finished run says nothing about this one.
        setup = self.local_setup()
        has_code = any(setup.train.python_layer(layer.definition) for layer in setup.train.first.layers)
        return bool(has_code and self._state and self._state.finished_budget == [setup.solver.message.max_iter])

    def overshoots(self) -> bool:
        """Whether the run in the run folder is already past the solver's `max_iter`."""
        setup, folder = self.local_setup(), self.options.run_dir
        most = max(setup.solver.message.max_iter - setup.first_iteration, 0)
        # The names hold the steps, so a checkpoint is rarely read here as well as by the loop.
        paths = checkpoints.checkpoint_paths(folder) if exists(folder / run_folder.DESCRIPTION) else []
        seems_so = any(int(path.stem.rpartition("-")[2]) > most for path in paths)
        return bool(seems_so and self._state and self._state.step > most)

    def _earlier_description(self) -> dict[str, Any] | None:
        if not exists(self.options.run_dir / run_folder.DESCRIPTION):
            return None
        description = run_folder.read_description(self.options.run_dir)
        return description if description.get("job") == self.name else None

    @cached_property
    def _state(self) -> RunState | None:
        sound = filter(None, map(checkpoints.read, checkpoints.checkpoint_paths(self.options.run_dir)))
        return next((checkpoint.state for checkpoint in sound), None)
