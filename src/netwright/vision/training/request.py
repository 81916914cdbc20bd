"""What `caffe train` was asked for, and what makes two such requests the same run."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from google.protobuf import text_format

from netwright.formats.caffe.lowering import Lowered
from netwright.formats.caffe.paths import exists
from netwright.training import checkpoints, run_folder
from netwright.training.options import RunOptions
from netwright.training.state import RunState
from netwright.vision.evaluation import Log
from netwright.vision.plan import Plan, Start, make_plan

JOB = "caffe train"
Effect = Literal["stop", "snapshot", "none"]
# The solver's fields that decide the weights. The others may change while a run goes on.
_DECIDING = (
    "base_lr", "lr_policy", "gamma", "power", "stepsize", "stepvalue", "momentum", "momentum2", "rms_decay", "delta",
    "weight_decay", "regularization_type", "clip_gradients", "iter_size",
)  # fmt: skip


@dataclass
class Request:
    """`effects` says what each signal does. Other processes get neither the `plan` nor the `log`."""

    start: Start
    options: RunOptions
    effects: dict[int, Effect]
    plan: Plan | None
    log: Log | None
    settings: dict[str, Any] = field(init=False)
    data: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        plan = self.own_plan()
        self.settings = _settings(plan)
        names = ["training data", *(f"data of test net {index}" for index in range(len(plan.tests)))]
        self.data = dict(zip(names, plan.fingerprints, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"plan": None, "log": None}

    def own_plan(self) -> Plan:
        return self.plan or make_plan(self.start, surveys=False, seed=self.options.seed)

    def is_another_run(self) -> bool:
        """Than the one in the run folder."""
        folder: Path = self.options.run_dir
        if not (folder / run_folder.DESCRIPTION).exists():
            return False
        earlier = run_folder.read_description(folder)
        if earlier.get("job") != JOB:
            return False
        if (earlier["settings"], earlier["data"]) != (self.settings, self.data) or self.overshoots():
            return True
        # What a Python layer reads or does cannot be compared, so a finished run says nothing about this one.
        plan = self.own_plan()
        has_code = any(plan.train.python_layer(layer.definition) for layer in plan.train.first.layers)
        return bool(has_code and self._state and self._state.finished_budget == [plan.solver.message.max_iter])

    def overshoots(self) -> bool:
        """Whether the run in the run folder is already past the solver's `max_iter`."""
        plan, folder = self.own_plan(), self.options.run_dir
        most = max(plan.solver.message.max_iter - (plan.resumed.iteration if plan.resumed else 0), 0)
        # The names hold the steps, so a checkpoint is rarely read here as well as by the loop.
        paths = checkpoints.checkpoint_paths(folder) if exists(folder / run_folder.DESCRIPTION) else []
        seems_so = any(int(path.stem.rpartition("-")[2]) > most for path in paths)
        return bool(seems_so and self._state and self._state.step > most)

    @cached_property
    def _state(self) -> RunState | None:
        if not exists(self.options.run_dir / run_folder.DESCRIPTION):
            return None
        sound = filter(None, map(checkpoints.read, checkpoints.checkpoint_paths(self.options.run_dir)))
        return next((checkpoint.state for checkpoint in sound), None)


def _settings(plan: Plan) -> dict[str, Any]:
    own = plan.solver.message
    values = {name: getattr(own, name) for name in _DECIDING}
    shown = {name: f"{value:g}" if isinstance(value, float) else str(value) for name, value in values.items()}
    weights = hashlib.sha256()
    for array in (*plan.loaded.values(), *(plan.resumed.history if plan.resumed else ())):
        weights.update(array.tobytes())
    return {
        **{f"the solver's {name}": value for name, value in {"type": plan.solver.type, **shown}.items()},
        "the seed": plan.seed,
        "the first iteration": plan.resumed.iteration if plan.resumed else 0,
        "the checksum of the net": _checksum(plan.train.first),
        "the checksum of the first weights": weights.hexdigest()[:8] if plan.loaded else None,
    }


def _checksum(lowered: Lowered) -> str:
    text = "".join(text_format.MessageToString(layer.definition.message) for layer in lowered.layers)
    return hashlib.sha256(text.encode()).hexdigest()[:8]
