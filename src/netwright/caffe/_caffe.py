"""The names of pycaffe's compiled module, which scripts use for type checks and for the log."""

import os
import time

from netwright.caffe.mode import log, set_device, set_mode_cpu, set_mode_gpu, set_random_seed
from netwright.caffe.net import Net
from netwright.caffe.solver import Solver, get_solver
from netwright.formats.caffe.buffers import Blob
from netwright.formats.caffe.buffers import BlobList as BlobVec
from netwright.formats.caffe.layer import layer_type_list
from netwright.formats.caffe.layers.python import PythonLayer as Layer

__all__ = [
    "Blob", "BlobVec", "Layer", "Net", "Solver", "Timer", "get_solver", "has_nccl", "init_log", "layer_type_list",
    "log", "set_device", "set_mode_cpu", "set_mode_gpu", "set_random_seed", "solver_count", "solver_rank",
]  # fmt: skip


def init_log(level: int | None = None, to_stderr: bool = True) -> None:
    """Lines below the `level` are left out. The log always goes to stderr."""
    if level is not None:
        os.environ["GLOG_minloglevel"] = str(level)  # noqa: SIM112


def has_nccl() -> bool:
    return False


def solver_count() -> int:
    return 1


def solver_rank() -> int:
    return 0


class Timer:
    def __init__(self) -> None:
        self._started: float | None = None
        self._seconds = 0.0

    def start(self) -> None:
        if self._started is None:
            self._started = time.perf_counter()

    def stop(self) -> None:
        if self._started is not None:
            self._seconds = time.perf_counter() - self._started
            self._started = None

    @property
    def ms(self) -> float:
        """Reading it stops the timer."""
        self.stop()
        return self._seconds * 1000
