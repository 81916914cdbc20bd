"""Sentences, one on each line, with tokens parted as the sample parts them."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from netwright.diagnostics.findings import Pathish, failure
from netwright.files.reading import unreadable

MAX_LINE_BYTES = 1_000_000
CONTINUES = "@@"
# Only ASCII's white space: the published vocabulary has tokens that hold the other kinds.
TOKEN = re.compile(r"[^ \t\n\r\f\v]+")


def tokens_of(line: str) -> list[str]:
    return TOKEN.findall(line)


def joined(tokens: Iterable[str], keeps_unfinished: bool = True) -> str:
    """BPE pieces as words. The sample loses a last word whose last piece never comes."""
    words, begun = [], ""
    for token in tokens:
        begun += token.removesuffix(CONTINUES)
        if not token.endswith(CONTINUES):
            words.append(begun)
            begun = ""
    return " ".join([*words, begun] if begun and keeps_unfinished else words)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_lines(path: Path) -> Iterator[str]:
    """A pipe may bring no line, but a file without one is what a failed step leaves."""
    try:
        with gzip.open(path) if is_compressed(path) else path.open("rb") as file:
            if path.is_file() and not file.peek(1):
                raise failure(path, None, "is empty", "Give one sentence on each line.")
            yield from stream_lines(file, path)
    except (EOFError, zlib.error, gzip.BadGzipFile) as problem:
        advice = "Copy or download it again, or rename it if it is not compressed."
        raise failure(path, None, f"is cut short, or is no gzip file: {str(problem).lower()}", advice) from None
    except OSError as problem:
        raise unreadable(path, problem) from None


def stream_lines(file: IO[bytes] | gzip.GzipFile, name: Pathish) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
        position = f"line {number}"
        if len(line) > MAX_LINE_BYTES:
            message = f"has a line of more than {MAX_LINE_BYTES:,} bytes"
            raise failure(name, position, message, "Give text with one sentence on each line.")
        try:
            text = line.decode("utf-8-sig" if number == 1 else "utf-8")
        except UnicodeDecodeError:
            raise failure(name, position, "is not UTF-8 text", "Save it as UTF-8.") from None
        if "\0" in text:
            raise failure(name, position, "holds NUL bytes, as UTF-16 and binary files do", "Give UTF-8 text.")
        if number == 1 and not text.endswith("\n") and "\r" in text.rstrip():
            raise failure(name, position, "ends its lines with CR alone", "Save it with LF or CRLF line ends.")
        yield text.rstrip("\r\n")
