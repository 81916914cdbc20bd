"""How the processes of one attempt find each other.

torchrun's store outlives a restart, with the addresses of dead processes still in it, and its count of restarts can
differ from node to node. So the leader makes up a name for the attempt, and each follower takes a name only once the
leader has answered the follower's own new token under it. The waiting is done here, where signals are heard.
"""

import os
import secrets
import time
from collections.abc import Callable
from typing import Any

from torch import distributed

from netwright.training.distributed.launch import RankInfo, peer_lost

MINUTES_TO_MEET = 15
_SECONDS_BETWEEN_LOOKS = 0.05
_ATTEMPT = "netwright/attempt"


def meet(rank_info: RankInfo) -> tuple[Any, bool]:
    """A store that only this attempt uses, and, on the leader, whether there was an attempt before."""
    store: Any
    if rank_info.store_file:
        store = distributed.FileStore(os.fsencode(rank_info.store_file), rank_info.size)  # type: ignore[attr-defined, arg-type]
    else:
        store, _, _ = next(distributed.rendezvous("env://", rank_info.rank, rank_info.size))  # type: ignore[attr-defined]
    met_before = rank_info.rank == 0 and store.check([_ATTEMPT])
    attempt = _follow(store, rank_info) if rank_info.rank else _lead(store, rank_info)
    return distributed.PrefixStore(f"{attempt}/group", store), met_before  # type: ignore[attr-defined]


def _lead(store: Any, rank_info: RankInfo) -> str:
    attempt = secrets.token_hex(8)
    store.set(_ATTEMPT, attempt)
    places = [f"{attempt}/{rank}" for rank in range(1, rank_info.size)]
    _wait(lambda: store.check(places), rank_info)
    for place in places:
        store.set(f"{attempt}/{store.get(place).decode()}", "welcome")
    return attempt


def _follow(store: Any, rank_info: RankInfo) -> str:
    token, attempt = secrets.token_hex(8), ""

    def is_welcome() -> bool:
        nonlocal attempt
        if store.check([_ATTEMPT]) and (newest := store.get(_ATTEMPT).decode()) != attempt:
            attempt = newest
            store.set(f"{attempt}/{rank_info.rank}", token)
        return store.check([f"{attempt}/{token}"])

    _wait(is_welcome, rank_info)
    return attempt


def _wait(condition: Callable[[], bool], rank_info: RankInfo) -> None:
    deadline = time.monotonic() + 60 * MINUTES_TO_MEET
    while not condition():
        if not rank_info.others_live():
            raise peer_lost()
        if time.monotonic() > deadline:
            raise TimeoutError(f"not all {rank_info.size} came within {MINUTES_TO_MEET} minutes")
        time.sleep(_SECONDS_BETWEEN_LOOKS)
