"""Where this process sits in a run, and starting the others for `--processes`."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from netwright.diagnostics.findings import NetwrightError, failure

Result = TypeVar("Result")


@dataclass(frozen=True)
class Seat:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    meeting_place: str = "env://"
    is_retry: bool = False


def launcher_seat() -> Seat:
    """What torchrun, or anything else that sets its variables, says of this process."""
    if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
        return Seat()
    names = {"RANK": 0, "WORLD_SIZE": 1, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
    try:
        rank, size, local_rank, local_size = (int(os.environ.get(name, default)) for name, default in names.items())
    except ValueError:
        raise failure(None, None, f"one of {', '.join(names)} is not a number", "Correct or unset it.") from None
    return Seat(rank, size, local_rank, local_size, is_retry=os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0")


def launch(processes: int, lead: Callable[[Seat], Result], follow: Callable[[Seat], object]) -> Result:
    """Runs `lead` in this process, and `follow`, which must be picklable, in each further one."""
    seat = launcher_seat()
    if processes == 1:
        return lead(seat)
    if seat.size > 1:
        raise failure(None, None, "--processes cannot be used under torchrun", "Use torchrun's --nproc-per-node.")
    with tempfile.TemporaryDirectory(prefix="netwright-") as folder:
        place = Path(folder, "store").as_uri()
        seats = [Seat(rank, processes, rank, processes, place) for rank in range(processes)]
        context = multiprocessing.get_context("spawn")
        followers = [context.Process(target=_follow, args=(follow, seat), daemon=True) for seat in seats[1:]]
        for follower in followers:
            follower.start()
        try:
            return lead(seats[0])
        finally:
            for follower in followers:
                follower.kill()
                follower.join()


def _follow(follow: Callable[[Seat], object], seat: Seat) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to all; the leader decides
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(NetwrightError):  # the leader reports it
        follow(seat)


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
