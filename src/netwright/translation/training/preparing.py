"""From text files to vocabularies and checked pairs of ids."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, NetwrightError, Place, counted, failure, has_errors, note, warning
from netwright.formats.nmt.record import Steps
from netwright.formats.nmt.text import CONTINUES
from netwright.formats.nmt.vocabulary import SPECIALS, Vocabulary
from netwright.training.session import Session
from netwright.translation import compatibility
from netwright.translation.preparation import Preparer, learnt_merges
from netwright.translation.spelling import Spelling
from netwright.translation.training import raw_text
from netwright.translation.training.corpus import Side, Text, cached
from netwright.translation.training.job import TranslationJob
from netwright.translation.training.splitting import held_out_pairs

MAX_LENGTH, VOCABULARY_SIZE = 100, 50_000
_EMPTY = Fault("one side is empty", "Delete such pairs from both files, or fill them in.")
_SHARE_OF_PIECES = 0.01  # text with more tokens that end in @@ was split by BPE already
_MOST_OVERLAP, _MOST_UNKNOWN = 0.1, 0.2


@dataclass(frozen=True)
class Pairs:
    """`lines` has each pair's line in the files at `paths`."""

    paths: tuple[Path, Path]
    sides: tuple[Side, Side]
    lines: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def target_tokens(self) -> int:
        return len(self.sides[1].ids) + len(self)

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for side in self.sides:
            for part in ("\n".join(side.words).encode(), side.ids.data, side.lengths.data):
                digest.update(part)
        return f"{len(self):,} pairs ({digest.hexdigest()[:12]})"

    @property
    def lengths(self) -> NDArray[np.int32]:
        """(side, pair)"""
        return np.stack([side.lengths for side in self.sides])

    def only(self, wanted: NDArray[np.bool_]) -> "Pairs":
        return Pairs(self.paths, (self.sides[0].only(wanted), self.sides[1].only(wanted)), self.lines[wanted])

    def encoded(self, vocabularies: tuple[Vocabulary, Vocabulary]) -> "Pairs":
        source, target = (side.encoded(vocabulary) for side, vocabulary in zip(self.sides, vocabularies, strict=True))
        return Pairs(self.paths, (source, target), self.lines)


@dataclass(frozen=True)
class Prepared:
    """`texts` are the validation pairs' lines, with the words that the vocabularies lack."""

    steps: Steps
    vocabularies: tuple[Vocabulary, Vocabulary]
    merges: str | None
    training: Pairs
    validation: Pairs
    texts: tuple[list[str], list[str]]
    findings: tuple[Finding, ...]


def prepare(job: TranslationJob, session: Session) -> Prepared:
    recipe, start, cache, findings = job.recipe, job.start, session.cache_folder, list[Finding]()
    texts, longest = [Text(path) for path in job.training], recipe.max_length or MAX_LENGTH
    is_first_format = session.format_version == 1  # such a run took its text as it came, and goes on as it began
    may_choose = not (start or recipe.prepared or is_first_format)
    is_raw = may_choose and session.resolve_lazily("raw_text", lambda: raw_text.is_raw([own.head for own in texts]))
    steps = _steps_for_raw_text(job, session) if is_raw else job.steps
    readers = [_reader(job, steps, side, respells=bool(steps.languages) and not is_first_format) for side in (0, 1)]
    words = _read(texts, readers, cache, findings)
    if job.validation:
        held_out = _read([Text(path) for path in job.validation], readers, cache, findings)
    else:
        words, held_out = _hold_out(words, longest, findings)
    merges, most = start.folder.merges if start else None, recipe.bpe
    if is_raw and most is None:
        most = session.resolve("bpe", raw_text.usual_merges(int(words.lengths.sum()), recipe.vocabulary_size))
    if most:
        merges = _merges(words.sides, most, cache)
    if steps.languages and steps != job.steps:
        message = f"is raw text, so it is prepared as by --tokenise {','.join(steps.languages)} --bpe {most}"
        advice = "The model records that. Give those options to choose otherwise, or --prepared to take it as it is."
        findings.append(note(job.training[0], None, message, advice))
    known = start.folder.vocabularies if start else None
    training = _usable(_split(words, merges, known), longest, findings)
    vocabularies = known or (_vocabulary(training.sides[0], job, steps), _vocabulary(training.sides[1], job, steps))
    validation = _usable(_split(held_out, merges, vocabularies), max(longest, compatibility.SAMPLES_LONGEST), findings)

    applied = replace(steps, bpe=steps.bpe or bool(most))
    # Held-out pairs are of the training text's kind, so their unknown words are no sign of a mistake.
    for pairs in [training] * bool(start) + [validation] * bool(job.validation):
        for path, side, vocabulary in zip(pairs.paths, pairs.sides, vocabularies, strict=True):
            findings += compatibility.coverage_findings(path, side.counts(), vocabulary, bool(start), applied)
    if has_errors(findings):
        raise NetwrightError(*findings)
    source, target = ([side.line(at) for at in range(len(side))] for side in validation.sides)
    training, validation = training.encoded(vocabularies), validation.encoded(vocabularies)
    findings += _overlap_findings(training, validation)
    return Prepared(steps, vocabularies, merges, training, validation, (source, target), tuple(findings))


def _steps_for_raw_text(job: TranslationJob, session: Session) -> Steps:
    source, target = job.steps.languages or session.resolve_lazily(
        "languages", lambda: [raw_text.language_of(path) for path in job.training]
    )
    return Steps((source, target), job.recipe.lowercase, job.recipe.bpe != 0)


def _reader(job: TranslationJob, steps: Steps, side: int, respells: bool) -> Preparer:
    spelling = Spelling.of(job.start.folder.vocabularies[side].tokens) if job.start else Spelling()
    return Preparer.of(steps, side, "" if steps.bpe else None, spelling if respells else None)


def _read(texts: list[Text], readers: list[Preparer], cache: Path, findings: list[Finding]) -> Pairs:
    sides = [text.side(reader, cache) for text, reader in zip(texts, readers, strict=True)]
    count, problems = compatibility.paired([text.path for text in texts], [side.lengths for side in sides])
    findings += problems
    if has_errors(problems):
        raise NetwrightError(*findings)
    source, target = (side.only(np.arange(len(side)) < count) for side in sides)
    return Pairs((texts[0].path, texts[1].path), (source, target), np.arange(count) + 1)


def _hold_out(pairs: Pairs, longest: int, findings: list[Finding]) -> tuple[Pairs, Pairs]:
    usable = (pairs.lengths.min(0) > 0) & (pairs.lengths.max(0) <= longest)
    if usable.sum() < 2:
        _usable(pairs, longest, findings)
        advice = "Give more, or name the validation files with --valid-source and --valid-target."
        problem = failure(pairs.paths[0], None, "has only one usable pair, so none can be held out", advice)
        raise NetwrightError(*findings, *problem.findings)
    held_out = held_out_pairs(pairs.sides[0], usable)
    message = f"{counted(int(held_out.sum()), 'pair')} held out for validation"
    advice = "They are written into the model's folder. --valid-source and --valid-target name others for that."
    findings.append(note(pairs.paths[0], None, message, advice))
    return pairs.only(~held_out), pairs.only(held_out)


def _merges(sides: tuple[Side, Side], most: int, cache: Path) -> str:
    """Learnt on both languages together, so that a name is split alike in both."""
    counts = Counter(sides[0].counts()) + Counter(sides[1].counts())
    # Held as a corpus whose words are the lines of the file.
    key = counts, most, version("subword-nmt")
    lines = cached(cache, key, lambda: Side.of([learnt_merges(counts, most).split("\n")[:-1]]))
    return "".join(f"{lines.words[number]}\n" for number in lines.ids)


def _split(pairs: Pairs, merges: str | None, vocabularies: tuple[Vocabulary, Vocabulary] | None) -> Pairs:
    if merges is None:
        return pairs
    known = [vocabulary.ids for vocabulary in vocabularies] if vocabularies else [None, None]
    source, target = (pairs.sides[side].split(Preparer(merges=merges, known=known[side]).pieces) for side in (0, 1))
    return Pairs(pairs.paths, (source, target), pairs.lines)


def _usable(pairs: Pairs, longest: int, findings: list[Finding]) -> Pairs:
    paths, lengths, faults = pairs.paths, pairs.lengths, Faults("pair")
    too_long = Fault(f"one side has more than {longest:,} tokens", "Split such lines, or raise --max-length.")
    bad = (lengths == 0) | (lengths > longest)
    wanted = ~bad.any(0)
    # A blank line in both files is only layout.
    for at in np.flatnonzero(~wanted & lengths.any(0)):
        side = int(bad[:, at].argmax())
        faults.add(too_long if lengths[side, at] else _EMPTY, Place(str(paths[side]), f"line {pairs.lines[at]}"))
    findings += faults.findings("warning", "skipped")
    if not wanted.any():
        advice = "Give two files with a sentence and its translation on each line."
        raise NetwrightError(*findings, *failure(paths[0], None, "has no usable pair", advice).findings)
    return pairs.only(wanted)


def _vocabulary(side: Side, job: TranslationJob, steps: Steps) -> Vocabulary:
    """A word that comes once is left out, so that `<unk>` is learnt. Not so in BPE, or in very little text."""
    counts = side.counts()
    pieces = sum(count for word, count in counts.items() if word.endswith(CONTINUES))
    keeps_all = steps.bpe or pieces > _SHARE_OF_PIECES * len(side.ids)
    once = sum(count == 1 for count in counts.values())
    least = job.recipe.min_count or (1 if keeps_all or once > _MOST_UNKNOWN * len(side.ids) else 2)
    kept = (word for word in counts if counts[word] >= least and word not in SPECIALS)
    words = sorted(kept, key=lambda word: (-counts[word], word))
    return Vocabulary((*SPECIALS, *words)[: job.recipe.vocabulary_size or VOCABULARY_SIZE])


def _overlap_findings(training: Pairs, validation: Pairs) -> list[Finding]:
    unseen = Counter(validation.sides[0][at].tobytes() for at in range(len(validation)))
    for at in range(len(training)):
        unseen.pop(training.sides[0][at].tobytes(), None)
    if (seen := len(validation) - unseen.total()) <= _MOST_OVERLAP * len(validation):
        return []
    message = f"{seen:,} of its {len(validation):,} sentences are in the training text too"
    return [warning(validation.paths[0], None, message, "The validation BLEU will be too high. Hold other pairs out.")]
