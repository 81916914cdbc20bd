"""Line recognition as a task of the shared loop."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.optim import Optimizer

from netwright.engines.torch.module import GraphModule
from netwright.files.outputs import Outputs
from netwright.formats.tesseract.lowering import IMAGE
from netwright.formats.tesseract.model import Model, write_model
from netwright.formats.tesseract.pixels import normalise
from netwright.graph.model import Array, Weights
from netwright.graph.normalisation import normalised
from netwright.graph.rewrites import with_dropout
from netwright.ocr.initial_network import StartingNetwork
from netwright.ocr.training.augmentation import as_on_a_page, augmented
from netwright.ocr.training.evaluation import Judge
from netwright.ocr.training.examples import CHARACTERS_PER_HEIGHT, Example
from netwright.ocr.training.job import BEST_MODEL
from netwright.ocr.training.network import Network
from netwright.ocr.training.page_cuts import bare_paper
from netwright.ocr.training.recipe import ALL_LINES_FROM, Recipe
from netwright.training.optimiser import AveragingAdam, Tuning, WhitenedAdam, layer_groups, limit_norm
from netwright.training.sampler import SampleOrder
from netwright.training.state import RunState
from netwright.training.task import Evaluation, Loss, Map, MicroBatch, Schedule, Task, Terms, Watch

GRADIENT_LIMIT = 1.0
# A batch's own statistics get a new network off CTC's plateau. After that, those of a few lines are mostly noise.
STEPS_WITH_BATCH_STATISTICS = 200
# The default network keeps about 10 kB for each column of pixels. More than this falls out of a CPU's caches.
_COLUMNS_PER_CPU_BATCH, _COLUMNS_PER_GPU_BATCH = 7_000, 200_000
_TUNING = Tuning(may_round=True)
_RECENCY = 8  # in the average of the weights, step t counts as t to this power
_RENDERED_LENGTHS = (24, 60)  # characters
_STAND_IN_HANDICAP = 2.0  # in logits
_OUTPUT_RATE = 4.0  # in fine-tuning, against the other layers' rate: new characters have only this layer of their own
_LINES_TO_FULL_AUGMENTATION = 6000
_EPOCHS_TO_FULL_WARPING = 4  # if that is sooner, so that a small set is not learnt by heart
_HURRIED_STEPS, _HURRIED_BETAS, _HURRIED_FILTER_RATE = 750, (0.75, 0.95), 3.0
# Against learning the lines by heart. Both matter less the less often a line comes again.
_DROPOUT, _EPOCHS_TO_FULL_DROPOUT = (0.1, 0.1, 0.3), 10
_WEIGHT_DECAY, _LINES_AT_FULL_DECAY = 0.1, 1500
_BLEND_SHARES, _LINES_FOR_BLENDING = (0.3, 0.5, 0.7), 80
_BLEND_TOLERANCE = 0.006  # of loss for each character
_BARE_PAPER = 0.05  # boxes without text, for each line


@dataclass
class LineTask(Task):
    """A sample is an index into `recipe.lines`. `package` makes the model file for the plain graph's weights."""

    start: StartingNetwork
    network: Network
    recipe: Recipe
    schedule: Schedule
    package: Callable[[Weights], Model]

    terms = Terms(sample="line", score="CER", model_name=BEST_MODEL)

    def __post_init__(self) -> None:
        recipe, widths = self.recipe, self.recipe.lines.widths
        weights = self._with_stand_ins(self.start.lowered.weights)
        # Trained layers are left as they are: their inputs already have the scale that their weights expect.
        self._normalised = normalised(self.network.plain.graph, weights, self.start.is_new)
        graph = with_dropout(self._normalised.graph, _DROPOUT if recipe.is_from_scratch else ())
        self.module = GraphModule(graph, self._normalised.weights)
        self._order = SampleOrder(widths[: recipe.epoch_size], recipe.batch_size, recipe.seed)
        self._closing_order = SampleOrder(widths, recipe.batch_size, recipe.seed)
        self._judge = Judge(self.network, recipe)
        self._state = RunState()

    def follow(self, state: RunState) -> None:
        self._state = state

    def new_optimiser(self, parallel: Map) -> Optimizer:
        self._optimiser = WhitenedAdam(layer_groups(self.module), parallel, _TUNING)
        if self.recipe.averages:
            tuning = _TUNING
            if self.recipe.is_from_scratch:
                decay = _WEIGHT_DECAY * min(_LINES_AT_FULL_DECAY / self.recipe.epoch_size, 1)
                tuning = replace(tuning, weight_decay=max(decay, tuning.weight_decay))
            self._optimiser = AveragingAdam(self.module, parallel, tuning, _RECENCY)
        if self.recipe.is_fine_tuning:
            *hidden, output = self._optimiser.param_groups
            output["rate_multiplier"] *= _OUTPUT_RATE
            for group in hidden:
                group["pull_to_start"] = self.recipe.pull_to_start
        return self._optimiser

    def batch_at(self, position: int) -> list[int]:
        closing = self._state.results.get(ALL_LINES_FROM, math.inf)
        if position < closing:
            return self._order.batch_at(position)
        return self._closing_order.batch_at(position - closing)

    def split(self, samples: Sequence[int], parts: int) -> list[list[int]]:
        widths = self.recipe.lines.widths
        by_width = sorted(samples, key=lambda sample: -int(widths[sample]))
        columns = len(samples) * (1 + self.recipe.rendered_per_line) * int(widths[by_width[0]])
        most = _COLUMNS_PER_CPU_BATCH if self._device.type == "cpu" else _COLUMNS_PER_GPU_BATCH
        parts = min(parts * math.ceil(columns / (parts * most)), len(samples))
        pieces: list[list[int]] = [[] for _ in range(parts)]
        for sample in by_width:
            min(pieces, key=lambda piece: int(widths[piece].sum())).append(sample)
        return pieces

    def load(self, samples: Sequence[int], position: int) -> MicroBatch:
        recipe, inputs, added = self.recipe, [], []
        # The closing passes do not keep to the epochs, so there the position tells one use of a line from the next.
        use = position if recipe.closes_on_all else position // recipe.epoch_size
        for sample in samples:
            random = np.random.default_rng([recipe.seed, use, sample])
            line = recipe.lines.example(sample, random)
            inputs.append(self._input(line, position, random))
            length = round(np.clip(CHARACTERS_PER_HEIGHT * line.pixels.shape[1] / len(line.pixels), *_RENDERED_LENGTHS))
            for supply, share in recipe.rendered:
                if random.random() < share:
                    added.append(self._input(supply.of_length(length, random), position, random))
            shows_paper = recipe.augments and recipe.imitates_pages and random.random() < _BARE_PAPER
            if shows_paper and (paper := bare_paper(line, random)) and self.network.geometry.steps(paper.pixels.shape):
                added.append((normalise(paper.pixels), []))
        images, codes = zip(*inputs, *added, strict=True)
        batch = self.network.batch(images, list(codes))
        frozen = position >= STEPS_WITH_BATCH_STATISTICS * recipe.batch_size
        info = replace(batch.host, samples=samples, noise_seed=int(random.integers(1 << 62)), frozen_statistics=frozen)
        dropout_share = min(position / max(_EPOCHS_TO_FULL_DROPOUT * recipe.epoch_size, _LINES_TO_FULL_AUGMENTATION), 1)
        return replace(batch, host=replace(info, dropout_share=dropout_share))

    def loss(self, batch: MicroBatch, watch: Watch | None = None) -> Loss:
        run = self.network.new_pass(batch.host, training=True, watch=watch)
        (logits,) = self.module.compute(run, batch.tensors[IMAGE])
        return Loss(self._summed_loss(logits, batch), sum(map(len, batch.host.codes)), run.statistics)

    def set_gradient(self, gradient: Tensor, weight: float) -> None:
        limit_norm(gradient, GRADIENT_LIMIT)
        super().set_gradient(gradient, weight)
        if self.recipe.is_from_scratch:
            self._hurry(1 - min(self._state.step / _HURRIED_STEPS, 1) ** 2)

    def evaluate(self, everywhere: Map) -> Evaluation:
        weights = self._optimiser.averaged() if isinstance(self._optimiser, AveragingAdam) else self.module.weights()
        self.network.plain.to(self._device)
        if self.recipe.known_classes and self.schedule.fraction(self._state) == 1:
            weights = self._nearest_to_start(weights, everywhere)
        self.network.plain.set_weights(self._normalised.fold(weights))
        return replace(self._judge.evaluate(self._state, everywhere), weights=weights)

    def write_model(self, weights: Weights, path: Path, outputs: Outputs) -> None:
        write_model(self.package(self._normalised.fold(weights)), path, outputs)

    def sample_name(self, sample: int) -> str:
        return self.recipe.lines.example(sample, np.random.default_rng(sample)).name

    def _hurry(self, share: float) -> None:
        """A new network's gradients soon go stale, and all its layers wait for the first one's filters."""
        groups = self._optimiser.param_groups
        betas = [usual + share * (early - usual) for usual, early in zip(_TUNING.betas, _HURRIED_BETAS, strict=True)]
        for group in groups:
            group["betas"] = betas
        if groups[0]["params"][0].ndim > 2:
            groups[0]["rate_multiplier"] = 1 + share * (_HURRIED_FILTER_RATE - 1)

    def _nearest_to_start(self, tuned: Weights, everywhere: Map) -> Weights:
        """The blend of the start's weights and the tuned ones that has least of the latter, and fits the lines as well.

        Whatever change the user's lines do not need only costs skill on type that no rendered line has shown.
        """
        random = np.random.default_rng(self.recipe.seed)
        lines = [*self.recipe.held_out[:_LINES_FOR_BLENDING], *self.recipe.some_lines(_LINES_FOR_BLENDING, random)]

        def misfit(weights: Weights) -> tuple[int, float]:
            """The lines that are misread, and the loss for each character."""
            self.network.plain.set_weights(self._normalised.fold(weights))
            readings, loss = self.network.read(lines, everywhere)
            truths = [self.start.alphabet.encode(line.labels) for line in lines]
            return sum(map(operator.ne, readings, truths)), loss / sum(map(len, truths))

        tuned_errors, tuned_loss = misfit(tuned)
        for share in _BLEND_SHARES:
            blend = {name: start + share * (tuned[name] - start) for name, start in self._normalised.weights.items()}
            for name in self._output_parameters:
                blend[name][self.recipe.known_classes :] = tuned[name][self.recipe.known_classes :]
            errors, loss = misfit(blend)
            if errors <= tuned_errors and loss <= tuned_loss + _BLEND_TOLERANCE:
                return blend
        return tuned

    def _with_stand_ins(self, weights: Weights) -> Weights:
        """A new character's output starts as a fainter copy of its stand-in's, which already finds the right places.

        From the mean of all outputs, it would take hundreds of steps just to become likely anywhere.
        """
        encode, weights = self.start.alphabet.encode, dict(weights)
        for name in self._output_parameters if self.recipe.stand_ins else ():
            values = weights[name] = weights[name].copy()
            for new, old in self.recipe.stand_ins.items():
                values[encode(new)[-1]] = values[encode(old)[-1]] - _STAND_IN_HANDICAP * (values.ndim == 1)
        return weights

    @property
    def _output_parameters(self) -> list[str]:
        """Parameters come in the order of their layers, so the last two are the output's weight and bias."""
        return [name for name, parameter in self.start.lowered.graph.parameters.items() if parameter.rate][-2:]

    def _summed_loss(self, logits: Tensor, batch: MicroBatch) -> Tensor:
        return self.network.summed_loss(logits, batch)

    def _input(self, line: Example, position: int, random: Generator) -> tuple[Array, list[int]]:
        """What the network is given for this use of a line, and the codes that it is to emit."""
        geometry, encode = self.network.geometry, self.start.alphabet.encode
        codes = encode(line.labels)
        if not self.recipe.augments:
            return normalise(line.pixels), codes
        # A new network learns faster from tidy lines.
        share = position / _LINES_TO_FULL_AUGMENTATION if self.start.has_new_output else 1
        ramp = min(_LINES_TO_FULL_AUGMENTATION, _EPOCHS_TO_FULL_WARPING * self.recipe.epoch_size)
        is_spared = self.recipe.is_from_scratch and random.random() > (position / ramp) ** 2
        if self.recipe.imitates_pages and random.random() < share:
            changed = as_on_a_page(line, random)
            changed_codes = encode(changed.labels)
            if geometry.steps(changed.pixels.shape) >= geometry.steps_needed(changed_codes):
                line, codes = changed, changed_codes
        if is_spared:
            return normalise(line.pixels), codes
        return augmented(line.pixels, geometry.narrowest(line.pixels.shape, codes), random), codes
