"""Every line in a folder and below it. Names wait in temporary databases, so a million take no more memory than ten."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from netwright.diagnostics.findings import Place, failure
from netwright.files.reading import unreadable
from netwright.ocr.data import names
from netwright.ocr.data.lines import BadLine, KnownBad, Source, bad_line
from netwright.ocr.data.lstmf import scan_lstmf
from netwright.ocr.data.pages import SPARE_IMAGE, Page, page_source
from netwright.ocr.data.pairs import Pair, image_without_text, text_without_image

MAX_DEPTH = 64
RUN_FOLDER_SUFFIX = ".run"

UNREADABLE_FOLDER = "a folder cannot be read"

_HAS_TEXTS = f"SELECT EXISTS (SELECT 1 FROM entries WHERE lower(CAST(name AS TEXT)) LIKE '%{names.TEXT_SUFFIX}')"
# The order is part of a run's fingerprint. It goes by the stems as they are spelled, with equivalent ones together.
_BY_STEM = """
    SELECT is_folder, min(stem) OVER (PARTITION BY is_folder, composed_stem) AS first_stem, name
    FROM entries ORDER BY is_folder, first_stem, stem, name
"""


def scan_folder(folder: Path) -> Iterator[Source]:
    """By name, a folder's files before its subfolders. Images that nothing transcribes come last."""
    try:
        with closing(_temporary_database()) as database:
            walk = _Walk(database)
            yield from walk.sources(folder, depth=0)
            yield from walk.unclaimed_images()
    except sqlite3.Error as problem:
        advice = "Free some space for temporary files, or point TMPDIR at a disk that has some."
        raise failure(folder, None, f"cannot be listed: {problem}", advice) from None


def _temporary_database() -> sqlite3.Connection:
    # An empty name gives a database that spills to an unlinked file once it outgrows a small cache.
    return sqlite3.connect("", check_same_thread=False)


class _Walk:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.has_pages = False
        database.executescript("""
            CREATE TABLE visited (folder BLOB PRIMARY KEY);
            CREATE TABLE page_images (identity BLOB PRIMARY KEY, schema TEXT);
            CREATE TABLE lone_images (identity BLOB, image BLOB, is_among_pairs);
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
            listing.execute("CREATE TABLE entries (is_folder, composed_stem, stem, name)")
            try:
                listing.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", _entries(folder))
            except OSError as cause:
                if not depth:
                    raise unreadable(folder, cause) from None
                yield KnownBad((folder,), bad_line(UNREADABLE_FOLDER, unreadable(folder, cause)))
                return
            (has_pairs,) = listing.execute(_HAS_TEXTS).fetchone()
            for (is_folder, _), group in groupby(listing.execute(_BY_STEM), itemgetter(0, 1)):
                members = [os.fsdecode(name) for _, _, name in group]
                if is_folder:
                    yield from self.sources(folder / members[0], depth + 1)
                else:
                    yield from self._namesakes(folder, members, has_pairs)

    def unclaimed_images(self) -> Iterator[Source]:
        query = "SELECT * FROM lone_images WHERE identity NOT IN (SELECT identity FROM page_images) ORDER BY rowid"
        for _, name, is_among_pairs in self.database.execute(query):
            image = Path(os.fsdecode(name))
            if self.has_pages and not is_among_pairs:
                yield KnownBad((image,), BadLine(Place(str(image)), SPARE_IMAGE))
            else:
                yield image_without_text(image)

    def _namesakes(self, folder: Path, members: list[str], has_pairs: bool) -> Iterator[Source]:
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
        stems = [names.stem_of(text) for text in texts]
        owners = {image: _owner(image, stems) for image in images}
        for text, stem in zip(texts, stems, strict=True):
            if candidates := [image for image in images if owners[image] == stem]:
                yield Pair(folder / min(candidates, key=names.image_rank), folder / text)
            else:
                yield text_without_image(folder / text)
        if lone := [image for image in images if owners[image] is None]:
            # An XML file that comes later may yet name it as its page.
            image = folder / min(lone, key=names.image_rank)
            row = _identity(image), os.fsencode(image), has_pairs
            self.database.execute("INSERT INTO lone_images VALUES (?, ?, ?)", row)

    def _page(self, path: Path) -> Iterator[Source]:
        source = page_source(path)
        self.has_pages |= isinstance(source, Page)
        if isinstance(source, Page) and source.image:
            key, schema = _identity(source.image), source.header.schema
            self.database.execute("INSERT OR IGNORE INTO page_images VALUES (?, ?)", [key, schema])
            (first,) = self.database.execute("SELECT schema FROM page_images WHERE identity = ?", [key]).fetchone()
            if first != schema:  # Exports often hold each page as both ALTO and PAGE.
                return
        if source:
            yield source


def _owner(image: str, stems: list[str]) -> str | None:
    """Which of the texts' `stems` an image belongs to. The very same spelling goes before an equivalent one."""
    by_spelling = {names.composed(stem): stem for stem in stems} | {stem: stem for stem in stems}
    for stem in (names.stem_of(image), names.bare_stem(image)):
        for spelling in (stem, names.composed(stem)):
            if spelling in by_spelling:
                return by_spelling[spelling]
    return None


def _entries(folder: Path) -> Iterator[tuple[bool, bytes, bytes, bytes]]:
    """As bytes, since SQLite refuses text that is not Unicode."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            name = os.fsencode(entry.name)
            if _is_folder(entry):
                if not entry.name.endswith(RUN_FOLDER_SUFFIX):
                    yield True, name, name, name
            elif names.kind_of(entry.name):
                stem = names.bare_stem(entry.name)
                yield False, os.fsencode(names.composed(stem)), os.fsencode(stem), name


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads to itself.
        return False


def _identity(image: Path) -> bytes:
    """The same for every variant of an image, by whichever path it was reached."""
    return os.fsencode(Path(os.path.realpath(image.parent), names.composed(names.bare_stem(image.name))))
