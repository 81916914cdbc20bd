"""Archives and scripts: objects by key, named by specifiers such as `ark:-` and `scp,p:feats.scp`."""

import os
import pickle
import re
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, failure
from netwright.files.outputs import ALWAYS_REPLACE, Outputs
from netwright.formats.kaldi.channels import (
    file_of,
    is_command,
    is_descriptor,
    is_file,
    is_output_command,
    reading,
    writing,
)
from netwright.formats.kaldi.sink import Sink
from netwright.formats.kaldi.source import MAX_LINE_BYTES, Source, quoted
from netwright.graph.model import Array

Value = TypeVar("Value")
Say = Callable[[Finding], None]
_READ_OPTIONS = {"s", "ns", "cs", "ncs", "o", "no", "p", "np", "bg", "t", "b"}
_WRITE_OPTIONS = {"t", "b", "f", "nf", "p"}
_RANGED = re.compile(r"(.+)\[([^\[\]]*)\]")
_SPAN = re.compile(r"([0-9]{1,10}):([0-9]{1,10})")
_ROWS_PAST_THE_END = 3  # which Kaldi allows in a range, since segment times are rounded


def is_specifier(name: Pathish) -> bool:
    return isinstance(name, str) and ":" in name and bool({"ark", "scp"} & set(name.partition(":")[0].split(",")))


def _parsed(specifier: str, known: set[str]) -> tuple[list[str], str]:
    if not is_specifier(specifier):
        advice = f"Write ark:{specifier} for an archive, or scp:{specifier} for a script."
        raise failure(None, None, f"{quoted(specifier)} does not say what kind of table it is", advice)
    head, _, name = specifier.partition(":")
    if unknown := set(options := head.split(",")) - known - {"ark", "scp"}:
        advice = f"Use any of {', '.join(sorted(known))}."
        raise failure(None, None, f"{quoted(specifier)} has the unknown option {quoted(min(unknown))}", advice)
    return options, name or "-"


@dataclass(frozen=True)
class Line:
    """A line of a script, or of a table of words such as `utt2spk`."""

    path: str
    number: int
    key: str
    rest: str

    @property
    def source(self) -> tuple[str, str | None]:
        """The file or command that a script's line names, and any range after it."""
        ranged = _RANGED.fullmatch(self.rest)
        return (ranged[1], ranged[2]) if ranged and not os.path.lexists(self.rest) else (self.rest, None)

    def failure(self, message: str, advice: str) -> NetwrightError:
        return failure(self.path, f"line {self.number}, utterance {self.key}", message, advice)


def lines(name: Pathish) -> Iterator[Line]:
    with reading(name) as source:
        number = 0
        while source.peek(1):
            number, text = number + 1, source.until(b"\n", MAX_LINE_BYTES, "a line")[0]
            if b"\0" in text:
                advice = "Save it as UTF-8. If it is an archive, name it with ark:."
                raise source.failure("is not plain text", advice, f"line {number}")
            if b"\r" in text.strip():
                advice = "Save it with Unix or Windows line ends."
                raise source.failure("has a carriage return alone as a line end", advice, f"line {number}")
            if words := text.strip().split(maxsplit=1):
                yield Line(source.name, number, os.fsdecode(words[0]), os.fsdecode(b"".join(words[1:])))


@contextmanager
def opened_entry(line: Line, pipes: bool, name: str | None = None) -> Iterator[Source]:
    """What a script's line points to. A script is data, so its commands run only if `pipes` allows."""
    name = name or line.rest
    if not name:
        raise line.failure("has a key, but no file", "Write the file after the key.")
    if is_command(name) and not pipes:
        raise line.failure(f"would run the command `{name}`", "If you trust this file, give --allow-pipes.")
    if name == "-" or is_descriptor(path := file_of(name)[0]):
        raise line.failure(f"names {quoted(name)}, and would wait for standard input", "Name a file.")
    if not (pipes or is_file(path)):
        raise line.failure(f"names {quoted(name)}, which is a pipe or a device", "Name a file, or give --allow-pipes.")
    try:
        with reading(name, stdin=subprocess.DEVNULL) as source:
            yield source
    except NetwrightError as problem:
        first = problem.findings[0]
        relative = first.path and not os.path.lexists(first.path) and not is_command(name) and name[0] != "/"
        hint = " Paths in a script count from the working directory." if relative else ""
        raise line.failure(str(first), first.advice + hint) from None


def read_entry(line: Line, read: Callable[[Source], Value], pipes: bool) -> Value:
    name, ranges = line.source
    with opened_entry(line, pipes, name) as source:
        source.begin_object()
        value = read(source)
    return value if ranges is None else _part(value, ranges, line)


def _part(value: Any, ranges: str, line: Line) -> Any:
    spans, cuts = ranges.split(","), []
    if not isinstance(value, np.ndarray) or len(spans) > value.ndim:
        raise line.failure(f"has the range [{ranges}], which does not apply to this kind of object", "Remove it.")
    for span, size, slack in zip(spans, value.shape, (_ROWS_PAST_THE_END, 0), strict=False):
        found = _SPAN.fullmatch(span)
        first, last = (int(found[1]), int(found[2])) if found else (0, size - 1)
        if not (found or span == ":") or not first <= last < size + slack or first >= size:
            message = f"has the range [{ranges}], which does not fit a size of {' x '.join(map(str, value.shape))}"
            raise line.failure(message, "Write [first:last] or [first:last,first:last], counting from 0.")
        cuts.append(slice(first, last + 1))
    return value[tuple(cuts)]


def archive(name: Pathish, read: Callable[[Source], Value]) -> Iterator[tuple[str, Value]]:
    with reading(name) as source:
        while source.skip_space():
            source.subject = ""
            if min(key := source.word("a key")) < " ":
                raise source.failure("has no key where an entry should begin", "Check that this is an archive.")
            source.subject = f"utterance {key}"
            if not source.peek(1):
                raise source.cut_short("an entry")
            source.begin_object()
            yield key, read(source)


def entries(specifier: str, read: Callable[[Source], Value], pipes: bool, say: Say) -> Iterator[tuple[str, Value]]:
    """With the option `p`, what cannot be read is a warning for `say`, and not an error."""
    options, name = _parsed(specifier, _READ_OPTIONS)
    if "ark" in options:
        with _permitting("p" in options, say):
            yield from archive(name, read)
        return
    for line in lines(name):
        with _permitting("p" in options, say):
            yield line.key, read_entry(line, read, pipes)


@contextmanager
def _permitting(permissive: bool, say: Say) -> Iterator[None]:
    try:
        yield
    except NetwrightError as problem:
        if not permissive:
            raise
        say(replace(problem.findings[0], severity="warning"))


class Shelf(Generic[Value]):
    """Values by key, in a temporary file of this process alone, so that memory does not grow with their number."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE shelf (key BLOB PRIMARY KEY, value BLOB)")

    def add(self, key: str, value: Value) -> bool:
        """False if the key is there already."""
        try:
            row = (os.fsencode(key), pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
            return bool(self._database.execute("INSERT OR IGNORE INTO shelf VALUES (?, ?)", row).rowcount)
        except sqlite3.OperationalError as problem:
            advice = "Free some space, or set TMPDIR to a folder on another disk."
            raise failure(None, None, f"a temporary file cannot be written: {problem}", advice) from None

    def get(self, key: str) -> Value | None:
        row = self._database.execute("SELECT value FROM shelf WHERE key = ?", (os.fsencode(key),)).fetchone()
        return pickle.loads(row[0]) if row else None

    def first_key(self) -> str | None:
        row = self._database.execute("SELECT key FROM shelf LIMIT 1").fetchone()
        return os.fsdecode(row[0]) if row else None

    def close(self) -> None:
        self._database.close()


@contextmanager
def shelved(specifier: str, read: Callable[[Source], Value], say: Say) -> Iterator[Shelf[Value]]:
    """A table for access by key. All of it is read first, so a fault anywhere in it shows before any work is done."""
    with closing(Shelf[Value]()) as shelf:
        for key, value in entries(specifier, read, True, say):
            if not shelf.add(key, value):
                raise failure(specifier, f"utterance {key}", "has this key twice", "Remove one of the two.")
        yield shelf


def written_names(table: Pathish) -> tuple[list[str], Pathish, str]:
    """The options, the archive and any script. A `Path` is a binary archive."""
    if not isinstance(table, str):
        return [], table, ""
    options, name = _parsed(table, _WRITE_OPTIONS)
    if "scp" not in options:
        return options, name, ""
    name, _, script = name.partition(",")
    is_same = os.path.realpath(name) == os.path.realpath(script)
    if "ark" not in options or not script or name == "-" or is_output_command(name) or is_same:
        advice = "Write ark:ARCHIVE, or ark,scp:ARCHIVE,SCRIPT with a file of its own as the archive."
        raise failure(None, None, f"{quoted(table)} is not a table that can be written", advice)
    return options, name, script


@contextmanager
def matrix_writer(table: Pathish, outputs: Outputs = ALWAYS_REPLACE) -> Iterator[Callable[[str, Array], None]]:
    options, name, script_name = written_names(table)
    with ExitStack() as stack:
        script = stack.enter_context(writing(script_name, outputs)) if script_name else None
        file, written = stack.enter_context(writing(name, outputs)), 0

        def write(key: str, matrix: Array) -> None:
            nonlocal written
            sink, head = Sink(binary="t" not in options), os.fsencode(key) + b" "
            sink.array(matrix)
            if script:
                script.write(head + os.fsencode(f"{name}:{written + len(head)}\n"))
            written += file.write(head + bytes(sink))
            if "nf" not in options:
                file.flush()

        yield write
