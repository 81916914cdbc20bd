"""Every line in a folder and below it. Names wait in temporary databases, so a million take no more memory than ten."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from netwright.diagnostics.findings import failure
from netwright.files.reading import unreadable
from netwright.ocr.data import names
from netwright.ocr.data.lines import KnownBad, Source, bad_line
from netwright.ocr.data.lstmf import scan_lstmf
from netwright.ocr.data.pages import Page, page_source
from netwright.ocr.data.pairs import Pair, image_without_text, text_without_image

MAX_DEPTH = 64
RUN_FOLDER_SUFFIX = ".run"

UNREADABLE_FOLDER = "a folder cannot be read"


def scan_folder(folder: Path) -> Iterator[Source]:
    """By name, a folder's files before its subfolders. Images that nothing transcribes come last."""
    try:
        with closing(_temporary_database()) as database:
            walk = _Walk(database)
            yield from walk.sources(folder, depth=0)
            yield from map(image_without_text, walk.unclaimed_images())
    except sqlite3.Error as problem:
        advice = "Free some space for temporary files, or point TMPDIR at a disk that has some."
        raise failure(folder, None, f"cannot be listed: {problem}", advice) from None


def _temporary_database() -> sqlite3.Connection:
    # An empty name gives a database that spills to an unlinked file once it outgrows a small cache.
    return sqlite3.connect("", check_same_thread=False)


class _Walk:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        database.executescript("""
            CREATE TABLE visited (folder BLOB PRIMARY KEY);
            CREATE TABLE page_images (identity BLOB PRIMARY KEY, schema TEXT);
            CREATE TABLE lone_images (identity BLOB, image BLOB);
        """)

    def sources(self, folder: Path, depth: int) -> Iterator[Source]:
        real = os.path.realpath(folder)
        # Links may form a loop, or lead to one folder twice.
        if not self.database.execute("INSERT OR IGNORE INTO visited VALUES (?)", [os.fsencode(real)]).rowcount:
            return
        if depth > MAX_DEPTH:
            problem = failure(folder, None, f"is more than {MAX_DEPTH} folders deep", "Move it further up.")
            yield KnownBad((folder,), bad_line(UNREADABLE_FOLDER, problem))
            return
        with closing(_temporary_database()) as listing:
            listing.execute("CREATE TABLE entries (is_folder, stem, name)")
            try:
                listing.executemany("INSERT INTO entries VALUES (?, ?, ?)", _entries(folder))
            except OSError as cause:
                if not depth:
                    raise unreadable(folder, cause) from None
                yield KnownBad((folder,), bad_line(UNREADABLE_FOLDER, unreadable(folder, cause)))
                return
            rows = listing.execute("SELECT * FROM entries ORDER BY is_folder, stem, name")
            for (is_folder, _), group in groupby(rows, itemgetter(0, 1)):
                members = [os.fsdecode(name) for _, _, name in group]
                if is_folder:
                    yield from self.sources(folder / members[0], depth + 1)
                else:
                    yield from self._namesakes(folder, members)

    def unclaimed_images(self) -> Iterator[Path]:
        query = "SELECT image FROM lone_images WHERE identity NOT IN (SELECT identity FROM page_images) ORDER BY rowid"
        return (Path(os.fsdecode(image)) for (image,) in self.database.execute(query))

    def _namesakes(self, folder: Path, members: list[str]) -> Iterator[Source]:
        """The files that share a bare stem: usually one line's image and text, and what tesstrain made of them."""
        texts, images, lstmfs, xmls = (
            [name for name in members if names.kind_of(name) == kind] for kind in ("text", "image", "lstmf", "xml")
        )
        for name in xmls:
            yield from self._page(folder / name)
        if lstmfs and not (texts and images):
            for name in lstmfs:
                yield from scan_lstmf(folder / name)
            return
        stems = {names.stem_of(text) for text in texts}
        owners = {
            image: stem if (stem := names.stem_of(image)) in stems else names.bare_stem(image) for image in images
        }
        for text in texts:
            own = [image for image in images if owners[image] == names.stem_of(text)]
            yield (
                Pair(folder / min(own, key=names.image_rank), folder / text)
                if own
                else text_without_image(folder / text)
            )
        if lone := [image for image in images if owners[image] not in stems]:
            # An XML file that comes later may yet name it as its page.
            image = folder / min(lone, key=names.image_rank)
            self.database.execute("INSERT INTO lone_images VALUES (?, ?)", [_identity(image), os.fsencode(image)])

    def _page(self, path: Path) -> Iterator[Source]:
        source = page_source(path)
        if isinstance(source, Page) and source.image:
            key, schema = _identity(source.image), source.header.schema
            self.database.execute("INSERT OR IGNORE INTO page_images VALUES (?, ?)", [key, schema])
            (first,) = self.database.execute("SELECT schema FROM page_images WHERE identity = ?", [key]).fetchone()
            if first != schema:  # Exports often hold each page as both ALTO and PAGE.
                return
        if source:
            yield source


def _entries(folder: Path) -> Iterator[tuple[bool, bytes, bytes]]:
    """As bytes, since SQLite refuses text that is not Unicode."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            name = os.fsencode(entry.name)
            if _is_folder(entry):
                if not entry.name.endswith(RUN_FOLDER_SUFFIX):
                    yield True, name, name
            elif names.kind_of(entry.name):
                yield False, os.fsencode(names.bare_stem(entry.name)), name


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads to itself.
        return False


def _identity(image: Path) -> bytes:
    """The same for every variant of an image, by whichever path it was reached."""
    return os.fsencode(Path(os.path.realpath(image.parent), names.bare_stem(image.name)))
