"""`speech train --ctc`: what was asked for, and all that follows from the text and the start model alone."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from netwright.diagnostics.findings import Finding, Pathish, counted, failure, note
from netwright.files.outputs import Outputs
from netwright.formats.fsmn.stacking import MAX_STACKED, Stacking
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.initialisation import initialised
from netwright.formats.kaldi.inputs import claim
from netwright.formats.kaldi.nnet import network_bytes
from netwright.formats.kaldi.proto import read_proto
from netwright.speech.ctc.network import STACKED_ON_EACH_SIDE, require_replaceable_outputs
from netwright.speech.ctc.tokens import MAX_TOKENS, Tokens, Units, units_for
from netwright.speech.ctc.transcripts import FRAME_SKIPS, word_counts
from netwright.speech.fbank_options import FbankOptions
from netwright.speech.folders import TEXT, Data
from netwright.speech.kinds import COUNTS, FBANK_CONFIG, FEATURES, FRAME_SKIP, RECORDINGS, TRANSFORM, TRANSITION_MODEL
from netwright.speech.model_files import CHOSEN_COUNTS, ModelFiles, split_off_stacking
from netwright.speech.preparation import Cmvn, Preparation
from netwright.speech.training.job import MAX_BATCH_SIZE, checksum_of, proto_checksum
from netwright.speech.training.writing import Companions, foreign_companions, model_name, token_files
from netwright.training.options import RunOptions
from netwright.training.run import Job, TrainingResult

if TYPE_CHECKING:
    from netwright.training.session import Session

_TOKENS_SHOWN = 12


@dataclass(frozen=True)
class CtcRequest:
    """The arguments of `speech.train`."""

    data: Path
    cv: Path | None
    proto: Pathish | None
    from_model: Pathish | None
    feature_transform: Pathish | None
    tokens: Pathish | None
    units: Units | None
    frame_skip: int | None
    fbank_config: Pathish | None
    cmvn: Cmvn | None
    batch_size: int | None
    allow_pipes: bool


@dataclass(frozen=True)
class CtcJob(Job):
    """There is at most one of `start` and `proto`. `held_out` is None if it is a share of `training`.

    With a proto, `stacking` does not yet have the frames on each side, which follow from the features' width.
    """

    name = "speech train"

    request: CtcRequest
    start: ModelFiles | None
    proto: Network | None
    tokens: Tokens
    stacking: Stacking
    fbank: FbankOptions | None
    training: Data
    held_out: Data | None

    @classmethod
    def of(cls, request: CtcRequest, output: Path, options: RunOptions) -> "CtcJob":
        _require_possible(request)
        start = ModelFiles.read(request.from_model, request.feature_transform, "") if request.from_model else None
        proto = read_proto(request.proto) if request.proto else None
        fbank = _filter_banks(request, start)
        preparation = (start.preparation if start else Preparation(means=False)).with_cmvn(request.cmvn)
        training = Data.for_model(request.data, preparation, fbank, None, request.allow_pipes)
        training.require_listing()
        training = replace(training, preparation=replace(preparation, means=training.removes_means))
        held_out = None
        if request.cv:
            held_out = Data.for_model(request.cv, training.preparation, fbank, None, request.allow_pipes)
            held_out.require_listing()
            word_counts(request.cv)
        start, tokens = _tokens(request, start)
        stacking = Stacking(STACKED_ON_EACH_SIDE, STACKED_ON_EACH_SIDE, request.frame_skip or FRAME_SKIPS[tokens.units])
        if start:
            stacking, transform = (start.stacking, start.transform) if start.stacking else _unspliced(start, request)
            stacking = replace(stacking, skip=request.frame_skip or stacking.skip)
            start = replace(start, stacking=stacking, transform=transform)
        return cls(request, start, proto, tokens, stacking, fbank, training, held_out, output=output, options=options)

    @property
    def model_file(self) -> Path:
        return self.output / model_name(self.start.foreign if self.start else None)

    @property
    def has_new_tokens(self) -> bool:
        return not (self.start and self.start.tokens and self.start.tokens.names == self.tokens.names)

    def companions(self, transform: Network | None) -> Companions:
        """`transform` is Kaldi's, with its <Splice>."""
        if self.start and self.start.foreign:
            return foreign_companions(self.start, self.tokens)
        return {
            **dict.fromkeys((COUNTS, CHOSEN_COUNTS, TRANSITION_MODEL)),
            TRANSFORM: network_bytes(transform, transform.binary) if transform else None,
            FRAME_SKIP: f"{self.stacking.skip}\n".encode(),
            FBANK_CONFIG: self.fbank.config() if self.fbank else None,
            **self.training.preparation.files(),
            **token_files(self.tokens),
        }

    def settings(self) -> dict[str, Any]:
        start, tokens = self.start, hashlib.sha256(self.tokens.file(numbered=False)).hexdigest()[:16]
        return {
            "ctc": True,
            "proto": self.proto and f"a file with checksum {proto_checksum(self.proto)}",
            "from": start and f"a file with checksum {checksum_of(start.network)}",
            "feature_transform": start and start.transform and f"a file with checksum {checksum_of(start.transform)}",
            "tokens": f"{counted(len(self.tokens.names), 'token')} with checksum {tokens}",
            "frame_skip": self.stacking.skip,
            "batch_size": self.request.batch_size,
            "seed": self.options.seed,
            "learning_rate": self.options.learning_rate,
        }

    def check(self) -> list[Finding]:
        network = self.start.network if self.start else self.proto
        if network and self.has_new_tokens:
            require_replaceable_outputs(network)
        written = [self.model_file, *(self.output / name for name in self.companions(None))]
        claim(Outputs(self.name), written, self._inputs())
        return [*(self.start.remarks if self.start else ()), *self._remarks()]

    def train(self, session: "Session") -> TrainingResult:
        from netwright.speech.ctc import trainer

        return trainer.train(self, session)

    def first_network(self) -> Network | None:
        if self.proto:
            return initialised(self.proto, np.random.default_rng(self.options.seed))
        return self.start.network if self.start else None

    def _inputs(self) -> Iterator[Pathish | None]:
        yield from self.start.sources if self.start else self.proto.files() if self.proto else ()
        yield from (self.request.tokens, self.request.fbank_config)
        for data in filter(None, (self.training, self.held_out)):
            yield from (*data.sources(), Path(data.name) / TEXT)

    def _remarks(self) -> Iterator[Finding]:
        names, old = self.tokens.names, self.start.tokens if self.start else None
        if old and self.has_new_tokens:
            new = [name for name in names if name not in old.numbers]
            listed = " ".join(new[:_TOKENS_SHOWN]) + " ..." * (len(new) > _TOKENS_SHOWN)
            message = f"keeps {len(names) - len(new):,} of its tokens, and gets {len(new):,} new: {listed}"
            yield note(self.request.from_model, None, message.rstrip(": "), "--tokens gives it another set.")
        elif self.has_new_tokens and not self.request.tokens:
            message = f"gives {counted(len(names), 'token')}, which are its {self.tokens.units}"
            yield note(self.request.data / TEXT, None, message, "--units or --tokens chooses others.")


def _require_possible(request: CtcRequest) -> None:
    if request.proto and request.from_model:
        raise failure(None, None, "there are two networks to start from", "Give --proto or --from, or neither.")
    if request.feature_transform and not request.from_model:
        raise failure(None, None, "a new CTC model makes its own feature transform", "Leave out --feature-transform.")
    if request.tokens and request.units:
        raise failure(None, None, "--tokens and --units both choose the tokens", "Give one of the two.")
    if request.units not in (None, *get_args(Units)):
        raise failure(None, None, f"--units is {request.units}", "Give words or characters.")
    for name, value, most in (
        ("frame-skip", request.frame_skip, MAX_STACKED),
        ("batch-size", request.batch_size, MAX_BATCH_SIZE),
    ):
        if value is not None and not 1 <= value <= most:
            raise failure(None, None, f"--{name} is {value}", f"Give 1 to {most:,} frames.")


def _filter_banks(request: CtcRequest, start: ModelFiles | None) -> FbankOptions | None:
    """None for stored features of which nothing is known."""
    if start and start.foreign and (request.fbank_config or request.frame_skip or request.cmvn not in (None, "none")):
        advice = "Leave out --fbank-config, --frame-skip and --cmvn."
        raise failure(start.foreign.settings.path, None, "says how this model's features are made", advice)
    if request.fbank_config:
        return FbankOptions.read(request.fbank_config).for_any_recording()
    if start:
        return start.fbank
    if os.path.lexists(request.data / FEATURES) or not os.path.lexists(request.data / RECORDINGS):
        return None
    from netwright.speech.audio import usual_options

    return usual_options(request.data / RECORDINGS, request.allow_pipes)


def _tokens(request: CtcRequest, start: ModelFiles | None) -> tuple[ModelFiles | None, Tokens]:
    """Also the start, with the tokens that were named if it has none beside it and they fit."""
    counts, old = word_counts(request.data), start.tokens if start else None
    if not counts:
        raise failure(request.data / TEXT, None, "has no words", "Write each utterance's key and its words on a line.")
    if request.tokens:
        tokens = Tokens.read(Path(request.tokens))
        tokens = replace(tokens, lexicon=old.lexicon) if old else tokens
        is_ctc = start and start.foreign and not start.rules
        if start and is_ctc and not old and len(tokens.names) == start.network.outputs:
            start = replace(start, tokens=tokens)
    elif old and request.units in (None, old.units):
        tokens = old.extended(counts)
    else:
        tokens = Tokens.for_words(counts, request.units or units_for(counts))
    if len(tokens.names) > MAX_TOKENS:
        message = f"gives {len(tokens.names):,} tokens; the limit is {MAX_TOKENS:,}"
        raise failure(request.data / TEXT, None, message, "Give --units characters.")
    if tokens.separator is not None:
        tokens = replace(tokens, vocabulary=counts + Counter(old.vocabulary if old else {}))
    return start, tokens


def _unspliced(start: ModelFiles, request: CtcRequest) -> tuple[Stacking, Network | None]:
    return split_off_stacking(start.transform, request.frame_skip or 1)
