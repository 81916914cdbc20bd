"""`check` for sampleNMT's folders and files, and for text against them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, NetwrightError, Place, error, has_errors, note, warning
from netwright.formats.nmt import names
from netwright.formats.nmt.blobs import read_blob
from netwright.formats.nmt.folder import Folder, read_folder, size_findings
from netwright.formats.nmt.text import read_lines, tokens_of
from netwright.formats.nmt.vocabulary import PUBLISHED, PUBLISHED_MD5, PUBLISHED_WORDS, read_merges, read_vocabulary
from netwright.translation import compatibility
from netwright.translation.load import verify
from netwright.translation.preparation import Preparer

_LONG = Fault(
    f"longer than the {compatibility.SAMPLES_LONGEST} tokens that are translated by default",
    "Split them, or raise the limit on the input's length. The sample drops the rest in silence.",
)
_EMPTY = Fault("empty", "netwright leaves them empty, but the sample has no rule for them.")
_SENTENCE_PIECE = Fault("has U+2581, on which the sample's BLEU writer aborts", "Split the text with subword-nmt.")


def check_translation(paths: Mapping[Path, names.Kind]) -> list[Finding]:
    """Texts are taken in pairs, source first, and checked against each model."""
    findings, folders = list[Finding](), list[Folder | None]()
    for path, kind in paths.items():
        if kind == "folder":
            findings += _attempt(partial(_check_folder, path, folders))
        elif kind != "text":
            findings += _attempt(partial(_check_part, path, kind))
    texts = [path for path, kind in paths.items() if kind == "text"]
    if len(texts) == 2 and _is_backwards(texts, folders[0] if folders else None):
        texts.reverse()
    for folder in folders or [None]:
        for first in range(0, len(texts), 2):
            findings += _attempt(partial(_check_texts, texts[first : first + 2], folder, is_for_sample=False))
    if not has_errors(findings):
        findings += _check_loose_parts(paths)
    return list(dict.fromkeys(findings))


def _check_loose_parts(paths: Mapping[Path, names.Kind]) -> list[Finding]:
    """Vocabularies against texts and against embeddings, each in the order given. One vocabulary serves all."""
    named = [(path, read_vocabulary(path)[0]) for path, kind in paths.items() if kind == "vocabulary"]
    texts, findings = [path for path, kind in paths.items() if kind == "text"], list[Finding]()
    for text, (_, vocabulary) in zip(texts, cycle(named)):
        counts = Counter(token for line in read_lines(text) for token in tokens_of(line))
        findings += compatibility.coverage_findings(text, counts, vocabulary, is_strict=True)
    tables = [path for path, kind in paths.items() if kind == "weights" and path.stem.endswith("embed")]
    for table, (path, vocabulary) in zip(sorted(tables, key=lambda path: path.stem, reverse=True), cycle(named)):
        findings += size_findings(path, vocabulary, table.name, read_blob(table))
    return findings


def _attempt(check: Callable[[], list[Finding]]) -> list[Finding]:
    try:
        return check()
    except NetwrightError as problem:
        return list(problem.findings)


def _is_backwards(texts: Sequence[Path], folder: Folder | None) -> bool:
    """As a shell's wildcard gives them for a model from French to English."""
    if not folder:
        return False
    try:
        counts = [Counter(tokens_of(" ".join(islice(read_lines(path), 100)))) for path in texts]
    except NetwrightError:
        return False
    as_named = sum(map(compatibility.unknown_share, counts, folder.vocabularies))
    swapped = sum(map(compatibility.unknown_share, reversed(counts), folder.vocabularies))
    return swapped < as_named - compatibility.UNUSABLE_SHARE


def _check_folder(path: Path, folders: list[Folder | None]) -> list[Finding]:
    folders.append(folder := read_folder(path))
    findings = [*folder.findings, *_attempt(lambda: verify(folder, None)[1])]
    texts = [folder.path / name for name in names.TEXTS]
    for text, use in zip(texts, ("translates that file", "scores BLEU against that file"), strict=True):
        if not text.exists():
            advice = f"The sample {use}, and may take another model's in its place. `nmt translate` needs none."
            findings.append(warning(text, None, "is missing", advice))
    present = texts if texts[1].exists() else texts[:1]
    return findings + (_attempt(partial(_check_texts, present, folder, True)) if texts[0].exists() else [])


def _check_texts(paths: Sequence[Path], folder: Folder | None, is_for_sample: bool) -> list[Finding]:
    """The sample prepares nothing itself."""
    findings, lengths = list[Finding](), []
    for side, path in enumerate(paths):
        split: Callable[[str], list[str]] = tokens_of
        if folder and not is_for_sample:
            split = Preparer.for_model(folder, side).tokens
        counts, line_lengths, faults = Counter[str](), [], Faults()
        for number, line in enumerate(read_lines(path), 1):
            counts.update(tokens := split(line))
            line_lengths.append(len(tokens))
            found = {
                _LONG: not side and len(tokens) > compatibility.SAMPLES_LONGEST,
                _EMPTY: is_for_sample and not side and not tokens,
                _SENTENCE_PIECE: is_for_sample and side and "\u2581" in line,
            }
            for fault in filter(found.get, found):
                faults.add(fault, Place(str(path), f"line {number}"))
        lengths.append(np.array(line_lengths, np.int32))
        findings += faults.findings("warning")
        if not counts:
            findings.append(error(path, None, "has no text", "Give one sentence on each line."))
        elif folder:
            applied, known = folder.record.steps if folder.record and not is_for_sample else None, folder.vocabularies
            findings += compatibility.coverage_findings(path, counts, known[side], is_strict=True, applied=applied)
    return findings + (compatibility.paired(paths, lengths)[1] if len(paths) == 2 else [])


def _check_part(path: Path, kind: names.Kind) -> list[Finding]:
    if kind != "vocabulary":
        (read_blob if kind == "weights" else read_merges)(path)
        return []
    vocabulary, findings = read_vocabulary(path)
    if vocabulary.md5 == PUBLISHED_MD5:
        return [*findings, note(path, None, "is NVIDIA's published vocabulary", "Nothing needs to be done.")]
    if len(vocabulary) == PUBLISHED_WORDS:
        message = f"has the size of NVIDIA's published vocabulary, but the md5 {vocabulary.md5}"
        return [*findings, warning(path, None, message, PUBLISHED)]
    return findings
