"""Processes for tests that kill them. They fork from a server that has paid for importing torch once."""

import multiprocessing
import os
import re
import signal
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil
from toy import TINY_SPEC
from training.curve import fit

from netwright import ocr
from netwright.cli.main import main
from netwright.diagnostics.findings import NetwrightError, failure
from netwright.training.distributed.launch import RankInfo, peer_lost
from netwright.training.state import Progress

PATIENCE = 180
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch._dynamo", "netwright.cli.main", "netwright.ocr.training.rank"])


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill_family(pid):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def saved_step(run_dir):
    return max((int(re.findall(r"\d+", path.name)[0]) for path in run_dir.glob("checkpoint-*")), default=-1)


@contextmanager
def forked(function, *arguments, **keywords):
    process = _CONTEXT.Process(target=function, args=arguments, kwargs=keywords)
    process.start()
    try:
        yield process
    finally:
        if process.is_alive():
            kill_family(process.pid)
        process.join()


def status_of(process):
    process.join(PATIENCE)
    return process.exitcode


def run_forked(function, *arguments, **keywords):
    with forked(function, *arguments, **keywords) as process:
        return status_of(process)


def train_arguments(lines, folder, *more):
    return ["ocr", "train", str(lines), "--output", str(folder / "toy.traineddata"), "--spec", TINY_SPEC, *more]


def command(folder, arguments):
    """The command line in a process group of its own, as a shell starts it. It prints to the files `out` and `err`."""
    os.setpgid(0, 0)
    for descriptor, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    os.environ["TMPDIR"] = str(folder)
    tempfile.tempdir = None  # so that TMPDIR is read again
    sys.argv = ["netwright", *arguments]
    main()


def train_lines(lines, folder, **options):
    return ocr.train(lines, folder / "toy.traineddata", spec=TINY_SPEC, device="cpu", **options)


def until_killed(train, step, delay):
    """SIGKILL comes `delay` seconds after that step, wherever the run is then, but surely before it ends."""

    def listen(event):
        if isinstance(event, Progress) and event.step == step:
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()
        if isinstance(event, Progress) and event.step > step + 3:
            threading.Event().wait()

    train(listener=listen, checkpoint_seconds=0)


def _rank(folder, task, rank_info, options):
    try:
        outcome = fit(folder, task, RankInfo(*rank_info), **options)
    except NetwrightError as problem:
        (folder / f"error-{rank_info[0]}").write_text(str(problem))
        sys.exit(1)
    sys.exit(outcome.signal and 128 + outcome.signal)


def fit_together(folders, tasks, **options):
    """A rank for each folder and task. Gives their exit statuses."""
    for folder in folders:
        folder.mkdir(exist_ok=True)
    place, size = folders[0] / f"store-{time.monotonic_ns()}", len(tasks)
    with ExitStack() as stack:
        ranks = [
            stack.enter_context(forked(_rank, folder, task, (rank, size, rank, size, place), options))
            for rank, (folder, task) in enumerate(zip(folders, tasks, strict=True))
        ]
        return list(map(status_of, ranks))


def fail(rank_info):
    raise failure(None, None, f"rank {rank_info.rank} has its own trouble", "Mend it.")


def wait_for_followers(rank_info):
    wait_until(lambda: not rank_info.others_live())
    raise peer_lost()
