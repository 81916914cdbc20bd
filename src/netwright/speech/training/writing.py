"""A trained model in the form that it came in, with the files that belong beside it."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from netwright.files.outputs import Outputs
from netwright.files.reading import read_bytes
from netwright.formats.fsmn import names
from netwright.formats.fsmn.state_dict import MAX_MODEL_BYTES
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.nnet import network_bytes
from netwright.speech.ctc.tokens import Tokens
from netwright.speech.kinds import MODEL, VOCABULARY
from netwright.speech.model_files import ModelFiles

if TYPE_CHECKING:
    from netwright.formats.fsmn.model import FsmnModel

# By name. None is for a file that an earlier model may have left, and that would be taken for this one's.
Companions = Mapping[str, bytes | None]


@dataclass(frozen=True)
class ModelWriter:
    """Files that are `in_place` came from where they would be written, and stay as they are."""

    foreign: "FsmnModel | None"
    companions: Companions
    in_place: frozenset[Path] = frozenset()

    @property
    def best_name(self) -> str:
        """In the run folder."""
        return f"best{Path(model_name(self.foreign)).suffix}"

    def write(self, network: Network, path: Path, outputs: Outputs) -> None:
        for name, content in self.companions.items():
            if (companion := path.with_name(name)) in self.in_place:
                continue
            if content is not None:
                outputs.write(companion, content)
            elif companion.exists():
                outputs.withdraw(companion)
        if self.foreign:
            outputs.write(path, _foreign_bytes(self.foreign, network))
        else:
            outputs.write(path, network_bytes(network, binary=not network.is_wekws))


def model_name(foreign: "FsmnModel | None") -> str:
    return foreign.file_name if foreign else MODEL


def foreign_companions(files: ModelFiles, tokens: Tokens | None) -> Companions:
    """Under the names that the toolkit looks for. `tokens` are the trained model's."""
    model = files.foreign
    assert model
    settings = model.settings
    is_old = settings.path.name == names.SETTINGS_NAMES[1] and not tokens
    rivals = [name for name in (MODEL, names.INDEX, *names.USUAL_WEIGHTS) if name != model.file_name]
    companions: dict[str, bytes | None] = dict.fromkeys((*rivals, *names.SETTINGS_NAMES, *names.MVN_NAMES))
    content = read_bytes(settings.path, MAX_MODEL_BYTES)
    if tokens and (not files.tokens or tokens.names != files.tokens.names):
        content = settings.with_tokens(len(tokens.names), model.layout.has_own_ctc_layer)
    companions[names.SETTINGS_NAMES[is_old]] = content
    if files.transform and files.transform.path != str(model.layout.path):
        companions[names.MVN_NAMES[is_old]] = read_bytes(Path(str(files.transform.path)), MAX_MODEL_BYTES)
    name = names.WEKWS_TOKENS if settings.is_wekws else names.TOKENS
    return {**companions, **token_files(tokens, name, for_funasr=not settings.is_wekws)}


def token_files(tokens: Tokens | None, name: str = names.TOKENS, for_funasr: bool = False) -> Companions:
    """FunASR spells text in characters, unless a lexicon says otherwise."""
    files: dict[str, bytes | None] = dict.fromkeys((*names.TOKENS_NAMES[:-1], names.LEXICON, VOCABULARY))
    if not tokens:
        return files
    files[name] = tokens.file(numbered=not for_funasr)
    lexicon = dict(tokens.lexicon)
    if for_funasr and tokens.units == "words":
        lexicon = {word.lower(): (word,) for word in tokens.names[1:]} | lexicon
    if lexicon:
        files[names.LEXICON] = "".join(f"{word} {' '.join(rest)}\n" for word, rest in lexicon.items()).encode()
    if tokens.vocabulary:
        files[VOCABULARY] = "".join(f"{word} {count}\n" for word, count in sorted(tokens.vocabulary.items())).encode()
    return files


def _foreign_bytes(model: "FsmnModel", network: Network) -> bytes:
    """Of a trainer's checkpoint only the weights are kept, since its optimiser's state no longer fits them."""
    tensors = model.layout.with_network(network)
    if model.onnx:
        return model.onnx.with_tensors(tensors, network.outputs)
    import torch

    state = {name: torch.tensor(values) for name, values in tensors.items()}
    torch.save({model.wrapper: state} if model.wrapper else state, file := io.BytesIO())
    return file.getvalue()
