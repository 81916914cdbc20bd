"""Every job on a GPU and on this machine's CPU, from generated data: speed, and whether the results agree.

It needs netwright[caffe,nmt]. A job that fails does not stop the others. The exit status is 1 if one failed or if
results disagree. Training speeds leave out the start of the command, and those of inference include it.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

import generated
import numpy as np
from measuring import Measured, measure, netwright

from netwright.formats.kaldi.arrays import read_matrix
from netwright.formats.kaldi.tables import entries

OCR_AIM = 2000  # lines a second, on an H100
# A GPU may multiply in TF32, which keeps three digits. In training, such differences grow from step to step.
OUTPUT_TOLERANCE, LOSS_TOLERANCE, DIFFERING_LINES = 0.01, 0.1, 0.02
# Two runs of the same length take other batches, so only an error that is this much higher counts as worse.
WORSE_FACTOR, WORSE_MARGIN = 1.5, 0.02
QUICK_SHARE = 0.01

_MEMORY = "<LOrder> 20 <ROrder> 20 <LStride> 2 <RStride> 2"
DFSMN = [
    ("AffineTransform", 512, "<Xavier> 1"),
    ("ParametricRelu", 512, ""),
    ("LinearTransform", 128, "<Xavier> 1"),
    ("Fsmn", 128, _MEMORY),
    *[("DeepFsmn", 128, f"<HidSize> 512 {_MEMORY}")] * 4,
]
LSTM = [("LstmProjected", 256, "<CellDim> 512")]


@dataclass
class Comparison:
    """`sides` name the two devices' files, since both devices may be the CPU."""

    device: str
    is_quick: bool
    problems: list[str] = field(default_factory=list)
    sides = ("cpu", "gpu")

    def sized(self, count: int, least: int = 2) -> int:
        return max(round(count * QUICK_SHARE), least) if self.is_quick else count

    def budget(self, seconds: int) -> list[object]:
        return ["--epochs", 1] if self.is_quick else ["--max-minutes", seconds / 60]

    def on_both(self, arguments: Callable[[str], Sequence[object]]) -> list[Measured]:
        pairs = zip(self.sides, ("cpu", self.device), strict=True)
        return [netwright(*arguments(side), "--device", device) for side, device in pairs]

    def show(self, job: str, unit: str, speeds: Sequence[float], results: str, is_sound: bool) -> None:
        cpu, gpu = speeds
        verdict = "" if is_sound else "  DIFFERS"
        print(f"{job:22} {cpu:9,.1f} {gpu:11,.1f} {unit + '/s':12} {gpu / cpu:5.1f}  {results}{verdict}", flush=True)
        if not is_sound:
            self.problems.append(job)

    def show_training(self, job: str, unit: str, runs: list[Measured], name: str, errors: Sequence[float]) -> None:
        speeds, (cpu, gpu) = [run.json[f"{unit}_per_second"] for run in runs], errors
        is_sound = gpu <= WORSE_FACTOR * cpu + WORSE_MARGIN and not runs[1].json["skipped_steps"]
        results = f"{name} {cpu:.3f} and {gpu:.3f}, {runs[1].json['skipped_steps']} steps skipped"
        self.show(job, unit, speeds, results, is_sound)

    def show_losses(self, job: str, unit: str, speeds: Sequence[float], losses: Sequence[float]) -> None:
        cpu, gpu = losses
        self.show(job, unit, speeds, f"loss {cpu:.4f} and {gpu:.4f}", abs(gpu - cpu) <= LOSS_TOLERANCE * cpu)

    def show_arrays(self, job: str, unit: str, runs: list[Measured], arrays: Sequence[np.ndarray]) -> None:
        cpu, gpu = arrays
        difference = float(np.abs(gpu - cpu).max() / np.abs(cpu).max())
        results = f"outputs differ by {difference:.1e} of the largest"
        self.show(job, unit, [len(cpu) / run.seconds for run in runs], results, difference <= OUTPUT_TOLERANCE)

    def show_texts(self, job: str, unit: str, runs: list[Measured], texts: Sequence[Sequence[str]]) -> None:
        count, differing = len(texts[0]), sum(cpu != gpu for cpu, gpu in zip(*texts, strict=True))
        speeds, is_sound = [count / run.seconds for run in runs], differing <= DIFFERING_LINES * count
        self.show(job, unit, speeds, f"{differing} of {count} {unit} differ", is_sound)


def ocr(compare: Comparison) -> None:
    for seed, (name, count) in enumerate((("training", 1500), ("unseen", 200)), 1):
        generated.write_book_lines(f"{name}.txt", compare.sized(count), seed)
        netwright("ocr", "render", f"{name}.txt", "--wear", 0.5, "--output", name)
    runs = compare.on_both(lambda side: ["ocr", "train", "training", "-o", f"{side}.traineddata", *compare.budget(40)])
    compare.show_training("ocr train", "lines", runs, "CER", [run.json["cer"] for run in runs])
    speed = runs[1].json["lines_per_second"]

    images = sorted(Path("unseen").glob("*.png"))
    runs = compare.on_both(lambda side: ["ocr", "read", *images, "--line", "--model", "gpu.traineddata", "-o", side])
    texts = [[Path(side, f"{image.stem}.txt").read_text("utf-8") for image in images] for side in compare.sides]
    compare.show_texts("ocr read", "lines", runs, texts)
    verdict = "reaches" if speed >= OCR_AIM else "misses"
    print(f"  OCR training {verdict} the aim for an H100: {speed:,.0f} of {OCR_AIM:,} lines a second", flush=True)


def speech(compare: Comparison) -> None:
    generated.write_speech("train", compare.sized(600), 1)
    generated.write_speech("cv", compare.sized(40), 2)
    generated.write_proto("proto", 11 * generated.BINS, DFSMN)
    train = ["speech", "train", "--proto", "proto", "--data", "train", "--cv", "cv", *compare.budget(25)]
    runs = compare.on_both(lambda side: [*train, "-o", side])
    errors = [1 - run.json["cv_frame_accuracy"] for run in runs]
    compare.show_training("speech train", "frames", runs, "frame error", errors)

    runs = compare.on_both(lambda side: ["speech", "forward", "gpu", "--data", "cv", "-o", f"ark:{side}.ark"])
    tables = (entries(f"ark:{side}.ark", read_matrix, False, print) for side in compare.sides)
    scores = [np.concatenate([matrix for _, matrix in table]) for table in tables]
    compare.show_arrays("speech forward", "frames", runs, scores)


def kaldi(compare: Comparison) -> None:
    """The drop-ins choose their GPU themselves."""
    generated.write_speech("train", compare.sized(100), 1)
    generated.write_proto("proto", generated.BINS, LSTM)
    tool = [sys.executable, "-m", "netwright.cli.dropin"]
    measure(*tool, "nnet-initialize", "proto", "start")
    options = ["--learn-rate=0.0001", f"--num-streams={compare.sized(20)}"]
    tables, logs = ["scp:train/feats.scp", "ark:train/post.ark"], []
    for side, use_gpu in zip(compare.sides, ("no", "no" if compare.device == "cpu" else "yes"), strict=True):
        run = measure(*tool, "nnet-train-multistream", f"--use-gpu={use_gpu}", *options, *tables, "start", side)
        if use_gpu == "yes" and "STARTED on cuda" not in run.stderr:
            sys.exit(f"nnet-train-multistream did not take a GPU:\n{run.stderr}")
        logs.append(run.stderr)
    speeds = [float(re.findall(r"processing (\S+) frames", log)[-1]) for log in logs]
    losses = [float(re.findall(r"AvgLoss: (\S+)", log)[-1]) for log in logs]
    compare.show_losses("nnet-train-multistream", "frames", speeds, losses)


def caffe(compare: Comparison) -> None:
    generated.write_discs("TRAIN", compare.sized(200, 4), 1)
    np.save("images.npy", generated.write_discs("TEST", compare.sized(100, 4), 2))
    generated.write_segmentation_net("net.prototxt", batch=4)
    iterations = compare.sized(300)
    for side in compare.sides:
        rule = 'type: "Adam" base_lr: 0.001 momentum: 0.9 lr_policy: "poly" power: 1 random_seed: 1'
        length = f"max_iter: {iterations} test_interval: {iterations} test_iter: {compare.sized(25)}"
        generated.write_lines(f"{side}.prototxt", ['net: "net.prototxt"', rule, length, f'snapshot_prefix: "{side}"'])
    runs = compare.on_both(lambda side: ["caffe", "train", "--solver", f"{side}.prototxt"])
    speeds, losses = [run.json["iterations_per_second"] for run in runs], [run.json["outputs"]["loss"] for run in runs]
    compare.show_losses("caffe train", "iterations", speeds, losses)

    forward = ["caffe", "run", "net.prototxt", "--weights", runs[1].json["output"], "--input", "images.npy"]
    runs = compare.on_both(lambda side: [*forward, "-o", f"{side}.npz"])
    compare.show_arrays("caffe run", "images", runs, [np.load(f"{side}.npz")["score"] for side in compare.sides])


def translation(compare: Comparison) -> None:
    generated.write_pairs("train", compare.sized(30_000), 1)
    generated.write_pairs("test", compare.sized(1000), 2)
    train = ["nmt", "train", "--source", "train.source", "--target", "train.target", *compare.budget(30)]
    runs = compare.on_both(lambda side: [*train, "-o", side])
    compare.show_training("nmt train", "tokens", runs, "loss", [run.json["valid_loss"] for run in runs])

    runs = compare.on_both(lambda side: ["nmt", "translate", "gpu", "-i", "test.source", "-o", f"{side}.txt"])
    texts = [Path(f"{side}.txt").read_text("utf-8").splitlines() for side in compare.sides]
    compare.show_texts("nmt translate", "sentences", runs, texts)


JOBS = {job.__name__: job for job in (ocr, speech, kaldi, caffe, translation)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu to try this script")
    parser.add_argument("--job", action="append", choices=JOBS, help="only this one; may be repeated")
    parser.add_argument("--quick", action="store_true", help="a hundredth of the data, which only tries every step")
    given, began = parser.parse_args(), time.monotonic()
    compare = Comparison(given.device, given.quick)
    print(netwright("devices").json["text"], f"{os.cpu_count()} cores\n", sep="\n")
    print(f"{'':22} {'cpu':>9} {given.device:>11} {'':12} {'times':>5}")
    for name in given.job or JOBS:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            try:
                JOBS[name](compare)
            except SystemExit as failed:  # which is how `measure` tells of a command's failure
                print(f"{name} FAILED: {failed}", flush=True)
                compare.problems.append(name)
    outcome = f"Look into: {', '.join(compare.problems)}" if compare.problems else "All jobs ran, and the results agree"
    print(f"\n{outcome}. It took {(time.monotonic() - began) / 60:.1f} minutes.")
    return int(bool(compare.problems))


if __name__ == "__main__":
    sys.exit(main())
