"""Translating at the sample's real size, beside OpenNMT-py: random weights, beam 5, and equal forced lengths."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import opennmt
from measuring import netwright

from netwright.formats.nmt import names
from netwright.formats.nmt.network import Network, Sizes
from netwright.formats.nmt.vocabulary import SPECIALS, read_vocabulary

UNITS, LAYERS, LENGTH = 512, 2, 25


def write_model(deen: Path, folder: Path, words: int) -> None:
    (folder / "weights").mkdir(parents=True)
    for name in (*names.VOCABULARIES, *names.TEXTS):
        shutil.copyfile(deen / name, folder / name)
    sizes, random = Sizes(UNITS, LAYERS, words, words), np.random.default_rng(0)
    weights = {name: random.random(shape, np.float32) / 5 - 0.1 for name, shape in sizes.of_weights().items()}
    for part, blob in Network.of(sizes, weights).blobs.items():
        (folder / names.WEIGHTS[part]).write_bytes(bytes(blob))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("deen", type=Path, help="the sample's data_dir, which needs no weights")
    parser.add_argument("python", type=Path, help="an interpreter that has OpenNMT-py")
    given = parser.parse_args()
    texts, vocabulary = (
        [given.deen / name for name in names.TEXTS],
        read_vocabulary(given.deen / names.VOCABULARIES[0])[0],
    )
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), Path(name, "out")
        write_model(given.deen, folder / "model", len(vocabulary))
        words = [token for token in vocabulary.tokens if token not in SPECIALS and token.strip()]
        once = {"train_steps": 1, "batch_size": 2, "learning_rate": 1e-9}
        opennmt.train(given.python, folder, texts, [words, words], UNITS, LAYERS, **once)

        search = f"-beam_size 5 -length_penalty none -max_length_ratio 0 -min_length {LENGTH} -max_length {LENGTH}"
        files = "-model", folder / "peer_step_1.pt", "-src", texts[0], "-output", out
        peer = opennmt.run(
            given.python, "translate", *files, *search.split(), "-batch_type", "sents", "-batch_size", 128
        )
        print(f"OpenNMT-py  {peer.seconds:6.1f} s  {peer.peak:5.0f} MB  {len(out.read_bytes().split()):,} tokens")
        for label, options in (("float", []), ("int8", ["--int8"])):
            lengths = "--min-length", LENGTH, "--max-length", LENGTH
            ours = netwright("nmt", "translate", folder / "model", "-i", texts[0], "-o", out, *lengths, *options)
            figures = f"{ours.seconds:6.1f} s  {ours.peak:5.0f} MB  {ours.json['tokens']:,} tokens"
            print(f"{label:10}  {figures}  {peer.seconds / ours.seconds:.2f} times as fast")


if __name__ == "__main__":
    main()
