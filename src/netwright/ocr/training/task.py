"""Line recognition as a task of the shared loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from netwright.engines.torch.context import Pass
from netwright.engines.torch.losses import ctc_losses
from netwright.engines.torch.module import GraphModule
from netwright.files.outputs import Outputs
from netwright.formats.tesseract.lowering import IMAGE
from netwright.formats.tesseract.model import Model, write_model
from netwright.formats.tesseract.pixels import normalise
from netwright.graph.model import Array, Weights
from netwright.graph.normalisation import normalised
from netwright.graph.rewrites import pool_before_activation
from netwright.ocr.data.cache import LineCache, Row
from netwright.ocr.decode.decoder import Decoder
from netwright.ocr.geometry import Geometry, reading_batches
from netwright.ocr.initial_network import StartingNetwork
from netwright.ocr.metrics import ErrorTally
from netwright.ocr.training.augmentation import augmented
from netwright.ocr.training.report import details_html
from netwright.ocr.training.splitting import Split
from netwright.training.optimiser import WhitenedAdam, layer_groups, limit_norm
from netwright.training.sampler import SampleOrder
from netwright.training.task import Evaluation, Loss, Map, MicroBatch, Schedule, Task, Terms, Watch

GRADIENT_LIMIT = 1.0
USABLE_CER = 0.9
# A batch's own statistics get a new network off CTC's plateau. After that, those of a few lines are mostly noise.
STEPS_WITH_BATCH_STATISTICS = 200
# The default network keeps about 10 kB for each column of pixels. More than this falls out of a CPU's caches.
_COLUMNS_PER_CPU_BATCH, _COLUMNS_PER_GPU_BATCH = 7_000, 200_000


@dataclass(frozen=True)
class _Lines:
    ids: list[int]
    sizes: dict[str, list[int]]
    codes: list[list[int]]
    noise_seed: int = 0
    frozen_statistics: bool = True

    @property
    def label_counts(self) -> list[int]:
        return list(map(len, self.codes))


@dataclass
class LineTask(Task):
    """A sample is an index into `split.training`. `package` makes the model file for the plain graph's weights."""

    start: StartingNetwork
    cache: LineCache
    lines: Split
    order: SampleOrder
    schedule: Schedule
    augment: bool
    package: Callable[[Weights], Model]

    terms = Terms(sample="line", score="CER", model_name="best.traineddata")

    def __post_init__(self) -> None:
        lowered = self.start.lowered
        self._geometry = Geometry.of(lowered)
        self._decoder = Decoder(self.start.alphabet, merge_repeats=self._geometry.uses_ctc)
        graph = pool_before_activation(lowered.graph)
        # Trained layers are left as they are: their inputs already have the scale that their weights expect.
        self._normalised = normalised(graph, lowered.weights, self.start.is_new)
        self.module = GraphModule(self._normalised.graph, self._normalised.weights)
        self._plain = GraphModule(graph, lowered.weights)

    def new_optimiser(self, parallel: Map) -> Optimizer:
        return WhitenedAdam(layer_groups(self.module), parallel)

    def batch_at(self, position: int) -> list[int]:
        return self.order.batch_at(position)

    def split(self, samples: Sequence[int], parts: int) -> list[list[int]]:
        by_width = sorted(samples, key=lambda sample: -int(self.lines.widths[sample]))
        columns = len(samples) * int(self.lines.widths[by_width[0]])
        most = _COLUMNS_PER_CPU_BATCH if self._device.type == "cpu" else _COLUMNS_PER_GPU_BATCH
        parts = min(parts * math.ceil(columns / (parts * most)), len(samples))
        pieces: list[list[int]] = [[] for _ in range(parts)]
        for sample in by_width:
            min(pieces, key=lambda piece: int(self.lines.widths[piece].sum())).append(sample)
        return pieces

    def load(self, samples: Sequence[int], position: int) -> MicroBatch:
        epoch, images, codes = position // len(self.lines.training), [], []
        for sample in samples:
            row = self.cache.row(int(self.lines.training[sample]))
            pixels, random = self.cache.pixels(row), np.random.default_rng([self.order.seed, epoch, sample])
            codes.append(self.start.alphabet.encode(row.labels))
            narrowest = self._geometry.narrowest(pixels.shape, codes[-1])
            images.append(augmented(pixels, narrowest, random) if self.augment else normalise(pixels))
        batch = self._micro_batch([int(self.lines.training[sample]) for sample in samples], images, codes)
        frozen = position >= STEPS_WITH_BATCH_STATISTICS * self.order.batch_size
        noise_seed = int(random.integers(1 << 62))
        return replace(batch, host=replace(batch.host, noise_seed=noise_seed, frozen_statistics=frozen))

    def loss(self, batch: MicroBatch, watch: Watch | None = None) -> Loss:
        run = self._pass(batch, training=True, watch=watch)
        (logits,) = self.module.compute(run, batch.tensors[IMAGE])
        return Loss(self._summed_loss(logits, batch), sum(batch.host.label_counts), run.statistics)

    def set_gradient(self, gradient: Tensor, weight: float) -> None:
        limit_norm(gradient, GRADIENT_LIMIT)
        super().set_gradient(gradient, weight)

    def evaluate(self, everywhere: Map) -> Evaluation:
        self._plain.to(self._device).set_weights(self._normalised.fold(self.module.weights()))
        batches = list(reading_batches(self.lines.held_out))
        results, ids = everywhere(self._read, batches), [line for batch in batches for line in batch]
        tally, rows = ErrorTally(), {}
        for line, text in zip(ids, (text for texts, _ in results for text in texts), strict=True):
            rows[str(line)] = row = self.cache.row(line)
            tally.add(str(line), row.text, text)
        loss = sum(total for _, total in results) / tally.characters
        return Evaluation(tally.cer, loss, tally.cer < USABLE_CER, details_html(tally, rows, self.cache))

    def write_model(self, weights: Weights, path: Path, outputs: Outputs) -> None:
        write_model(self.package(self._normalised.fold(weights)), path, outputs)

    def sample_name(self, sample: int) -> str:
        return str(self.cache.row(int(self.lines.training[sample])).place())

    @property
    def _device(self) -> torch.device:
        return next(self.module.parameters()).device

    @torch.no_grad()
    def _read(self, ids: list[int]) -> tuple[list[str], float]:
        """Held-out lines' texts and their summed loss, by the weights as they would be written."""
        rows: list[Row] = [self.cache.row(line) for line in ids]
        images = [normalise(self.cache.pixels(row)) for row in rows]
        batch = self._micro_batch(ids, images, [self.start.alphabet.encode(row.labels) for row in rows])
        batch = MicroBatch({name: tensor.to(self._device) for name, tensor in batch.tensors.items()}, batch.host)
        (logits,) = self._plain.compute(self._pass(batch, training=False), batch.tensors[IMAGE])
        sequences = self._geometry.sequences(logits.cpu().numpy(), batch.host.sizes)
        return list(map(self._decoder.best_path, sequences)), float(self._summed_loss(logits, batch))

    def _micro_batch(self, ids: list[int], images: list[Array], codes: list[list[int]]) -> MicroBatch:
        batch, sizes = self._geometry.batch(images)
        labels = np.full((len(codes), max(map(len, codes))), self.start.alphabet.null, np.int64)
        for target, line_codes in zip(labels, codes, strict=True):
            target[: len(line_codes)] = line_codes
        # Copied into torch's own aligned memory: sums can round differently at other alignments.
        tensors = {IMAGE: torch.tensor(batch), "labels": torch.tensor(labels)}
        return MicroBatch(tensors, _Lines(ids, sizes, codes))

    def _pass(self, batch: MicroBatch, training: bool, watch: Watch | None = None) -> Pass:
        lengths = {name: torch.tensor(values) for name, values in batch.host.sizes.items()}
        generator = torch.Generator().manual_seed(batch.host.noise_seed)
        return Pass(lengths, training, generator, watch, batch.host.frozen_statistics)

    def _summed_loss(self, logits: Tensor, batch: MicroBatch) -> Tensor:
        labels, null = batch.tensors["labels"], self.start.alphabet.null
        sequences = self._geometry.sequences(logits.float(), batch.host.sizes)
        if not self._geometry.uses_ctc:
            # As in Tesseract: the labels take the first steps, one each, and nulls the rest.
            targets = functional.pad(labels, (0, max(map(len, sequences))), value=null)
            pairs = zip(sequences, targets, strict=True)
            return torch.stack([functional.cross_entropy(x, y[: len(x)], reduction="sum") for x, y in pairs]).sum()
        one_row = logits.shape[1] == 1
        padded = logits.squeeze(1) if one_row else torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True)
        return ctc_losses(padded, list(map(len, sequences)), labels, batch.host.label_counts, null).sum()
