"""The numbers of Kaldi's update."""

from dataclasses import dataclass

from netwright.diagnostics.findings import failure

KALDI_RATE = 0.008
_MOST = 1e6  # beyond it, the update's own factors overflow a float


@dataclass(frozen=True)
class Update:
    rate: float = KALDI_RATE
    momentum: float = 0.0
    l1: float = 0.0
    l2: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.momentum < 1:
            raise failure(None, None, f"--momentum is {self.momentum:g}", "Give at least 0, and less than 1.")
        for name, value in (("the learning rate", self.rate), ("--l1-penalty", self.l1), ("--l2-penalty", self.l2)):
            if not 0 <= value <= _MOST:
                raise failure(None, None, f"{name} is {value:g}", "Give a small number that is not negative.")
