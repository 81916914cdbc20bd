"""Choosing where PyTorch computes."""

import os

import torch

from netwright.diagnostics.findings import failure

_CACHED_OPERATORS, _CACHED_FOR_DEEP_NETS = "16", "256"


def limit_operator_caches(is_deep: bool = False) -> None:
    """oneDNN keeps code and buffers for a thousand shapes, which takes gigabytes when no two batches are alike."""
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, _CACHED_FOR_DEEP_NETS if is_deep else _CACHED_OPERATORS)


def select_device(name: str, local_rank: int = 0) -> torch.device:
    """`name` is auto, cpu, cuda or cuda:N. Without N, the processes of one machine take its GPUs in turn."""
    # A GPU is counted even when its driver is too old to use it.
    count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name == "cpu" or (name == "auto" and not count):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or local_rank % max(count, 1))
    if index >= count:
        found = f"only {count}" if count else "none"
        advice = "Use --device cpu, or check the driver and that this is a CUDA build of PyTorch."
        raise failure(None, None, f"--device {name} names a GPU, but PyTorch finds {found}", advice)
    return torch.device("cuda", index)
