"""Checks a data folder from end to end, and fills its cache."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, has_errors
from netwright.files.reading import file_hash
from netwright.formats.kaldi.channels import is_command, is_file
from netwright.formats.kaldi.inputs import named_in
from netwright.formats.kaldi.nnet import network_bytes
from netwright.speech.folders import CMVN, SEGMENTS, SPEAKERS, Data, Utterance
from netwright.speech.kinds import FEATURES, RECORDINGS
from netwright.speech.scoring import Scorer
from netwright.speech.training.cache import FrameStore, cached, write_store
from netwright.speech.training.job import Part, Start
from netwright.speech.training.transform import Stages, can_splice
from netwright.speech.validate import Labelled, Validator, width_problem

_VERSION = 1


def prepared(part: Part, start: Start, width: int | None, cache: Path, run_mark: str) -> FrameStore:
    """`width` is that of the training data, once known. What comes from commands is only kept for one `run_mark`."""
    front = Stages.of(start.transform).front if start.transform else None

    def of_right_width(utterances: Iterator[Utterance]) -> Iterator[Utterance]:
        for utterance in utterances:
            if utterance.features.size:
                _require_width(utterance, start, width)
            yield utterance

    def fill(folder: Path) -> None:
        findings, validator = list[Finding](), Validator(part.data.name, part.targets, start.network)

        def all_findings() -> list[Finding]:
            findings.extend((*validator.findings(training=True), *validator.overall_findings()))
            if has_errors(findings):
                raise NetwrightError(*findings)
            return findings

        usable: Iterator[Labelled] = validator.usable(of_right_width(part.data.utterances(findings.append)))
        if front:
            scorer = Scorer(front, None, "cpu", 1)
            usable = (replace(utterance, features=scorer.scores(utterance.features)) for utterance in usable)
        write_store(folder, usable, start.network.outputs, all_findings)

    digest = hashlib.sha256(repr((_VERSION, part.data, width, start.network.inputs, start.network.outputs)).encode())
    digest.update(network_bytes(start.transform, binary=True) if start.transform else b"")
    digest.update(part.targets.transitions.pdfs.tobytes() if part.targets.transitions else b"")
    for state in data_states(part.data, part.targets.files, run_mark):
        digest.update(ascii(state).encode())
    return cached(cache, part.name, digest.hexdigest()[:20], fill)


def new_run_mark() -> str:
    return secrets.token_hex(8)


def _require_width(utterance: Utterance, start: Start, training_width: int | None) -> None:
    width = utterance.features.shape[1]
    if start.transform:
        if width != start.transform.inputs:
            raise width_problem(utterance, start.transform, is_transform=True)
    elif training_width and width != training_width:
        message = f"has {width} features a frame, but the training data has {training_width}"
        raise utterance.failure(message, "Make all features with one config.")
    elif not can_splice(width, start.network):
        message = f"has {width} features a frame, but {start.network.path} takes {start.network.inputs}"
        raise utterance.failure(message, f"Give it an odd multiple of {width} inputs, or give a --feature-transform.")


def data_states(data: Data, targets: Iterable[Path], run_mark: str) -> Iterator[object]:
    """Of each file or command that a cache is made from. Only features and recordings are too large to be hashed."""
    folder = Path(data.name)
    listing = folder / (RECORDINGS if data.fbank else FEATURES)
    for path in (*targets, listing, *(folder / name for name in (CMVN, SPEAKERS, SEGMENTS))):
        yield _state(path, run_mark, by_content=True)
    for script in filter(Path.exists, (listing, folder / CMVN)):
        for name in named_in(script):
            yield _state(name, run_mark, by_content=script.name == CMVN)


def _state(name: Pathish, run_mark: str, by_content: bool) -> object:
    if is_command(name) or not is_file(name):
        return run_mark
    path = Path(name)
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    if by_content:
        return os.fspath(path), file_hash(path)
    # The change time moves even if an edit keeps the size and puts the modification time back.
    return os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
