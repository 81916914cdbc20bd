"""Training on Multi30k: target tokens a second beside OpenNMT-py on an equal network, or the BLEU for a budget.

The folder `tok` is trained with its validation files, and gets the sample's BLEU. The folder `raw` is trained on its
two training files alone, and gets sacreBLEU's usual score.
"""

import argparse
import gzip
import json
import re
import statistics
import tempfile
from pathlib import Path

import opennmt
import sacrebleu
from measuring import netwright

UNITS, BATCH_TOKENS, STEPS, STEPS_PER_REPORT = 256, 2048, 160, 20


def texts_of(data: Path, split: str) -> list[Path]:
    return [data / f"{split}.lc.norm.tok.{language}" for language in ("de", "en")]


def train(data: Path, output: Path, *options: object):
    flags = "--source", "--target", "--valid-source", "--valid-target"
    files = zip(flags, (*texts_of(data, "train"), *texts_of(data, "val")), strict=True)
    return netwright("nmt", "train", *(part for each in files for part in each), "--output", output, *options)


def compare_speed(data: Path, python: Path, folder: Path) -> None:
    texts = texts_of(data, "train")
    recipe = {"optim": "adam", "learning_rate": 0.003, "label_smoothing": 0.1, "share_decoder_embeddings": True}
    batches = {
        "batch_type": "tokens",
        "batch_size": BATCH_TOKENS,
        "train_steps": STEPS,
        "report_every": STEPS_PER_REPORT,
    }
    peer = opennmt.train(
        python, folder, texts, list(map(opennmt.words_seen_twice, texts)), UNITS, 1, **recipe, **batches
    )
    # The first report of either includes getting started. The median leaves out validation, which the peer skips.
    theirs = statistics.median(map(int, re.findall(r"\d+/ *(\d+) tok/s", peer.stdout + peer.stderr)[1:]))
    print(f"OpenNMT-py  {theirs:6,.0f} tokens/s  {peer.peak:5.0f} MB")
    ours = train(data, folder / "model", "--units", UNITS, "--batch-tokens", BATCH_TOKENS, "--epochs", 0.85)
    rows = map(json.loads, (folder / "model.run/metrics.jsonl").read_text().splitlines())
    sentences = statistics.median([row["samples_per_second"] for row in rows if "loss" in row][1:])
    text = texts[1].read_text("utf-8")
    tokens = sentences * (len(text.split()) / text.count("\n") + 1)
    speeds = {"netwright": tokens, "whole run": ours.json["tokens_per_second"]}
    for label, speed in speeds.items():
        print(f"{label:10}  {speed:6,.0f} tokens/s  {ours.peak:5.0f} MB  {speed / theirs:.2f} times as fast")


def score_budget(data: Path, minutes: float, model: Path) -> None:
    result, (source, reference) = train(data, model, "--max-minutes", minutes), texts_of(data, "test_2016_flickr")
    print(f"{result.seconds:.0f} s, {result.peak:.0f} MB: {result.json['text']}")
    for label, options in (("float", []), ("int8", ["--int8"])):
        netwright("nmt", "translate", model, "-i", source, "-o", model / label, *options)
        print(f"{label:5}  BLEU {netwright('nmt', 'score', model / label, reference).json['bleu']:.2f}")


def score_raw_text(data: Path, minutes: float, model: Path) -> None:
    texts = "--source", data / "train.de.gz", "--target", data / "train.en.gz"
    result = netwright("nmt", "train", *texts, "--output", model, "--max-minutes", minutes)
    print(f"{result.seconds:.0f} s, {result.peak:.0f} MB: {result.json['text']}")
    netwright("nmt", "translate", model, "-i", data / "test_2016_flickr.de.gz", "-o", model / "test.en")
    translations = (model / "test.en").read_text("utf-8").splitlines()
    references = gzip.decompress((data / "test_2016_flickr.en.gz").read_bytes()).decode().splitlines()
    print(sacrebleu.corpus_bleu(translations, [references]))
    print(f"{sum(line.count('<unk>') for line in translations)} <unk> in {len(translations):,} sentences")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Multi30k's folder tok, or with --minutes also raw")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--python", type=Path, help="compare speed with the OpenNMT-py of this interpreter")
    which.add_argument("--minutes", type=float, help="train for this long, and score the 2016 test set")
    parser.add_argument("--keep", type=Path, help="a folder to leave the models in")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if given.python:
            compare_speed(given.data, given.python, given.keep or Path(name))
        else:
            score = score_raw_text if (given.data / "train.de.gz").exists() else score_budget
            score(given.data, given.minutes, (given.keep or Path(name)) / f"{given.minutes:g}-minutes")


if __name__ == "__main__":
    main()
