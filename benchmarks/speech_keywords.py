"""`speech segment` on an hour of digits, and `speech train --ctc` on the digits with its words and a keyword."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr
from measuring import netwright


def write_recording(path: Path, minutes: float, rate: int) -> None:
    """The 40 recordings again and again, with pauses of up to two seconds."""
    random = np.random.default_rng(0)
    words = [soxr.resample(*soundfile.read(name), rate) for name in sorted(Path("wav").glob("*.wav"))]
    with soundfile.SoundFile(path, "w", rate, 1) as file:
        while file.frames < 60 * minutes * rate:
            samples = np.concatenate([np.zeros(random.integers(2 * rate)), words[random.integers(len(words))]])
            file.write(0.9 * samples + random.normal(0, 3e-4, len(samples)))


def segmenting(folder: Path) -> None:
    for minutes, rate, options in ((60, 16_000, []), (10, 16_000, []), (10, 44_100, []), (10, 16_000, ["--chunk", 10])):
        write_recording(recording := folder / "long.wav", minutes, rate)
        run = netwright("speech", "segment", "vad", recording, "--threads", 1, *options)
        speed = run.json["seconds"] / run.seconds
        print(
            f"{minutes} minutes at {rate} Hz {options}: {run.seconds:.1f} s, {speed:.0f} times "
            f"real time, {len(run.json['segments'])} segments, {run.peak:.0f} MB"
        )


def training(folder: Path, minutes: float) -> None:
    model, keywords = folder / "ctc", folder / "keywords"
    run = netwright("speech", "train", "--ctc", "--data", "train", "--cv", "cv", "-o", model, "--max-minutes", minutes)
    keywords.write_text("seven\n")
    decoded = netwright("speech", "decode", model, "--data", "test", "--keywords", keywords).json
    print(
        f"CTC: {run.seconds:.0f} s, {run.json['frames_per_second']:,.0f} frames a second, {run.peak:.0f} MB, "
        f"cv WER {run.json['cv_error_rate']:.2%}, test WER {decoded['wer']:.2%}, {decoded['keywords'][0]}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the spoken digits, with the detector in vad/")
    parser.add_argument("--minutes", type=float, default=3, help="for training; 0 leaves it out")
    arguments = parser.parse_args()
    os.chdir(arguments.data)
    with tempfile.TemporaryDirectory() as scratch:
        segmenting(Path(scratch))
        if arguments.minutes:
            training(Path(scratch), arguments.minutes)
