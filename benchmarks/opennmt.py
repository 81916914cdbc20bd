"""OpenNMT-py 3.5.1 as the peer for translation, with sampleNMT's network. It lives in an environment of its own."""

import json
import os
from collections import Counter
from pathlib import Path

from measuring import Measured, measure

# Its checkpoints are pickles, and only those that were written a moment ago are loaded.
_ENVIRONMENT = {**os.environ, "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}


def run(python: Path, tool: str, *arguments: object) -> Measured:
    return measure(python, "-m", f"onmt.bin.{tool}", *arguments, env=_ENVIRONMENT)


def train(
    python: Path, folder: Path, texts: list[Path], words: list[list[str]], units: int, layers: int, **more: object
) -> Measured:
    """`words` are each side's vocabulary, without the specials."""
    for side, own in zip(("src", "tgt"), words, strict=True):
        (folder / side).write_text("".join(f"{word}\t{len(own) - at}\n" for at, word in enumerate(own)), "utf-8")
    settings = {
        "data": {"corpus_1": {"path_src": str(texts[0]), "path_tgt": str(texts[1])}},
        **{f"{side}_vocab": str(folder / side) for side in ("src", "tgt")},
        **{f"{side}_vocab_size": 100_000 for side in ("src", "tgt")},
        "save_model": str(folder / "peer"),
        "encoder_type": "rnn",
        "decoder_type": "rnn",
        "rnn_type": "LSTM",
        "layers": layers,
        "hidden_size": units,
        "word_vec_size": units,
        "global_attention": "general",
        "input_feed": 1,
        "num_workers": 0,
        "seed": 1,
        **more,
    }
    (folder / "peer.yaml").write_text(json.dumps(settings))
    return run(python, "train", "-config", folder / "peer.yaml")


def words_seen_twice(text: Path) -> list[str]:
    return [word for word, count in Counter(text.read_text("utf-8").split()).most_common() if count > 1]
