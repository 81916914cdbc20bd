"""One process's share of `ocr train`: prepare and check the lines, then run the loop."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from netwright.diagnostics.faults import Faults
from netwright.diagnostics.findings import counted
from netwright.formats.tesseract.pixels import MAX_VARIABLE_HEIGHT
from netwright.ocr.data import validate
from netwright.ocr.data.cache import LineCache, cached
from netwright.ocr.dictionary import count_words
from netwright.ocr.geometry import Geometry
from netwright.ocr.training.corpus import Corpus
from netwright.ocr.training.evaluation import LineGuard
from netwright.ocr.training.examples import CHARACTERS_PER_HEIGHT, RenderedLines, Renderer
from netwright.ocr.training.job import FINE_TUNING_RATE, SCRATCH_RATE, TEXT_FONTS, OcrJob, rate_findings
from netwright.ocr.training.network import Network
from netwright.ocr.training.packaging import packager
from netwright.ocr.training.planning import (
    cached_data,
    explain_changed_labels,
    require_usable,
    start_at_frequencies,
)
from netwright.ocr.training.recipe import Data, choose_recipe, choose_schedule
from netwright.ocr.training.splitting import split_by_hash, split_given
from netwright.ocr.training.task import LineTask
from netwright.training.run import TrainingResult
from netwright.training.session import Session

_RENDERED_LENGTHS, _HELD_OUT_LENGTH = (3, 50), 40  # characters
_RENDERED_EPOCH, _RENDERED_HELD_OUT = (1000, 1_000_000), 120  # lines


def train(job: OcrJob, session: Session) -> TrainingResult:
    scaling = Geometry.of(job.start.network_for(set(), job.options.seed).lowered).scaling
    cv2.setNumThreads(0)  # lines are small, and the cores are busy with one each
    # One rank of each machine prepares the lines, on the cores of all.
    threads = session.threads * session.local_ranks
    with cached([*job.data, *job.held_out], scaling, session.cache_folder, threads) as cache:
        return _train_on(cache, job, session)


def _train_on(cache: LineCache, job: OcrJob, session: Session) -> TrainingResult:
    corpus, model = job.corpus, job.start.model
    characters = validate.characters_of(cache) | set(corpus.characters if corpus else ())
    start = job.start.network_for(characters, job.options.seed)
    network = Network(start)
    session.report([*start.findings, *rate_findings(job.options.learning_rate)])
    if model and model.alphabet:
        session.report(validate.added_characters(model.alphabet, characters, model.path))
    checked = validate.check_lines(cache, network.geometry, start.alphabet, len(job.data))
    require_usable(checked, next(iter(job.data), None), next(iter(job.held_out), None))
    seen_words = _seen_words(cache, job) if session.format_version > 1 else Counter[str]()
    package, word_findings = packager(start, characters, model, job.words(), job.wordlist, seen_words)
    session.report([*checked.bad.findings("warning", "skipped"), *checked.doubtful.findings("warning"), *word_findings])

    data = _data(cache, checked, job, session, network)
    if start.has_new_output:
        start_at_frequencies(start, *_code_counts(checked.training, job, network))
    recipe = choose_recipe(session, data, start, network, model, job.augment, job.forget)
    if recipe.is_fine_tuning and not job.forget and model and model.alphabet:
        recipe = replace(recipe, known_classes=model.alphabet.classes)
    rate = FINE_TUNING_RATE if start.trained_layers else SCRATCH_RATE
    task = LineTask(start, network, recipe, choose_schedule(session, recipe, rate), package)
    alphabet = hashlib.sha256("".join(sorted(characters)).encode()).hexdigest()[:16]
    fingerprints = {
        "training data": checked.training.fingerprint,
        "evaluation data": checked.evaluation.fingerprint if job.held_out else "a share of the training data",
        "character set": f"{counted(len(characters), 'character')} with checksum {alphabet}",
    }
    explain_changed_labels(session, fingerprints)
    outcome = session.train(task, fingerprints, LineGuard)
    state, interval = outcome.state, outcome.state.results.get("cer_interval")
    return session.result(
        outcome,
        cer=state.best[0] if state.best else None,
        cer_interval=tuple(interval) if interval else None,
        **{name: state.results.get(name) for name in ("start_cer", "general_cer", "start_general_cer")},
        lines_seen=state.position,
        lines_per_second=state.samples_per_second,
        skipped_lines=len(checked.bad),
    )


def _seen_words(cache: LineCache, job: OcrJob) -> Counter[str]:
    """Those of `--eval` are left out, or they would flatter a later `ocr eval` on the same lines."""
    counts = count_words(row.text for row in cache.rows() if row.argument < len(job.data))
    return counts + job.corpus.words if job.corpus else counts


def _data(cache: LineCache, checked: validate.CheckedLines, job: OcrJob, session: Session, network: Network) -> Data:
    corpus = job.corpus
    if corpus and not job.fonts:
        session.resolve_lazily(TEXT_FONTS, lambda: list(map(str, corpus.font_files)))
    renderer = Renderer(corpus.fonts if corpus else [], network.geometry, network.alphabet)
    if corpus and not job.data:
        data = _rendered_data(corpus, renderer)
        if not job.held_out:
            return data
        named = cached_data(session, cache, split_given(checked, [], Faults()), may_close_on_all=False)
        return replace(data, held_out=named.held_out)
    if job.held_out:
        split = split_given(checked, *validate.lines_in_both(cache, len(job.data)))
    else:
        split = split_by_hash(checked.training, closes_on_all=session.format_version > 1)
    session.report(split.findings)
    data = cached_data(session, cache, split, may_close_on_all=not job.held_out)
    return replace(data, text=RenderedLines(renderer, corpus.training)) if corpus else data


def _rendered_data(corpus: Corpus, renderer: Renderer) -> Data:
    """An epoch has as many characters as the text, within limits."""
    count = int(np.clip(2 * corpus.training.characters // sum(_RENDERED_LENGTHS), *_RENDERED_EPOCH))
    lengths = np.linspace(*_RENDERED_LENGTHS, count).astype(int).tolist()
    unseen, random = RenderedLines(renderer, corpus.held_out), np.random.default_rng(0)
    held_out = [unseen.of_length(_HELD_OUT_LENGTH, random) for _ in range(_RENDERED_HELD_OUT)]
    return Data(RenderedLines(renderer, corpus.training, lengths), count, held_out)


def _code_counts(lines: validate.Lines, job: OcrJob, network: Network) -> tuple[Mapping[int, int], int]:
    """How often each code is to be emitted, and in how many steps."""
    if job.data or not job.corpus:
        return lines.codes, lines.steps
    codes, height = Counter[int](), network.geometry.scaling.height or MAX_VARIABLE_HEIGHT
    for character, count in job.corpus.characters.items():
        codes.update(dict.fromkeys(network.alphabet.encode(character), count))
    return codes, network.geometry.steps((height, round(codes.total() * height / CHARACTERS_PER_HEIGHT)))
