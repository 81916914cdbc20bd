"""One process's share of `nmt train`: prepare the text, choose what was left open, and run the loop."""

import hashlib
import math
from dataclasses import replace

import numpy as np

from netwright.diagnostics.findings import failure
from netwright.engines.torch import dense
from netwright.engines.torch.devices import limit_operator_caches
from netwright.formats.nmt.blobs import MAX_VALUES
from netwright.formats.nmt.lowering import Form
from netwright.formats.nmt.network import Sizes
from netwright.graph.model import Weights
from netwright.training.optimiser import Tuning
from netwright.training.run import TrainingResult
from netwright.training.schedule import FittedSchedule
from netwright.training.session import Session
from netwright.training.state import RunState
from netwright.training.task import Evaluation
from netwright.translation.training.job import TranslationJob
from netwright.translation.training.preparing import Prepared, prepare
from netwright.translation.training.sampler import TokenOrder
from netwright.translation.training.task import MOST_PAIRS_EVALUATED, PairTask, Regime

SCRATCH_RATE, ADAPTING_RATE = 0.004, 0.0005
DROPOUT, LABEL_SMOOTHING = 0.4, 0.1
_SMALL_UNITS, _SAMPLES_UNITS, _SAMPLES_LAYERS = 256, 512, 2
_TOKENS_FOR_SAMPLES_SIZE = 3_000_000
_TOKENS_PER_THREAD, _TOKENS_PER_GPU, _FEWEST_TOKENS, _MOST_TOKENS = 1024, 8192, 128, 65_536
_FEWEST_STEPS_PER_EPOCH = 50
_EPOCHS_TO_FULL_DROPOUT, _EPOCHS_TO_FADE, _MOST_DECAY = 12.0, 3.0, 1.0
_TOKENS_TRAINED_PER_TOKEN_EVALUATED, _FEWEST_STEPS_BETWEEN_EVALUATIONS = 40, 50
_WARM_UP_STEPS = 40
_FIRST_GAINS = {"embedding": 1.0, "alignment": 0.2, "bias": 0.0}
_TUNING = Tuning(
    (0.9, 0.99),
    first_steps=4,
    steps_per_covariance=4,
    steps_per_basis=20,
    multiply=dense.multiply_roughly,
    may_round=True,
)


class _LossSchedule(FittedSchedule):
    """BLEU chooses the best model, but is too noisy to tell when learning has stalled."""

    def observe(self, state: RunState, evaluation: Evaluation) -> bool:
        return super().observe(state, replace(evaluation, by_loss=True))


def train(job: TranslationJob, session: Session) -> TrainingResult:
    limit_operator_caches(is_deep=True)  # a step has dozens of shapes, and most come again
    data = prepare(job, session)
    session.report(data.findings)
    fingerprints = {"training text": data.training.fingerprint, "validation text": data.validation.fingerprint}
    # The ids do not show which unknown word a reference has, but BLEU depends on it.
    session.require_same("reference text", _checksum(data.texts))
    session.require_same("preparation", _checksum((data.steps, data.merges)))
    session.require_same("sample's generation", job.generation)
    outcome = session.train(_task(session, job, data), fingerprints)
    state, tokens_per_pair = outcome.state, data.training.target_tokens / len(data.training)
    return session.result(
        outcome,
        valid_loss=state.best[1] if state.best else None,
        valid_bleu=100 - state.best[0] if state.best else None,
        tokens_seen=round(state.position * tokens_per_pair),
        tokens_per_second=state.samples_per_second * tokens_per_pair,
    )


def _checksum(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def _task(session: Session, job: TranslationJob, data: Prepared) -> PairTask:
    options, start, tokens = session.options, job.start, data.training.target_tokens
    if start:
        sizes, weights = start.folder.network.sizes, start.folder.network.weights()
    else:
        is_large = tokens >= _TOKENS_FOR_SAMPLES_SIZE
        units = session.resolve("units", _SAMPLES_UNITS if is_large else _SMALL_UNITS)
        layers = session.resolve("layers", _SAMPLES_LAYERS if is_large else 1)
        sizes = Sizes(units, layers, *map(len, data.vocabularies))
        weights = _first_weights(_within_limits(sizes), options.seed)

    per_process = _TOKENS_PER_THREAD * max(session.threads, 2) if session.device.type == "cpu" else _TOKENS_PER_GPU
    batch = min(per_process * session.ranks.size, _MOST_TOKENS, tokens // _FEWEST_STEPS_PER_EPOCH)
    batch = session.resolve("batch_tokens", max(batch, _FEWEST_TOKENS))
    order = TokenOrder(data.training.sides[0].lengths, data.training.sides[1].lengths, batch, options.seed)

    # Adam moves every weight by about the rate, which changes a wide layer's result more than a narrow one's.
    scratch_rate = SCRATCH_RATE * min(_SMALL_UNITS / sizes.units, 2) ** 0.5
    rate = session.resolve("learning_rate", ADAPTING_RATE if start else scratch_rate)
    evaluated = data.validation.target_tokens * min(MOST_PAIRS_EVALUATED / len(data.validation), 1)
    between = max(round(_TOKENS_TRAINED_PER_TOKEN_EVALUATED * evaluated / batch), _FEWEST_STEPS_BETWEEN_EVALUATIONS)
    budget = options.epochs, options.max_minutes
    schedule = _LossSchedule(rate, len(data.training), *budget, between, 4 * between, warm_up_steps=_WARM_UP_STEPS)

    # Decay goes by epochs, so that little text is held back more than much. Trained weights must not fade.
    decay = 0.0 if start else min(batch / (rate * _EPOCHS_TO_FADE * tokens), _MOST_DECAY)
    regime = Regime(
        Form(session.resolve("dropout", DROPOUT), is_new=not start),
        _EPOCHS_TO_FULL_DROPOUT if job.recipe.dropout is None else 0.0,
        session.resolve("label_smoothing", LABEL_SMOOTHING),
        replace(_TUNING, weight_decay=decay),
    )
    return PairTask(sizes, job.generation, weights, data.steps, data, order, schedule, regime)


def _within_limits(sizes: Sizes) -> Sizes:
    if (count := sum(map(math.prod, sizes.of_weights().values()))) > MAX_VALUES:
        message = f"the network would have {count:,} weights; the limit is {MAX_VALUES:,}"
        raise failure(None, None, message, "Give fewer --units or --layers, or a smaller --vocabulary-size.")
    return sizes


def _first_weights(sizes: Sizes, seed: int) -> Weights:
    """Each embedding is about 1 long. The alignment is small, so that attention begins soft."""
    random, weights = np.random.default_rng(seed), {}
    for name, shape in sizes.of_weights().items():
        gain = _FIRST_GAINS.get(name.rpartition("_")[2], 3**-0.5)
        weights[name] = random.standard_normal(shape, np.float32) * np.float32(gain / shape[-1] ** 0.5)
    return weights
