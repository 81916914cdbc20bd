"""One process's part in a run, from taking the run folder to the trained model."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from netwright.csrc import missing_kernels
from netwright.diagnostics.findings import Finding, failure
from netwright.engines.torch.devices import select_device
from netwright.files.outputs import Outputs
from netwright.files.parallel import available_cores
from netwright.training import run_folder
from netwright.training.distributed.launch import RankInfo
from netwright.training.distributed.ranks import Ranks, joined
from netwright.training.gradients import Workers, is_out_of_memory, thread_pool
from netwright.training.guard import Guard
from netwright.training.journal import Journal
from netwright.training.loop import Outcome, Trainer
from netwright.training.options import RunOptions
from netwright.training.run import Job, TrainingResult
from netwright.training.run_folder import Values
from netwright.training.state import Listener
from netwright.training.task import Task

_FIRST_BUDGET = "first_budget"


@dataclass
class Session:
    """`settings` are the job's. `local_ranks` counts the run's processes on this machine."""

    job: Job
    settings: Values
    ranks: Ranks
    local_ranks: int
    device: torch.device
    threads: int
    listener: Listener
    _resolved: dict[str, Any]

    @property
    def options(self) -> RunOptions:
        return self.job.options

    @property
    def cache_folder(self) -> Path:
        return self.options.run_dir / run_folder.CACHE

    @cached_property
    def format_version(self) -> int:
        """That of the release which began this run. A run goes on as it began."""
        return self.ranks.from_leader(lambda: run_folder.format_version(self.options.run_dir))

    def report(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.listener(finding)

    def resolve(self, name: str, default: Any) -> Any:
        """A setting's value. A default is chosen once, so another machine or release continues the same run."""
        setting = self.settings.get(name)
        return self.resolve_lazily(name, lambda: default if setting is None else setting)

    def resolve_lazily(self, name: str, choose: Callable[[], Any]) -> Any:
        """For a choice that takes work. Only the leader of a new run makes it."""
        if name not in self._resolved:
            self._resolved[name] = self.ranks.from_leader(choose)
        return self._resolved[name]

    def require_same(self, name: str, fingerprint: str) -> None:
        """For a part of the data that the runs of netwright's first release did not record. Those may continue."""
        if (earlier := self._resolved.setdefault(name, fingerprint)) != fingerprint:
            run_folder.refuse(
                self.options.run_dir, "other data", [f"the {name} was {earlier} and is now {fingerprint}"]
            )

    def outputs(self, data: Values) -> Outputs:
        """Only a model's own run, or a repeat of its first command, replaces it without keeping it aside."""
        author = [self.job.name, self.settings, data, self._resolved[_FIRST_BUDGET]]
        return Outputs(json.dumps(author, sort_keys=True), self.options.overwrite)

    def describe_run(self, data: Values) -> None:
        """Writes run.json for a new run, and refuses to continue an old one on other data."""
        folder, name = self.options.run_dir, self.job.name
        self.ranks.from_leader(lambda: run_folder.require_same_data(folder, name, self.settings, self._resolved, data))

    def train(self, task: Task, data: Values, guard_type: type[Guard] = Guard) -> Outcome:
        """`data` has a fingerprint for each named part of the data."""
        if any(theirs != data for theirs in self.ranks.gather(data)):
            raise failure(None, None, "the machines of this run have different data", "Give each the same files.")
        job, options = self.job, self.options
        self.describe_run(data)
        self.ranks.expect_prompt_answers()
        if self.device.type == "cpu" and (finding := missing_kernels()):
            self.listener(finding)
        with thread_pool(self.threads, task.execution) as pool, _explaining_lack_of_memory():
            task.module.to(self.device)
            machine = {"device": str(self.device), "processes": self.ranks.size, "threads": self.threads}
            budget = {"epochs": options.epochs, "max_minutes": options.max_minutes}
            shown = {"output": str(job.output), **self.settings, **self._resolved, **budget, **data, **machine}
            journal = Journal(task, job, self.outputs(data), shown, self.listener, self.ranks.leads)
            workers = Workers(task, self.ranks, pool, self.threads)
            return Trainer(workers, journal, guard_type, options.started).run()

    def result(self, outcome: Outcome, **figures: Any) -> TrainingResult:
        return TrainingResult(
            output=self.job.output if outcome.wrote_output else None,
            run_dir=self.options.run_dir,
            figures=figures,
            skipped_steps=outcome.state.guard.skipped_steps,
            set_aside=outcome.set_aside,
            signal=outcome.signal,
        )


@contextmanager
def open_session(job: Job, rank_info: RankInfo, listener: Listener) -> Iterator[Session]:
    options, settings = job.options, job.settings()
    device = select_device(options.device, rank_info.local_rank, listener)
    threads = options.threads or max(available_cores() // rank_info.local_size, 1)
    with joined(rank_info, device) as ranks, ExitStack() as stack:

        def take_folder() -> dict[str, Any]:
            # torchrun repeats the command line after a failure, and that must not begin anew each time.
            stack.enter_context(run_folder.locked(options.run_dir, options.restart and not ranks.is_retry, listener))
            return run_folder.require_same_settings(options.run_dir, job.name, settings)

        resolved = ranks.from_leader(take_folder)
        resolved.setdefault(_FIRST_BUDGET, [options.epochs, options.max_minutes])
        yield Session(job, settings, ranks, rank_info.local_size, device, threads, listener, resolved)


@contextmanager
def _explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as problem:
        if not is_out_of_memory(problem):
            raise
        advice = "Free some and run the same command again; it continues from the last checkpoint."
        raise failure(None, None, "there is not enough memory", advice) from None
