"""Sorts the paths into networks, data and what lies between them, and checks each against the others."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from netwright.diagnostics.findings import Finding, NetwrightError, note, warning
from netwright.formats.kaldi.components import FSMN_KINDS, Component, Network
from netwright.formats.kaldi.fst import read_labels
from netwright.formats.kaldi.nnet import read_network
from netwright.formats.kaldi.proto import read_proto
from netwright.formats.kaldi.transitions import Transitions, read_transitions
from netwright.speech import compatibility
from netwright.speech.checking.data import DataCheck, check_matrix, check_table, targets_in
from netwright.speech.kinds import Kind
from netwright.speech.model_files import ModelFiles, model_file, read_counts, split_off_stacking
from netwright.speech.preparation import Preparation
from netwright.speech.scoring import Scorer
from netwright.speech.search import DecodingGraph
from netwright.speech.targets import Targets

Value = TypeVar("Value")
_TRANSFORM_KINDS = ("Splice", "Copy", "AddShift", "Rescale")


def check_speech(paths: Mapping[Path, Kind], pipes: bool) -> list[Finding]:
    return list(dict.fromkeys(_Check(paths, pipes).findings))


class _Check:
    def __init__(self, paths: Mapping[Path, Kind], pipes: bool) -> None:
        self._paths, self.findings = paths, list[Finding]()
        self._read(lambda path: self.findings.extend(check_table(path, pipes)), "table")
        self._read(read_labels, "fst")
        self._read(check_matrix, "matrix")
        transitions = self._read(read_transitions, "transitions")
        named = Path(transitions[0].path) if transitions else None
        transitions += [graph.transitions for graph in self._read(lambda path: DecodingGraph.of(path, named), "graph")]
        aligned = self._read(lambda path: targets_in(path, transitions, self.findings.append), "alignments")
        transitions += [targets.transitions for targets in aligned if targets.transitions]
        models = self._models()
        for model in models:
            for transition_model in transitions:
                self.findings += compatibility.pdf_findings(model.network, transition_model)
        self._check_data(models, transitions, aligned, pipes)

    def _models(self) -> list[ModelFiles]:
        """A transform or counts that were named take the place of those beside a model."""
        networks = self._read(self._network, "proto", "model")
        transform = next(filter(is_transform, networks), None)
        counts = self._read(lambda path: (path, read_counts(path, None)), "counts")
        models = []
        for network in networks:
            self.findings += remarks(network)
            if not is_transform(network):
                with self._gathering():
                    models.append(_with_its_files(network, transform))
                for path, _ in counts:
                    with self._gathering():
                        read_counts(path, network)
        models += self._read(lambda path: self._foreign(path, transform), "fsmn")
        if transform and not models:  # the data must still fit it
            models.append(ModelFiles(transform, transform, None, _preparation_beside(transform)))
        return models

    def _network(self, path: Path) -> Network:
        network = read_proto(path) if self._paths[path] == "proto" else read_network(model_file(path))
        return compatibility.require_finite(network)

    def _foreign(self, path: Path, transform: Network | None) -> ModelFiles:
        model = ModelFiles.read(path, transform.path if transform else None)
        Scorer.of(model, "cpu", 1)
        self.findings += model.remarks
        if not (model.tokens or model.rules):
            advice = "Put them there, or give them to `speech decode` as --tokens."
            self.findings.append(warning(model.network.path, None, "has no tokens.txt beside it", advice))
        return model

    def _check_data(
        self, models: list[ModelFiles], transitions: list[Transitions], aligned: list[Targets], pipes: bool
    ) -> None:
        folders = [path for path, kind in self._paths.items() if kind == "data"]
        for index, folder in enumerate(folders):
            # The last alignment folder serves all the data folders that are left.
            named = aligned[min(index, len(aligned) - 1)] if aligned else None
            for model in (*models,) or (None,):
                with self._gathering():
                    DataCheck(folder, model, pipes, self.findings).run(named, transitions)
        for targets in aligned if not folders else ():
            with self._gathering(), targets.opened():
                pass

    def _read(self, read: Callable[[Path], Value], *kinds: Kind) -> list[Value]:
        values = []
        for path in (path for path, kind in self._paths.items() if kind in kinds):
            with self._gathering():
                values.append(read(path))
        return values

    @contextmanager
    def _gathering(self) -> Iterator[None]:
        try:
            yield
        except NetwrightError as problem:
            self.findings += problem.findings


def _preparation_beside(network: Network) -> Preparation:
    return Preparation.recorded_in(Path(str(network.path)).parent)


def _with_its_files(network: Network, transform: Network | None) -> ModelFiles:
    if network.is_proto:
        model = ModelFiles(network, None, None, _preparation_beside(transform or network))
    else:
        model = ModelFiles.of_network(network, Path(str(network.path)), "" if transform else None, None)
    if transform:
        compatibility.refuse(compatibility.transform_findings(transform, network))
    if transform and model.stacking:
        stacking, transform = split_off_stacking(transform, model.stacking.skip)
        model = replace(model, stacking=stacking)
    return replace(model, transform=transform or model.transform)


def is_transform(network: Network) -> bool:
    if "transform" in str(network.path).rpartition("/")[2] and not compatibility.ends_in_softmax(network):
        return True
    return all(component.kind in _TRANSFORM_KINDS for component in network.components)


def remarks(network: Network) -> Iterator[Finding]:
    if is_transform(network):
        return
    # Only a warning without labels, since a network for regression or bottleneck features has none.
    yield from (replace(finding, severity="warning") for finding in compatibility.softmax_findings(network))
    yield from (replace(finding, severity="note") for finding in compatibility.shuffling_findings(network))
    branch_only = next((component for component in network.walk() if _is_from_the_branch(component)), None)
    if network.is_wekws:
        advice = "netwright's nnet-copy writes it in Kaldi's own terms."
        yield note(network.path, None, "is in the dialect of wekws, which Kaldi does not read", advice)
    elif branch_only:
        token = branch_only.kind if branch_only.kind in FSMN_KINDS else "Xavier"
        message = f"stock Kaldi does not know <{token}>; only its DFSMN branch and netwright do"
        yield note(network.path, branch_only.position, message, "In a recipe, use the tools of `netwright shims`.")


def _is_from_the_branch(component: Component) -> bool:
    return component.kind in FSMN_KINDS or "Xavier" in component.options
