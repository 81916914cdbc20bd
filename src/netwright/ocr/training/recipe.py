"""How a line recogniser is trained: on which lines, with what changes to them, in what batches, and for how long."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from rapidfuzz.distance import Levenshtein

from netwright.formats.tesseract.model import Model
from netwright.ocr.initial_network import StartingNetwork
from netwright.ocr.training.conventions import Readings, find_stand_ins
from netwright.ocr.training.examples import DarkOnLight, Example, Lines, RenderedLines, dark_on_light
from netwright.ocr.training.network import Network
from netwright.ocr.training.replay import Replay, described, plan_replay
from netwright.training.schedule import FittedSchedule
from netwright.training.session import Session
from netwright.training.state import RunState
from netwright.training.task import Evaluation

ALL_LINES_FROM = "all_lines_from"  # in a run's results: the position from which the held-out lines are trained on too
# Four lines fill the kernels' tiles. Beyond 64, a step gains little from more.
_LINES_PER_THREAD, _LINES_PER_GPU, _SMALLEST_BATCH, _LARGEST_BATCH = 4, 32, 8, 64
# A small set needs its steps more than it needs every core of a large machine.
_FEWEST_STEPS_PER_EPOCH = 40
# Reading a line costs a third of training on it, so this keeps evaluation near 2% of the time.
_LINES_TRAINED_PER_LINE_READ = 16
_FEWEST_STEPS_BETWEEN_EVALUATIONS = 50
_PATIENCE_STEPS = 600
_CLOSING_SECONDS = 1.0  # the network is small, so its last checkpoint and model are soon written
_SCRATCH_WARM_UP_STEPS = 5  # random weights have nothing to lose
# Fewer held-out lines than this cannot choose among weights.
_ENOUGH_HELD_OUT = 50
# Fine-tuning on a small set is soon done, and its held-out loss is noisy.
_SMALL_SET_PATIENCE, _SMALL_SET_GAIN, _SMALL_SET_LEAST_GAIN = 250, 0.15, 0.015
_ALL_LINES_FRACTION = 0.7  # of a budget
# For each of the user's lines, so many of general text. A large set is varied enough to need fewer.
_REPLAY_SHARES, _LARGE_SET = (1.0, 0.34), 1000
_PULL_WITH_REPLAY, _PULL_ALONE = 2.0, 4.0  # weight decay towards the start model
_LINES_AT_FULL_PULL = 150  # more lines are better evidence against the start's weights, and the pull gives way
_GENERAL_LINES, _GENERAL_LENGTH = 48, 40
_FIRST_READINGS = 100


@dataclass(frozen=True)
class Data:
    """An epoch is the first `epoch_size` of `lines`. Any further ones are held out until the end of the run.

    `text` supplies a rendered line for each of `lines`.
    """

    lines: Lines
    epoch_size: int
    held_out: Sequence[Example]
    text: RenderedLines | None = None


@dataclass(frozen=True)
class Recipe:
    """`rendered` has each supply of further lines, with how many it gives for one of `lines`.

    `general` are lines of the start model's language, to measure what it has kept. `stand_ins` has, for each new
    character, the one that the start model reads in its place. With `known_classes`, the number of the start
    model's outputs, the result is blended with that model.
    """

    lines: Lines
    epoch_size: int
    held_out: Sequence[Example]
    seed: int
    augments: bool
    batch_size: int = _SMALLEST_BATCH
    imitates_pages: bool = False
    averages: bool = False
    has_few_held_out: bool = False
    rendered: Sequence[tuple[RenderedLines, float]] = ()
    general: Sequence[Example] = ()
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    is_fine_tuning: bool = False
    is_from_scratch: bool = False
    known_classes: int = 0
    forgets: bool = False
    pull_to_start: float = 0.0

    def some_lines(self, count: int, random: np.random.Generator) -> list[Example]:
        return [self.lines.example(int(index), random) for index in random.permutation(self.epoch_size)[:count]]

    @property
    def closes_on_all(self) -> bool:
        return len(self.lines.widths) > self.epoch_size

    @property
    def rendered_per_line(self) -> float:
        return sum(share for _, share in self.rendered)


class _ClosingOnAllLines(FittedSchedule):
    """Once the rate is falling towards the end, the held-out lines have done their work, and are trained on too."""

    def evaluation_is_due(self, state: RunState) -> bool:
        return super().evaluation_is_due(state) or (self._is_closing(state) and ALL_LINES_FROM not in state.results)

    def observe(self, state: RunState, evaluation: Evaluation) -> bool:
        super().observe(state, evaluation)
        if self._is_closing(state):
            state.results.setdefault(ALL_LINES_FROM, state.position)
        return False

    def _is_closing(self, state: RunState) -> bool:
        is_late = bool(state.stalled_step) or (self.fraction(state) or 0) >= _ALL_LINES_FRACTION
        return is_late and state.best_is_usable and state.best_step == state.evaluated_step > 0


def choose_recipe(
    session: Session,
    data: Data,
    start: StartingNetwork,
    network: Network,
    start_model: Model | None,
    augment: bool,
    forget: bool,
) -> Recipe:
    """`start_model` has the dictionary and the characters that `start` was trained with, if they are known."""
    recipe = Recipe(data.lines, data.epoch_size, data.held_out, session.options.seed, augment, forgets=forget)
    if session.format_version > 1:  # the runs of the first release go on without any of this
        geometry = network.geometry
        recipe = replace(
            recipe,
            imitates_pages=not (geometry.scaling.colour or geometry.fixed_width) and geometry.uses_ctc,
            averages=True,
            is_from_scratch=not start.trained_layers,
            has_few_held_out=len(data.held_out) < _ENOUGH_HELD_OUT,
            rendered=[(data.text, 1.0)] if data.text else [],
        )
        if session.resolve("fine_tuning", not start.has_new_output):
            recipe = replace(recipe, is_fine_tuning=True)
            if session.resolve_lazily("inverts", lambda: _reads_better_inverted(recipe, network)):
                held_out = list(map(dark_on_light, recipe.held_out))
                recipe = replace(recipe, lines=DarkOnLight(recipe.lines), held_out=held_out)
            readings = cache(lambda: _first_readings(recipe, network))
            recipe = _keeping_range(recipe, session, network, start_model, readings)
            if start_model and start_model.alphabet:
                known = start_model.alphabet
                stand_ins = session.resolve_lazily(
                    "stand_ins", lambda: find_stand_ins(readings(), known, start.alphabet)
                )
                recipe = replace(recipe, stand_ins=stand_ins)
    per_rank = _LINES_PER_THREAD * session.threads if session.device.type == "cpu" else _LINES_PER_GPU
    filling = min(min(per_rank, _LARGEST_BATCH) * session.ranks.size, data.epoch_size // _FEWEST_STEPS_PER_EPOCH)
    batch_size = round(max(filling, _SMALLEST_BATCH) / (1 + recipe.rendered_per_line))
    return replace(recipe, batch_size=session.resolve("batch_size", batch_size))


def choose_schedule(session: Session, recipe: Recipe, usual_rate: float) -> FittedSchedule:
    options, rate = session.options, session.resolve("learning_rate", usual_rate)
    between = _LINES_TRAINED_PER_LINE_READ * (len(recipe.held_out) + len(recipe.general)) // recipe.batch_size
    between = max(min(between, recipe.epoch_size // recipe.batch_size), _FEWEST_STEPS_BETWEEN_EVALUATIONS)
    kind = _ClosingOnAllLines if recipe.closes_on_all else FittedSchedule
    patience = max(_PATIENCE_STEPS, 3 * between)
    schedule = kind(
        rate,
        recipe.epoch_size,
        options.epochs,
        options.max_minutes,
        between,
        patience,
        closing_seconds=_CLOSING_SECONDS,
    )
    if recipe.is_from_scratch:
        return replace(schedule, warm_up_steps=_SCRATCH_WARM_UP_STEPS)
    if recipe.is_fine_tuning and recipe.has_few_held_out:
        return replace(
            schedule, patience=_SMALL_SET_PATIENCE, significant_gain=_SMALL_SET_GAIN, least_gain=_SMALL_SET_LEAST_GAIN
        )
    return schedule


def is_small_set(session: Session, held_out: int) -> bool:
    """Whether the held-out lines are so few, and so precious, that the run ends on them too."""
    return session.format_version > 1 and held_out < _ENOUGH_HELD_OUT


def _keeping_range(
    recipe: Recipe, session: Session, network: Network, model: Model | None, readings: Callable[[], Readings]
) -> Recipe:
    plan, supply = session.resolve_lazily("replay", lambda: plan_replay(model, network, readings(), recipe.seed)), None
    if not isinstance(plan, str):
        supply, findings = Replay(**plan).lines(network.geometry, network.alphabet)
        session.report(findings)
    if supply:
        random = np.random.default_rng([recipe.seed, _GENERAL_LINES])
        recipe = replace(recipe, general=[supply.of_length(_GENERAL_LENGTH, random) for _ in range(_GENERAL_LINES)])
    if recipe.forgets:
        return recipe
    session.listener(described(plan, str(model.path) if model and model.path else None))
    pull = min(_LINES_AT_FULL_PULL / recipe.epoch_size, 1) * (_PULL_WITH_REPLAY if supply else _PULL_ALONE)
    if not supply:
        return replace(recipe, pull_to_start=pull)
    share = _REPLAY_SHARES[recipe.epoch_size >= _LARGE_SET]
    return replace(recipe, rendered=[*recipe.rendered, (supply, share)], pull_to_start=pull)


def _reads_better_inverted(recipe: Recipe, network: Network) -> bool:
    """Teaching a model both polarities makes it just sure enough of light text that Tesseract no longer inverts it."""

    def errors(lines: Sequence[Example]) -> int:
        return sum(map(Levenshtein.distance, (line.text for line in lines), network.texts(lines)))

    lines = recipe.some_lines(_FIRST_READINGS, np.random.default_rng(recipe.seed))
    light = [line for line in (*lines, *recipe.held_out[:_FIRST_READINGS]) if dark_on_light(line) is not line]
    return errors(list(map(dark_on_light, light))) < errors(light)


def _first_readings(recipe: Recipe, network: Network) -> Readings:
    random = np.random.default_rng(recipe.seed)
    lines = recipe.some_lines(_FIRST_READINGS, random)
    for supply, _ in recipe.rendered:
        lines += [supply.of_length(_GENERAL_LENGTH, random) for _ in range(_FIRST_READINGS // 2)]
    return list(zip((line.text for line in lines), network.texts(lines), strict=True))
