"""A step's gradient, from micro-batches on this rank's threads or its GPU.

One small network cannot keep two cores busy, but two micro-batches can: every operator runs single-threaded, and
each thread takes its own micro-batch through the shared module. Sums are taken in a fixed order, so the result does
not depend on which thread finishes first.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from netwright.diagnostics.findings import failure
from netwright.engines.torch import kernels
from netwright.engines.torch.devices import limit_operator_caches
from netwright.training.distributed.ranks import Ranks
from netwright.training.task import Execution, Loss, MicroBatch, Task, Watch, by_parameter

_BATCHES_AHEAD_OF_A_GPU = 4
_OUT_OF_MEMORY = ("allocate memory", "out of memory", "ALLOC_FAILED", "bad_alloc")


@dataclass(frozen=True)
class Batch:
    """Stream positions `start` to `end`. `samples` leaves out those that were set aside."""

    start: int
    end: int
    samples: tuple[int, ...]


def is_out_of_memory(problem: Exception) -> bool:
    """Torch has a class for it only on a GPU, and its libraries have none."""
    typed = isinstance(problem, MemoryError | torch.OutOfMemoryError)
    return typed or any(words in str(problem) for words in _OUT_OF_MEMORY)


def _done_at_once(load: Callable[[list[int]], MicroBatch], samples: list[int]) -> Future[MicroBatch]:
    future: Future[MicroBatch] = Future()
    future.set_result(load(samples))
    return future


@contextmanager
def thread_pool(threads: int, execution: Execution) -> Iterator[ThreadPoolExecutor]:
    """If the work `is_serial`, this thread does it, and the pool only loads."""
    per_operator, is_serial = execution.operator_threads, execution.is_serial

    def prepare() -> None:
        torch.set_num_threads(per_operator)
        torch.set_flush_denormal(True)  # fading gradients would otherwise slow the arithmetic many times over

    before = torch.get_num_threads()
    torch.set_num_threads(per_operator)
    torch.set_flush_denormal(is_serial)
    kernels.keep_freed_memory()
    limit_operator_caches(is_serial)
    try:
        with ThreadPoolExecutor(threads, "netwright", prepare) as pool:
            yield pool
    finally:
        torch.set_num_threads(before)
        torch.set_flush_denormal(False)


class Workers:
    """`sums` gives one vector: the gradient, then the weighted statistics, then the loss and its weight."""

    def __init__(self, task: Task, ranks: Ranks, pool: ThreadPoolExecutor, threads: int) -> None:
        self.task = task
        self.ranks = ranks
        self.parameters = list(task.module.parameters())
        self.buffers = task.running_statistics()
        self.device = self.parameters[0].device
        self.on_cpu = self.device.type == "cpu"
        self._loads_ahead = task.execution.prefetches or not self.on_cpu
        self.batches_ahead = int(self._loads_ahead) if self.on_cpu else _BATCHES_AHEAD_OF_A_GPU
        self._side_by_side = self.on_cpu and not task.execution.is_serial
        self.parts = threads if self._side_by_side else 1
        self.gradient_size = sum(parameter.numel() for parameter in self.parameters)
        self._pool = pool
        self._loading: dict[Batch, list[Future[MicroBatch]]] = {}
        may_round = task.execution.mixed_precision and self.device.type == "cuda"
        self._bfloat16 = may_round and torch.cuda.is_bf16_supported(including_emulation=False)

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return list(self._pool.map(function, items) if self._side_by_side else map(function, items))

    def sums(self, batch: Batch, upcoming: Sequence[Batch]) -> Tensor:
        """This rank's share. When memory runs out, batches are cut into smaller pieces from then on."""
        while True:
            loading = self._loading.pop(batch, None) or self._load(batch)
            try:
                return self._sums(loading, upcoming)
            except (MemoryError, RuntimeError) as problem:
                if not is_out_of_memory(problem):
                    raise
            # Outside the handler, whose traceback holds on to the tensors.
            self._loading.clear()
            gc.collect()
            if len(loading) >= len(samples := self.local_samples(batch)):
                names = ", ".join(map(self.task.sample_name, samples[:5]))
                message = f"there is not enough memory for one {self.task.terms.sample} at a time, among: {names}"
                raise failure(None, None, message, "Use a smaller network, fewer --threads, or smaller samples.")
            self.parts = 2 * len(loading)

    def local_samples(self, batch: Batch) -> list[int]:
        return list(batch.samples[self.ranks.rank :: self.ranks.size])

    def gradients(self, batch: MicroBatch, watch: Watch | None = None) -> tuple[Loss, Sequence[Tensor]]:
        tensors = {name: tensor.to(self.device, non_blocking=True) for name, tensor in batch.tensors.items()}
        with torch.enable_grad(), torch.autocast("cuda", torch.bfloat16) if self._bfloat16 else nullcontext():
            loss = self.task.loss(replace(batch, tensors=tensors), watch)
        return loss, torch.autograd.grad(loss.total, self.parameters, materialize_grads=True)

    def statistics(self, means: Tensor) -> dict[str, Tensor]:
        """The middle part of `sums`, once divided by the weight."""
        if not self.buffers:
            return {}
        return dict(zip(self.buffers, by_parameter(means, list(self.buffers.values())), strict=True))

    def _sums(self, loading: list[Future[MicroBatch]], upcoming: Sequence[Batch]) -> Tensor:
        running = [self._pool.submit(self._one, future) for future in loading] if self._side_by_side else []
        # Queued behind the work, so that whichever thread is done first prepares the next step.
        self._loading = {batch: self._loading.get(batch) or self._load(batch) for batch in upcoming}
        if not loading:
            size = self.gradient_size + sum(buffer.numel() for buffer in self.buffers.values()) + 2
            return torch.zeros(size, device=self.device)
        if running:
            wait(running)  # all of them, so that none still holds memory when a failed step is tried again
        return reduce(Tensor.add_, map(Future.result, running) if running else map(self._one, loading))

    def _load(self, batch: Batch) -> list[Future[MicroBatch]]:
        def load(samples: list[int]) -> MicroBatch:
            loaded = self.task.load(samples, batch.start)
            if self.device.type != "cuda":
                return loaded
            with torch.cuda.device(self.device):
                return replace(loaded, tensors={name: tensor.pin_memory() for name, tensor in loaded.tensors.items()})

        share = self.local_samples(batch)
        submit = self._pool.submit if self._loads_ahead else _done_at_once
        return [submit(load, samples) for samples in self.task.split(share, self.parts)] if share else []

    def _one(self, loading: Future[MicroBatch]) -> Tensor:
        if (sums := self.task.direct_sums(loading.result())) is not None:
            return sums
        loss, gradients = self.gradients(loading.result())
        weight = loss.total.new_full((1,), loss.weight)
        # A buffer without a new statistic stands for itself.
        statistics = [loss.statistics.get(name, buffer) * weight for name, buffer in self.buffers.items()]
        return torch.cat([part.flatten() for part in (*gradients, *statistics, loss.total.detach(), weight)])
