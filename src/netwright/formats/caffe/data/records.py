"""Data and ImageData: numbered records, each an image and a label."""

import math
import re
import zlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from netwright.diagnostics.findings import Finding, NetwrightError, Place, error, failure, missing_extra
from netwright.files.binary import DAMAGED
from netwright.files.parallel import chunked, parallel_map
from netwright.files.reading import read_bytes
from netwright.formats.caffe.data.lmdb_pages import require_sound
from netwright.formats.caffe.data.source import Block, Rows, Source, listed
from netwright.formats.caffe.data.transform import Transform, decoded
from netwright.formats.caffe.definition import LayerDefinition
from netwright.formats.caffe.paths import is_folder
from netwright.formats.caffe.schema import MESSAGES

MAX_IMAGE_BYTES = 1 << 30
_BLOCK_BYTES = 4 << 20
_MOST_BLOCK_RECORDS = 256
LONGEST_SIDE = 1 << 15
# An environment may be open only once in a process, and both phases may read the same one.
_ENVIRONMENTS: WeakValueDictionary[tuple[int, int], Any] = WeakValueDictionary()


# A value for each top, of which the first is the image.
Sample = tuple[Any, ...]


class Records(Source):
    def __init__(self, definition: LayerDefinition, seed: int, is_training: bool, block: str) -> None:
        super().__init__(definition, seed)
        self.batch_size = self._batch_size(block)
        has_mean_file = bool(definition.message.transform_param.mean_file)
        mean_file = self._existing("transform_param", "mean_file") if has_mean_file else None
        self._transform = Transform(definition, mean_file, is_training)
        self._crops = bool(definition.message.transform_param.crop_size)
        self._skip = int(self.random(0).integers(getattr(definition.message, block).rand_skip or 1))
        self._order = lru_cache(2)(lambda epoch: self.random(1, epoch).permutation(len(self)))

    @abstractmethod
    def _record(self, index: int) -> Sample: ...

    @abstractmethod
    def _where(self, index: int) -> tuple[Path, str | None]: ...

    def batch(self, number: int) -> list[Rows]:
        random = self.random(2, number)
        samples = [self._sample(index, random) for index in self._indices(number)]
        return [self._stacked(list(run)) for _, run in groupby(samples, lambda sample: sample[0].shape)]

    def places(self, number: int) -> list[Place]:
        return list(map(self._place, self._indices(number)))

    def first_shapes(self) -> list[tuple[int, ...]]:
        return [(self.batch_size, *np.shape(values)) for values in self._sample(0, self.random(2))][: len(self.tops)]

    def first_place(self) -> Place:
        return self._place(0)

    def scan(self, threads: int | None) -> Iterator[Block | Finding]:
        step = max(_BLOCK_BYTES // (4 * math.prod(self.first_shapes()[0][1:])), 1)
        for found in parallel_map(self._scan, chunked(range(len(self)), min(step, _MOST_BLOCK_RECORDS)), threads):
            yield from found

    def _scan(self, indices: Sequence[int]) -> list[Block | Finding]:
        found: list[Block | Finding] = []
        samples, random, uncropped = {}, self.random(2), 0
        for index in indices:
            try:
                record = self._record(index)
                samples[index] = self._transformed(record, random, index)
                for values in record if self._crops else ():
                    if isinstance(values, np.ndarray):
                        uncropped = zlib.crc32(values.tobytes(), uncropped)
            except NetwrightError as problem:
                found += problem.findings
        runs = (list(run) for _, run in groupby(samples, lambda index: samples[index][0].shape))
        return found + [self._block(run, [samples[index] for index in run], uncropped) for run in runs]

    def _block(self, indices: list[int], samples: list[Sample], uncropped: int) -> Block:
        return Block(self._stacked(samples), lambda row: self._place(indices[row]), uncropped)

    def _stacked(self, samples: list[Sample]) -> Rows:
        return tuple(np.array(values, np.float32) for values in zip(*samples, strict=True))[: len(self.tops)]

    def _sample(self, index: int, random: np.random.Generator) -> Sample:
        return self._transformed(self._record(index), random, index)

    def _transformed(self, record: Sample, random: np.random.Generator, index: int) -> Sample:
        image, label = record
        return self._transform(image, random, *self._where(index)), label

    def _place(self, index: int) -> Place:
        path, position = self._where(index)
        return Place(str(path), position)

    def _indices(self, number: int) -> list[int]:
        start = self._skip + number * self.batch_size
        places = (divmod(position, len(self)) for position in range(start, start + self.batch_size))
        return [int(self._order(epoch)[offset]) if self.is_shuffled else offset for epoch, offset in places]


def scaled_size(definition: LayerDefinition, block: str) -> tuple[int, int] | None:
    settings = getattr(definition.message, block)
    size = settings.new_height, settings.new_width
    if any(size) and not 0 < min(size) <= max(size) <= LONGEST_SIDE:
        advice = f"Give both new_height and new_width, from 1 to {LONGEST_SIDE:,}, or neither."
        raise definition.failure("has no usable size to scale to", advice, block)
    return size if any(size) else None


def root_prefix(root: str) -> str:
    """Caffe joins the root and a name as they are, so the root may also be the start of a name."""
    return root + "/" * is_folder(root)


def labelled_images(listing: Path) -> tuple[list[tuple[str, int]], list[Finding]]:
    """The names and labels of a list, and errors for its other lines."""
    images, faults = [], []
    for number, line in listed(listing):
        *name, label = line.rsplit(maxsplit=1)
        if name and re.fullmatch(r"[+-]?[0-9]{1,9}(\.0*)?", label):
            images.append((name[0], int(float(label))))
        else:
            advice = "Write the image's name, a space, and a whole number."
            faults.append(error(listing, f"line {number}", "has no label at the end of this line", advice))
    if not images and not faults:
        raise failure(listing, None, "lists no images", "List an image and its label on each line.")
    return images, faults


class ImageSource(Records):
    def __init__(self, definition: LayerDefinition, seed: int, is_training: bool) -> None:
        super().__init__(definition, seed, is_training, "image_data_param")
        self._settings = settings = definition.message.image_data_param
        self.is_shuffled, self._size = settings.shuffle, scaled_size(definition, "image_data_param")
        self._root = root_prefix(settings.root_folder)
        self._lines, self.faults = labelled_images(self._existing("image_data_param"))

    def __len__(self) -> int:
        return len(self._lines)

    def data_files(self) -> Iterator[Path]:
        return (Path(self._root + name) for name, _ in self._lines)

    def _where(self, index: int) -> tuple[Path, str | None]:
        return Path(self._root + self._lines[index][0]), None

    def _record(self, index: int) -> tuple[NDArray[Any], float]:
        path, _ = self._where(index)
        image = decoded(read_bytes(path, MAX_IMAGE_BYTES), self._settings.is_color, path, size=self._size)
        return image, self._lines[index][1]


class LmdbSource(Records):
    def __init__(self, definition: LayerDefinition, seed: int, is_training: bool) -> None:
        super().__init__(definition, seed, is_training, "data_param")
        self._path = self._existing("data_param")
        self._colour = True if definition.message.data_param.force_encoded_color else self._transform.colour
        try:
            import lmdb
        except ImportError:
            raise missing_extra("caffe", "LMDB") from None
        if not (file := self._path / "data.mdb").is_file():
            advice = "Name the folder that holds data.mdb. LevelDB is not read: convert it to LMDB."
            raise failure(self._path, None, "is not an LMDB database", advice)
        try:
            require_sound(file)
            status = file.stat()
            key = (status.st_dev, status.st_ino)
            self._environment = _ENVIRONMENTS.get(key) or lmdb.open(str(self._path), readonly=True, lock=False)
            _ENVIRONMENTS[key] = self._environment
            with self._environment.begin() as transaction:
                self._keys: list[bytes] = list(transaction.cursor().iternext(values=False))
        except (lmdb.Error, OSError) as problem:
            raise failure(self._path, None, f"cannot be read as LMDB: {problem}", DAMAGED) from None
        if not self._keys:
            raise failure(self._path, None, "holds no records", "Make the database again.")

    def __len__(self) -> int:
        return len(self._keys)

    def data_files(self) -> list[Path]:
        return [self._path / "data.mdb"]

    def _where(self, index: int) -> tuple[Path, str | None]:
        return self._path, f"key {self._keys[index].decode(errors='backslashreplace')}"

    def _record(self, index: int) -> tuple[NDArray[Any], float]:
        with self._environment.begin() as transaction:
            data = transaction.get(self._keys[index], b"")
        try:
            datum = MESSAGES["Datum"].FromString(data)
        except DecodeError:
            raise failure(*self._where(index), "is not a Datum", "Write the database with Caffe's Datum.") from None
        if datum.encoded:
            return decoded(datum.data, self._colour, *self._where(index)), datum.label
        pixels, shape = datum.data, (datum.channels, datum.height, datum.width)
        values = np.frombuffer(pixels, np.uint8) if pixels else np.array(datum.float_data, np.float32)
        if min(shape) < 1 or values.size != math.prod(shape):
            raise failure(*self._where(index), "has a Datum whose sizes do not match its values", DAMAGED)
        return values.reshape(shape), datum.label
