"""A data folder's frames and labels, prepared once, in files that are mapped and not loaded."""

import hashlib
import json
import os
import shutil
from array import array
from collections.abc import Callable, Iterable
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from netwright.diagnostics.findings import Finding, Place, counted
from netwright.files.atomic import replacing, unwritable, write_bytes
from netwright.graph.model import Array
from netwright.speech.preparation import Statistics, statistics_of
from netwright.speech.validate import Labelled

_FRAMES, _LABELS, _LENGTHS, _KEYS, _SUMMARY = "frames", "labels", "lengths", "keys", "summary.json"
Rows = NDArray[np.int64]


class FrameStore:
    """Utterance u has the rows `starts[u]` to `starts[u + 1]`."""

    def __init__(self, folder: Path) -> None:
        summary = json.loads((folder / _SUMMARY).read_bytes())
        self._folder = folder
        self.lengths: Rows = np.fromfile(folder / _LENGTHS, np.int64)
        self.starts: Rows = np.concatenate([[0], np.cumsum(self.lengths)])
        self.frames = int(self.starts[-1])
        self.statistics: Statistics = np.array(summary["statistics"])
        self.width: int = self.statistics.shape[1] - 1
        self.counts: Rows = np.array(summary["counts"])
        self.fingerprint = f"{counted(len(self.lengths), 'utterance')} with checksum {summary['checksum']}"
        self.findings = [
            Finding(**saved | {"places": tuple(Place(**place) for place in saved["places"])})
            for saved in summary["findings"]
        ]
        self.release()

    def release(self) -> None:
        """Maps the files anew, so that the pages that were read no longer count as this process's."""
        self._features = np.asarray(np.memmap(self._folder / _FRAMES, np.float32, "r")).reshape(self.frames, -1)
        self.labels = np.asarray(np.memmap(self._folder / _LABELS, np.int32, "r"))

    def rows_of(self, utterances: Rows) -> Rows:
        lengths = self.lengths[utterances]
        return np.repeat(self.starts[utterances + 1] - np.cumsum(lengths), lengths) + np.arange(lengths.sum())

    def utterance_of(self, rows: Rows) -> Rows:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def utterance(self, number: int) -> tuple[Array, NDArray[np.int32]]:
        """Its features and its labels."""
        rows = slice(self.starts[number], self.starts[number + 1])
        return self._features[rows], self.labels[rows]

    def spliced(self, rows: Rows, offsets: tuple[int, ...]) -> Array:
        owners = self.utterance_of(rows)[:, None]
        window = np.clip(rows[:, None] + offsets, self.starts[owners], self.starts[owners + 1] - 1)
        return self._features.take(window, axis=0).reshape(len(rows), -1)

    def keys(self, utterances: Iterable[int]) -> list[str]:
        wanted = list(utterances)
        places = set(wanted)
        with (self._folder / _KEYS).open("rb") as file:
            found = {at: key for at, key in enumerate(islice(file, max(wanted, default=-1) + 1)) if at in places}
        return [os.fsdecode(found[at].rstrip()) for at in wanted]


def cached(folder: Path, name: str, key: str, fill: Callable[[Path], None]) -> FrameStore:
    """Calls `fill` with an empty folder, unless a store of this `key` is there."""
    store = folder / f"{name}-{key}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Of the ranks that share a disk, the first to come does the work.
        with FileLock(folder / "lock"):
            if not (store / _SUMMARY).exists():
                for stale in folder.glob(f"{name}-*"):
                    shutil.rmtree(stale)
                store.mkdir()
                fill(store)
            return FrameStore(store)
    except OSError as problem:
        raise unwritable(folder, problem) from None


def write_store(
    folder: Path, utterances: Iterable[Labelled], classes: int, findings: Callable[[], list[Finding]]
) -> None:
    """`findings` is asked once all utterances have been seen, and raises if they are of no use."""
    lengths, counts, checksum, statistics = array("q"), np.zeros(classes, np.int64), hashlib.sha256(), np.zeros(())
    with (
        replacing(folder / _FRAMES) as frames_path,
        replacing(folder / _LABELS) as labels_path,
        frames_path.open("wb") as frames,
        labels_path.open("wb") as labels,
        (folder / _KEYS).open("wb") as keys,
    ):
        for utterance in utterances:
            parts = (os.fsencode(f"{utterance.key}\n"), utterance.features.tobytes(), utterance.labels.tobytes())
            for file, part in zip((keys, frames, labels), parts, strict=True):
                file.write(part)
                checksum.update(part)
            lengths.append(len(utterance.labels))
            np.add.at(counts, utterance.labels, 1)
            statistics = statistics + statistics_of(utterance.features)
    summary = {
        "findings": [asdict(finding) for finding in findings()],
        "statistics": statistics.tolist(),
        "counts": counts.tolist(),
        "checksum": checksum.hexdigest()[:16],
    }
    write_bytes(folder / _LENGTHS, lengths.tobytes())
    write_bytes(folder / _SUMMARY, json.dumps(summary).encode())
