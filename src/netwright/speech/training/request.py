"""What the user asked of `speech train`, and the checks on it that need neither all the data nor torch."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from netwright.diagnostics.findings import Finding, Pathish, failure, note, warning
from netwright.files.atomic import require_writable
from netwright.formats.kaldi.components import SOFTMAX_KINDS, Network
from netwright.formats.kaldi.initialisation import initialised
from netwright.formats.kaldi.lowering import lower
from netwright.formats.kaldi.nnet import network_bytes, read_network
from netwright.formats.kaldi.proto import read_proto
from netwright.speech import compatibility
from netwright.speech.folders import Data
from netwright.speech.kinds import MODEL
from netwright.speech.model_files import CHOSEN_COUNTS, System, folder_of
from netwright.speech.preparation import Preparation
from netwright.speech.settings import Update
from netwright.speech.targets import Targets
from netwright.training.options import RunOptions

MAX_BATCH_SIZE = 1 << 20


@dataclass(frozen=True)
class Start:
    """The files that a run begins with. They are read once, since each may come from a pipe."""

    network: Network
    is_new: bool
    transform: Network | None
    preparation: Preparation
    checksum: str

    @classmethod
    def read(cls, proto: Pathish | None, model: Pathish | None, transform: Pathish | None, seed: int) -> "Start":
        if (proto is None) == (model is None):
            raise failure(None, None, "there must be one network to start from", "Give either --proto or --from.")
        if model is not None:
            system = System.of(model, transform, counts="")
            return cls(system.network, False, system.transform, system.preparation, _checksum(system.network))
        assert proto is not None
        described, first = (
            read_proto(proto),
            compatibility.require_finite(read_network(transform)) if transform else None,
        )
        if first:
            compatibility.refuse(compatibility.transform_findings(first, described))
        network = initialised(described, np.random.default_rng(seed))
        # By what it says, and not by the weights drawn from it, which another NumPy might draw differently.
        lines = [
            (own.kind, own.inputs, own.outputs, own.numbers, sorted(own.options.items())) for own in described.walk()
        ]
        preparation = Preparation.recorded_in(folder_of(transform or proto))
        return cls(network, True, first, preparation, hashlib.sha256(repr(lines).encode()).hexdigest()[:16])


@dataclass(frozen=True)
class Part:
    """The training data or the held-out data."""

    name: str
    data: Data
    targets: Targets


@dataclass(frozen=True)
class Request:
    """With `update` the rule is Kaldi's."""

    start: Start
    training: Part
    held_out: Part
    output: Path
    update: Update | None
    batch_size: int | None
    options: RunOptions

    def settings(self) -> dict[str, Any]:
        """What must stay the same for a run to continue. A file counts by its content, not by its path."""
        start, update = self.start, self.update or Update()
        return {
            "proto" if start.is_new else "from": f"a file with checksum {start.checksum}",
            "feature_transform": start.transform and f"a file with checksum {_checksum(start.transform)}",
            "rule": "kaldi" if self.update else None,
            "momentum": update.momentum,
            "l1_penalty": update.l1,
            "l2_penalty": update.l2,
            "batch_size": self.batch_size,
            "seed": self.options.seed,
            "learning_rate": self.options.learning_rate,
        }

    def check(self) -> list[Finding]:
        """Raises for what can be seen at once, before a run folder is made."""
        network = self.start.network
        if self.batch_size is not None and not 1 <= self.batch_size <= MAX_BATCH_SIZE:
            raise failure(None, None, f"--batch-size is {self.batch_size}", f"Give 1 to {MAX_BATCH_SIZE:,} frames.")
        if network.path and not self.start.is_new and Path(network.path).resolve() == (self.output / MODEL).resolve():
            advice = "Give the new model another folder; a run needs its start to continue."
            raise failure(network.path, None, "is both the model to start from and the output", advice)
        compatibility.refuse(compatibility.softmax_findings(network))
        if (last := network.components[-1]).kind not in SOFTMAX_KINDS:
            advice = "Train it with the nnet-train-frmshuff drop-in and a multitask objective."
            raise failure(network.path, last.position, "has several outputs, but alignments label only one", advice)
        if not any(parameter.rate for parameter in lower(network).graph.parameters.values()):
            raise failure(network.path, None, "has nothing to train", "Give a layer a <LearnRateCoef> above 0.")
        for part in (self.training, self.held_out):
            if part.targets.transitions:
                compatibility.refuse(compatibility.pdf_findings(network, part.targets.transitions))
        require_writable(self.output / MODEL)
        return list(self._remarks())

    def _remarks(self) -> Iterator[Finding]:
        network = self.start.network
        if not self.update and (limited := next((own for own in network.walk() if own["MaxNorm"] > 0), None)):
            yield note(network.path, limited.position, "<MaxNorm> has no effect", "It belongs to --rule kaldi.")
        if (stale := self.output / CHOSEN_COUNTS).exists():
            message = "is from an earlier model, and decoding prefers it to the new one's counts"
            yield warning(stale, None, message, "Remove it, or make it again with steps/nnet/make_priors.sh.")


def parts_of(
    start: Start, folders: tuple[Path, Path], alignments: tuple[Path, Path], model: Pathish | None, pipes: bool
) -> list[Part]:
    """Both are prepared in the same way, which the start's own files decide, or else the training data."""
    means = Data(folders[0], start.preparation).removes_means
    sets = [Data(folder, replace(start.preparation, means=means), pipes=pipes) for folder in folders]
    for data in sets:
        data.require_listing()
    return [
        Part(name, data, Targets.find(folder, model))
        for name, data, folder in zip(("training", "cv"), sets, alignments, strict=True)
    ]


def _checksum(network: Network) -> str:
    return hashlib.sha256(network_bytes(network, binary=True)).hexdigest()[:16]
