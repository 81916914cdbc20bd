"""CTC as a task of the shared loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.optim import Optimizer

from netwright.engines.torch import dense
from netwright.engines.torch.context import Pass, moved
from netwright.engines.torch.losses import ctc_losses
from netwright.engines.torch.module import GraphModule
from netwright.files.outputs import Outputs
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.lowering import lower, with_weights
from netwright.graph.model import Array, Node, Weights
from netwright.graph.normalisation import normalised
from netwright.speech.ctc.augmentation import Augmentation, Example
from netwright.speech.ctc.search import BestPath
from netwright.speech.ctc.tokens import Tokens
from netwright.speech.model_files import without_softmax
from netwright.speech.packed import run_packed
from netwright.speech.training.cache import FrameStore, Rows
from netwright.speech.training.sampler import balanced
from netwright.speech.training.writing import ModelWriter
from netwright.training.optimiser import AveragingAdam, Tuning, limit_norm
from netwright.training.sampler import SampleOrder, micro_batch_seed
from netwright.training.task import Evaluation, Loss, Map, MicroBatch, Schedule, Task, Terms, Watch

_GRADIENT_LIMIT = 5.0
_USABLE_ERROR_RATE = 0.9
_STEPS_PER_CPU_BATCH, _STEPS_PER_GPU_BATCH, _STEPS_PER_EVALUATION = 4096, 65_536, 1024
_MOST_VALUES_MAPPED = 1 << 24
_WORST_SHOWN = 10
# CTC first has to find out where the tokens are, which takes it far longer on joined and noisy utterances.
_STEPS_TO_FULL_AUGMENTATION = 300
_EPOCHS_TO_FADE, _MOST_DECAY = 10.0, 0.5
_RECENCY = 5  # step t counts as t to this power
_TUNING = Tuning((0.8, 0.99), first_steps=4, steps_per_covariance=8, steps_per_basis=32, multiply=dense.multiply)


@dataclass(frozen=True)
class Utterances:
    """Some of those in a store."""

    store: FrameStore
    numbers: Rows

    @property
    def lengths(self) -> Rows:
        return self.store.lengths[self.numbers]


@dataclass(frozen=True)
class _Sizes:
    steps: list[int]
    counts: list[int]
    seed: int


@dataclass
class CtcTask(Task):
    """A sample is a place in `training`. `transform` takes stacked frames."""

    network: Network
    is_new: bool
    transform: Network | None
    tokens: Tokens
    augmentation: Augmentation
    training: Utterances
    held_out: Utterances
    order: SampleOrder
    schedule: Schedule
    writer: ModelWriter

    def __post_init__(self) -> None:
        self.terms = Terms("utterance", "word error rate", self.writer.best_name)
        self._stacking, self._lengths = self.augmentation.stacking, self.training.lengths
        lowered = lower(without_softmax(self.network))

        def is_standardised(node: Node) -> bool:
            return self.is_new and all(lowered.graph.parameters[name].rate for name in node.inputs[1:])

        self._normalised = normalised(lowered.graph, lowered.weights, is_standardised)
        self.module = GraphModule(self._normalised.graph, self._normalised.weights)
        self._plain = GraphModule(lowered.graph, lowered.weights)
        front = lower(self.transform) if self.transform else None
        self._front = GraphModule(front.graph, front.weights) if front else None
        self._optimiser: AveragingAdam | None = None
        self._frames_loaded = 0

    def new_optimiser(self, parallel: Map) -> Optimizer:
        # The decay goes by epochs, so that little data is held back more than much. Trained weights must not fade.
        steps = _EPOCHS_TO_FADE * len(self._lengths) / self.order.batch_size
        decay = min(1 / (self.schedule.peak_rate * steps), _MOST_DECAY) if self.is_new else 0.0
        self._optimiser = AveragingAdam(self.module, parallel, replace(_TUNING, weight_decay=decay), _RECENCY)
        return self._optimiser

    def batch_at(self, position: int) -> list[int]:
        samples = self.order.batch_at(position)
        self._frames_loaded += int(self._lengths[samples].sum())
        if self._frames_loaded * self.training.store.width > _MOST_VALUES_MAPPED:
            self._frames_loaded = 0
            self.training.store.release()
        return samples

    def split(self, samples: Sequence[int], parts: int) -> list[list[int]]:
        most = _STEPS_PER_CPU_BATCH if self._device.type == "cpu" else _STEPS_PER_GPU_BATCH
        return balanced(samples, self._lengths[list(samples)], parts, most * self._stacking.skip)

    def load(self, samples: Sequence[int], position: int) -> MicroBatch:
        seed = micro_batch_seed(self.order.seed, position, samples)
        random = np.random.default_rng(seed)
        utterances = [self._example(self.training, sample) for sample in random.permutation(samples)]
        varied = min(position / (_STEPS_TO_FULL_AUGMENTATION * self.order.batch_size), 1.0)
        return self._batch(list(self.augmentation.examples(utterances, varied, random)), seed)

    def loss(self, batch: MicroBatch, watch: Watch | None = None) -> Loss:
        run = Pass(training=True, generator=torch.Generator().manual_seed(batch.host.seed), watch=watch)
        total = self._losses(self._logits(self.module, run, batch), batch).sum()
        return Loss(total, sum(max(count, 1) for count in batch.host.counts), run.statistics)

    def set_gradient(self, gradient: Tensor, weight: float) -> None:
        limit_norm(gradient, _GRADIENT_LIMIT)
        super().set_gradient(gradient, weight)

    def evaluate(self, everywhere: Map) -> Evaluation:
        weights = self._optimiser.averaged() if self._optimiser else self.module.weights()
        self._plain.to(self._device).set_weights(self._normalised.fold(weights))
        size = (_STEPS_PER_EVALUATION if self._device.type == "cpu" else _STEPS_PER_GPU_BATCH) * self._stacking.skip
        lengths = self.held_out.lengths
        batches = np.split(np.arange(len(lengths)), np.flatnonzero(np.diff(np.cumsum(lengths) // size)) + 1)
        results = [result for batch in everywhere(self._evaluate_batch, batches) for result in batch]
        self.held_out.store.release()
        errors = [Levenshtein.distance(result.expected, result.found) for result in results]
        rate = sum(errors) / max(sum(len(result.expected) for result in results), 1)
        loss = sum(result.loss for result in results) / sum(result.weight for result in results)
        # The loss chooses, since a few errors more or less are chance, and would favour a lucky early model.
        details = self._details(results, errors)
        return Evaluation(rate, loss, rate < _USABLE_ERROR_RATE, details, by_loss=True, weights=weights)

    def write_model(self, weights: Weights, path: Path, outputs: Outputs) -> None:
        self.writer.write(with_weights(self.network, self._normalised.fold(weights)), path, outputs)

    def sample_name(self, sample: int) -> str:
        return f"utterance {self.training.store.keys([int(self.training.numbers[sample])])[0]}"

    def _example(self, utterances: Utterances, place: int) -> Example:
        features, labels = utterances.store.utterance(int(utterances.numbers[place]))
        return features, labels[labels != self.tokens.blank].tolist()

    @torch.no_grad()
    def _batch(self, examples: Sequence[Example], seed: int = 0) -> MicroBatch:
        stacks = [self._stacking.apply(features) for features, _ in examples]
        steps, counts = [len(own) for own in stacks], [len(own) for _, own in examples]
        labels = np.zeros((len(examples), max(*counts, 1)), np.int64)
        for row, (_, own) in zip(labels, examples, strict=True):
            row[: len(own)] = own
        # Copied into torch's own aligned memory: sums can round differently at other alignments.
        features = torch.tensor(np.concatenate(stacks))
        if self._front:
            (features,) = run_packed(self._front, Pass(), features, steps)
        return MicroBatch({"features": features, "labels": torch.tensor(labels)}, _Sizes(steps, counts, seed))

    def _logits(self, module: GraphModule, run: Pass, batch: MicroBatch) -> Tensor:
        """(examples, longest, tokens). Each example's last step stands in for its padding."""
        logits = run_packed(module, run, batch.tensors["features"], batch.host.steps)[0].float()
        steps = torch.tensor(batch.host.steps)[:, None]
        rows = steps.cumsum(0) - steps + torch.arange(int(steps.max())).minimum(steps - 1)
        return logits.index_select(0, moved(rows.flatten(), logits)).unflatten(0, rows.shape)

    def _losses(self, logits: Tensor, batch: MicroBatch) -> Tensor:
        return ctc_losses(logits, batch.host.steps, batch.tensors["labels"], batch.host.counts, self.tokens.blank)

    @torch.no_grad()
    def _evaluate_batch(self, places: Rows) -> list["_Result"]:
        """By the weights as they would be written, and by the best path alone."""
        examples = [self._example(self.held_out, place) for place in places]
        batch = self._batch(examples)
        batch = replace(batch, tensors={name: tensor.to(self._device) for name, tensor in batch.tensors.items()})
        logits = self._logits(self._plain, Pass(), batch)
        scored = zip(
            examples, logits.cpu().numpy(), batch.host.steps, self._losses(logits, batch).tolist(), strict=True
        )
        return [self._result(labels, scores[:steps], loss) for (_, labels), scores, steps, loss in scored]

    def _result(self, labels: list[int], logits: Array, loss: float) -> "_Result":
        (search := BestPath(self.tokens)).push(logits)
        return _Result(self.tokens.words(labels), search.words(), loss, max(len(labels), 1))

    def _details(self, results: Sequence["_Result"], errors: list[int]) -> str:
        worst = [at for at in np.argsort(np.negative(errors), kind="stable")[:_WORST_SHOWN].tolist() if errors[at]]
        keys = self.held_out.store.keys(self.held_out.numbers[worst].tolist())
        cells = (
            (key, " ".join(results[at].expected), " ".join(results[at].found))
            for at, key in zip(worst, keys, strict=True)
        )
        rows = ("<tr><td>" + "<td>".join(map(escape, row)) for row in cells)
        head = "<tr><th>utterance<th>text<th>recognised"
        return f"<h2>Worst held-out utterances</h2><table>{head}{''.join(rows)}</table>" if worst else ""


@dataclass(frozen=True)
class _Result:
    """Of a held-out utterance."""

    expected: list[str]
    found: list[str]
    loss: float
    weight: int
