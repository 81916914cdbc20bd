"""The three ways in which an HDF5 file draws on other files: external links, external storage and virtual datasets.

The library follows them unasked. It waits for ever on a pipe, and reads zeros where a file is missing or too short.
"""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.formats.caffe.blobs import hdf5_library, open_hdf5
from netwright.formats.caffe.paths import exists

MAX_LINK_DEPTH = 16  # as in the library
_PUT_IT_BACK = "Put that file back, or copy the data into this one."


def require_self_contained(file: Any, path: Path) -> None:
    """For weights, which could otherwise copy any local file into an export. No link is followed."""
    h5py = hdf5_library()
    links: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
    for name, link_type in links:
        if link_type == h5py.h5l.TYPE_SOFT:
            continue  # whatever it leads to is in the list too
        if link_type != h5py.h5l.TYPE_HARD:
            fault = "is a link to another file"
        elif isinstance(item := file[name], h5py.Dataset) and (item.is_virtual or item.external):
            fault = "is a virtual dataset" if item.is_virtual else "has its values stored in another file"
        else:
            continue
        advice = "Weights and solver states must hold all their values themselves. Save it again with Caffe."
        raise failure(path, f"/{name.decode(errors='replace')}", fault, advice)


def read_if_plain(path: Path, names: Sequence[str], most_values: int) -> list[Any] | None:
    """These datasets, if they are small arrays of floats that lie in the file itself. Otherwise, or on any fault, None.

    h5py's objects take several times as long as its functions, which shows with a file for each sample.
    """
    h5py = hdf5_library()
    if not path.is_file() or any("/" in name for name in names):
        return None
    access, arrays = h5py.h5p.create(h5py.h5p.FILE_ACCESS), []
    access.set_file_locking(False, False)
    try:
        with closing(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access)) as file:
            for name in map(str.encode, names):
                if file.links.get_info(name).type != h5py.h5l.TYPE_HARD:
                    return None
                dataset = h5py.h5d.open(file, name)
                shape, dtype = dataset.shape, dataset.dtype
                # Only a dataset that is written, and in one piece, has an offset.
                if dataset.get_offset() is None or dataset.get_create_plist().get_external_count():
                    return None
                if dtype.kind != "f" or not shape or not 0 < math.prod(shape) <= most_values:
                    return None
                arrays.append(np.empty(shape, dtype))
                dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, arrays[-1])
    except (OSError, KeyError, RuntimeError, ValueError, TypeError):
        return None
    return arrays


class DataFile:
    """An open HDF5 file of data. `others` are the files that the datasets found so far draw on."""

    def __init__(self, path: Path) -> None:
        self.path, self.root = path, open_hdf5(path)
        self.others: set[Path] = set()
        self._source_shapes: dict[tuple[str, str, str], tuple[int, ...]] = {}

    def find(self, name: str) -> Any:
        """The group or dataset, or None. Raises unless all that it draws on is there."""
        return self._find(self.root, name, 0)

    def _find(self, group: Any, name: str, depth: int) -> Any:
        if depth > MAX_LINK_DEPTH:
            message = f"has links that run in a circle, or more than {MAX_LINK_DEPTH} deep"
            raise failure(self.path, name, message, "Copy the data into this file.")
        h5py = hdf5_library()
        item = group["/"] if name.startswith("/") else group
        for part in (part for part in name.split("/") if part not in ("", ".")):
            link = item.get(part, getlink=True) if isinstance(item, h5py.Group) else None
            if link is None:
                return None
            if isinstance(link, h5py.SoftLink):
                item = self._find(item, link.path, depth + 1)
            elif isinstance(link, h5py.ExternalLink):
                item = self._find(self._open_other(item, link.filename, "HDF5_EXT_PREFIX"), link.path, depth + 1)
            else:
                item = item[part]
                if isinstance(item, h5py.Dataset):
                    self._require_storage(item)
                    self._require_shards(item, depth)
        return item

    def _require_storage(self, dataset: Any) -> None:
        left = dataset.nbytes if dataset.external else 0
        for name, offset, size in dataset.external or ():
            if (used := min(size, left)) > 0:
                path = _prefixes(dataset, "HDF5_EXTFILE_PREFIX")[0] / name
                self._require_file(dataset, name, path)
                if path.stat().st_size < offset + used:
                    raise self._failure(dataset, f"a file that is cut short: {name}")
                left -= used

    def _require_shards(self, dataset: Any, depth: int) -> None:
        for mapping in dataset.virtual_sources() if dataset.is_virtual else ():
            for file_name, name in _shard_names(dataset, mapping):
                if (key := (dataset.file.filename, file_name, name)) not in self._source_shapes:
                    file = dataset.file if file_name == "." else self._open_other(dataset, file_name, "HDF5_VDS_PREFIX")
                    if not (shape := getattr(self._find(file, name, depth + 1), "shape", None)):
                        raise self._failure(dataset, f'a dataset that is not there: "{name}" in {file_name}')
                    self._source_shapes[key] = shape
                if None not in dataset.maxshape and not _covers(self._source_shapes[key], mapping):
                    raise self._failure(dataset, f'a dataset that is too small: "{name}" in {file_name}')

    def _open_other(self, item: Any, name: str, variable: str) -> Any:
        return open_hdf5(self._require_file(item, name, _locate(item, name, variable)))

    def _require_file(self, item: Any, name: str, path: Path | None) -> Path:
        if path is None or not exists(path):
            raise self._failure(item, f"a file that is not there: {name}")
        if not path.is_file():
            raise self._failure(item, f"a pipe, device or folder: {name}")
        self.others.add(path)
        return path

    def _failure(self, item: Any, source: str) -> NetwrightError:
        return failure(self.path, item.name, f"takes its values from {source}", _PUT_IT_BACK)


def _prefixes(item: Any, variable: str) -> list[Path]:
    origin = str(Path(item.file.filename).absolute().parent)
    return [Path(folder.replace("${ORIGIN}", origin)) for folder in os.environ.get(variable, "").split(os.pathsep)]


def _locate(item: Any, name: str, variable: str) -> Path | None:
    """In the library's order (H5F_prefix_open_file)."""
    named, parent = Path(name), Path(item.file.filename)
    relative = Path(named.name) if named.is_absolute() else named
    prefixes = _prefixes(item, variable) if os.environ.get(variable) else []
    candidates = [folder / relative for folder in (*prefixes, parent.parent, Path(), parent.resolve().parent)]
    return next(filter(exists, [named, *candidates] if named.is_absolute() else candidates), None)


def _shard_names(dataset: Any, mapping: Any) -> Iterator[tuple[str, str]]:
    """With `%b` in the file's name, a mapping stands for shards 0, 1, ... as far as they go."""

    def numbered(pattern: str, number: int) -> str:
        return "%".join(piece.replace("%b", str(number)) for piece in pattern.split("%%"))

    shards = ((numbered(mapping.file_name, number), numbered(mapping.dset_name, number)) for number in count())
    yield (first := next(shards))
    if numbered(mapping.file_name, 1) != first[0]:
        yield from takewhile(lambda shard: _locate(dataset, shard[0], "HDF5_VDS_PREFIX"), shards)


def _covers(shape: tuple[int, ...], mapping: Any) -> bool:
    """Whether a source of this shape has all the values that the mapping takes from it."""
    if mapping.src_space.get_select_type() != hdf5_library().h5s.SEL_HYPERSLABS:
        return math.prod(shape) >= mapping.vspace.get_select_npoints()
    _, last = mapping.src_space.get_select_bounds()
    return len(last) == len(shape) and all(index < size for index, size in zip(last, shape, strict=True))
