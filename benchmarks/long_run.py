"""A long run: whether its memory stays flat, and the share of its time that goes to the guard and to checkpoints."""

import argparse
import statistics
import tempfile
import time
from collections import Counter
from functools import wraps
from pathlib import Path

import psutil

from netwright import Finding, ocr
from netwright.training.guard import Guard
from netwright.training.journal import Journal

WINDOWS = 6
spent: Counter[str] = Counter()


def timed(owner: type, method: str) -> None:
    function = getattr(owner, method)

    @wraps(function)
    def wrapper(*arguments: object) -> object:
        began = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            spent[owner.__name__] += time.perf_counter() - began

    setattr(owner, method, wrapper)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    for method in ("accept", "reject", "check_weights", "is_best", "review"):
        timed(Guard, method)
    timed(Journal, "save_if_due")  # with the snapshot, the best model, the metrics and the report
    megabytes: dict[int, float] = {}

    def listen(event: object) -> None:
        if not isinstance(event, Finding) and (tick := int(event.seconds / 5)) not in megabytes:
            megabytes[tick] = psutil.Process().memory_full_info().pss / 1e6

    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "long.traineddata")
        result = ocr.train(
            arguments.data, output, max_minutes=arguments.minutes, threads=arguments.threads, listener=listen
        )
    seconds, samples = result.lines_seen / result.lines_per_second, list(megabytes.values())
    size = len(samples) // WINDOWS
    medians = [statistics.median(samples[start : start + size]) for start in range(0, size * WINDOWS, size)]
    print(f"{result.lines_seen:,} lines in {seconds:.0f} s; held-out CER {result.cer:.2%}")
    print(f"guard {spent['Guard'] / seconds:.2%} of the time, checkpoints {spent['Journal'] / seconds:.2%}")
    print(f"PSS in each of {WINDOWS} equal parts: {', '.join(f'{value:.0f}' for value in medians)} MB")


if __name__ == "__main__":
    main()
