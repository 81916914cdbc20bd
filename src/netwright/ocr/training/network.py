"""A line recogniser in PyTorch: lines into batches, and logits into a loss or texts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from netwright.engines.torch.context import Pass
from netwright.engines.torch.losses import ctc_losses
from netwright.engines.torch.module import GraphModule
from netwright.formats.tesseract.lowering import HEIGHT, IMAGE, WIDTH
from netwright.formats.tesseract.pixels import normalise
from netwright.graph.model import Array
from netwright.graph.rewrites import pool_before_activation
from netwright.ocr.decode.decoder import Decoder
from netwright.ocr.geometry import Geometry, reading_batches
from netwright.ocr.initial_network import StartingNetwork
from netwright.ocr.training.examples import Example
from netwright.training.task import Map, MicroBatch, Watch


@dataclass(frozen=True)
class BatchInfo:
    """`samples` has the number of each line that has one. Rendered lines that were added come after those."""

    sizes: dict[str, list[int]]
    codes: list[list[int]]
    samples: Sequence[int] = ()
    noise_seed: int = 0
    frozen_statistics: bool = True
    dropout_share: float = 0.0


class Network:
    """`plain` has the weights as a model file would. They are the start's until others are set."""

    def __init__(self, start: StartingNetwork) -> None:
        self.alphabet = start.alphabet
        self.geometry = Geometry.of(start.lowered)
        self.decoder = Decoder(start.alphabet, merge_repeats=self.geometry.uses_ctc)
        self.plain = GraphModule(pool_before_activation(start.lowered.graph), start.lowered.weights)

    def batch(self, images: Sequence[Array], codes: list[list[int]]) -> MicroBatch:
        pixels, sizes = self.geometry.batch(images)
        labels = np.full((len(codes), max(1, *map(len, codes))), self.alphabet.null, np.int64)
        for target, line_codes in zip(labels, codes, strict=True):
            target[: len(line_codes)] = line_codes
        # Copied into torch's own aligned memory: sums can round differently at other alignments.
        return MicroBatch({IMAGE: torch.tensor(pixels), "labels": torch.tensor(labels)}, BatchInfo(sizes, codes))

    def new_pass(self, info: BatchInfo, training: bool, watch: Watch | None = None) -> Pass:
        lengths = {name: torch.tensor(values) for name, values in info.sizes.items()}
        generator = torch.Generator().manual_seed(info.noise_seed)
        frozen, share = info.frozen_statistics, info.dropout_share
        return Pass(lengths, training, generator, watch, frozen, dropout_share=share, may_round=training)

    def summed_loss(self, logits: Tensor, batch: MicroBatch) -> Tensor:
        labels, null = batch.tensors["labels"], self.alphabet.null
        counts, sizes = list(map(len, batch.host.codes)), batch.host.sizes
        if self.geometry.uses_ctc and logits.shape[1] == 1:
            steps = list(map(self.geometry.steps, zip(sizes[HEIGHT], sizes[WIDTH], strict=True)))
            return ctc_losses(logits.squeeze(1), steps, labels, counts, null).sum()
        sequences = self.geometry.sequences(logits.float(), sizes)
        if not self.geometry.uses_ctc:
            # As in Tesseract: the labels take the first steps, one each, and nulls the rest.
            targets = functional.pad(labels, (0, max(map(len, sequences))), value=null)
            pairs = zip(sequences, targets, strict=True)
            return torch.stack([functional.cross_entropy(x, y[: len(x)], reduction="sum") for x, y in pairs]).sum()
        padded = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True)
        return ctc_losses(padded, list(map(len, sequences)), labels, counts, null).sum()

    def read(self, lines: Sequence[Example], everywhere: Map) -> tuple[list[list[int]], float]:
        """Each line's likeliest codes, and the lines' summed loss."""
        batches = list(reading_batches({index: line.pixels.shape[1] for index, line in enumerate(lines)}))
        results = everywhere(lambda indices: self._read([lines[index] for index in indices]), batches)
        paths: dict[int, list[int]] = {}
        for indices, (batch_paths, _) in zip(batches, results, strict=True):
            paths.update(zip(indices, batch_paths, strict=True))
        return [paths[index] for index in range(len(lines))], sum(loss for _, loss in results)

    def texts(self, lines: Sequence[Example]) -> list[str]:
        codes, _ = self.read(lines, lambda work, batches: list(map(work, batches)))
        return list(map(self.decoder.text_of, codes))

    @torch.no_grad()
    def _read(self, lines: Sequence[Example]) -> tuple[list[list[int]], float]:
        images = [normalise(line.pixels) for line in lines]
        batch = self.batch(images, [self.alphabet.encode(line.labels) for line in lines])
        device = next(self.plain.parameters()).device
        batch = MicroBatch({name: tensor.to(device) for name, tensor in batch.tensors.items()}, batch.host)
        (logits,) = self.plain.compute(self.new_pass(batch.host, training=False), batch.tensors[IMAGE])
        sequences = self.geometry.sequences(logits.cpu().numpy(), batch.host.sizes)
        return [self.decoder.likeliest_codes(sequence) for sequence in sequences], float(
            self.summed_loss(logits, batch)
        )
