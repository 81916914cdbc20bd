"""Frame classification as a task of the shared loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from netwright.engines.torch import dense
from netwright.engines.torch.context import Pass
from netwright.engines.torch.module import GraphModule
from netwright.files.outputs import Outputs
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.lowering import lower, with_weights
from netwright.formats.kaldi.rules import Update
from netwright.graph.model import Node, Weights
from netwright.graph.normalisation import normalised
from netwright.speech.model_files import without_softmax
from netwright.speech.packed import needs_padding, run_packed
from netwright.speech.sgd import KaldiSgd
from netwright.speech.training.cache import FrameStore, Rows
from netwright.speech.training.sampler import FrameOrder, balanced
from netwright.speech.training.transform import Stages
from netwright.speech.training.writing import ModelWriter
from netwright.training.optimiser import AveragingAdam, Tuning, limit_norm
from netwright.training.sampler import SampleOrder, micro_batch_seed
from netwright.training.task import Evaluation, Execution, Loss, Map, MicroBatch, Schedule, Task, Terms, Watch

GRADIENT_LIMIT = 5.0
_USABLE_SHARE = 0.95  # of the loss that the priors alone give
_FRAMES_PER_CPU_BATCH, _FRAMES_PER_GPU_BATCH, _FRAMES_PER_EVALUATION = 4096, 65_536, 1024
_MOST_VALUES_MAPPED = 1 << 24
_WORST_SHOWN = 10
_EPOCHS_TO_FADE, _MOST_DECAY = 5.0, 0.5
_RECENCY = 3  # step t counts as t to this power
# The layers are wide and the batches small, so keeping the basis up to date is much of a step's cost.
_TUNING = Tuning((0.7, 0.99), first_steps=4, steps_per_covariance=8, steps_per_basis=32, multiply=dense.multiply)


@dataclass(frozen=True)
class _Frames:
    """`lengths` is None for frames that are shuffled."""

    lengths: list[int] | None
    seed: int = 0


@dataclass
class FrameTask(Task):
    """A sample is a frame or an utterance of `training`, as `order` has it.

    With `update` the rule is Kaldi's.
    """

    network: Network
    is_new: bool
    stages: Stages
    training: FrameStore
    held_out: FrameStore
    order: FrameOrder | SampleOrder
    schedule: Schedule
    update: Update | None
    writer: ModelWriter

    def __post_init__(self) -> None:
        self._whole = isinstance(self.order, SampleOrder)
        self.terms = Terms("utterance" if self._whole else "frame", "frame error", self.writer.best_name)
        self.execution = Execution(mixed_precision=not self.update)  # Kaldi computes in float32
        self._lowered = lowered = lower(without_softmax(self.network), as_kaldi=bool(self.update))
        self._blocks = list(self.network.components[-1].numbers)

        def is_standardised(node: Node) -> bool:
            # Trained layers are left as they are, and so are those that folding would change though they are fixed.
            learns = (lowered.graph.parameters[name].rate for name in node.inputs[1:])
            return self.is_new and not self.update and all(learns)

        self._normalised = normalised(lowered.graph, lowered.weights, is_standardised)
        self.module = GraphModule(self._normalised.graph, self._normalised.weights)
        self._plain = GraphModule(lowered.graph, lowered.weights)
        rest = lower(self.stages.rest) if self.stages.rest else None
        self._rest = GraphModule(rest.graph, rest.weights) if rest else None
        self._optimiser: AveragingAdam | KaldiSgd | None = None
        self._frames_loaded = 0

    def new_optimiser(self, parallel: Map) -> Optimizer:
        if self.update:
            self._optimiser = KaldiSgd(self.module, self._lowered.rules, self.update, parallel)
        else:
            tuning = replace(_TUNING, weight_decay=self._weight_decay)
            self._optimiser = AveragingAdam(self.module, parallel, tuning, _RECENCY)
        return self._optimiser

    def batch_at(self, position: int) -> list[int]:
        samples = self.order.batch_at(position)
        self._frames_loaded += int(self.training.lengths[samples].sum()) if self._whole else 0
        if self._frames_loaded * self.training.width > _MOST_VALUES_MAPPED:
            self._frames_loaded = 0
            self.training.release()
        return samples

    def split(self, samples: Sequence[int], parts: int) -> list[list[int]]:
        most = _FRAMES_PER_CPU_BATCH if self._device.type == "cpu" else _FRAMES_PER_GPU_BATCH
        if self._whole:
            return balanced(samples, self.training.lengths[list(samples)], parts, most)
        parts = min(parts * -(-len(samples) // (parts * most)), len(samples))
        return [list(samples[part::parts]) for part in range(parts)]

    def load(self, samples: Sequence[int], position: int) -> MicroBatch:
        chosen = np.array(samples)
        batch = self._of_utterances(self.training, chosen) if self._whole else self._of_rows(self.training, chosen)
        seed = micro_batch_seed(self.order.seed, position, samples)
        return replace(batch, host=replace(batch.host, seed=seed))

    def loss(self, batch: MicroBatch, watch: Watch | None = None) -> Loss:
        generator = torch.Generator().manual_seed(batch.host.seed)
        run = Pass(training=True, generator=generator, watch=watch, steady_shapes=not self._whole)
        labels = batch.tensors["labels"]
        total = functional.nll_loss(self._log_posteriors(self.module, run, batch), labels, reduction="sum")
        return Loss(total, len(labels), run.statistics)

    def set_gradient(self, gradient: Tensor, weight: float) -> None:
        if isinstance(self._optimiser, KaldiSgd):
            self._optimiser.frames = weight
            gradient *= weight
        else:
            limit_norm(gradient, GRADIENT_LIMIT)
        super().set_gradient(gradient, weight)

    def evaluate(self, everywhere: Map) -> Evaluation:
        weights = self._optimiser.averaged() if isinstance(self._optimiser, AveragingAdam) else self.module.weights()
        self._plain.to(self._device).set_weights(self._normalised.fold(weights))
        store = self.held_out
        padded = needs_padding(self._plain.graph)
        order = np.argsort(store.lengths, kind="stable") if padded else np.arange(len(store.lengths))
        size = _FRAMES_PER_EVALUATION * (4 if padded else 1) if self._device.type == "cpu" else _FRAMES_PER_GPU_BATCH
        batches = np.split(order, np.flatnonzero(np.diff(np.cumsum(store.lengths[order]) // size)) + 1)
        results, errors = everywhere(self._evaluate_batch, batches), np.zeros(len(order))
        store.release()
        errors[order] = np.concatenate([wrong for wrong, _ in results])
        loss = sum(total for _, total in results) / store.frames
        priors = (self.training.counts + 0.5) / (self.training.counts + 0.5).sum()
        is_usable = loss < _USABLE_SHARE * -(store.counts @ np.log(priors)) / store.frames
        score, details = float(errors.sum() / store.frames), self._details(errors)
        return Evaluation(score, loss, bool(is_usable), details, by_loss=True, weights=weights)

    def write_model(self, weights: Weights, path: Path, outputs: Outputs) -> None:
        self.writer.write(with_weights(self.network, self._normalised.fold(weights)), path, outputs)

    def sample_name(self, sample: int) -> str:
        utterance = sample if self._whole else int(self.training.utterance_of(np.array(sample)))
        name = f"utterance {self.training.keys([utterance])[0]}"
        return name if self._whole else f"{name}, frame {sample - self.training.starts[utterance]}"

    @property
    def _weight_decay(self) -> float:
        """It goes by epochs, so that little data is held back more than much. Trained weights must not fade."""
        steps = _EPOCHS_TO_FADE * (len(self.training.lengths) if self._whole else self.training.frames)
        steps /= self.order.batch_size
        return min(1 / (self.schedule.peak_rate * steps), _MOST_DECAY) if self.is_new else 0.0

    def _of_utterances(self, store: FrameStore, utterances: Rows) -> MicroBatch:
        return self._of_rows(store, store.rows_of(utterances), store.lengths[utterances].tolist())

    @torch.no_grad()
    def _of_rows(self, store: FrameStore, rows: Rows, lengths: list[int] | None = None) -> MicroBatch:
        # Copied into torch's own aligned memory: sums can round differently at other alignments.
        features = torch.tensor(store.spliced(rows, self.stages.offsets))
        if self._rest:
            (features,) = run_packed(self._rest, Pass(), features, None)
        return MicroBatch({"features": features, "labels": torch.tensor(store.labels[rows]).long()}, _Frames(lengths))

    def _log_posteriors(self, module: GraphModule, run: Pass, batch: MicroBatch) -> Tensor:
        logits = run_packed(module, run, batch.tensors["features"], batch.host.lengths)[0].float()
        if not self._blocks:
            return logits.log_softmax(1)
        return torch.cat([block.log_softmax(1) for block in logits.split(self._blocks, 1)], 1)

    @torch.no_grad()
    def _evaluate_batch(self, utterances: Rows) -> tuple[Rows, float]:
        """Each utterance's wrong frames, and their summed loss, by the weights as they would be written."""
        batch = self._of_utterances(self.held_out, utterances)
        batch = replace(batch, tensors={name: tensor.to(self._device) for name, tensor in batch.tensors.items()})
        scores, labels = self._log_posteriors(self._plain, Pass(), batch), batch.tensors["labels"]
        wrong, lengths = (scores.argmax(1) != labels).long().cpu().numpy(), batch.host.lengths
        loss = functional.nll_loss(scores, labels, reduction="sum")
        return np.add.reduceat(wrong, np.cumsum(lengths) - lengths), float(loss)

    def _details(self, errors: "np.ndarray") -> str:
        shares = errors / self.held_out.lengths
        worst = np.argsort(-shares, kind="stable")[:_WORST_SHOWN].tolist()
        rows = (
            f"<tr><td>{escape(key)}<td class=n>{self.held_out.lengths[at]:,}<td class=n>{shares[at]:.1%}"
            for at, key in zip(worst, self.held_out.keys(worst), strict=True)
        )
        head = "<tr><th>utterance<th class=n>frames<th class=n>frame error"
        return f"<h2>Worst held-out utterances</h2><table>{head}{''.join(rows)}</table>"
