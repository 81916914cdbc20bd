"""Everything about a run that is not a tensor. It is the same on every rank, and each checkpoint holds it as JSON."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from netwright.diagnostics.findings import Finding

_MOST_POINTS = 600


@dataclass
class GuardState:
    """`cause` is the last thing that went wrong. `sound_sample` is one from the last step that was taken."""

    skipped_steps: int = 0
    returns: int = 0
    bad_streak: int = 0
    smooth_loss: float | None = None
    lowest_loss: float | None = None
    strikes: dict[str, int] = field(default_factory=dict)
    set_aside: list[int] = field(default_factory=list)
    without_gradient: list[str] | None = None
    warned_of_stall: bool = False
    evaluated_badly: bool = False
    cause: str = ""
    sound_sample: int | None = None

    @property
    def never_stepped(self) -> bool:
        return self.sound_sample is None and self.skipped_steps > 0


@dataclass
class RunState:
    """`position` counts the samples taken from the stream. All randomness derives from it and the seed.

    `fresh_step` is when the rate last began to warm up; `progress_step` when the score last gained much.
    `rate_factor` is the guard's, and `rate_cuts` counts those of a schedule that follows the held-out loss.
    `results` are the job's own, for a finished run to report again. They and `best` come from the evaluation that
    has the `evaluation_fingerprint`.
    """

    step: int = 0
    position: int = 0
    seconds: float = 0.0
    training_seconds: float = 0.0
    evaluation_seconds: float = 0.0
    rate_factor: float = 1.0
    rate_cuts: int = 0
    fresh_step: int = 0
    evaluated_step: int = -1
    best_step: int = 0
    best: tuple[float, float] | None = None
    best_is_usable: bool = False
    best_details: str = ""
    progress_step: int = 0
    progress_mark: tuple[float, float] | None = None
    stalled_step: int | None = None
    finished_budget: list[float | None] | None = None
    metrics_bytes: int = 0
    results: dict[str, Any] = field(default_factory=dict)
    evaluation_fingerprint: str = ""
    guard: GuardState = field(default_factory=GuardState)
    curves: dict[str, list[list[float]]] = field(default_factory=dict)
    events: list[tuple[int, str, str]] = field(default_factory=list)

    @property
    def samples_per_second(self) -> float:
        return self.position / max(self.training_seconds, 1e-6)

    def plot(self, curve: str, value: float) -> None:
        """Adds a point. Older ones are thinned out evenly, so that a run of any length keeps a few hundred."""
        points = self.curves.setdefault(curve, [])
        points.append([self.position, value])
        if len(points) > _MOST_POINTS:
            spread = {int(point[0] * _MOST_POINTS / 2 / max(self.position, 1)): point for point in points}
            points[:] = spread.values()

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "RunState":
        fields = json.loads(text)
        pairs = {name: tuple(fields[name]) for name in ("best", "progress_mark") if fields[name]}
        return cls(**{**fields, **pairs, "guard": GuardState(**fields["guard"])})


@dataclass(frozen=True)
class Progress:
    """`fraction` and `seconds_left` are None while the end is open. `score` is the best on held-out data so far."""

    step: int
    samples: int
    samples_per_second: float
    seconds: float
    fraction: float | None
    seconds_left: float | None
    loss: float | None
    score: float | None


Listener = Callable[[Finding | Progress], None]
