"""`speech train` beside Kaldi's eight epochs of the DNN, and the DFSMN in three minutes."""

import json
import tempfile
from pathlib import Path

from kaldi_recipe import TRANSFORM, enter, kaldi_epoch, kaldi_loss, tables
from measuring import Measured, measure, netwright

KALDI_RATES = [0.001] * 4 + [0.001 / 2**cuts for cuts in range(1, 5)]
KALDI_LOSS = 0.594


def train(proto: str, output: Path, *budget: object) -> Measured:
    data = ["--data", "train", "--cv", "cv", "--feature-transform", TRANSFORM]
    return netwright("speech", "train", "--proto", f"nnet/{proto}", *data, "--output", output, *budget)


def main(folder: Path) -> None:
    measure("nnet-initialize", "nnet/dnn.proto", folder / "0")
    epochs = [
        kaldi_epoch(f"--learn-rate={rate}", *tables("train", "shuffled.scp"), folder / str(at), folder / str(at + 1))
        for at, rate in enumerate(KALDI_RATES)
    ]
    seconds, peak = sum(epoch.seconds for epoch in epochs), max(epoch.peak for epoch in epochs)
    print(f"Kaldi, eight epochs: {seconds:.1f} s, loss {kaldi_loss(folder / '8'):.3f}, {peak:.0f} MB")

    for name, budget in (("one", ["--epochs", 1]), ("open", [])):
        run = train("dnn.proto", folder / name, *budget)
        records = map(json.loads, (folder / f"{name}.run/metrics.jsonl").read_text().splitlines())
        passed = next((own["seconds"] for own in records if own.get("held_out_loss", 1) < KALDI_LOSS), float("nan"))
        print(
            f"netwright {budget}: {run.seconds:.1f} s ({run.seconds / seconds:.2f} of Kaldi's), under {KALDI_LOSS} at "
            f"{passed:.1f} s, Kaldi's loss {kaldi_loss(folder / name / 'final.nnet'):.3f}, {run.peak:.0f} MB"
        )

    run = train("dfsmn.proto", folder / "dfsmn", "--max-minutes", 3)
    decoded = netwright(
        "speech", "decode", folder / "dfsmn", "--data", "test", "--graph", "gmm", "-o", folder / "words"
    )
    print(
        f"DFSMN: {run.seconds:.0f} s, {run.json['frames_per_second']:,.0f} frames a second, "
        f"loss {run.json['cv_loss']:.3f}, accuracy {run.json['cv_frame_accuracy']:.1%}, WER {decoded.json['wer']:.2%}"
    )


if __name__ == "__main__":
    enter(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
