"""A task that belongs to no toolkit: fitting a curve. Its fields make it go wrong in chosen ways."""

import math
import os
import signal
import time
from dataclasses import dataclass, field

import numpy as np
import safetensors.numpy
import torch

from netwright.diagnostics.findings import Finding
from netwright.engines.torch.context import Pass
from netwright.engines.torch.module import GraphModule
from netwright.graph import ops
from netwright.graph.builder import Builder
from netwright.graph.model import Origin
from netwright.training import checkpoints
from netwright.training.distributed.launch import RankInfo
from netwright.training.options import RunOptions
from netwright.training.run import Job
from netwright.training.sampler import SampleOrder
from netwright.training.schedule import FittedSchedule
from netwright.training.session import open_session
from netwright.training.task import Evaluation, Loss, MicroBatch, Task, Terms

POINTS, RATE, EVALUATION_STEPS = 64, 0.02, 16
X = torch.linspace(-1, 1, POINTS)[:, None]
Y = torch.sin(2 * X)


def network(cut):
    builder, random = Builder(None), np.random.default_rng(0)

    def linear(name, x, inputs, outputs):
        builder.origin = Origin(name, name)
        weight = builder.parameter(f"{name}_weight", random.normal(0, inputs**-0.5, (outputs, inputs)))
        return builder.add(ops.Linear(), x, weight, builder.parameter(f"{name}_bias", random.normal(0, 0.3, outputs)))

    x = builder.add(ops.Elementwise("tanh"), linear("hidden", builder.input((None, 1), "x"), 1, 8))
    running = builder.parameter("mean", np.zeros(8), 0), builder.parameter("variance", np.ones(8), 0)
    # A side branch, so that there are running statistics although a point may be alone in its batch.
    builder.add(ops.Standardize(1e-5), x, *running)
    x = builder.add(ops.Elementwise("stop_gradient"), x) if cut else x
    return GraphModule(builder.graph(linear("top", x, 8, 1)), builder.weights)


@dataclass
class Curve(Task):
    """Faults given as ranges go by position in the stream. `trace` is a file that lists what the steps took."""

    batch_size: int = 8
    nan_inputs: tuple = ()
    nan_gradients: tuple = ()
    nan_once_at: int | None = None
    spikes: tuple = ()
    cut: bool = False
    learnable: bool = True
    fits_in_memory: int = POINTS
    guard_may_lower_rate: bool = True
    signal_at: tuple | None = None
    trace: object = None
    _failed_once: bool = field(default=False, init=False)

    terms = Terms("point", "error", "best.safetensors")

    def prepare(self, options):
        self.module = network(self.cut)
        self.order = SampleOrder(np.zeros(POINTS, np.uint32), self.batch_size, options.seed)
        self.schedule = FittedSchedule(
            peak_rate=options.learning_rate or RATE,
            epoch_size=POINTS,
            epochs=options.epochs,
            max_minutes=options.max_minutes,
            evaluation_steps=EVALUATION_STEPS,
            patience=3 * EVALUATION_STEPS,
            guard_may_lower_rate=self.guard_may_lower_rate,
        )
        return self

    def new_optimiser(self, parallel):
        return torch.optim.Adam(self.module.parameters())

    def batch_at(self, position):
        return self.order.batch_at(position)

    def split(self, samples, parts):
        return [list(samples[part::parts]) for part in range(min(parts, len(samples)))]

    def load(self, samples, position):
        x = X[samples].masked_fill(torch.tensor([[sample in self.nan_inputs] for sample in samples]), math.nan)
        return MicroBatch({"x": x, "y": Y[samples]}, (samples, position))

    def loss(self, batch, watch=None):
        samples, position = batch.host
        if len(samples) > self.fits_in_memory:
            raise torch.OutOfMemoryError("out of memory")
        if self.signal_at and position == self.signal_at[0]:
            os.kill(os.getpid(), self.signal_at[1])
        if self.trace and not watch:
            with self.trace.open("a") as file:
                file.write("".join(f"{position} {sample}\n" for sample in samples))
        run = Pass(training=True, watch=watch)
        (y,) = self.module.compute(run, batch.tensors["x"])
        once = position == self.nan_once_at and not self._failed_once
        self._failed_once |= once
        if once or set(samples) & set(self.nan_gradients):
            y.register_hook(lambda gradient: gradient * math.nan)
        spike = 50.0 * len(samples) * any(position in spike for spike in self.spikes)
        return Loss((y - batch.tensors["y"]).square().sum() + spike, len(samples), run.statistics)

    def set_gradient(self, gradient, weight):
        gradient /= gradient.norm().clamp(min=1)
        super().set_gradient(gradient, weight)

    def evaluate(self, everywhere):
        device = self.module.get_parameter("top_bias").device

        @torch.no_grad()
        def squares(part):
            return float((self.module.compute(Pass(), X[part::2].to(device))[0].cpu() - Y[part::2]).square().sum())

        loss = sum(everywhere(squares, [0, 1])) / POINTS if self.learnable else 0.5
        return Evaluation(round(min(loss, 1.0), 2), loss, loss < 0.1, f"<p>Loss of the best: {loss}</p>")

    def write_model(self, weights, path, outputs):
        outputs.write(path, safetensors.numpy.save(weights))

    def sample_name(self, sample):
        return f"point-{sample:02}"


@dataclass(frozen=True)
class CurveJob(Job):
    name = "curve"

    task: Curve

    def settings(self):
        return {"seed": self.options.seed, "learning_rate": self.options.learning_rate}

    def check(self):
        return []

    def train(self, session):
        return session.train(self.task.prepare(self.options), {"curve": "sine"})


def fit(folder, task=None, rank_info=None, listener=None, **options):
    """Trains into `folder`/model and `folder`/run. Gives the outcome."""
    defaults = {"epochs": 10, "threads": 1, "device": "cpu", "started": time.monotonic()}
    job = CurveJob(task or Curve(), output=folder / "model", options=RunOptions(folder / "run", **defaults | options))
    with open_session(job, rank_info or RankInfo(), listener or (lambda _: None)) as session:
        return job.train(session)


def newest(folder):
    return checkpoints.read(checkpoints.checkpoint_paths(folder / "run")[0])


class Heard:
    """A listener that keeps what it is told, and can send this process a signal after a step."""

    def __init__(self, stop_after=None, number=signal.SIGINT):
        self.findings, self.progress = [], []
        self._stop_after, self._number = stop_after, number

    def __call__(self, event):
        if isinstance(event, Finding):
            self.findings.append(event)
            return
        self.progress.append(event)
        if event.step == self._stop_after:
            signal.raise_signal(self._number)

    def saying(self, words):
        return [str(finding) for finding in self.findings if words in str(finding)]
