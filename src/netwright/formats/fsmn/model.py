"""A model of FunASR or wekws with the files that belong to it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from netwright.diagnostics.findings import Pathish, failure
from netwright.files.reading import read_head
from netwright.files.signatures import is_onnx
from netwright.formats.fsmn import names
from netwright.formats.fsmn.layers import Layout
from netwright.formats.fsmn.settings import Settings
from netwright.formats.fsmn.state_dict import read_state_dict
from netwright.formats.kaldi.components import Component, Network
from netwright.formats.kaldi.nnet import read_network
from netwright.graph.model import Array

if TYPE_CHECKING:
    from netwright.formats.fsmn.onnx_file import OnnxFile

_TOKENS_KEYS = ("tokenizer_conf.token_list", "token_list")


@dataclass(frozen=True)
class FsmnModel:
    """`folder` has its other files. `wrapper` is as in `StateDict`."""

    folder: Path
    layout: Layout
    settings: Settings
    network: Network
    wrapper: str | None
    onnx: "OnnxFile | None"

    @classmethod
    def read(cls, path: Path, folder: Path) -> "FsmnModel":
        onnx, wrapper = None, None
        if is_onnx(read_head(path)):
            from netwright.formats.fsmn.onnx_file import OnnxFile

            onnx = OnnxFile.read(path)
            layout = Layout.of(path, onnx.tensors)
        else:
            state = read_state_dict(path)
            layout, wrapper = Layout.of(path, state.tensors), state.wrapper
        settings = Settings.read(_settings_file(path, folder))
        model = cls(folder, layout, settings, layout.network(settings), wrapper, onnx)
        model._require_fitting_settings()
        return model

    @property
    def form(self) -> str:
        if self.onnx:
            return "FunASR's ONNX file"
        return f"{'wekws' if self.settings.is_wekws else 'FunASR'}'s state dict"

    @property
    def file_name(self) -> str:
        """Under which its toolkit looks for it in a folder."""
        path = self.layout.path
        if self.onnx:
            return path.with_suffix(".onnx").name
        return path.with_suffix(".pt").name if self.settings.is_wekws else names.FUNASR_WEIGHTS

    def mvn_file(self) -> Path | None:
        """FunASR's normalisation. wekws keeps its own in the state dict."""
        if self.settings.is_wekws:
            return None
        keys = ("frontend_conf.cmvn_file", "WavFrontend.cmvn_file")
        found = self._file(("frontend_conf", "cmvn_file"), names.MVN_NAMES, keys, "*.mvn*")
        if not found and (named := self.settings.named_file(*keys)):
            message = f"names {named} to normalise the features, but that is not there"
            raise failure(self.settings.path, None, message, f"Put it beside the model as {names.MVN}.")
        if not (found or self.settings.rules_out_mvn):
            advice = (
                "Copy its own there. If it was trained on features as they are, write `cmvn_file: null`"
                f" under frontend_conf in {self.settings.path}."
            )
            raise failure(self.layout.path, None, f"has no {names.MVN} beside it to normalise its features", advice)
        return found

    def tokens_file(self) -> Path | None:
        return self._file(("tokenizer_conf", "token_list"), names.TOKENS_NAMES, _TOKENS_KEYS, "tokens*.txt")

    def listed_tokens(self) -> list[str] | None:
        """Older settings hold the tokens themselves."""
        lists = (tokens for key in _TOKENS_KEYS if isinstance(tokens := self.settings.find(key), list))
        return next(([str(token) if isinstance(token, str | int) else "" for token in own] for own in lists), None)

    def lexicon_file(self) -> Path | None:
        """Any text passes for one, and training copies it. So a stranger's settings may not name just any file."""
        found = self._file(("tokenizer_conf", "seg_dict"), names.LEXICON_NAMES, ("tokenizer_conf.seg_dict",), None)
        if found and found.name not in names.LEXICON_NAMES:
            folders = (self.folder, self.layout.path.parent)
            if not any(found.parent.resolve().is_relative_to(folder.resolve()) for folder in folders):
                message = f"has {found} for its lexicon, which lies outside its folder"
                raise failure(
                    self.layout.path, None, message, f"If that is right, copy it beside it as {names.LEXICON}."
                )
        return found

    def normalisation(self, mvn: Pathish | None) -> Network | None:
        """Of the stacked frames."""
        if mvn:
            read = read_network(mvn)
            # As in FunASR, the settings alone say how frames are stacked, whatever <Splice> the file has.
            kept = tuple(component for component in read.components if component.kind != "Splice")
            return replace(read, components=kept) if kept else None
        mean, scale = (f"{self.layout.root}global_cmvn.{name}" for name in ("mean", "istd"))
        if mean not in self.layout.tensors:
            return None
        steps = [_by_feature("AddShift", -self.layout.tensor(mean, 1), mean)]
        if self.settings.value("model.cmvn.norm_var", True):
            steps.append(_by_feature("Rescale", self.layout.tensor(scale, 1), scale))
        if steps[0].inputs != steps[-1].inputs:
            raise failure(self.layout.path, scale, f"has another size than {mean}", "Check that the file is whole.")
        return Network(tuple(steps), str(self.layout.path), binary=False)

    def _file(
        self, index_keys: tuple[str, str], usual: tuple[str, ...], keys: tuple[str, ...], pattern: str | None
    ) -> Path | None:
        """What lies beside the model comes first, as in FunASR: the settings' paths are often another machine's."""
        folders = list(dict.fromkeys([self.folder, self.layout.path.parent]))
        places = [names.indexed(self.folder, *index_keys), *(folder / name for folder in folders for name in usual)]
        if named := self.settings.named_file(*keys):
            places += [*(folder / Path(named).name for folder in folders), self.folder / named, Path(named)]
        places += [names.only(folder, pattern) for folder in folders if pattern]
        return names.first_file(places)

    def _require_fitting_settings(self) -> None:
        settings, path = self.settings, self.layout.path
        has_memory = self.network.first_of("Fsmn")
        if has_memory and settings.is_wekws != self.layout.lagging:
            owners = ("wekws", "FunASR") if settings.is_wekws else ("FunASR", "wekws")
            message = f"has the settings of {owners[0]}, but {path} has the layers of {owners[1]}"
            raise failure(settings.path, None, message, "Put the model's own settings beside it.")
        if has_memory and not settings.is_wekws:
            order = has_memory.options["LOrder"]
            if (stated := settings.encoder("lorder", int(order))) != order:
                message = f"has an lorder of {stated}, but the memories of {path} have {order} taps"
                raise failure(settings.path, None, message, "Put the model's own settings beside it.")
        bins, stacked = settings.filter_bank()["num-mel-bins"], settings.stacking().size
        if bins * stacked != self.network.inputs:
            message = f"stacks {stacked} frames of {bins} features, but {path} takes {self.network.inputs} inputs"
            raise failure(settings.path, None, message, "Put the model's own settings beside it.")


def _settings_file(model: Path, folder: Path) -> Path:
    usual = (folder / name for name in names.SETTINGS_NAMES)
    # wekws notes a checkpoint's loss in a file of the checkpoint's name, so that name counts last.
    others = (names.only(folder, "*.y*ml"), model.with_suffix(".yaml"))
    if found := names.first_file([names.indexed(folder, "config"), *usual, *others]):
        return found
    message = f"has no {names.SETTINGS} beside it, which says what features it takes"
    raise failure(model, None, message, f"Copy the model's settings there as {names.SETTINGS}.")


def _by_feature(kind: str, vector: Array, name: str) -> Component:
    tensors = {"vector": vector.astype(np.float32)}
    return Component(kind, len(vector), len(vector), {"LearnRateCoef": 0.0}, tensors, position=name)
