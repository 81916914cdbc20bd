"""What pycaffe keeps for the whole process: the device, the seed and the log."""

import random
import secrets
import sys
from dataclasses import dataclass, field
from itertools import chain

from netwright.diagnostics.findings import Finding, warning
from netwright.formats.caffe.users_code import UsersCode
from netwright.vision.glog import log_lines

SCRIPTS_CODE = UsersCode(trusts_imported=True)


@dataclass
class Mode:
    uses_gpu: bool = False
    index: int = 0
    seed: int = field(default_factory=lambda: secrets.randbits(63))

    def next_seed(self) -> int:
        """As in Caffe, no two nets begin alike, and nothing repeats unless a seed was set."""
        seed, self.seed = self.seed, random.Random(self.seed).getrandbits(63)
        return seed

    @property
    def device(self) -> str:
        return f"cuda:{self.index}" if self.uses_gpu else "cpu"


MODE = Mode()


def set_mode_cpu() -> None:
    MODE.uses_gpu = False


def set_mode_gpu() -> None:
    """Without a GPU, it warns and stays on the CPU."""
    import torch

    MODE.uses_gpu = torch.cuda.is_available()
    if not MODE.uses_gpu:
        log(warning(None, None, "set_mode_gpu found no GPU", "The CPU is used."))


def set_device(index: int) -> None:
    MODE.index = int(index)


def set_random_seed(seed: int) -> None:
    """For the fillers, the data and dropout of the nets that are made from now on."""
    MODE.seed = int(seed) % 2**63


def log(*events: str | Finding) -> None:
    for line in chain(*map(log_lines, events)):
        print(line, file=sys.stderr)
