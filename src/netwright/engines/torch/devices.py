"""Choosing where PyTorch computes."""

import os
import subprocess
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cache

import torch

from netwright.diagnostics.findings import Finding, failure, note, warning

_CACHED_OPERATORS, _CACHED_FOR_DEEP_NETS = "16", "256"
_PASSING_PROBLEMS = ("out of memory", "alloc_failed", "busy or unavailable")
_SECONDS_BETWEEN_TRIES, _SECONDS_FOR_NVIDIA_SMI = 5, 20
_REMEDY = "Free the GPU if it is full or busy, and otherwise install a build of PyTorch that fits it and its driver."
Say = Callable[[Finding], None]


def limit_operator_caches(is_deep: bool = False) -> None:
    """oneDNN keeps code and buffers for a thousand shapes, which takes gigabytes when no two batches are alike."""
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, _CACHED_FOR_DEEP_NETS if is_deep else _CACHED_OPERATORS)


def gpu_count() -> int:
    # A GPU is counted even when its driver is too old to use it.
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


@cache
def gpu_problem(index: int) -> str | None:
    """Why a small kernel fails there. PyTorch also lists a card that is full, taken, or too old for its build."""
    try:
        ones = torch.ones(8, 8, device=torch.device("cuda", index))
        (ones @ ones).sum().item()
    except Exception as problem:  # the driver, cuBLAS and PyTorch's own start each raise another kind
        return str(problem).strip().partition("\n")[0] or type(problem).__name__
    return None


def _warn(finding: Finding) -> None:
    warnings.warn(f"{finding}. {finding.advice}", stacklevel=2)


def select_device(name: str, local_rank: int = 0, say: Say = _warn) -> torch.device:
    """`name` is auto, cpu, cuda or cuda:N. Without N, the processes of one machine take its GPUs in turn."""
    count = 0 if name == "cpu" else gpu_count()
    if name == "cpu" or (name == "auto" and not count):
        return torch.device("cpu")
    number = name.partition(":")[2]
    if int(number or 0) >= count:
        found = f"only {count}" if count else "none"
        advice = "Use --device cpu, or check the driver and that this is a CUDA build of PyTorch."
        raise failure(None, None, f"--device {name} names a GPU, but PyTorch finds {found}", advice)
    indices = [int(number)] if number else _in_turn(local_rank, count)
    if device := _first_usable(indices):
        return device
    if name != "auto":
        raise failure(None, None, _problems(indices), f"{_REMEDY} Or use --device cpu.")
    return _cpu_instead(indices, say)


def select_free_gpu(waits: bool, say: Say) -> torch.device:
    """For one of many separate jobs on a machine: the GPU with the most free memory, or else the CPU.

    If it `waits`, it does so while a GPU is full or busy, and never takes the CPU in place of one.
    """
    if not (count := gpu_count()):
        return torch.device("cpu")
    indices, has_spoken = _by_free_memory(count), False
    while not (device := _first_usable(indices)):
        if not waits:
            return _cpu_instead(indices, say)
        if not any(words in _problems(indices).lower() for words in _PASSING_PROBLEMS):
            raise failure(None, None, _problems(indices), f"{_REMEDY} Or give --use-gpu=no.")
        if not has_spoken:
            say(note(None, None, f"waiting for a GPU: {_problems(indices)}", "--use-gpu=optional would take the CPU."))
            has_spoken = True
        time.sleep(_SECONDS_BETWEEN_TRIES)
        gpu_problem.cache_clear()
    torch.cuda.set_device(device)
    return device


def _in_turn(first: int, count: int) -> list[int]:
    return [(first + step) % count for step in range(count)]


def _first_usable(indices: Sequence[int]) -> torch.device | None:
    return next((torch.device("cuda", index) for index in indices if not gpu_problem(index)), None)


def _problems(indices: Sequence[int]) -> str:
    return "; ".join(f"cuda:{index} cannot be used ({gpu_problem(index)})" for index in sorted(indices))


def _cpu_instead(indices: Sequence[int], say: Say) -> torch.device:
    say(warning(None, None, f"running on the CPU, because {_problems(indices)}", _REMEDY))
    return torch.device("cpu")


def _by_free_memory(count: int) -> list[int]:
    """Jobs that start together see the same figures, so their process ids spread them over GPUs that are level."""
    indices = _in_turn(os.getpid(), count)
    if count == 1:
        return indices
    # To ask PyTorch would open every GPU, which takes memory on each, and all of them in exclusive mode.
    query = ["nvidia-smi", "--query-gpu=uuid,memory.free", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, check=True, timeout=_SECONDS_FOR_NVIDIA_SMI)
        rows = (line.removeprefix("GPU-").split(",") for line in listing.stdout.splitlines())
        gigabytes = {uuid: int(megabytes) // 1024 for uuid, megabytes in rows}
        return sorted(indices, key=lambda index: -gigabytes[str(torch.cuda.get_device_properties(index).uuid)])
    except (OSError, subprocess.SubprocessError, RuntimeError, ValueError, KeyError):
        return indices
