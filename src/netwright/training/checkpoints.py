"""Checkpoints: safetensors files with the run's state in their header, and a checksum over both."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from netwright.diagnostics.findings import Finding, failure, warning
from netwright.diagnostics.flags import flag
from netwright.files.atomic import write_bytes
from netwright.training.state import RunState

KEPT = 2
Tensors = dict[str, NDArray[np.generic]]


@dataclass(frozen=True)
class Checkpoint:
    """Tensor names are `model/NAME`, `best/NAME` and `optimiser/PARAMETER/KEY`."""

    state: RunState
    tensors: Tensors

    def section(self, prefix: str) -> Tensors:
        return {
            name.partition("/")[2]: values for name, values in self.tensors.items() if name.startswith(f"{prefix}/")
        }


def checkpoint_paths(folder: Path) -> list[Path]:
    """Newest first."""
    numbered = [(re.fullmatch(r"checkpoint-(\d+)\.safetensors", path.name), path) for path in folder.iterdir()]
    return [path for _, path in sorted(((int(match[1]), path) for match, path in numbered if match), reverse=True)]


def save(folder: Path, checkpoint: Checkpoint) -> None:
    state = checkpoint.state.to_json()
    data = safetensors.numpy.save(checkpoint.tensors, {"state": state, "sha256": _checksum(state, checkpoint.tensors)})
    write_bytes(folder / f"checkpoint-{checkpoint.state.step:09}.safetensors", data)
    for old in checkpoint_paths(folder)[KEPT:]:
        with suppress(OSError):  # it only takes up space
            old.unlink()


def read(path: Path) -> Checkpoint | None:
    """None if it is damaged."""
    try:
        data = path.read_bytes()
        tensors = safetensors.numpy.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        if header["sha256"] == _checksum(header["state"], tensors):
            return Checkpoint(RunState.from_json(header["state"]), tensors)
    except (SafetensorError, OSError, KeyError, ValueError, TypeError):
        pass
    return None


def load_newest(folder: Path, say: Callable[[Finding], None]) -> Checkpoint | None:
    """Damaged checkpoints that are passed over get the ending .damaged, so that they push no good one out."""
    paths = checkpoint_paths(folder)
    for index, path in enumerate(paths):
        if checkpoint := read(path):
            for damaged in paths[:index]:
                damaged.replace(damaged.with_suffix(".damaged"))
                advice = f"Training continues from {path.name}. If this happens again, check the disk."
                say(warning(damaged, None, "this checkpoint is damaged", advice))
            return checkpoint
    if paths:
        advice = f"Put back a copy of one, or add --restart. The model in the folder can be given to {flag('from')}."
        raise failure(folder, None, "every checkpoint in this run folder is damaged", advice)
    return None


def _checksum(state: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(state.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].shape}{tensors[name].dtype}".encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
