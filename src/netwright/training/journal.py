"""What the leader writes and tells while a run goes on: checkpoints, the best model, metrics and the report."""

import json
import math
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from netwright.diagnostics.findings import Finding, NetwrightError, warning
from netwright.files.atomic import require_writable, write_bytes
from netwright.files.outputs import ALWAYS_REPLACE, Outputs
from netwright.graph.model import Weights
from netwright.training import checkpoints
from netwright.training.checkpoints import Checkpoint
from netwright.training.report.html import render_report
from netwright.training.report.tensorboard import Board
from netwright.training.run import Job
from netwright.training.state import Listener, RunState
from netwright.training.task import Task

METRICS, REPORT = "metrics.jsonl", "report.html"
_MOST_EVENTS = 200
_FAILED_SAVES_ALLOWED = 3
# Weights, best weights and the optimiser's state come to about 6 times the weights; 3 such files may coexist.
_DISK_PER_WEIGHT_BYTE = 24


class Journal:
    """On the other ranks, `leads` is false and nothing is written."""

    def __init__(
        self, task: Task, job: Job, outputs: Outputs, settings: Mapping[str, Any], listener: Listener, leads: bool
    ) -> None:
        self.folder = job.options.run_dir
        self.model_file = job.model_file
        self.listener = listener
        self._task = task
        self._options = job.options
        self._outputs = outputs
        self._settings = settings
        self._leads = leads
        self._unwritten: list[str] = []
        self._saved_at = time.monotonic()
        self._written_best_step = -1
        self._failed_saves = 0
        self._board: Board | None = None

    def open(self) -> Checkpoint | None:
        size = sum(parameter.nbytes for parameter in self._task.module.parameters())
        checkpoint = checkpoints.load_newest(self.folder, self.listener)
        require_writable(self.folder / METRICS, size * _DISK_PER_WEIGHT_BYTE // (3 if checkpoint else 1))
        if self.model_file:
            self._outputs.claim([self.model_file], [], 2 * size)
        if self._options.tensorboard:
            self._board = Board(self.folder / "tensorboard", checkpoint.state.step + 1 if checkpoint else 0)
        return checkpoint

    def say(self, state: RunState, finding: Finding) -> None:
        self.remember(state, finding)
        self.listener(finding)

    def remember(self, state: RunState, finding: Finding) -> None:
        state.events = [*state.events[1 - _MOST_EVENTS :], (state.step, finding.severity, str(finding))]
        self._log(state, {"event": finding.severity, "message": str(finding)})

    def record(self, state: RunState, **values: float) -> None:
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        self._log(state, finite)
        for name, value in finite.items():
            state.plot(name, value)
            if self._board:
                self._board.add(name, value, state.step)

    def save_if_due(self, snapshot: Callable[[], Checkpoint], best: Weights) -> None:
        """A disk that is full for a moment does not end the run; one that stays full does, before much is at stake."""
        if time.monotonic() - self._saved_at < self._options.checkpoint_seconds or not self._leads:
            return
        try:
            self.save(snapshot(), best, "training")
            self._failed_saves = 0
        except NetwrightError as problem:
            self._failed_saves += 1
            if self._failed_saves > _FAILED_SAVES_ALLOWED:
                raise
            advice = "Earlier checkpoints are intact. Free some space: the run stops if this goes on."
            self.listener(warning(problem.findings[0].path, None, problem.findings[0].message, advice))

    def save(self, checkpoint: Checkpoint, best: Weights, status: str) -> None:
        if not self._leads:
            return
        state, self._saved_at = checkpoint.state, time.monotonic()
        self._append_metrics(state)
        if self._board:
            self._board.flush()
        checkpoints.save(self.folder, checkpoint)
        self.publish(state, best, status)

    def publish(self, state: RunState, best: Weights, status: str) -> None:
        """The files that follow from a checkpoint."""
        if not self._leads:
            return
        if state.best_step != self._written_best_step:
            self._task.write_model(best, self.folder / self._task.terms.model_name, ALWAYS_REPLACE)
            self._written_best_step = state.best_step
        page = render_report(self._task, state, status, self._settings)
        write_bytes(self.folder / REPORT, page.encode(errors="backslashreplace"))

    def write_output(self, best: Weights) -> None:
        if not (self._leads and self.model_file):
            return
        try:
            self._task.write_model(best, self.model_file, self._outputs)
        finally:
            for finding in self._outputs.take_findings():
                self.listener(finding)

    def _log(self, state: RunState, values: Mapping[str, object]) -> None:
        if self._leads:
            when = {"step": state.step, "samples": state.position, "seconds": round(state.seconds, 2)}
            self._unwritten.append(json.dumps(when | dict(values)) + "\n")

    def _append_metrics(self, state: RunState) -> None:
        # Cutting back to the checkpoint's mark drops a torn line, and the steps that a resumed run takes again.
        # If this fails, so will the checkpoint that follows, which says why.
        with suppress(OSError), (self.folder / METRICS).open("ab") as file:
            file.truncate(min(state.metrics_bytes, file.tell()))
            file.write("".join(self._unwritten).encode())
            file.flush()
            os.fsync(file.fileno())
            state.metrics_bytes, self._unwritten = os.fstat(file.fileno()).st_size, []
