"""Translation as a task of the shared loop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from netwright.engines.torch import dense
from netwright.engines.torch.context import Pass
from netwright.engines.torch.losses import projected_loss
from netwright.engines.torch.module import GraphModule, evaluate
from netwright.files.outputs import Outputs
from netwright.formats.nmt import names
from netwright.formats.nmt.folder import Folder, write_folder
from netwright.formats.nmt.lowering import SOURCE, Form, before_projection, forced_graph
from netwright.formats.nmt.network import Network, Sizes
from netwright.formats.nmt.record import Steps
from netwright.formats.nmt.text import joined
from netwright.formats.nmt.vocabulary import END, START
from netwright.graph.model import Weights
from netwright.training.optimiser import Tuning, WhitenedAdam, layer_groups, limit_norm
from netwright.training.sampler import micro_batch_seed
from netwright.training.task import Evaluation, Execution, Loss, Map, MicroBatch, Schedule, Task, Terms, Watch
from netwright.translation.bleu import corpus_bleu
from netwright.translation.decoder import Decoder, padded
from netwright.translation.search import Search, beam_search
from netwright.translation.training.preparing import Pairs, Prepared
from netwright.translation.training.report import Example, examples_html
from netwright.translation.training.sampler import TokenOrder

GRADIENT_LIMIT = 1.0
MOST_PAIRS_EVALUATED = 3000
_PAIRS_PER_EVALUATION, _TOKENS_PROJECTED_AT_ONCE, _EXAMPLES = 64, 256, 6
_TOKENS_PER_CPU_BATCH, _TOKENS_PER_GPU_BATCH = 2048, 32_768
_USABLE_BLEU = 1.0
# Of the rate and of the decay. Embeddings are whitened like dense layers; a row is seldom used, so it takes longer
# steps and fades more slowly. The attention's scores are not scaled, so at the full rate its softmax would saturate.
_MULTIPLIERS = {"source_embedding": (3.0, 0.1), "target_embedding": (3.0, 0.1), "alignment": (0.1, 1.0)}
_GREEDY = Search(beam=1)


def bleu_of(score: float) -> float:
    """The loop wants a score that falls."""
    return 100 - score


@dataclass(frozen=True)
class Regime:
    """Dropout rises to its full rate over `epochs_to_full_dropout`: until pairs repeat, it only slows learning."""

    form: Form
    epochs_to_full_dropout: float
    label_smoothing: float
    tuning: Tuning


@dataclass(frozen=True)
class _Sentences:
    source_lengths: Tensor
    seed: int = 0
    dropout_share: float = 1.0


@dataclass
class PairTask(Task):
    """A sample is a training pair."""

    sizes: Sizes
    generation: names.Generation
    start: Weights
    steps: Steps
    data: Prepared
    order: TokenOrder
    schedule: Schedule
    regime: Regime

    execution = Execution(prefetches=False)

    def __post_init__(self) -> None:
        self.terms = Terms("sentence", "BLEU", f"best/{names.RECORD}", ".2f", shown=bleu_of)
        graph = forced_graph(self.sizes, self.generation, self.regime.form)
        self.module, self._unprojected = GraphModule(graph, self.start), before_projection(graph)
        self._projection = graph.nodes[-1].inputs[1]
        self._start_id, self._end_id = self.data.vocabularies[1].encode((START, END))

    def new_optimiser(self, parallel: Map) -> Optimizer:
        groups = layer_groups(self.module)
        for name, (rate, decay) in _MULTIPLIERS.items():
            found = next(group for group in groups if group["params"][0] is self.module.get_parameter(name))
            found.update(rate_multiplier=rate, weight_decay=decay * self.regime.tuning.weight_decay, dense=True)
        return WhitenedAdam(groups, parallel, self.regime.tuning)

    def batch_at(self, position: int) -> list[int]:
        return self.order.batch_at(position)

    def split(self, samples: Sequence[int], parts: int) -> list[list[int]]:
        """By length, so that each part has little padding."""
        by_length = np.array(samples)[np.argsort(self.order.target_lengths[list(samples)], kind="stable")]
        tokens = np.cumsum(self.order.target_lengths[by_length] + 1)
        if self._device.type == "cpu":
            parts = max(parts, 2) * math.ceil(tokens[-1] / (max(parts, 2) * _TOKENS_PER_CPU_BATCH))
        else:
            parts *= math.ceil(tokens[-1] / (parts * _TOKENS_PER_GPU_BATCH))
        cuts = np.searchsorted(tokens, np.arange(1, parts) * tokens[-1] / parts, side="right")
        pieces = [piece.tolist() for piece in np.split(by_length, cuts) if len(piece)]
        return pieces if len(samples) > parts else [[sample] for sample in samples]

    def load(self, samples: Sequence[int], position: int) -> MicroBatch:
        batch = self._of_pairs(self.data.training, samples)
        seed = micro_batch_seed(self.order.seed, position, samples)
        epochs = position / len(self.data.training) + 1
        share = min(epochs / max(self.regime.epochs_to_full_dropout, 1), 1.0)
        return replace(batch, host=replace(batch.host, seed=seed, dropout_share=share))

    def loss(self, batch: MicroBatch, watch: Watch | None = None) -> Loss:
        generator = torch.Generator().manual_seed(batch.host.seed)
        dtype, share = dense.quick_type(self._device), batch.host.dropout_share
        run = Pass(
            training=True, generator=generator, watch=watch, product_type=dtype, dropout_share=share, may_round=True
        )
        vectors, labels = self._forced(batch, run)[0], batch.tensors["labels"]
        weight = self.module.get_parameter(self._projection)
        return Loss(projected_loss(vectors, weight, labels, self.regime.label_smoothing, dtype), len(labels))

    def set_gradient(self, gradient: Tensor, weight: float) -> None:
        limit_norm(gradient, GRADIENT_LIMIT)
        super().set_gradient(gradient, weight)

    def evaluate(self, everywhere: Map) -> Evaluation:
        """BLEU is that of a greedy search."""
        pairs, weights = self.data.validation, self.regime.form.folded(self.module.weights())
        decoder = Decoder(self.sizes, weights, self.generation, 1, str(self._device))
        chosen = np.unique(np.linspace(0, len(pairs) - 1, MOST_PAIRS_EVALUATED).astype(int))
        chosen = chosen[np.argsort(pairs.sides[0].lengths[chosen], kind="stable")]
        batches = np.array_split(chosen, math.ceil(len(chosen) / _PAIRS_PER_EVALUATION))
        results = everywhere(partial(self._evaluate_batch, decoder), [batch.tolist() for batch in batches])
        found = dict(zip(chosen.tolist(), (ids for decoded, _ in results for ids in decoded), strict=True))
        loss = sum(total for _, total in results) / int((pairs.sides[1].lengths[chosen] + 1).sum())
        decode = self.data.vocabularies[1].decode
        translations = [joined(decode(word for word in ids if word != self._end_id)) for ids in found.values()]
        bleu = corpus_bleu(translations, [self.data.texts[1][at] for at in found]).bleu
        shown = np.unique(chosen[(np.linspace(0.1, 0.9, _EXAMPLES) * len(chosen)).astype(int)]).tolist()
        details = examples_html([self._example(at, found[at]) for at in shown if found[at]])
        return Evaluation(bleu_of(bleu), loss, bleu >= _USABLE_BLEU, details)

    def write_model(self, weights: Weights, path: Path, outputs: Outputs) -> None:
        network = Network.of(self.sizes, self.regime.form.folded(weights))
        folder = Folder(names.folder_of(path), network, self.data.vocabularies, None, self.data.merges)
        write_folder(folder, self.generation, self.steps, self.data.texts, outputs)

    def sample_name(self, sample: int) -> str:
        return f"{self.data.training.paths[0]}, line {self.data.training.lines[sample]}"

    def _of_pairs(self, pairs: Pairs, chosen: Sequence[int]) -> MicroBatch:
        return self._batch(*([side[at] for at in chosen] for side in pairs.sides))

    def _batch(self, sources: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> MicroBatch:
        words = np.pad(padded(targets, self._end_id), ((0, 0), (1, 1)), constant_values=(self._start_id, self._end_id))
        real = np.arange(words.shape[1] - 1) <= np.array([len(target) for target in targets])[:, None]
        arrays = {
            "source": padded(sources),
            "target": words[:, :-1],
            "real": np.flatnonzero(real),
            "labels": words[:, 1:][real],
        }
        lengths = torch.tensor([len(source) for source in sources])
        return MicroBatch({name: torch.tensor(array) for name, array in arrays.items()}, _Sentences(lengths))

    def _forced(self, batch: MicroBatch, run: Pass) -> tuple[Tensor, Tensor]:
        """The attention vectors of all that is not padding, and the alignments."""
        source, target, real = (batch.tensors[name].to(self._device) for name in ("source", "target", "real"))
        run, parameters = replace(run, lengths={SOURCE: batch.host.source_lengths}), self.module.named_parameters()
        vectors, alignments = evaluate(self._unprojected, run, dict(parameters), (source, target))
        return vectors.flatten(0, 1).index_select(0, real), alignments

    @torch.no_grad()
    def _evaluate_batch(self, decoder: Decoder, chosen: list[int]) -> tuple[list[tuple[int, ...]], float]:
        """Each pair's translation, and their summed loss."""
        sources = [self.data.validation.sides[0][at].tolist() for at in chosen]
        found = beam_search(decoder, sources, _GREEDY, self.generation, self._start_id, self._end_id)
        batch = self._of_pairs(self.data.validation, chosen)
        weight, labels = self.module.get_parameter(self._projection), batch.tensors["labels"].to(self._device)
        parts = (tensor.split(_TOKENS_PROJECTED_AT_ONCE) for tensor in (self._forced(batch, Pass())[0], labels))
        total = sum(functional.cross_entropy(x @ weight.T, ids, reduction="sum") for x, ids in zip(*parts, strict=True))
        return [best[0].ids if best else () for best in found], float(total)

    @torch.no_grad()
    def _example(self, at: int, ids: tuple[int, ...]) -> Example:
        batch = self._batch([self.data.validation.sides[0][at]], [np.array(ids[:-1], np.int64)])
        alignment = self._forced(batch, Pass())[1][0].nan_to_num().cpu().numpy()
        source, reference = (text[at] for text in self.data.texts)
        return Example(source.split(" "), self.data.vocabularies[1].decode(ids), reference, alignment)
