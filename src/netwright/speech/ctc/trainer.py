"""One process's share of `speech train --ctc`: prepare and check the data, then run the loop."""

import hashlib
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, counted, failure, has_errors, note
from netwright.formats.fsmn.stacking import Stacking
from netwright.formats.kaldi.components import Network
from netwright.speech.ctc.augmentation import Augmentation, is_spectrum
from netwright.speech.ctc.job import CtcJob
from netwright.speech.ctc.network import new_network, with_outputs
from netwright.speech.ctc.task import CtcTask, Utterances
from netwright.speech.ctc.transcripts import Transcripts
from netwright.speech.folders import TEXT, Data, Utterance
from netwright.speech.model_files import split_off_stacking, with_splice
from netwright.speech.preparation import moments
from netwright.speech.training.cache import FrameStore, cached, write_store
from netwright.speech.training.preparing import data_states, new_run_mark
from netwright.speech.training.trainer import rate_share, tell_in_frames
from netwright.speech.training.transform import can_splice, made_transform
from netwright.speech.training.writing import ModelWriter
from netwright.speech.validate import Validator
from netwright.training.run import TrainingResult
from netwright.training.sampler import SampleOrder
from netwright.training.schedule import FittedSchedule
from netwright.training.session import Session

SCRATCH_RATE, NEW_TOKENS_RATE, ADAPTING_RATE = 0.003, 0.001, 0.0003
_CACHE_VERSION = 1
_STEPS_PER_THREAD, _STEPS_PER_GPU, _UTTERANCES_PER_THREAD = 384, 4096, 3
_FEWEST_STEPS_PER_EPOCH, _FEWEST_UTTERANCES = 50, 8
_FRAMES_TRAINED_PER_FRAME_EVALUATED, _FEWEST_STEPS_BETWEEN_EVALUATIONS = 8, 25
_PATIENCE_STEPS = 600
_HELD_OUT_SHARE, _SMALL_SHARE, _FEW_HELD_OUT, _MOST_HELD_OUT = 0.05, 0.1, 50, 1000
_FRAMES_SAMPLED = 20_000


def train(job: CtcJob, session: Session) -> TrainingResult:
    mark, start = session.ranks.from_leader(new_run_mark), job.start
    store = _prepared(job, job.training, "training", start.width if start else None, session, mark)
    training = Utterances(store, np.arange(len(store.lengths)))
    data = {"training data": store.fingerprint}
    if job.held_out:
        cv = _prepared(job, job.held_out, "cv", store.width, session, mark)
        held_out, data["cv data"] = Utterances(cv, np.arange(len(cv.lengths))), cv.fingerprint
    else:
        training, held_out = _split(job, store, session)

    network, stacking, transform = _network(job, store)
    sample = store.spliced(np.linspace(0, store.frames - 1, _FRAMES_SAMPLED).astype(np.int64), (0,))
    varies_spectrum = is_spectrum(sample) and not job.training.preparation.delta_order
    order, schedule = _plan(session, job, network, training, held_out)
    writer = ModelWriter(
        start.foreign if start else None, job.companions(with_splice(stacking, transform, store.width))
    )
    task = CtcTask(
        network=network,
        is_new=not start,
        transform=transform,
        tokens=job.tokens,
        augmentation=Augmentation(stacking, moments(store.statistics)[0].astype(np.float32), varies_spectrum),
        training=training,
        held_out=held_out,
        order=order,
        schedule=schedule,
        writer=writer,
    )
    mean_length = float(training.lengths.mean())
    session.listener = partial(tell_in_frames, session.listener, mean_length)
    outcome = session.train(task, data)
    error_rate, loss = outcome.state.best or (None, None)
    return session.result(
        outcome,
        cv_error_rate=error_rate,
        cv_loss=loss,
        cv_frame_accuracy=None,
        frames_seen=round(outcome.state.position * mean_length),
        frames_per_second=outcome.state.samples_per_second * mean_length,
    )


def _prepared(job: CtcJob, data: Data, name: str, width: int | None, session: Session, run_mark: str) -> FrameStore:
    folder = Path(data.name)

    def of_right_width(utterances: Iterator[Utterance]) -> Iterator[Utterance]:
        for utterance in utterances:
            if width and utterance.features.size and (found := utterance.features.shape[1]) != width:
                message = f"has {found} features a frame, but the model takes {width}"
                advice = "Give the features that it was made for. With a wav.scp, it can make its own."
                raise utterance.failure(message, advice if job.start else "Make all features with one config.")
            yield utterance

    def fill(store: Path) -> None:
        findings, validator = list[Finding](), Validator(folder, None, None)
        transcripts = Transcripts(folder, job.tokens, job.stacking)

        def all_findings() -> list[Finding]:
            findings.extend((*validator.findings(training=True), *transcripts.findings("warning", "skipped")))
            findings.extend((*validator.overall_findings(), *transcripts.overall_findings()))
            if has_errors(findings):
                raise NetwrightError(*findings)
            return findings

        usable = transcripts.usable(validator.usable(of_right_width(data.utterances(findings.append))))
        write_store(store, usable, len(job.tokens.names), all_findings)

    described = (_CACHE_VERSION, data, width, job.tokens, job.stacking, *data_states(data, [folder / TEXT], run_mark))
    store = cached(session.cache_folder, name, hashlib.sha256(ascii(described).encode()).hexdigest()[:20], fill)
    session.report(store.findings)
    return store


def _split(job: CtcJob, store: FrameStore, session: Session) -> tuple[Utterances, Utterances]:
    """By the keys' hashes, so that most of the same utterances stay held out when others are added."""
    count = len(store.lengths)
    if count < 2:
        raise failure(job.training.name, None, "has one usable utterance, so none can be held out", "Give more.")
    few = min(round(_SMALL_SHARE * count), _FEW_HELD_OUT)
    size = min(max(round(_HELD_OUT_SHARE * count), few, 1), _MOST_HELD_OUT)
    hashes = np.array([hashlib.sha256(os.fsencode(key)).digest()[:8] for key in store.keys(range(count))])
    order = np.argsort(hashes, kind="stable")
    message = f"{size:,} of its {counted(count, 'utterance')} are held out to choose the best model"
    session.listener(note(job.training.name, None, message, "--cv names other data for that."))
    return Utterances(store, np.sort(order[size:])), Utterances(store, np.sort(order[:size]))


def _network(job: CtcJob, store: FrameStore) -> tuple[Network, Stacking, Network | None]:
    """With its stacking, and the transform of the stacked frames."""
    tokens, stacking, counts = job.tokens, job.stacking, store.counts.copy()
    spoken = counts.sum() - counts[tokens.blank]
    counts[tokens.blank] = max(store.frames // stacking.skip - spoken, 1)
    network = job.first_network()
    if job.start and network:
        return with_outputs(network, job.start.tokens, tokens, counts), stacking, job.start.transform
    network = network or new_network(stacking.size * store.width, len(tokens.names), store.frames, job.options.seed)
    if not can_splice(store.width, network):
        message = f"takes {network.inputs} inputs, but a frame has {store.width} features"
        raise failure(network.path, None, message, f"Give it an odd multiple of {store.width} inputs.")
    transform = made_transform(store.statistics, network.inputs, normalise=True)
    return with_outputs(network, None, tokens, counts), *split_off_stacking(transform, stacking.skip)


def _plan(
    session: Session, job: CtcJob, network: Network, training: Utterances, held_out: Utterances
) -> tuple[SampleOrder, FittedSchedule]:
    options, count, mean_length = session.options, len(training.numbers), float(training.lengths.mean())
    workers = session.threads if session.device.type == "cpu" else _STEPS_PER_GPU // _STEPS_PER_THREAD
    each = max(_STEPS_PER_THREAD * job.stacking.skip / mean_length, _UTTERANCES_PER_THREAD)
    utterances = max(min(each * workers * session.ranks.size, count / _FEWEST_STEPS_PER_EPOCH), _FEWEST_UTTERANCES)
    frames = session.resolve("batch_size", round(utterances * mean_length))
    order = SampleOrder(np.zeros(count, np.uint32), min(max(round(frames / mean_length), 1), count), options.seed)

    rate = SCRATCH_RATE if not job.start else NEW_TOKENS_RATE if job.has_new_tokens else ADAPTING_RATE
    rate = session.resolve("learning_rate", rate * rate_share(network))
    between = _FRAMES_TRAINED_PER_FRAME_EVALUATED * held_out.lengths.sum() / mean_length / order.batch_size
    between = max(round(between), _FEWEST_STEPS_BETWEEN_EVALUATIONS)
    patience = max(_PATIENCE_STEPS, 3 * between)
    return order, FittedSchedule(rate, count, options.epochs, options.max_minutes, between, patience)
