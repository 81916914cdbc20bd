"""Which rank this process has, and starting the others for `--processes`."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from netwright.diagnostics.findings import Finding, NetwrightError, error, failure
from netwright.files.atomic import unwritable
from netwright.lazy import first_import_of
from netwright.training.signals import postponed

Result = TypeVar("Result")

# Not multiprocessing, whose children run the caller's script again and share the terminal's signals.
_FOLLOWER = (
    "import sys; sys.path[:] = sys.argv[4:]; "
    "from netwright.training.distributed.launch import follow; follow(*sys.argv[1:4])"
)
_SECONDS_FOR_LAST_WORDS = 3
_STORE = "store"


class PeerLost(NetwrightError):
    pass


def peer_lost() -> PeerLost:
    advice = "Run the same command again; it continues from the last checkpoint."
    return PeerLost(error(None, None, "another process of this run ended or cannot be reached", advice))


@dataclass(frozen=True)
class RankInfo:
    """The processes meet in `store_file`, or else where torchrun's variables say.

    `others_live` is for the time before they have met; after it, a death closes their connections.
    """

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    store_file: Path | None = None
    is_retry: bool = False
    others_live: Callable[[], bool] = lambda: True


def rank_from_environment() -> RankInfo:
    """What torchrun, or anything else that sets its variables, says of this process."""
    if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
        return RankInfo()
    names = {"RANK": 0, "WORLD_SIZE": 1, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
    try:
        rank, size, local_rank, local_size = (int(os.environ.get(name, default)) for name, default in names.items())
    except ValueError:
        raise failure(None, None, f"one of {', '.join(names)} is not a number", "Correct or unset it.") from None
    if not (0 <= rank < size and local_rank >= 0 and local_size >= 1):
        raise failure(None, None, f"{', '.join(names)} do not fit together", "Correct or unset them.")
    return RankInfo(
        rank, size, local_rank, local_size, is_retry=os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0"
    )


def launch(processes: int, lead: Callable[[RankInfo], Result], follower_job: Callable[[RankInfo], object]) -> Result:
    """Runs `lead` in this process, and `follower_job`, which must be picklable, in each further one."""
    rank_info = rank_from_environment()
    if processes == 1:
        _load_torch()
        return lead(rank_info)
    if rank_info.size > 1:
        raise failure(None, None, "--processes cannot be used under torchrun", "Use torchrun's --nproc-per-node.")
    followers: list[subprocess.Popen[bytes]] = []
    folder = _private_folder(pickle.dumps(follower_job))
    try:
        with postponed():
            followers.extend(_start(folder, rank, processes) for rank in range(1, processes))
        _load_torch()

        def followers_live() -> bool:
            return all(follower.poll() is None for follower in followers)

        return lead(RankInfo(0, processes, 0, processes, folder / _STORE, others_live=followers_live))
    except PeerLost as problem:
        raise PeerLost(*_last_words(folder, followers), *problem.findings) from None
    finally:
        for follower in followers:
            follower.kill()
            follower.communicate()
        shutil.rmtree(folder, ignore_errors=True)


def follow(folder_name: str, rank: str, size: str) -> None:
    """A follower's `main`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends it to all; the leader decides
    folder = Path(folder_name)
    threading.Thread(target=_die_with_leader, args=(folder,), daemon=True).start()
    try:
        job = pickle.loads((folder / "job").read_bytes())
    except FileNotFoundError:
        return  # the leader has ended already
    try:
        job(RankInfo(int(rank), int(size), int(rank), int(size), folder / _STORE))
    except PeerLost:
        pass
    except NetwrightError as problem:
        with suppress(OSError):
            (folder / f"findings-{rank}").write_bytes(pickle.dumps(problem.findings))


def _load_torch() -> None:
    # An exception from a signal handler can be swallowed in this import, or abort the process.
    with postponed(), first_import_of("torch"):
        import_module("torch")


def _private_folder(job: bytes) -> Path:
    try:
        folder = Path(tempfile.mkdtemp(prefix="netwright-"))
        (folder / "job").write_bytes(job)
    except OSError as problem:
        raise unwritable(Path(tempfile.tempdir or "the temporary folder"), problem) from None
    return folder


def _start(folder: Path, rank: int, size: int) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-c", _FOLLOWER, str(folder), str(rank), str(size), *sys.path]
    try:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    except OSError as problem:
        raise failure(None, None, f"process {rank} cannot be started: {problem}", "Give fewer --processes.") from None


def _last_words(folder: Path, followers: "list[subprocess.Popen[bytes]]") -> list[Finding]:
    """The errors of followers that failed for a reason of their own. They write them just after leaving the group."""
    deadline, findings = time.monotonic() + _SECONDS_FOR_LAST_WORDS, []
    for rank, follower in enumerate(followers, 1):
        with suppress(subprocess.TimeoutExpired):
            follower.wait(max(deadline - time.monotonic(), 0))
        with suppress(FileNotFoundError, EOFError):
            findings += pickle.loads((folder / f"findings-{rank}").read_bytes())
    return list(dict.fromkeys(findings))


def _die_with_leader(folder: Path) -> None:
    os.read(0, 1)  # nothing is ever written, and the system closes the pipe however the leader ends
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
