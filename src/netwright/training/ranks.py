"""The processes that train one model together. Rank 0, the leader, alone reads and writes the run folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from netwright.diagnostics.findings import NetwrightError, error, failure
from netwright.training.launch import Seat

Result = TypeVar("Result")


class PeerLost(NetwrightError):
    pass


@dataclass(frozen=True)
class Ranks:
    """With one process, every exchange is a plain call."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def add_up(self, tensor: Tensor) -> None:
        if self.size > 1:
            with _exchange():
                distributed.all_reduce(tensor)

    def gather(self, value: Result) -> list[Result]:
        values = [value] * self.size
        if self.size > 1:
            with _exchange():
                distributed.all_gather_object(values, value)
        return values

    def from_leader(self, action: Callable[[], Result]) -> Result:
        """Runs `action` on the leader. Every rank gets its result, or its error."""
        if self.size == 1:
            return action()
        outcome: list[Any] = [None, None]
        if self.leads:
            try:
                outcome[0] = action()
            except NetwrightError as problem:
                outcome[1] = problem
        with _exchange():
            distributed.broadcast_object_list(outcome)
        if outcome[1]:
            raise outcome[1]
        return outcome[0]


@contextmanager
def joined(seat: Seat, device: torch.device) -> Iterator[Ranks]:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if seat.size == 1:
        yield Ranks()
        return
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
    try:
        store, _, _ = next(distributed.rendezvous(seat.meeting_place, seat.rank, seat.size))  # type: ignore[attr-defined]
        # torchrun's store outlives a restart, with the addresses of the processes that died still in it.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        store = distributed.PrefixStore(f"attempt{attempt}", store)  # type: ignore[attr-defined]
        distributed.init_process_group(backend, store=store, rank=seat.rank, world_size=seat.size)
    except (RuntimeError, ValueError) as problem:
        advice = "Check that all were started, and can reach each other. GLOO_SOCKET_IFNAME chooses the interface."
        raise failure(None, None, f"the processes could not meet: {str(problem).splitlines()[0]}", advice) from None
    try:
        yield Ranks(seat.rank, seat.size)
    finally:
        distributed.destroy_process_group()


@contextmanager
def _exchange() -> Iterator[None]:
    try:
        yield
    except RuntimeError as problem:
        advice = "Run the same command again; it continues from the last checkpoint."
        raise PeerLost(error(None, None, "another process of this run ended or cannot be reached", advice)) from problem
