"""Frames a second of a DFSMN with the sizes of the DFSMN branch's small LibriSpeech model, on generated data."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measuring import netwright

from netwright.formats.kaldi.tables import matrix_writer

INPUTS, HIDDEN, PROJECTED, PDFS = 1020, 1024, 384, 5777
MEMORY = "<LOrder> 20 <ROrder> 20 <LStride> 2 <RStride> 2"
LAYERS = [
    ("AffineTransform", HIDDEN, "<Xavier> 1"),
    ("ParametricRelu", HIDDEN, ""),
    ("LinearTransform", PROJECTED, "<Xavier> 1"),
    ("Fsmn", PROJECTED, MEMORY),
    *[("DeepFsmn", PROJECTED, f"<HidSize> {HIDDEN} {MEMORY}")] * 5,
    *[("AffineTransform", HIDDEN, "<Xavier> 1"), ("ParametricRelu", HIDDEN, "")] * 2,
    ("LinearTransform", PROJECTED, "<Xavier> 1"),
    ("AffineTransform", PDFS, "<Xavier> 1"),
    ("Softmax", PDFS, ""),
]
SEEN_PDFS, FRAMES_PER_STATE = 200, 5


def write_data(folder: Path, utterances: int) -> Path:
    """Utterances of 4 to 16 seconds, in which each pdf has a mean of its own."""
    folder.mkdir()
    means, random = np.random.default_rng(0).normal(size=(PDFS, INPUTS)), np.random.default_rng(utterances)
    with (
        matrix_writer(f"ark,scp:{folder}/feats.ark,{folder}/feats.scp") as write,
        (folder / "pdf.ark").open("w") as ids,
    ):
        for number in range(utterances):
            pdfs = random.integers(PDFS - SEEN_PDFS, PDFS, random.integers(80, 320)).repeat(FRAMES_PER_STATE)
            write(f"u{number}", random.normal(means[pdfs], 4).astype(np.float32))
            print(f"u{number}", *pdfs, file=ids)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--minutes", type=float, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, widths = Path(scratch), [INPUTS, *(outputs for _, outputs, _ in LAYERS)]
        lines = (
            f"<{kind}> <InputDim> {inputs} <OutputDim> {outputs} {options}\n"
            for inputs, (kind, outputs, options) in zip(widths, LAYERS, strict=False)
        )
        (proto := folder / "proto").write_text("".join(lines))
        data = ["--data", write_data(folder / "train", 400), "--cv", write_data(folder / "cv", 4)]
        options = ["--max-minutes", arguments.minutes, "--device", arguments.device, "--output", folder / "out"]
        run = netwright("speech", "train", "--proto", proto, *data, *options)
        print(
            f"{netwright('show', proto).json['parameters']:,} parameters: {run.json['frames_per_second']:,.0f} "
            f"frames a second, frame accuracy {run.json['cv_frame_accuracy']:.1%}, {run.peak:.0f} MB"
        )


if __name__ == "__main__":
    main()
