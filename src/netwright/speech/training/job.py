"""`speech train` on alignments: what was asked for, and the checks on it that need neither all the data nor torch."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from netwright.diagnostics.findings import Finding, Pathish, failure, note, warning
from netwright.files.outputs import Outputs, file_identity
from netwright.formats.fsmn.stacking import Stacking
from netwright.formats.kaldi.components import SOFTMAX_KINDS, Network
from netwright.formats.kaldi.initialisation import initialised
from netwright.formats.kaldi.inputs import claim
from netwright.formats.kaldi.lowering import lower
from netwright.formats.kaldi.nnet import network_bytes, read_network
from netwright.formats.kaldi.proto import read_proto
from netwright.formats.kaldi.rules import Update
from netwright.speech import compatibility
from netwright.speech.folders import Data
from netwright.speech.kinds import COUNTS, MODEL, TRANSFORM
from netwright.speech.model_files import CHOSEN_COUNTS, ModelFiles, folder_of, model_file, with_splice
from netwright.speech.preparation import CMVN_OPTIONS, DELTA_OPTIONS, Preparation
from netwright.speech.targets import Targets
from netwright.speech.training.writing import foreign_companions, model_name
from netwright.training.run import Job, TrainingResult

if TYPE_CHECKING:
    from netwright.training.session import Session

MAX_BATCH_SIZE = 1 << 20


@dataclass(frozen=True)
class Start:
    """The files that a run begins with. They are read once, since each may come from a pipe.

    `companions` are the files that the transform and the preparation came from, by their names beside a model.
    `foreign` has the files of a model of FunASR or wekws.
    """

    network: Network
    is_new: bool
    transform: Network | None
    preparation: Preparation
    checksum: str
    companions: dict[str, Pathish]
    proto: Network | None = None
    foreign: ModelFiles | None = None

    @classmethod
    def read(cls, proto: Pathish | None, model: Pathish | None, transform: Pathish | None, seed: int) -> "Start":
        if (proto is None) == (model is None):
            raise failure(
                None, None, "there must be one network to start from", "Give either --proto or --from, or add --ctc."
            )
        if model is not None:
            files = ModelFiles.read(model, transform, counts="")
            if files.stacking:
                files = _with_splice(files, files.stacking)
            if files.foreign:
                return cls(
                    files.network,
                    False,
                    files.transform,
                    files.preparation,
                    checksum_of(files.network),
                    {},
                    None,
                    files,
                )
            folder = folder_of(model_file(model))
            preparation, companions = Preparation.recorded_in(folder), _companions(files.transform, folder)
            return cls(files.network, False, files.transform, preparation, checksum_of(files.network), companions)
        assert proto is not None
        described, first = read_proto(proto), None
        if transform:
            first = compatibility.require_finite(read_network(transform))
            compatibility.refuse(compatibility.transform_findings(first, described))
        network = initialised(described, np.random.default_rng(seed))
        folder, checksum = folder_of(transform or proto), proto_checksum(described)
        return cls(
            network, True, first, Preparation.recorded_in(folder), checksum, _companions(first, folder), described
        )

    def named_weights(self) -> str | None:
        """A checksum of the weights that a proto takes from other files, if it does."""
        components = self.proto.walk() if self.proto else ()
        tensors = [values for component in components for values in component.tensors.values()]
        digest = hashlib.sha256()
        for values in tensors:
            digest.update(values.tobytes())
        return digest.hexdigest()[:16] if tensors else None


@dataclass(frozen=True)
class Part:
    """The training data or the held-out data."""

    name: str
    data: Data
    targets: Targets


@dataclass(frozen=True)
class SpeechJob(Job):
    """With `update` the rule is Kaldi's."""

    name = "speech train"

    start: Start
    training: Part
    held_out: Part
    update: Update | None
    batch_size: int | None

    @property
    def model_file(self) -> Path:
        return self.output / model_name(self.start.foreign.foreign if self.start.foreign else None)

    def companions_in_place(self) -> set[Path]:
        """Files that belong beside the model, and that this run took from just there. They stay as they are."""
        sources = {**self.start.companions, **self.training.targets.model_files()}
        taken = {self.output / name: file_identity(source) for name, source in sources.items()}
        return {path for path, identity in taken.items() if identity and identity == file_identity(path)}

    def settings(self) -> dict[str, Any]:
        start, update = self.start, self.update or Update()
        return {
            "proto" if start.is_new else "from": f"a file with checksum {start.checksum}",
            "feature_transform": start.transform and f"a file with checksum {checksum_of(start.transform)}",
            "rule": "kaldi" if self.update else None,
            "momentum": update.momentum,
            "l1_penalty": update.l1,
            "l2_penalty": update.l2,
            "batch_size": self.batch_size,
            "seed": self.options.seed,
            "learning_rate": self.options.learning_rate,
        }

    def check(self) -> list[Finding]:
        network = self.start.network
        if self.batch_size is not None and not 1 <= self.batch_size <= MAX_BATCH_SIZE:
            raise failure(None, None, f"--batch-size is {self.batch_size}", f"Give 1 to {MAX_BATCH_SIZE:,} frames.")
        compatibility.refuse(compatibility.softmax_findings(network))
        if (last := network.components[-1]).kind not in SOFTMAX_KINDS:
            advice = "Train it with the nnet-train-frmshuff drop-in and a multitask objective."
            raise failure(network.path, last.position, "has several outputs, but alignments label only one", advice)
        if not any(parameter.rate for parameter in lower(network).graph.parameters.values()):
            raise failure(network.path, None, "has nothing to train", "Give a layer a <LearnRateCoef> above 0.")
        for part in (self.training, self.held_out):
            if part.targets.transitions:
                compatibility.refuse(compatibility.pdf_findings(network, part.targets.transitions))
        names = (MODEL, TRANSFORM, COUNTS, CMVN_OPTIONS, DELTA_OPTIONS, *self.training.targets.model_files())
        written = {self.output / name for name in names} - self.companions_in_place()
        if files := self.start.foreign:
            written = {self.model_file, *(self.output / name for name in foreign_companions(files, files.tokens))}
        claim(Outputs(self.name), sorted(written), self._inputs())
        return list(self._remarks())

    def train(self, session: "Session") -> TrainingResult:
        from netwright.speech.training import trainer

        return trainer.train(self, session)

    def _inputs(self) -> Iterator[Pathish | None]:
        yield from (self.start.proto or self.start.network).files()
        yield from self.start.foreign.sources if self.start.foreign else self.start.companions.values()
        for part in (self.training, self.held_out):
            yield from part.data.sources()
            yield from part.targets.files
            yield from part.targets.model_files().values()

    def _remarks(self) -> Iterator[Finding]:
        network = self.start.network
        yield from self.start.foreign.remarks if self.start.foreign else ()
        limited = next((component for component in network.walk() if component["MaxNorm"] > 0), None)
        if limited and not self.update:
            yield note(network.path, limited.position, "<MaxNorm> has no effect", "It belongs to --rule kaldi.")
        if (stale := self.output / CHOSEN_COUNTS).exists():
            message = "is from an earlier model, and decoding prefers it to the new one's counts"
            yield warning(stale, None, message, "Remove it, or make it again with steps/nnet/make_priors.sh.")


def parts_of(
    start: Start, folders: tuple[Path, Path], alignments: tuple[Path, Path], model: Pathish | None, pipes: bool
) -> list[Part]:
    """Both are prepared in the same way, which the start's own files decide, or else the training data."""
    means = Data(folders[0], start.preparation).removes_means
    preparation, fbank = replace(start.preparation, means=means), start.foreign.fbank if start.foreign else None
    sets = [Data.for_model(folder, preparation, fbank, None, pipes) for folder in folders]
    for data in sets:
        data.require_listing()
    return [
        Part(name, data, Targets.find(folder, model))
        for name, data, folder in zip(("training", "cv"), sets, alignments, strict=True)
    ]


def _with_splice(files: ModelFiles, stacking: Stacking) -> ModelFiles:
    if stacking.skip > 1:
        message = f"gives an output for one frame in {stacking.skip}, but alignments label each"
        raise failure(files.network.path, None, message, "Train it from text, with --ctc.")
    return replace(files, transform=with_splice(stacking, files.transform, files.width), stacking=None)


def proto_checksum(proto: Network) -> str:
    """By what it says, and not by the weights drawn from it, which another NumPy might draw differently."""
    lines = [
        (component.kind, component.inputs, component.outputs, component.numbers, sorted(component.options.items()))
        for component in proto.walk()
    ]
    return hashlib.sha256(repr(lines).encode()).hexdigest()[:16]


def _companions(transform: Network | None, folder: Path | None) -> dict[str, Pathish]:
    files: dict[str, Pathish] = {name: folder / name for name in (CMVN_OPTIONS, DELTA_OPTIONS) if folder}
    if transform and transform.path:
        files[TRANSFORM] = transform.path
    return files


def checksum_of(network: Network) -> str:
    return hashlib.sha256(network_bytes(network, binary=True)).hexdigest()[:16]
