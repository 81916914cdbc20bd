"""The processes that train one model together. Rank 0, the leader, alone reads and writes the run folder."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.training.distributed.launch import RankInfo, peer_lost
from netwright.training.distributed.rendezvous import meet

Result = TypeVar("Result")

# A process that dies closes its connections, which shows at once. These are for a machine that falls silent.
_TO_CONNECT, _TO_PREPARE, TO_ANSWER = timedelta(minutes=2), timedelta(hours=12), timedelta(minutes=5)
_INTERFACE = "GLOO_SOCKET_IFNAME"


@dataclass(frozen=True)
class Ranks:
    """With one process, every exchange is a plain call. `is_retry` says that a launcher has started them again."""

    rank: int = 0
    size: int = 1
    is_retry: bool = False
    nccl: Any = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def expect_prompt_answers(self) -> None:
        """Once the data is prepared, which can take much longer on one machine than on another."""
        if self.size > 1:
            _set_patience(TO_ANSWER)

    def add_up(self, tensor: Tensor) -> Tensor:
        if self.size == 1:
            return tensor
        shared = tensor if self.nccl else tensor.cpu()
        with _exchange():
            if self.nccl:
                # NCCL would wait for a dead rank until its time is out; gloo notices.
                distributed.all_reduce(torch.zeros(1))
            distributed.all_reduce(shared, group=self.nccl)
        return shared.to(tensor.device)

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
def joined(rank_info: RankInfo, device: torch.device) -> Iterator[Ranks]:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if rank_info.size == 1:
        yield Ranks(is_retry=rank_info.is_retry)
        return
    try:
        store, met_before = meet(rank_info)
        with _on_loopback() if rank_info.store_file else nullcontext():
            distributed.init_process_group(
                "gloo", store=store, rank=rank_info.rank, world_size=rank_info.size, timeout=_TO_CONNECT
            )
    except (RuntimeError, ValueError, TimeoutError) as problem:
        if not rank_info.others_live():
            raise peer_lost() from None
        advice = "Check that all were started, and can reach each other. GLOO_SOCKET_IFNAME chooses the interface."
        raise failure(None, None, f"the processes could not meet: {str(problem).splitlines()[0]}", advice) from None
    try:
        _set_patience(_TO_PREPARE)
        ranks = Ranks(rank_info.rank, rank_info.size)
        gpus = ranks.gather(str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else None)
        # NCCL needs a GPU of its own for every rank. Otherwise gradients are added up on the CPUs.
        own_gpus = len(set(gpus) - {None}) == rank_info.size and distributed.is_nccl_available()
        nccl = distributed.new_group(backend="nccl", timeout=TO_ANSWER) if own_gpus else None
        yield replace(ranks, is_retry=any(ranks.gather(rank_info.is_retry or met_before)), nccl=nccl)
    finally:
        distributed.destroy_process_group()


@contextmanager
def _on_loopback() -> Iterator[None]:
    """For processes of one machine. Gloo would otherwise look up the host's name, and listen on its network."""
    if _INTERFACE in os.environ or sys.platform == "win32":
        yield
        return
    os.environ[_INTERFACE] = "lo" if sys.platform == "linux" else "lo0"
    try:
        yield
    finally:
        del os.environ[_INTERFACE]


def _set_patience(timeout: timedelta) -> None:
    assert distributed.group.WORLD is not None
    distributed.group.WORLD.set_timeout(timeout)


@contextmanager
def _exchange() -> Iterator[None]:
    try:
        yield
    except RuntimeError as problem:
        raise peer_lost() from problem
