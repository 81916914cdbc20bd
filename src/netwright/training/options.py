"""The options that every kind of training takes."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import NetwrightError, error, missing_extra
from netwright.diagnostics.flags import flag
from netwright.engines.devices import DEVICE_PATTERN

CHECKPOINT_SECONDS = 30.0
MAX_WORKERS = 1024
MAX_RATE = 1e30  # beyond it, an optimiser's own factors overflow a float


@dataclass(frozen=True)
class RunOptions:
    """`started` is the `time.monotonic()` from which `max_minutes` counts."""

    run_dir: Path
    restart: bool = False
    overwrite: bool = False
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    processes: int = 1
    threads: int | None = None
    device: str = "auto"
    seed: int = 0
    learning_rate: float | None = None
    epochs: float | None = None
    max_minutes: float | None = None
    tensorboard: bool = False
    started: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, keywords: Mapping[str, Any], default_run_dir: Path) -> "RunOptions":
        """From the keyword arguments of a `train` function."""
        return cls(**{**keywords, "run_dir": Path(keywords.get("run_dir") or default_run_dir)})

    def __post_init__(self) -> None:
        wrong = [
            (name, "a number above 0")
            for name in ("learning_rate", "epochs", "max_minutes")
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf
        ]
        wrong += [
            (name, f"a number from 1 to {MAX_WORKERS}")
            for name in ("processes", "threads")
            if (value := getattr(self, name)) is not None and not 1 <= value <= MAX_WORKERS
        ]
        wrong += [(name, "0 or more") for name in ("seed", "checkpoint_seconds") if not getattr(self, name) >= 0]
        if MAX_RATE < (self.learning_rate or 0) < math.inf:
            wrong.append(("learning_rate", "a far lower rate, or none"))
        if not re.fullmatch(DEVICE_PATTERN, self.device):
            wrong.append(("device", "auto, cpu, cuda or cuda:N"))
        if self.tensorboard and not find_spec("tensorboard"):
            raise missing_extra("tensorboard", "--tensorboard")
        refuse_options(self, wrong)


def refuse_options(options: object, wrong: Sequence[tuple[str, str]]) -> None:
    """`wrong` has the name of each bad field of `options`, and what to give instead."""
    if wrong:
        raise NetwrightError(
            *(error(None, None, f"{flag(name)} is {getattr(options, name)}", f"Give {what}.") for name, what in wrong)
        )


def run_dir_beside(folder: Path) -> Path:
    """For a model that is a folder, which may be named as `.` or `..`."""
    return Path(f"{folder if folder.name.strip('.') else folder.resolve()}.run")
