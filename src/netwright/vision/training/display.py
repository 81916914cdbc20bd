"""What a solver logs, in Caffe's words."""

import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import SupportsFloat

from netwright.formats.caffe.lowering import Lowered
from netwright.vision.evaluation import BatchOutputs, Log, Numbers, OutputMeans, output_lines
from netwright.vision.solver_setup import SolverSetup


class Display:
    def __init__(self, setup: SolverSetup, log: Log) -> None:
        self._setup, self._settings, self._log = setup, setup.solver.message, log
        self._losses: deque[Sequence[SupportsFloat]] = deque(maxlen=self._settings.average_loss)
        self._last_shown = (0, time.monotonic())

    def begin(self, iteration: int) -> None:
        self._last_shown = (iteration, time.monotonic())
        self._log(f"Solving {self._setup.train.definition.message.name}")
        self._log(f"Learning Rate Policy: {self._settings.lr_policy}")

    def is_due(self, iteration: int) -> bool:
        return bool(self._settings.display) and not iteration % self._settings.display

    def forget_losses(self) -> None:
        self._losses.clear()

    def add(self, *losses: SupportsFloat) -> None:
        """Those of one iteration's passes. They are read only for a display, since reading waits for a GPU."""
        self._losses.append(losses)

    def show(self, iteration: int, outputs: Mapping[str, Numbers]) -> None:
        (before, then), self._last_shown = self._last_shown, (iteration, time.monotonic())
        seconds = max(self._last_shown[1] - then, 1e-6)
        speed = f"{(iteration - before) / seconds:g} iter/s, {seconds:g}s/{self._settings.display} iters"
        self._log(f"Iteration {iteration} ({speed}), loss = {self._smoothed():g}")
        self._outputs("Train", self._setup.train.first, outputs)
        self._log(f"Iteration {iteration}, lr = {self._setup.solver.rate(iteration):g}")

    def finish(self, iteration: int) -> None:
        if self.is_due(iteration) and self._losses:
            self._log(f"Iteration {iteration}, loss = {self._smoothed():g}")

    def announce_test(self, iteration: int, index: int) -> None:
        self._log(f"Iteration {iteration}, Testing net (#{index})")

    def show_test(self, index: int, batches: Iterable[BatchOutputs]) -> OutputMeans:
        tally = OutputMeans(self._setup.tests[index].network.first)
        for outputs, loss in batches:
            tally.add(outputs, loss)
        if self._settings.test_compute_loss:
            self._log(f"Test loss: {tally.loss:g}")
        self._outputs("Test", tally.lowered, tally.means)
        return tally

    def _outputs(self, phase: str, lowered: Lowered, outputs: Mapping[str, Numbers]) -> None:
        for number, line in enumerate(output_lines(lowered, outputs)):
            self._log(f"    {phase} net output #{number}: {line}")

    def _smoothed(self) -> float:
        means = [sum(map(float, losses)) / len(losses) for losses in self._losses]
        self._losses = deque(([mean] for mean in means), self._losses.maxlen)
        return sum(means) / len(means)
