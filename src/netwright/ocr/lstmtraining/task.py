"""Line recognition that also measures each line as stock does, and writes stock's checkpoints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from netwright.files.outputs import ALWAYS_REPLACE, Outputs
from netwright.formats.tesseract.checkpoint import Counters, Trainer, checkpoint_bytes
from netwright.graph.model import Weights
from netwright.ocr.lstmtraining.error_rates import character_error, eval_line, word_error, words_of
from netwright.ocr.lstmtraining.log import History, is_imperfect
from netwright.ocr.training.network import BatchInfo
from netwright.ocr.training.task import LineTask
from netwright.training.schedule import FittedSchedule
from netwright.training.state import RunState
from netwright.training.task import Evaluation, Map, MicroBatch


@dataclass(frozen=True)
class Settings:
    """`rate` is on stock's scale, and `first` has the counters at the start of the run."""

    prefix: str
    run: str
    rate: float
    first: Counters
    shows_each_line: bool
    log: Callable[[str], None]


@dataclass(frozen=True)
class TargetSchedule:
    """Also ends when the training BCER has reached its target."""

    fitted: FittedSchedule
    target: float
    guard_may_lower_rate: bool = True

    @property
    def budget(self) -> list[float | None]:
        return [*self.fitted.budget, self.target]

    @property
    def last_position(self) -> int | None:
        return self.fitted.last_position

    @property
    def peak_rate(self) -> float:
        return self.fitted.peak_rate

    def rate(self, state: RunState) -> float:
        return self.fitted.rate(state)

    def fraction(self, state: RunState) -> float | None:
        return 1.0 if state.results["marks"]["best"] <= self.target else self.fitted.fraction(state)

    def evaluation_is_due(self, state: RunState) -> bool:
        return self.fitted.evaluation_is_due(state)

    def observe(self, state: RunState, evaluation: Evaluation) -> bool:
        return self.fitted.observe(state, evaluation)


@dataclass
class StockTask(LineTask):
    settings: Settings
    has_eval_list: bool

    terms = replace(
        LineTask.terms, model_name="best.checkpoint", lowering_the_rate="Give a lower --learning_rate, or none"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.history = History(self.settings.prefix, self.settings.first, self._save_latest, self.settings.log)
        # By sample. A pass only ever sets its own lines' entries, so threads and repeats do no harm.
        self._trained: dict[int, list[float]] = {}
        self._texts: dict[int, str] = {}
        self._position: int | None = None

    def follow(self, state: RunState) -> None:
        super().follow(state)
        if self._position is None:
            self.history.keep_in(state.results)
            self._position = state.position
        samples = self.batch_at(self._position)[: state.position - self._position]
        for position, sample in enumerate(samples, self._position + 1):
            errors = self._trained.pop(sample, None)
            if errors and self.settings.shows_each_line:
                self._show(sample, errors)
            self.history.add(errors, position == self.schedule.last_position)
        self._position = state.position

    def evaluate(self, everywhere: Map) -> Evaluation:
        evaluation = super().evaluate(everywhere)
        if self.has_eval_list and self._position:
            truths = (self.start.alphabet.encode(line.labels) for line in self.recipe.held_out)
            words, characters = zip(*map(_bag_errors, truths, self._judge.read_codes), strict=True)
            self.history.evaluated(eval_line(characters, words))
        return evaluation

    def write_model(self, weights: Weights, path: Path, outputs: Outputs) -> None:
        self._save(weights, path, path.name == Path(f"{self.settings.prefix}_checkpoint").name)

    def _save_latest(self, path: Path, is_current: bool) -> None:
        self._save(self.module.weights(), path, is_current)

    def _save(self, weights: Weights, path: Path, is_current: bool) -> None:
        recogniser = self.package(self._normalised.fold(weights)).require_recogniser()
        trainer = Trainer(self.history.counters, self.start.alphabet, self.settings.run * is_current)
        ALWAYS_REPLACE.write(path, checkpoint_bytes(recogniser, trainer, self.settings.rate))

    def _summed_loss(self, logits: Tensor, batch: MicroBatch) -> Tensor:
        info, decoder = batch.host, self.network.decoder
        outputs = self.network.geometry.sequences(logits.detach().float().cpu().numpy(), info.sizes)
        readings = [decoder.likeliest_codes(output) for output in outputs[: len(info.samples)]]
        logits.register_hook(partial(self._take_gradient, info, list(map(_bag_errors, info.codes, readings))))
        if self.settings.shows_each_line:
            self._texts.update(zip(info.samples, map(decoder.text_of, readings), strict=True))
        return super()._summed_loss(logits, batch)

    def _take_gradient(self, info: BatchInfo, errors: list[list[float]], gradient: Tensor) -> None:
        """The gradient at the logits is each output less its target, which is what stock's rms and delta measure."""
        misses = self.network.geometry.sequences(gradient.float().cpu().numpy(), info.sizes)
        for sample, miss, bags in zip(info.samples, misses, errors, strict=False):
            rms = float(np.sqrt(np.square(miss).mean()))
            if np.isfinite(rms):
                self._trained[sample] = [rms, int(np.count_nonzero(np.abs(miss) >= 0.5)) / len(miss), *bags]

    def _show(self, sample: int, errors: list[float]) -> None:
        line = self.recipe.lines.example(sample, np.random.default_rng(sample))
        text, log = self._texts.pop(sample), self.settings.log
        log(f"Iteration {self.history.counters.trained}: GROUND  TRUTH : {line.text}")
        if text != line.text:
            log(f"Iteration {self.history.counters.trained}: BEST OCR TEXT : {text}")
        log(f"File {line.name} {'' if is_imperfect(errors) else '(Perfect)'}:")


def _bag_errors(truth: Sequence[int], output: Sequence[int]) -> list[float]:
    return [word_error(words_of(truth), words_of(output)), character_error(truth, output)]
