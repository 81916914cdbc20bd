"""The commands that must answer at once: the median of five runs each."""

import argparse
import statistics
import sys
from pathlib import Path

from measuring import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lines", type=Path, help="a folder of lines without faults")
    for arguments in (["--help"], ["ocr", "train", "--help"], ["check", parser.parse_args().lines]):
        seconds = statistics.median(measure(sys.executable, "-m", "netwright", *arguments).seconds for _ in range(5))
        print(f"netwright {' '.join(map(str, arguments))}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
