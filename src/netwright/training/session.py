"""One process's part in a run, from taking the run folder to the trained model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from netwright.diagnostics.findings import failure
from netwright.engines.torch.devices import select_device
from netwright.files.parallel import available_cores
from netwright.training import run_folder
from netwright.training.distributed.launch import Seat
from netwright.training.distributed.ranks import Ranks, joined
from netwright.training.gradients import Workers, is_out_of_memory, thread_pool
from netwright.training.journal import Journal
from netwright.training.loop import Outcome, Trainer
from netwright.training.options import RunOptions
from netwright.training.run_folder import Values
from netwright.training.state import Listener
from netwright.training.task import USUAL_CONDUCT, Conduct, Task


@dataclass
class Session:
    """`settings` are those that the user gave; a run continues only with the same."""

    job: str
    settings: Values
    options: RunOptions
    ranks: Ranks
    device: torch.device
    threads: int
    listener: Listener
    _resolved: dict[str, Any] = field(default_factory=dict)

    @property
    def cache_folder(self) -> Path:
        return self.options.run_dir / run_folder.CACHE

    def resolve(self, name: str, default: Any) -> Any:
        """A setting's value. A default is chosen once, so another machine or release continues the same run."""
        given = self.settings.get(name)
        chosen = self.ranks.from_leader(lambda: default if given is None else given)
        return self._resolved.setdefault(name, chosen)

    def train(self, task: Task, data: Values, output: Path, conduct: Conduct = USUAL_CONDUCT) -> Outcome:
        """`data` has a fingerprint for each named part of the data."""
        if any(theirs != data for theirs in self.ranks.gather(data)):
            raise failure(None, None, "the machines of this run have different data", "Give each the same files.")
        folder = self.options.run_dir
        self.ranks.from_leader(
            lambda: run_folder.require_same_data(folder, self.job, self.settings, self._resolved, data)
        )
        self.ranks.expect_prompt_answers()
        with thread_pool(self.threads, conduct) as pool, _explaining_lack_of_memory():
            task.module.to(self.device)
            machine = {"device": str(self.device), "processes": self.ranks.size, "threads": self.threads}
            budget = {"epochs": self.options.epochs, "max_minutes": self.options.max_minutes}
            # A model that is a folder is written by way of a file in it.
            whole = [output, *output.parents][len(Path(task.terms.model_name).parts) - 1]
            shown = {"output": str(whole), **self.settings, **self._resolved, **budget, **data, **machine}
            journal = Journal(task, self.options, shown, self.listener, self.ranks.leads)
            workers = Workers(task, self.ranks, pool, self.threads, conduct)
            return Trainer(workers, journal, output, self.options.started, conduct).run()


@contextmanager
def open_session(job: str, settings: Values, options: RunOptions, seat: Seat, listener: Listener) -> Iterator[Session]:
    device = select_device(options.device, seat.local_rank)
    threads = options.threads or max(available_cores() // seat.local_size, 1)
    with joined(seat, device) as ranks, ExitStack() as stack:

        def take_folder() -> dict[str, Any]:
            # torchrun repeats the command line after a failure, and that must not begin anew each time.
            stack.enter_context(run_folder.locked(options.run_dir, options.restart and not ranks.is_retry, listener))
            return run_folder.require_same_settings(options.run_dir, job, settings)

        yield Session(job, settings, options, ranks, device, threads, listener, ranks.from_leader(take_folder))


@contextmanager
def _explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as problem:
        if not is_out_of_memory(problem):
            raise
        advice = "Free some and run the same command again; it continues from the last checkpoint."
        raise failure(None, None, "there is not enough memory", advice) from None
