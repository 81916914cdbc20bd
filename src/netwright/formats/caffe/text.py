"""Protobuf's text format, read with the position of every field.

The library's own parser stops at the first fault, keeps no positions, and can only drop the settings of a fork's layer.
So the structure is read here, and the library reads the values and holds the result.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import text_encoding, text_format
from google.protobuf.descriptor import FieldDescriptor

from netwright.diagnostics.findings import Finding, NetwrightError, error, failure
from netwright.diagnostics.suggestions import did_you_mean
from netwright.files.reading import read_text
from netwright.formats.caffe.forks import fork_refusal
from netwright.formats.caffe.schema import Message

MAX_BYTES = 16_000_000  # a thousand-layer ResNet has 1 MB
MAX_DEPTH = 32
_MOST_FAULTS = 50
UNKNOWN_FIELD_ADVICE = "Remove it. If it belongs to a fork, its effect is not known here."
_TOKENS = re.compile(r"""\s+|\#.*|("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[\w.+-]+|.)""")
_CLOSERS = {"{": "}", "<": ">"}
_NAME = re.compile(r"[A-Za-z_]\w*")


class _Token(NamedTuple):
    text: str
    line: int
    column: int


@dataclass(slots=True)
class Entry:
    """A field as it was written: a word, a string without its quotes, or a block of `children`."""

    name: str
    line: int
    column: int
    value: str | None = None
    quoted: bool = False
    children: list["Entry"] = field(default_factory=list)

    @property
    def position(self) -> str:
        return f"line {self.line}, column {self.column}"

    def all(self, name: str) -> list["Entry"]:
        return [child for child in self.children if child.name == name]

    def find(self, *names: str) -> "Entry":
        """The field at this path, or as much of the path as was written."""
        found = self.all(names[0]) if names else []
        return found[0].find(*names[1:]) if found else self

    def plain(self) -> Any:
        """Without a schema: a number, a truth value or text, or for a block a dict of the lists of its values."""
        if self.value is None:
            return {child.name: [entry.plain() for entry in self.all(child.name)] for child in self.children}
        for parse in () if self.quoted else (int, text_format.ParseFloat, text_format.ParseBool):
            try:
                return parse(self.value)
            except ValueError:
                continue
        return self.value


def read_entries(path: Path) -> Entry:
    return parse_entries(read_text(path, MAX_BYTES), path)


def parse_entries(text: str, path: Path | None) -> Entry:
    root = Entry("", 1, 1)
    _Parser(text, path).block(root, "", 0)
    return root


def fill(message: Message, entries: Iterable[Entry], path: Path | None, faults: list[Finding]) -> None:
    """Sets the fields that can be set, and adds a finding to `faults` for each of the others."""
    fields, seen = message.DESCRIPTOR.fields_by_name, set()
    for entry in entries:
        if len(faults) >= _MOST_FAULTS:
            return
        described = fields.get(entry.name)
        if described is None and (refusal := fork_refusal(entry.name)):
            faults.append(error(path, entry.position, f"{entry.name} {refusal[0]}", refusal[1]))
            continue
        if described is None:
            advice = did_you_mean(entry.name, fields, UNKNOWN_FIELD_ADVICE)
            faults.append(error(path, entry.position, f"{message.DESCRIPTOR.name} has no field {entry.name}", advice))
            continue
        target = getattr(message, entry.name)
        repeated = hasattr(target, "extend")
        if entry.name in seen and not repeated:
            faults.append(error(path, entry.position, f"{entry.name} is given twice", "Keep one of them."))
        elif described.message_type and entry.value is None:
            inner = target.add() if repeated else target
            inner.SetInParent()
            fill(inner, entry.children, path, faults)
        else:
            try:
                value = _scalar(described, entry)
                target.append(value) if repeated else setattr(message, entry.name, value)
            except (ValueError, OverflowError):
                written = "a block" if entry.value is None else f'"{entry.value}"' if entry.quoted else entry.value
                advice = f"Give {_expected(described)}."
                faults.append(error(path, entry.position, f"{entry.name} cannot be {written[:80]}", advice))
        seen.add(entry.name)


def _scalar(described: Any, entry: Entry) -> Any:
    is_text = described.cpp_type == FieldDescriptor.CPPTYPE_STRING
    if entry.value is None or described.message_type or entry.quoted != is_text:
        raise ValueError
    if is_text:
        return entry.value.encode() if described.type == FieldDescriptor.TYPE_BYTES else entry.value
    if described.enum_type:
        return text_format.ParseEnum(described, entry.value)
    if described.type == FieldDescriptor.TYPE_BOOL:
        return text_format.ParseBool(entry.value)
    if described.type in (FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE):
        return text_format.ParseFloat(entry.value)
    return text_format.ParseInteger(entry.value, is_signed=True, is_long=True)


def _expected(described: Any) -> str:
    if described.message_type:
        return "a block in { }"
    if described.enum_type:
        return f"one of {', '.join(value.name for value in described.enum_type.values)}, without quotes"
    return {
        FieldDescriptor.TYPE_STRING: "text in quotes",
        FieldDescriptor.TYPE_BOOL: "true or false",
        FieldDescriptor.TYPE_UINT32: "a whole number from 0 to 4294967295",
        FieldDescriptor.TYPE_INT32: "a whole number within 32 bits",
        FieldDescriptor.TYPE_INT64: "a whole number",
    }.get(described.type, "a number")


def _tokens(text: str) -> Iterator[_Token]:
    lines = re.split(r"\r\n?|\n", text)
    for number, line in enumerate(lines, 1):
        yield from (_Token(match[1], number, match.start() + 1) for match in _TOKENS.finditer(line) if match[1])
    yield _Token("", len(lines), len(lines[-1]) + 1)


class _Parser:
    def __init__(self, text: str, path: Path | None) -> None:
        self._path = path
        self._tokens = _tokens(text)
        self._token = next(self._tokens)

    def block(self, parent: Entry, closer: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._failure(f"blocks are nested more than {MAX_DEPTH} deep", "Look for a missing } above.")
        while not self._accept(closer):
            name = self._token
            if not name.text:
                advice = f"Add the missing {closer}, or copy the file again if it is cut short."
                raise failure(self._path, parent.position, f"this {parent.name} block is never closed", advice)
            if not _NAME.fullmatch(name.text):
                raise self._unexpected("a field's name")
            self._advance()
            if not self._accept(":") and self._token.text not in ("[", *_CLOSERS):
                raise self._unexpected(f": or {{ after {name.text[:80]}")
            if self._accept("["):
                while not self._accept("]"):
                    parent.children.append(self._value(name, depth))
                    if self._token.text != "]" and not self._accept(","):
                        raise self._unexpected(", or ]")
            else:
                parent.children.append(self._value(name, depth))
            if not self._accept(","):
                self._accept(";")

    def _value(self, name: _Token, depth: int) -> Entry:
        entry, text = Entry(name.text, name.line, name.column), self._token.text
        if text in _CLOSERS:
            self._advance()
            self.block(entry, _CLOSERS[text], depth + 1)
        elif text[:1] in ('"', "'"):
            entry.value, entry.quoted = self._string(), True
        elif re.match(r"[\w.+-]", text):
            entry.value = self._advance().text
        else:
            raise self._unexpected(f"a value for {name.text[:80]}")
        return entry

    def _string(self) -> str:
        pieces = []
        while (text := self._token.text)[:1] in ('"', "'"):
            if len(text) == 1:
                raise self._failure("this quote is not closed on its line", f"Add the closing {text}.")
            try:
                # As Caffe does, refuse C:\data, where Python would keep the backslash.
                if re.search(r"""\\[^abfnrtv'"0-7xuU]""", text.replace("\\\\", "")):
                    raise ValueError
                pieces.append(text_encoding.CUnescape(text[1:-1]).decode() if "\\" in text else text[1:-1])
            except ValueError:
                raise self._failure("this text has a bad escape", "In a path, write / or \\\\ for \\.") from None
            self._advance()
        return "".join(pieces)

    def _advance(self) -> _Token:
        token, self._token = self._token, next(self._tokens, self._token)
        return token

    def _accept(self, text: str) -> bool:
        return self._token.text == text and bool(self._advance())

    def _unexpected(self, wanted: str) -> NetwrightError:
        text = self._token.text
        advice = "Use plain quotes." if text in tuple("“”‘’") else "Check the brackets and colons here and just above."
        return self._failure(f"expected {wanted}, but found {text[:80] or 'the end of the file'}", advice)

    def _failure(self, message: str, advice: str) -> NetwrightError:
        return failure(self._path, f"line {self._token.line}, column {self._token.column}", message, advice)
