"""One process's share of `speech train`: prepare and check the data, then run the loop."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from netwright.diagnostics.findings import Finding, warning
from netwright.files.reading import read_bytes
from netwright.formats.kaldi.components import FSMN_KINDS, RECURRENT_KINDS, Network
from netwright.formats.kaldi.nnet import network_bytes
from netwright.formats.kaldi.rules import KALDI_RATE
from netwright.formats.kaldi.sink import Sink
from netwright.formats.kaldi.source import MAX_OBJECT_BYTES
from netwright.speech import compatibility
from netwright.speech.kinds import COUNTS, TRANSFORM
from netwright.speech.training.cache import FrameStore
from netwright.speech.training.job import SpeechJob, Start
from netwright.speech.training.preparing import new_run_mark, prepared
from netwright.speech.training.sampler import FrameOrder
from netwright.speech.training.task import FrameTask
from netwright.speech.training.transform import Stages, made_transform
from netwright.speech.training.writing import ModelWriter, foreign_companions
from netwright.speech.validate import MINIBATCH
from netwright.training.run import TrainingResult
from netwright.training.sampler import SampleOrder
from netwright.training.schedule import FittedSchedule
from netwright.training.session import Session
from netwright.training.state import Listener, Progress, RunState
from netwright.training.task import Evaluation

_KALDI_MAX_EPOCHS = 20
START_HALVING_GAIN, END_HALVING_GAIN = 0.01, 0.001
SCRATCH_RATE, ADAPTING_RATE = 0.005, 0.0005
_WEIGHTS_AT_FULL_RATE = 1_000_000
_KALDI_RELU_RATE, _KALDI_MEMORY_RATE, _KALDI_ADAPTING_DIVISOR = 0.001, 0.0001, 4
_FRAMES_PER_THREAD, _FRAMES_PER_GPU, _LARGEST_BATCH = 512, 4096, 16_384
_STREAMS_PER_THREAD = 8  # a scan costs much the same for one utterance as for several
_FEWEST_STEPS_PER_EPOCH = 100
_FEW_UTTERANCES = 8
# Evaluating a frame costs a fifth of training on it, so this keeps evaluation near 5% of the time.
_FRAMES_TRAINED_PER_FRAME_EVALUATED = 4
_FEWEST_STEPS_BETWEEN_EVALUATIONS = 25
_PATIENCE_STEPS, _WARM_UP_STEPS = 100, 8


@dataclass(frozen=True)
class HalvingSchedule(FittedSchedule):
    """That of Kaldi's `train_scheduler.sh`. A budget only ends the run early.

    An epoch that does not lower the held-out loss is undone. Once one gains little, each halves the rate.
    """

    def rate(self, state: RunState) -> float:
        return self.peak_rate * state.rate_factor * 0.5**state.rate_cuts

    @property
    def last_position(self) -> int:
        return super().last_position or _KALDI_MAX_EPOCHS * self.epoch_size

    def fraction(self, state: RunState) -> float | None:
        return 1.0 if state.stalled_step else super().fraction(state)

    def evaluation_is_due(self, state: RunState) -> bool:
        return state.position % self.epoch_size == 0

    def observe(self, state: RunState, evaluation: Evaluation) -> bool:
        before, state.progress_mark = state.progress_mark, state.best
        if before and state.best and self.evaluation_is_due(state):
            gain = 1 - state.best[1] / before[1] if before[1] else 0.0
            if state.rate_cuts and gain < END_HALVING_GAIN:
                state.stalled_step = state.step
            state.rate_cuts += bool(state.rate_cuts or gain < START_HALVING_GAIN)
        return True  # Kaldi also starts each epoch without momentum


def train(job: SpeechJob, session: Session) -> TrainingResult:
    start, mark = job.start, session.ranks.from_leader(new_run_mark)
    if named_weights := start.named_weights():
        session.require_same("checksum of the files that the proto names", named_weights)
    training = prepared(job.training, start, None, session.cache_folder, mark)
    session.report(training.findings)
    held_out = prepared(job.held_out, start, training.width, session.cache_folder, mark)
    session.report(held_out.findings)
    if not (job.training.targets.transitions or start.foreign):
        highest_label = int(np.flatnonzero(training.counts)[-1])
        session.report(compatibility.unused_output_findings(start.network, highest_label))
    transform = start.transform or _transform_for(job, training, session.listener)
    companions = {
        TRANSFORM: network_bytes(transform, transform.binary),
        COUNTS: _counts_file(training),
        **job.training.data.preparation.files(),
    }
    writer = ModelWriter(None, companions, frozenset(job.companions_in_place()))
    if start.foreign:
        writer = ModelWriter(start.foreign.foreign, foreign_companions(start.foreign, start.foreign.tokens))
    order, schedule = _plan(session, job, training, held_out)
    task = FrameTask(
        network=start.network,
        is_new=start.is_new,
        stages=Stages.of(transform),
        training=training,
        held_out=held_out,
        order=order,
        schedule=schedule,
        update=job.update,
        writer=writer,
    )
    data = {"training data": training.fingerprint, "cv data": held_out.fingerprint}
    frames_per_sample = training.frames / schedule.epoch_size
    session.listener = partial(tell_in_frames, session.listener, frames_per_sample)
    outcome = session.train(task, data)
    if outcome.wrote_output and session.ranks.leads and not start.foreign:
        outputs = session.outputs(data)
        for name, source in job.training.targets.model_files().items():
            if job.output / name not in writer.in_place:
                outputs.write(job.output / name, read_bytes(source, MAX_OBJECT_BYTES))
        session.report(outputs.take_findings())
    state = outcome.state
    return session.result(
        outcome,
        cv_loss=state.best[1] if state.best else None,
        cv_frame_accuracy=1 - state.best[0] if state.best else None,
        cv_error_rate=None,
        frames_seen=round(state.position * frames_per_sample),
        frames_per_second=state.samples_per_second * frames_per_sample,
    )


def tell_in_frames(listener: Listener, frames: float, event: Finding | Progress) -> None:
    if isinstance(event, Progress):
        speed = event.samples_per_second * frames
        event = replace(event, samples=round(event.samples * frames), samples_per_second=speed)
    listener(event)


def _transform_for(job: SpeechJob, training: FrameStore, listener: Listener) -> Network:
    network, is_new = job.start.network, job.start.is_new
    # A trained model that takes the features as they are has seen them so.
    is_spliced = network.inputs != training.width
    if is_spliced and not is_new:
        message = f"has no {TRANSFORM} beside it, so a new one is made from the training data"
        listener(warning(network.path, None, message, "If it has one of its own, give it as --feature-transform."))
    return made_transform(training.statistics, network.inputs, normalise=is_new or is_spliced)


def _counts_file(training: FrameStore) -> bytes:
    sink = Sink(binary=False)
    sink.array(training.counts + 0.5)  # as analyze-counts does, so that no class is impossible
    return bytes(sink)


def _kaldi_rate(start: Start) -> float:
    """Kaldi's own default suits sigmoids only."""
    rate = _KALDI_RELU_RATE if start.network.first_of("ParametricRelu", "RectifiedLinear") else KALDI_RATE
    rate = _KALDI_MEMORY_RATE if start.network.first_of(*FSMN_KINDS, *RECURRENT_KINDS) else rate
    return rate if start.is_new else rate / _KALDI_ADAPTING_DIVISOR


def rate_share(network: Network) -> float:
    """Adam moves every weight by about the rate, which changes a large network's result more than a small one's."""
    weights = sum(component.parameter_count for component in network.walk())
    return min((_WEIGHTS_AT_FULL_RATE / weights) ** 0.5, 1)


def _plan(
    session: Session, job: SpeechJob, training: FrameStore, held_out: FrameStore
) -> tuple[FrameOrder | SampleOrder, FittedSchedule]:
    options, network, ranks = session.options, job.start.network, session.ranks.size
    workers = ranks * (session.threads if session.device.type == "cpu" else _FRAMES_PER_GPU // _FRAMES_PER_THREAD)
    mean_length, is_recurrent = training.frames / len(training.lengths), bool(network.first_of(*RECURRENT_KINDS))
    frames = min(_FRAMES_PER_THREAD * workers, _LARGEST_BATCH)
    if network.first_with_context():
        frames = max(frames, round(mean_length * workers * (_STREAMS_PER_THREAD if is_recurrent else 2)))
    frames = max(min(frames, training.frames // _FEWEST_STEPS_PER_EPOCH), MINIBATCH // 2)
    # Kaldi's gradients are sums, so its rates only suit its own size of minibatch.
    frames = session.resolve("batch_size", MINIBATCH if job.update else frames)

    order: FrameOrder | SampleOrder = FrameOrder(training, frames, options.seed)
    samples = training.frames
    if network.first_with_context():
        # Utterances of one length save padding, and let threads share a small batch evenly. Others mix better.
        utterances = max(round(frames / mean_length), 1)
        sizes = (training.lengths * (is_recurrent or utterances <= _FEW_UTTERANCES)).astype(np.uint32)
        order, samples = SampleOrder(sizes, utterances, options.seed), len(sizes)

    rate = (SCRATCH_RATE if job.start.is_new else ADAPTING_RATE) * rate_share(network)
    rate = session.resolve("learning_rate", _kaldi_rate(job.start) if job.update else rate)
    between = min(_FRAMES_TRAINED_PER_FRAME_EVALUATED * held_out.frames, training.frames) * samples // training.frames
    between = max(-(-between // order.batch_size), _FEWEST_STEPS_BETWEEN_EVALUATIONS)
    kind = HalvingSchedule if job.update else FittedSchedule
    budget, patience = (options.epochs, options.max_minutes), max(_PATIENCE_STEPS, 2 * between)
    return order, kind(rate, samples, *budget, between, patience, warm_up_steps=_WARM_UP_STEPS)
