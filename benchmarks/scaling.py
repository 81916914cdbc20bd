"""The same steps on one thread, two threads and two processes, with what scaling further depends on."""

import argparse
import tempfile
from pathlib import Path

from measuring import netwright

BATCH = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as folder:
        for processes, threads, batch in ((1, 1, BATCH), (1, 2, BATCH), (2, 1, BATCH), (1, 1, BATCH // 2)):
            model = Path(folder, f"{processes}-{threads}-{batch}.traineddata")
            options = ["--processes", processes, "--threads", threads, "--batch-size", batch, "--epochs", 1]
            run = netwright("ocr", "train", data, "--output", model, *options)
            speed = run.json["lines_per_second"]
            print(
                f"processes {processes}, threads {threads}, batch {batch}: "
                f"{speed:.1f} lines/s, {1000 * batch / speed:.0f} ms a step, {run.peak:.0f} MB",
                flush=True,
            )
        print(f"gradient: {4 * netwright('show', model).json['parameters'] / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
