"""Lines, decoded and scaled once, in an SQLite file. Neither building nor reading it holds the data in memory."""

import hashlib
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import cv2
import numpy as np
from filelock import FileLock

from netwright.diagnostics.faults import Fault
from netwright.diagnostics.findings import NetwrightError, Place, failure
from netwright.files.atomic import remove_partials, replacing, unwritable
from netwright.files.parallel import chunked, parallel_map
from netwright.formats.tesseract.pixels import to_grey
from netwright.imaging.decoding import Pixels
from netwright.ocr.data.lines import BadLine, Line, Source, laid_flat
from netwright.ocr.data.scanning import scan
from netwright.ocr.geometry import MAX_SCALED_WIDTH, Scaling
from netwright.ocr.text import LABEL_VERSION, clean, labels_of

_VERSION = 4  # of the tables and of the preparation; part of the file's name
_SOURCES_PER_CHUNK = 16  # handing a single line to a thread costs half as much as reading it
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE lines (id INTEGER PRIMARY KEY, argument, path, position, text, labels, height, width, digest);
CREATE TABLE pixels (id INTEGER PRIMARY KEY, data, surroundings);
CREATE TABLE bad (argument, path, position, detail, message, advice, noun);
"""


class Row(NamedTuple):
    """`argument` is the index of the DATA path that the line came from. The size is the image's own."""

    id: int
    argument: int
    path: bytes
    position: str | None
    text: str
    labels: str
    height: int
    width: int
    digest: bytes

    def place(self, detail: str = "") -> Place:
        return Place(os.fsdecode(self.path), self.position, detail)


@dataclass(frozen=True)
class _Prepared:
    fields: tuple[Any, ...]
    pixels: bytes | None
    surroundings: bytes | None


class LineCache:
    """Safe to read from several threads."""

    def __init__(self, connection: sqlite3.Connection, scaling: Scaling | None = None, path: Path | None = None):
        self._connection = connection
        self._scaling = scaling
        self._path = path
        self._lock = threading.Lock()

    def rows(self) -> Iterator[Row]:
        return map(Row._make, self._query("SELECT * FROM lines ORDER BY id"))

    def bad_lines(self) -> Iterator[tuple[int, BadLine]]:
        for argument, path, position, detail, *fault in self._query("SELECT * FROM bad"):
            yield argument, BadLine(Place(os.fsdecode(path), position, os.fsdecode(detail)), Fault(*fault))

    def twins(self, boundary: int | None) -> Iterator[tuple[Row, Row]]:
        """Each line whose image is also in a later argument, with that twin. `boundary` asks for those across it."""
        across = f"a.argument < {boundary} AND b.argument >= {boundary}"
        if boundary is None:
            across = "b.argument > a.argument"
        twin = f"SELECT b.id FROM lines b WHERE b.digest = a.digest AND {across} LIMIT 1"
        for pair in self._query(f"SELECT * FROM (SELECT a.id, ({twin}) AS twin FROM lines a) WHERE twin"):
            yield self.row(pair[0]), self.row(pair[1])

    def row(self, line: int) -> Row:
        with self._lock, self._reading():
            return Row._make(self._connection.execute("SELECT * FROM lines WHERE id = ?", (line,)).fetchone())

    def pixels(self, row: Row) -> Pixels:
        assert self._scaling is not None
        with self._reading():
            with self._lock:
                (data,) = self._connection.execute("SELECT data FROM pixels WHERE id = ?", (row.id,)).fetchone()
            shape = self._scaling.size((row.height, row.width)) + (3,) * self._scaling.colour
            return np.frombuffer(zlib.decompress(data), np.uint8).reshape(shape)

    def surroundings(self, row: Row) -> Pixels | None:
        """Grey, and at the scale of `pixels`."""
        assert self._scaling is not None
        with self._reading():
            with self._lock:
                (data,) = self._connection.execute("SELECT surroundings FROM pixels WHERE id = ?", (row.id,)).fetchone()
            width = self._scaling.size((row.height, row.width))[1]
            return np.frombuffer(zlib.decompress(data), np.uint8).reshape(-1, width) if data else None

    def _query(self, statement: str) -> Iterator[Any]:
        with self._reading():
            yield from self._connection.execute(statement)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, zlib.error) as problem:
            advice = "Delete this file and run the same command again; the lines are then prepared anew."
            raise failure(self._path, None, f"the cache of lines is damaged: {problem}", advice) from None


@contextmanager
def without_pixels(data: Sequence[Path], threads: int | None) -> Iterator[tuple[LineCache, list[NetwrightError]]]:
    """A temporary cache without the pixels, for checking, and the errors of arguments that could not be read."""
    problems: list[NetwrightError] = []
    with closing(sqlite3.connect("")) as connection:
        _fill(connection, _sources(data, problems), None, threads)
        yield LineCache(connection), problems


@contextmanager
def cached(data: Sequence[Path], scaling: Scaling, folder: Path, threads: int) -> Iterator[LineCache]:
    """Builds the cache unless one is there for the same files, by name, size and time of change."""
    path = folder / f"lines-{_cache_key(data, scaling)}.sqlite"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Of the ranks that share a disk, the first to come does the work.
        with FileLock(folder / "lock"):
            if not path.exists():
                remove_partials(folder)
                for stale in folder.glob("lines-*.sqlite"):
                    stale.unlink()
                with replacing(path) as partial, closing(sqlite3.connect(partial)) as connection:
                    _fill(connection, _sources(data), scaling, threads)
            connection = sqlite3.connect(_read_only_uri(path.resolve()), uri=True, check_same_thread=False)
    except OSError as problem:
        raise unwritable(folder, problem) from None
    except sqlite3.OperationalError as problem:
        advice = "Free some space, or put the run folder on another disk. A line takes 5 to 30 kB."
        raise failure(folder, None, f"the cache of lines cannot be written: {problem}", advice) from None
    with closing(connection):
        yield LineCache(connection, scaling, path)


def labels_for(line: Line) -> str:
    return labels_of(line.text) if line.visual is None else clean(line.visual)


def _read_only_uri(path: PurePath) -> str:
    """SQLite takes no host in a URI, so the server of a network share goes into the path: file:////server/share."""
    uri = path.as_uri()
    if not uri.startswith("file:///"):
        uri = uri.replace("file://", "file:////", 1)
    return f"{uri}?immutable=1"


def _sources(data: Sequence[Path], problems: list[NetwrightError] | None = None) -> Iterator[tuple[int, Source]]:
    for argument, path in enumerate(data):
        try:
            yield from ((argument, source) for source in scan(path))
        except NetwrightError as problem:
            if problems is None:
                raise
            problems.append(problem)


def _cache_key(data: Sequence[Path], scaling: Scaling) -> str:
    digest = hashlib.sha256(repr((_VERSION, LABEL_VERSION, scaling)).encode())
    for argument, source in _sources(data):
        for file in source.files:
            try:
                status = file.stat()
                state = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            except (OSError, ValueError):
                state = None
            digest.update(ascii((argument, os.fspath(file), state)).encode())
    return digest.hexdigest()[:20]


def _fill(
    connection: sqlite3.Connection, sources: Iterator[tuple[int, Source]], scaling: Scaling | None, threads: int | None
) -> None:
    def prepare(chunk: list[tuple[int, Source]]) -> list[tuple[int, _Prepared | BadLine]]:
        lines = ((argument, laid_flat(line)) for argument, source in chunk for line in source.read())
        return [(argument, line if isinstance(line, BadLine) else _prepared(line, scaling)) for argument, line in lines]

    connection.executescript(_SCHEMA)
    for lines in parallel_map(prepare, chunked(sources, _SOURCES_PER_CHUNK), threads):
        for argument, line in lines:
            if isinstance(line, BadLine):
                place = os.fsencode(line.place.path), line.place.position, os.fsencode(line.place.detail)
                fault = astuple(line.fault)
                connection.execute("INSERT INTO bad VALUES (?, ?, ?, ?, ?, ?, ?)", (argument, *place, *fault))
                continue
            row = argument, *line.fields
            added = connection.execute("INSERT INTO lines VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            connection.execute("INSERT INTO pixels VALUES (?, ?, ?)", (added.lastrowid, line.pixels, line.surroundings))
    connection.execute("CREATE INDEX by_digest ON lines (digest, argument)")
    connection.commit()


def _prepared(line: Line, scaling: Scaling | None) -> _Prepared:
    size = line.image.shape[:2]
    digest = hashlib.sha256(np.ascontiguousarray(line.image).data)
    digest.update(repr(line.image.shape).encode())
    pixels = surroundings = None
    if scaling and scaling.size(size)[1] <= MAX_SCALED_WIDTH:
        pixels = _packed(scaling.apply(line.image))
        if line.surroundings is not None and not scaling.colour:
            height, width = scaling.size(size)
            scaled = cv2.resize(line.surroundings, (width, height + height // 2 * 2), interpolation=cv2.INTER_AREA)
            surroundings = _packed(to_grey(np.asarray(scaled, np.uint8)))
    path = os.fsencode(line.place.path)  # as bytes, because not every file name is valid Unicode
    return _Prepared(
        (path, line.place.position, line.text, labels_for(line), *size, digest.digest()[:16]), pixels, surroundings
    )


def _packed(pixels: Pixels) -> bytes:
    packer = zlib.compressobj(strategy=zlib.Z_RLE)  # scans have runs of paper, and little else that repeats
    return packer.compress(pixels.tobytes()) + packer.flush()
