"""HDF5Data, where every file may have its own sizes. Only the rows that are asked for are read."""

import math
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Finding, NetwrightError, Place, counted, error, failure, warning
from netwright.diagnostics.suggestions import did_you_mean
from netwright.formats.caffe.blobs import hdf5_faults, is_hdf5, require_written
from netwright.formats.caffe.data.source import Block, Rows, Source, listed
from netwright.formats.caffe.definition import LayerDefinition
from netwright.formats.caffe.hdf5_links import DataFile, read_if_plain
from netwright.formats.caffe.layer import MAX_VALUES
from netwright.formats.caffe.paths import exists, missing_file_advice
from netwright.graph.sizes import describe

_BLOCK = "hdf5_data_param"
_BLOCK_BYTES = 16 << 20
# Opening a small file takes longer than a step on it, so as many of them as fit in this stay in memory.
_KEPT_BYTES = 192 << 20


class Hdf5Source(Source):
    def __init__(self, definition: LayerDefinition, seed: int, phase: str) -> None:
        super().__init__(definition, seed)
        self._phase = phase
        self.batch_size, self.is_shuffled = self._batch_size(_BLOCK), definition.message.hdf5_data_param.shuffle
        self._files: list[Path] = []
        self._linked_files: set[Path] = set()
        self._kept: dict[int, Rows] = {}
        self._room = _KEPT_BYTES
        self._lock = threading.Lock()
        self._open = lru_cache(8)(self._datasets)
        self._file_order = lru_cache(2)(self._file_order_in)
        self._row_order = lru_cache(2)(lambda epoch, file: self.random(epoch, file + 1).permutation(self._counts[file]))
        counts = []
        listing = self._existing(_BLOCK)
        for path in listed_files(listing):
            try:
                if isinstance(path, Finding):
                    raise NetwrightError(path)
                counts.append(self._index(path))
                self._files.append(path)
            except NetwrightError as problem:
                self.faults += problem.findings
        self._counts, self.is_in_memory = np.array(counts, np.int64), len(self._kept) == len(counts)
        self._total = sum(counts)
        self._open.cache_clear()  # which closes them, so that this process may write to them again
        if not counts and not self.faults:
            raise failure(listing, None, "lists no files", "List one HDF5 file on each line.")

    def __len__(self) -> int:
        return self._total

    def batch(self, number: int) -> list[Rows]:
        return [self._read(file, rows) for file, rows in self._rows_of_batch(number)]

    def places(self, number: int) -> list[Place]:
        return [self._place(file, int(rows[0]), 0) for file, rows in self._rows_of_batch(number)]

    def first_shapes(self) -> list[tuple[int, ...]]:
        return [(self.batch_size, *values.shape[1:]) for values in self._kept.get(0) or self._datasets(self._files[0])]

    def first_place(self) -> Place:
        return Place(str(self._files[0]))

    def data_files(self) -> list[Path]:
        return [*self._files, *self._linked_files]

    def scan(self, threads: int | None) -> Iterator[Block | Finding]:
        for file, count in enumerate(self._counts.tolist()):
            try:
                row_bytes = _bytes_as_floats(self._kept.get(file) or self._open(self._files[file])) // count
                for start in range(0, count, step := max(_BLOCK_BYTES // row_bytes, 1)):
                    rows = self._read(file, np.arange(start, min(start + step, count)))
                    yield Block(rows, partial(self._place, file, start))
            except NetwrightError as problem:
                yield from problem.findings
        self._open.cache_clear()

    def _place(self, file: int, start: int, row: int) -> Place:
        return Place(str(self._files[file]), f"row {start + row}" if self._counts[file] > 1 else None)

    def _index(self, path: Path) -> int:
        most_values = min(self._room, _BLOCK_BYTES) // np.float32().itemsize // len(self.tops)
        plain = read_if_plain(path, self.tops, most_values)
        datasets = plain if plain and len(set(map(len, plain))) == 1 else self._open(path)
        if (size := _bytes_as_floats(datasets)) <= min(self._room, _BLOCK_BYTES):
            with hdf5_faults(path):
                self._kept[len(self._files)] = tuple(_as_floats(values[()]) for values in datasets)
            self._room -= size
        return len(datasets[0])

    def _datasets(self, path: Path) -> list[Any]:
        file, datasets = DataFile(path), []
        with hdf5_faults(path):
            for top in self.tops:
                dataset = file.find(top)
                if not hasattr(dataset, "dtype"):
                    names = list(file.root)
                    advice = did_you_mean(top, set(names) - set(self.tops), f"It has: {', '.join(names[:10])}.")
                    message = f'has no dataset "{top}", which the {self._phase} phase reads'
                    raise failure(path, None, message, f"Datasets are named after the tops. {advice}")
                if dataset.dtype.kind not in "fiub":
                    raise failure(path, None, f'has no numbers in "{top}"', "Store it as float32.")
                if not dataset.shape or not dataset.size or math.prod(dataset.shape[1:]) > MAX_VALUES:
                    advice = f"Its first axis counts the samples, each of 1 to {MAX_VALUES:,} values."
                    raise failure(path, None, f'has a "{top}" of {describe(dataset.shape or ()) or "no axes"}', advice)
                require_written(dataset, path)
                datasets.append(dataset)
        self._linked_files |= file.others
        for top, dataset in zip(self.tops, datasets, strict=True):
            if len(dataset) != len(datasets[0]):
                message = f'has {counted(len(datasets[0]), "row")} of "{self.tops[0]}" but {len(dataset):,} of "{top}"'
                advice = "The first axis counts the samples: a single one needs an axis of 1."
                raise failure(path, None, message, advice)
        return datasets

    def _file_order_in(self, epoch: int) -> tuple[list[int], list[int]]:
        """The files, and where each ends."""
        order = self.random(epoch, 0).permutation(len(self._files)) if self.is_shuffled else np.arange(len(self._files))
        return order.tolist(), self._counts[order].cumsum().tolist()

    def _rows_of_batch(self, number: int) -> Iterator[tuple[int, NDArray[np.int64]]]:
        position, left, total = number * self.batch_size, self.batch_size, len(self)
        while left:
            epoch, offset = divmod(position, total)
            order, ends = self._file_order(epoch * self.is_shuffled)
            index = bisect_right(ends, offset)
            file, count = order[index], min(left, ends[index] - offset)
            first = offset - (ends[index - 1] if index else 0)
            rows = np.arange(first, first + count)
            yield file, self._row_order(epoch, file)[rows] if self.is_shuffled and self._counts[file] > 1 else rows
            position, left = position + count, left - count

    def _read(self, file: int, rows: NDArray[np.int64]) -> Rows:
        if kept := self._kept.get(file):
            return tuple(values.take(rows, 0) for values in kept)
        # The library is slow to pick scattered rows, and quick to read runs of them.
        runs = [[row for _, row in run] for _, run in groupby(enumerate(rows.tolist()), lambda pair: pair[1] - pair[0])]
        path = self._files[file]
        with self._lock, hdf5_faults(path):
            read = [[_as_floats(values[run[0] : run[-1] + 1]) for run in runs] for values in self._open(path)]
        if sum(map(len, read[0])) != len(rows):
            advice = "Leave the data as it is during a run."
            raise failure(path, None, "has become shorter since it was checked", advice)
        return tuple(parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in read)


def stored_faults(path: Path) -> list[Finding]:
    """What is wrong with a file whichever net reads it."""
    faults = []
    with (file := DataFile(path)).root, hdf5_faults(path):
        items = {name: file.find(name) for name in file.root}
        datasets = {name: item for name, item in items.items() if getattr(item, "shape", None) and item.size}
        for name, dataset in datasets.items():
            require_written(dataset, path)
            step = max(_BLOCK_BYTES * len(dataset) // dataset.nbytes, 1)
            for start in range(0, len(dataset), step) if dataset.dtype.kind == "f" else ():
                if not (finite := np.isfinite(dataset[start : start + step])).all():
                    row = start + finite.argmin() * len(finite) // finite.size
                    message = f'"{name}" has a value that is NaN or infinite'
                    faults.append(error(path, f"row {row}", message, "Mend or remove the sample."))
                    break
        if len({len(dataset) for dataset in datasets.values()}) > 1:
            rows = ", ".join(f'{len(dataset):,} of "{name}"' for name, dataset in datasets.items())
            advice = "The first axis counts the samples, in every dataset that a net reads."
            faults.append(warning(path, None, f"has datasets of different lengths: {rows}", advice))
    return faults if datasets else [error(path, None, "has no datasets", "Give it one for each top of HDF5Data.")]


def _bytes_as_floats(datasets: Iterable[Any]) -> int:
    return np.float32().itemsize * sum(dataset.size for dataset in datasets)


def _as_floats(values: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):  # the check reports what is infinite
        return values.astype(np.float32, copy=False)


def listed_files(listing: Path) -> Iterator[Path | Finding]:
    if is_hdf5(listing):
        advice = "Name it in a text file, and give that."
        raise failure(listing, None, "is an HDF5 file, but the source is a list", advice)
    for number, line in listed(listing):
        # Caffe splits at any space. A whole line that names a file can only mean that file.
        words = line.split()
        names = words if not exists(line) and exists(words[0]) else [line]
        for name in names:
            if exists(name):
                yield Path(name)
            else:
                message = f"names a file that is not there: {name}"
                yield error(listing, f"line {number}", message, missing_file_advice(name, listing))
