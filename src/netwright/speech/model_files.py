"""A model with the files that belong to it: its transform, class counts, preparation, tokens and settings."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Finding, Pathish, failure, note, warning
from netwright.files.reading import read_text
from netwright.formats.fsmn import names as fsmn_names
from netwright.formats.fsmn.stacking import MAX_STACKED, Stacking
from netwright.formats.kaldi.arrays import read_vector
from netwright.formats.kaldi.channels import is_command, read_object
from netwright.formats.kaldi.components import SOFTMAX_KINDS, Component, Network
from netwright.formats.kaldi.lowering import LOG_FLOOR
from netwright.formats.kaldi.nnet import read_network
from netwright.graph.model import Array
from netwright.speech import compatibility
from netwright.speech.ctc.tokens import Tokens
from netwright.speech.fbank_options import USUAL_FRAME_SECONDS, FbankOptions
from netwright.speech.kinds import COUNTS, FBANK_CONFIG, FRAME_SKIP, MODEL, TRANSFORM, TRANSITION_MODEL, VOCABULARY
from netwright.speech.preparation import OPTION_FILES, Preparation

if TYPE_CHECKING:
    from netwright.formats.fsmn.model import FsmnModel
    from netwright.formats.fsmn.settings import DetectorRules

PRIOR_FLOOR = 1e-10
CHOSEN_COUNTS = "prior_counts"  # which Kaldi's decode.sh prefers
_NEVER = np.sqrt(np.finfo(np.float32).max)


def model_file(name: Pathish) -> Pathish:
    """A folder stands for its final.nnet, or else for the model of FunASR or wekws in it."""
    if not os.path.isdir(name):  # noqa: PTH112
        return name
    if os.path.lexists(final := Path(name) / MODEL):
        return final
    if found := fsmn_names.model_in(Path(name)):
        return found
    if others := sorted(Path(name).glob("*.nnet")):
        raise failure(name, None, f"is a folder with no {MODEL}", f"Name a model in it, such as {others[-1]}.")
    return final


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
    """`sources` are the names that all this was read from. With a `stacking`, `transform` takes stacked frames.

    A CTC model has `tokens`, and a voice detector `rules`. `foreign` is a model of FunASR or wekws, as it came.
    """

    network: Network
    transform: Network | None
    counts: NDArray[np.float64] | None
    preparation: Preparation
    sources: tuple[Pathish | None, ...] = ()
    stacking: Stacking | None = None
    fbank: FbankOptions | None = None
    tokens: Tokens | None = None
    rules: "DetectorRules | None" = None
    foreign: "FsmnModel | None" = None
    remarks: tuple[Finding, ...] = ()

    @classmethod
    def read(
        cls,
        model: Pathish,
        transform: Pathish | None = None,
        counts: Pathish | None = None,
        tokens: Pathish | None = None,
    ) -> "ModelFiles":
        """What is not named is looked for beside the model. An empty name means none."""
        name = model_file(model)
        if not is_command(name) and fsmn_names.is_model(Path(name)):
            folder = Path(model) if name is not model else Path(name).parent
            return cls._of_foreign(Path(name), folder, transform, counts, tokens)
        return cls.of_network(compatibility.require_finite(read_network(name)), name, transform, counts, tokens)

    @classmethod
    def of_network(
        cls,
        network: Network,
        model: Pathish,
        transform: Pathish | None,
        counts: Pathish | None,
        tokens: Pathish | None = None,
    ) -> "ModelFiles":
        transform, counts = beside(model, transform, TRANSFORM), beside(model, counts, CHOSEN_COUNTS, COUNTS)
        folder = folder_of(model)
        sources = (model, transform, counts, *(folder / name for name in OPTION_FILES if folder))
        named = cls.named(network, transform, counts)
        preparation = Preparation.recorded_in(folder).as_shown_by(named.transform)
        files = replace(named, preparation=preparation, sources=sources)
        # Only a model of pdfs has their counts, or a transition model.
        if not (tokens or beside(model, None, COUNTS, TRANSITION_MODEL)):
            tokens = beside(model, None, *fsmn_names.TOKENS_NAMES)
        return files._with_ctc_files(model, Path(tokens)) if tokens else files

    def _with_ctc_files(self, model: Pathish, tokens: Path) -> "ModelFiles":
        skip, fbank, vocabulary = (beside(model, None, name) for name in (FRAME_SKIP, FBANK_CONFIG, VOCABULARY))
        lexicon = beside(model, None, *fsmn_names.LEXICON_NAMES)
        stacking, transform = split_off_stacking(self.transform, _read_skip(Path(skip)) if skip else 1)
        return replace(
            self,
            transform=transform,
            stacking=stacking,
            tokens=Tokens.read(tokens, self.network.outputs).with_files(lexicon, vocabulary),
            fbank=FbankOptions.read(fbank).for_any_recording() if fbank else None,
            sources=(*self.sources, tokens, skip, fbank, vocabulary, lexicon),
        )

    @classmethod
    def _of_foreign(
        cls, path: Path, folder: Path, transform: Pathish | None, counts: Pathish | None, tokens: Pathish | None
    ) -> "ModelFiles":
        from netwright.formats.fsmn.model import FsmnModel

        model = FsmnModel.read(path, folder)
        network, settings = compatibility.require_finite(model.network), model.settings
        mvn = model.mvn_file() if transform is None else transform
        if normalisation := model.normalisation(mvn):
            compatibility.refuse(compatibility.transform_findings(compatibility.require_finite(normalisation), network))
        rules, spelling = settings.detector_rules(network.outputs), None
        tokens, lexicon, vocabulary = (
            tokens or model.tokens_file(),
            model.lexicon_file(),
            beside(path, None, VOCABULARY),
        )
        if tokens and not rules:
            spelling = Tokens.read(Path(tokens), network.outputs)
        elif (listed := model.listed_tokens()) and not rules:
            spelling = Tokens.listed(listed, network.outputs, settings.path)
        remarks = []
        if transform is None and not (normalisation or settings.is_wekws):
            advice = "Copy its own there, unless it was trained on features as they are."
            remarks.append(warning(path, None, f"has no {fsmn_names.MVN} beside it to normalise its features", advice))
        if any("out_linear2_2." in name for name in model.layout.tensors):
            advice = "The second is written back unchanged after training, and then no longer fits."
            remarks.append(note(path, None, "has two outputs, of which netwright uses the first", advice))
        return cls(
            network,
            normalisation,
            read_counts(counts, network) if counts else None,
            Preparation(means=False),
            sources=(path, settings.path, mvn, counts, tokens, lexicon, vocabulary),
            stacking=settings.stacking(),
            fbank=FbankOptions.of_model(settings.path, settings.filter_bank()),
            tokens=spelling and spelling.with_files(lexicon, vocabulary),
            rules=rules,
            foreign=model,
            remarks=tuple(remarks),
        )

    @classmethod
    def named(cls, network: Network, transform: Pathish | None, counts: Pathish | None) -> "ModelFiles":
        """With these files and no others."""
        front = None
        if transform and (read := compatibility.require_finite(read_network(transform, may_be_empty=True))).components:
            compatibility.refuse(compatibility.transform_findings(front := read, network))
        return cls(network, front, read_counts(counts, network) if counts else None, Preparation())

    @property
    def width(self) -> int:
        """Of a frame of features."""
        return (self.transform or self.network).inputs // (self.stacking.size if self.stacking else 1)

    @property
    def step_seconds(self) -> float:
        """From one output to the next."""
        frame = self.fbank.shift_samples / self.fbank.rate if self.fbank else USUAL_FRAME_SECONDS
        return frame * (self.stacking.skip if self.stacking else 1)

    @property
    def likelihoods(self) -> Network:
        """From features to what a decoder takes: the logits, less the log priors."""
        network = with_transform(self.transform, without_softmax(self.network))
        if self.counts is None:
            return network
        size, shift = network.outputs, {"vector": -log_priors(self.counts)}
        priors = Component("AddShift", size, size, {"LearnRateCoef": 0.0}, shift)
        return replace(network, components=(*network.components, priors))


def split_off_stacking(transform: Network | None, skip: int) -> tuple[Stacking, Network | None]:
    """Frames are skipped after the transform. Where it only splices and scales, that equals stacking them first."""
    components, stacking = transform.components if transform else (), Stacking(skip=skip)
    if components and components[0].kind == "Splice":
        offsets = components[0].numbers
        spliced = Stacking(-offsets[0], offsets[-1], skip)
        if offsets[0] <= 0 <= offsets[-1] and spliced.offsets == offsets:
            components, stacking = components[1:], spliced
    rest = replace(transform, components=components) if transform and components else None
    if rest and skip > 1 and (component := rest.first_with_context()):
        message = f"has a <{component.kind}> that looks at other frames, of which only one in {skip} is kept"
        raise failure(rest.path, component.position, message, "Begin it with one <Splice> of neighbouring frames.")
    return stacking, rest


def with_splice(stacking: Stacking, transform: Network | None, width: int) -> Network:
    """The reverse, but for the skipping."""
    splice = Component("Splice", width, width * stacking.size, numbers=stacking.offsets)
    rest = transform or Network((), binary=False)
    return replace(rest, components=(splice, *rest.components))


def _read_skip(path: Path) -> int:
    text = read_text(path, 100).strip()
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= MAX_STACKED):
        raise failure(path, None, "does not hold a number of frames", f"Write 1 to {MAX_STACKED} in it.")
    return int(text)
