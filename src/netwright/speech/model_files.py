"""A model with the files that belong to it: its feature transform, class counts and preparation."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Pathish, failure
from netwright.formats.kaldi.arrays import read_vector
from netwright.formats.kaldi.channels import is_command, read_object
from netwright.formats.kaldi.components import SOFTMAX_KINDS, Component, Network
from netwright.formats.kaldi.lowering import LOG_FLOOR
from netwright.formats.kaldi.nnet import read_network
from netwright.formats.kaldi.proto import read_proto
from netwright.graph.model import Array
from netwright.speech import compatibility
from netwright.speech.kinds import COUNTS, MODEL, TRANSFORM, kind_of
from netwright.speech.preparation import OPTION_FILES, Preparation

PRIOR_FLOOR = 1e-10
CHOSEN_COUNTS = "prior_counts"  # which Kaldi's decode.sh prefers
_NEVER = np.sqrt(np.finfo(np.float32).max)


def model_file(name: Pathish) -> Pathish:
    """A folder stands for its final.nnet."""
    if not os.path.isdir(name):  # noqa: PTH112
        return name
    if not os.path.lexists(final := Path(name) / MODEL) and (others := sorted(Path(name).glob("*.nnet"))):
        raise failure(name, None, f"is a folder with no {MODEL}", f"Name a model in it, such as {others[-1]}.")
    return final


def read_any_network(name: Pathish) -> Network:
    return read_proto(name) if kind_of(Path(name)) == "proto" else read_network(model_file(name))


def read_counts(name: Pathish, network: Network | None) -> NDArray[np.float64]:
    counts = read_object(name, read_vector)
    if not (np.isfinite(counts).all() and counts.sum() > 0 and counts.min() >= 0):
        raise failure(name, None, "has no counts, or one that is negative or not finite", "Count the labels again.")
    if network and len(counts) != network.outputs:
        message = f"counts {len(counts)} classes, but {network.path} has {network.outputs} outputs"
        advice = "Give the counts of its own training, and the network one output for each pdf."
        raise failure(name, None, message, advice)
    return counts


def log_priors(counts: NDArray[np.float64], floor: float = PRIOR_FLOOR) -> Array:
    """A class that is rarer than `floor` gets a huge prior, so that it is never chosen."""
    shares = counts / counts.sum()
    return np.where(shares < floor, _NEVER, np.log(shares + LOG_FLOOR)).astype(np.float32)


def folder_of(model: Pathish) -> Path | None:
    return None if is_command(model) or model == "-" else Path(model).parent


def beside(model: Pathish, named: Pathish | None, *names: str) -> Pathish | None:
    """`given` if there is one, where an empty name means none; otherwise the first of `names` that is there."""
    if named is not None or not (folder := folder_of(model)):
        return named or None
    return next((path for name in names if os.path.lexists(path := folder / name) and path != Path(model)), None)


def without_softmax(network: Network) -> Network:
    has_one = network.components[-1].kind in SOFTMAX_KINDS and len(network.components) > 1
    return replace(network, components=network.components[:-1]) if has_one else network


def with_transform(transform: Network | None, network: Network) -> Network:
    return replace(network, components=(*transform.components, *network.components)) if transform else network


@dataclass(frozen=True)
class ModelFiles:
    """`sources` are the names that all this was read from."""

    network: Network
    transform: Network | None
    counts: NDArray[np.float64] | None
    preparation: Preparation
    sources: tuple[Pathish | None, ...] = ()

    @classmethod
    def read(cls, model: Pathish, transform: Pathish | None = None, counts: Pathish | None = None) -> "ModelFiles":
        """What is not named is looked for beside the model. An empty name means none."""
        name = model_file(model)
        return cls.of_network(compatibility.require_finite(read_network(name)), name, transform, counts)

    @classmethod
    def of_network(
        cls, network: Network, model: Pathish, transform: Pathish | None, counts: Pathish | None
    ) -> "ModelFiles":
        transform, counts = beside(model, transform, TRANSFORM), beside(model, counts, CHOSEN_COUNTS, COUNTS)
        folder = folder_of(model)
        sources = (model, transform, counts, *(folder / name for name in OPTION_FILES if folder))
        named = cls.named(network, transform, counts)
        preparation = Preparation.recorded_in(folder).as_shown_by(named.transform)
        return replace(named, preparation=preparation, sources=sources)

    @classmethod
    def named(cls, network: Network, transform: Pathish | None, counts: Pathish | None) -> "ModelFiles":
        """With these files and no others."""
        front = None
        if transform and (read := compatibility.require_finite(read_network(transform, may_be_empty=True))).components:
            compatibility.refuse(compatibility.transform_findings(front := read, network))
        return cls(network, front, read_counts(counts, network) if counts else None, Preparation())

    @property
    def likelihoods(self) -> Network:
        """From features to what a decoder takes: the logits, less the log priors."""
        network = with_transform(self.transform, without_softmax(self.network))
        if self.counts is None:
            return network
        size, shift = network.outputs, {"vector": -log_priors(self.counts)}
        priors = Component("AddShift", size, size, {"LearnRateCoef": 0.0}, shift)
        return replace(network, components=(*network.components, priors))
