"""lstmtraining's log and its checkpoint files, which follow from each line's errors."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import NetwrightError
from netwright.formats.tesseract.checkpoint import RECENT_LINES, Counters

LINES_PER_LOG_LINE = 100
_FIRST_SAVED_BEST, _NEXT_SAVED_BEST = 75.0, 31 / 32
_SECOND_STAGE_BELOW = 10.0
# The run folder has the run's state. This file is for other tools, and is several times as large.
_SECONDS_BETWEEN_CHECKPOINTS = 10


@dataclass
class Marks:
    """Training BCER, in percent. `evaluation` waits for the next line of the log."""

    best: float = 100.0
    saved_best: float = _FIRST_SAVED_BEST
    logged: int = -1
    evaluation: str = ""


def is_imperfect(errors: list[float]) -> bool:
    """Stock goes by delta alone. Here an untrained network's targets are too diffuse for that."""
    return errors[1] > 0 or errors[3] > 0


def last_line(best: float) -> str:
    return f"Finished! Selected model with minimal training error rate (BCER) = {best:g}"


class History:
    """`save` writes the latest weights to a file, and is told whether that is the one to continue from."""

    def __init__(
        self, prefix: str, counters: Counters, save: Callable[[Path, bool], None], log: Callable[[str], None]
    ) -> None:
        self.counters, self.marks = counters, Marks()
        self._prefix, self._save, self._log = prefix, save, log
        self._saved_at = -math.inf

    def keep_in(self, results: dict[str, Any]) -> None:
        """Takes up what an earlier process left in the run's results. From now on they hold this history."""
        if results:
            self.counters, self.marks = Counters(**results["counters"]), Marks(**results["marks"])
        results.update(counters=vars(self.counters), marks=vars(self.marks))

    def add(self, errors: list[float] | None, is_last: bool) -> None:
        """A line's rms, delta, word and character errors; None if it was skipped."""
        counters = self.counters
        counters.trained += 1
        if errors:
            counters.imperfect += is_imperfect(errors)
            counters.recent.append(errors)
            del counters.recent[:-RECENT_LINES]
        if counters.trained % LINES_PER_LOG_LINE == 0 and not is_last:
            self._report()

    def evaluated(self, result: str) -> None:
        self.marks.evaluation = f"At iteration {self.counters.imperfect}, stage {self.counters.stage}, {result}"

    def finish(self) -> None:
        if self.marks.logged < self.counters.trained or self.marks.evaluation:
            self._report(is_last=True)
        self._log(last_line(self.marks.best))

    def _report(self, is_last: bool = False) -> None:
        """tesstrain's plots need the evaluation in this line, straight after a digit."""
        counters, marks = self.counters, self.marks
        rms, delta, words, characters = counters.percentages()
        is_best = characters < marks.best
        line = (
            f"At iteration {counters.imperfect}/{counters.trained}/{counters.trained}, Mean rms={rms:f}%, "
            f"delta={delta:f}%, BCER train={characters:f}%, BWER train={words:f}%, skip ratio=0.000000%,  "
            f"New {'best' if is_best else 'worst'} BCER = {characters:f}{marks.evaluation}"
        )
        marks.best, marks.logged, marks.evaluation = min(marks.best, characters), counters.trained, ""
        if marks.best < _SECOND_STAGE_BELOW and not counters.stage:
            counters.stage, line = 1, f"{line} Transitioned to stage 1"
        if is_best and characters < marks.saved_best * _NEXT_SAVED_BEST:
            path = f"{self._prefix}_{characters:f}_{counters.imperfect}_{counters.trained}.checkpoint"
            written = self._written(Path(path), False)
            marks.saved_best = characters if written else marks.saved_best
            line += f" {'wrote' if written else 'failed to write'} best model:{path}"
        if is_last:  # the loop has just written it
            line += " wrote checkpoint."
        elif time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_CHECKPOINTS:
            self._saved_at, written = time.monotonic(), self._written(Path(f"{self._prefix}_checkpoint"), True)
            line += f" {'wrote' if written else 'failed to write'} checkpoint."
        self._log(line)

    def _written(self, path: Path, is_current: bool) -> bool:
        """If the disk stays full, the loop says so and stops."""
        try:
            self._save(path, is_current)
        except NetwrightError:
            return False
        return True
