"""lstmtraining's checkpoints: a network with its optimiser's arrays, then the trainer's state (lstmtrainer.cpp)."""

import struct
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from netwright.files.binary import Reader, sized
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.layers import IN_TRAINING, Layer, with_bookkeeping
from netwright.formats.tesseract.matrix import ready_for_adam
from netwright.formats.tesseract.network import Recogniser
from netwright.formats.tesseract.recoder import read_recoder
from netwright.formats.tesseract.unicharset import read_unicharset

RECENT_LINES = 1000
_ERROR_KINDS = 5  # rms, delta, word, character, skip
_LIGHT, _FULL = 0, 2  # kinds of checkpoint. After a light one's state, stock reads no further.
_MARK = b"netwright\0"


@dataclass
class Counters:
    """`recent` has the last lines' rms, delta, word and character errors, oldest first."""

    imperfect: int = 0
    trained: int = 0
    stage: int = 0
    recent: list[list[float]] = field(default_factory=list)

    def percentages(self) -> list[float]:
        return (100 * np.mean(self.recent, axis=0)).round(3).tolist() if self.recent else [100.0] * 4


@dataclass(frozen=True)
class Trainer:
    """Only netwright's checkpoints have an `alphabet`, and only the one that a run continues from names the `run`."""

    counters: Counters
    alphabet: Alphabet | None = None
    run: str = ""


def read_trainer(recogniser: Recogniser, path: Path | None, to_the_end: bool = False) -> Trainer:
    """A network that is no checkpoint has trained for no lines. Only stock needs what comes after the counters."""
    if not recogniser.trailer:
        return Trainer(Counters())
    start = len(replace(recogniser, trailer=b"").to_bytes())
    reader, what = Reader(recogniser.trailer, path, start), "the trainer's state"
    imperfect, trained = reader.unpack("4i", what)[0], recogniser.iterations[0]
    rings = [reader.array("<f8", reader.integer("I", what), what) for _ in range(_ERROR_KINDS)]
    *_, stage, kind = reader.unpack(f"{_ERROR_KINDS}diB", what)
    if min(imperfect, trained) < 0 or any(len(ring) != RECENT_LINES for ring in rings):
        raise reader.failure(f"{what} is damaged", offset=0)
    places = np.arange(max(trained - RECENT_LINES, 0), trained) % RECENT_LINES
    counters = Counters(imperfect, trained, stage, np.nan_to_num(np.array(rings)[:4, places].T).tolist())
    if kind != _LIGHT and to_the_end:
        reader.unpack(f"{1 + _ERROR_KINDS}di{1 + _ERROR_KINDS}dii", what)
        snapshots = 4 if kind == _FULL else 3  # earlier models and trainers, as bytes; the history follows them
        for item_bytes in [1] * snapshots + [8, 4]:
            reader.skip(reader.integer("I", what) * item_bytes, what)
        reader.skip(4, what)
    if kind != _LIGHT or not recogniser.trailer.startswith(_MARK, reader.offset):
        return Trainer(counters)
    reader.skip(len(_MARK), what)
    run = reader.sized_bytes(what).decode("latin-1")
    unicharset = read_unicharset(Reader(reader.sized_bytes(what), path))
    return Trainer(counters, Alphabet.of(unicharset, read_recoder(reader), recogniser.null, path), run)


def embedded_alphabet(recogniser: Recogniser, path: Path) -> Alphabet | None:
    """That of a checkpoint which netwright wrote. Stock's state is left unread, so damage there costs no weights."""
    return read_trainer(recogniser, path).alphabet if _MARK in recogniser.trailer else None


def checkpoint_bytes(recogniser: Recogniser, trainer: Trainer, rate: float) -> bytes:
    """Stock can continue from it, at `rate`. The character set, which its own checkpoints lack, goes at the end."""
    assert trainer.alphabet is not None
    counters, rings = trainer.counters, np.zeros((_ERROR_KINDS, RECENT_LINES), "<f8")
    places = np.arange(counters.trained - len(counters.recent), counters.trained) % RECENT_LINES
    rings[:4, places] = np.reshape(counters.recent, (-1, 4)).T
    pieces = [
        struct.pack("<4i", counters.imperfect, counters.trained, 0, 0),
        *(struct.pack("<I", RECENT_LINES) + ring.tobytes() for ring in rings),
        struct.pack(f"<{_ERROR_KINDS}diB", *counters.percentages(), 0, counters.stage, _LIGHT),
        _MARK + sized(trainer.run.encode()),
        sized(trainer.alphabet.unicharset.to_bytes()) + trainer.alphabet.recoder.to_bytes(),
    ]

    def in_training(layer: Layer) -> Layer:
        matrices = tuple(map(ready_for_adam, layer.matrices))
        return replace(layer, state=IN_TRAINING, matrices=matrices, rates=(rate,) * len(layer.children))

    return replace(
        recogniser,
        network=with_bookkeeping(recogniser.network).mapped(in_training),
        iterations=(counters.trained, counters.trained),
        optimiser=struct.pack("<3f", 0.999, rate, 0.5),
        trailer=b"".join(pieces),
    ).to_bytes()


def stored_rate(recogniser: Recogniser) -> float:
    """The typical one of the rates at which stock would continue."""
    groups = (zip(layer.children, layer.rates, strict=False) for layer in recogniser.network.walk())
    rates = [rate for group in groups for child, rate in group if child.matrices]
    return float(np.median(rates)) if rates else struct.unpack("<3f", recogniser.optimiser)[1]
