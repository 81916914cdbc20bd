"""Reads Kaldi's tokens and numbers, in text or binary, from a stream that may be a pipe."""

import os
import re
import struct
import zlib
from io import BufferedIOBase

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.files.binary import DAMAGED

BINARY_MARK = b"\0B"
MAX_OBJECT_BYTES = 1 << 32
MAX_LINE_BYTES = 1 << 28
_USUAL_WORD_BYTES, _MAX_WORD_BYTES = 64, 4096
_LEAST_READ, _MOST_READ = 1 << 13, 1 << 24
_BOM = b"\xef\xbb\xbf"
_WORD, _NOT_SPACE = re.compile(rb"\S*"), re.compile(rb"\S")
_INT32 = range(-(1 << 31), 1 << 31)


class Source:
    """`subject`, such as "utterance a01", joins the position in findings. `start` is the stream's place in its file."""

    def __init__(self, file: BufferedIOBase, name: str, start: int = 0) -> None:
        self.name, self.binary, self.subject = name, False, ""
        self._file, self._data, self._at = file, b"", 0
        self._base, self._lines = start, None if start else 0

    @property
    def line(self) -> int | None:
        """Unknown in binary data, and in a stream that began in the middle of its file."""
        return None if self.binary or self._lines is None else self._lines + self._data.count(b"\n", 0, self._at) + 1

    @property
    def position(self) -> str:
        return f"line {line}" if (line := self.line) else f"byte {self._base + self._at}"

    def failure(self, message: str, advice: str = DAMAGED, position: str | None = None) -> NetwrightError:
        return failure(self.name, ", ".join(filter(None, (position or self.position, self.subject))), message, advice)

    def cut_short(self, what: str) -> NetwrightError:
        return self.failure(f"is cut short in {what}", "Make or copy the file again, and check that the disk has room.")

    def skip_bom(self) -> None:
        self._at += len(_BOM) * (self.peek(len(_BOM)) == _BOM)

    def begin_object(self) -> None:
        """Each object says for itself whether it is binary."""
        self.binary = self.peek(2) == BINARY_MARK
        self._at += 2 * self.binary

    def peek(self, size: int) -> bytes:
        """Fewer bytes only at the end."""
        if self._at + size > len(self._data):
            self._fill(size)
        return self._data[self._at : self._at + size]

    def take(self, size: int, what: str) -> bytes:
        if not 0 <= size <= MAX_OBJECT_BYTES:
            raise self.failure(f"{what} claims {size:,} bytes; the limit is {MAX_OBJECT_BYTES:,}")
        if len(data := self.peek(size)) < size:
            raise self.cut_short(what)
        self._at += size
        return data

    def until(self, end: bytes, limit: int, what: str) -> tuple[bytes, bool]:
        """The bytes before `end`, which is passed over too, and whether it was found."""
        while (found := self._data.find(end, self._at)) < 0:
            held = len(self._data) - self._at
            if held > limit:
                raise self.failure(f"{what} is longer than the limit of {limit:,} bytes")
            if len(self.peek(2 * held + 1)) == held:
                return self.take(held, what), False
        return self.take(found + 1 - self._at, what)[:-1], True

    def skip_space(self) -> bool:
        """Whether anything follows it."""
        while not (found := _NOT_SPACE.search(self._data, self._at)):
            self._at = len(self._data)
            if not self.peek(1):
                return False
        self._at = found.start()
        return True

    def peek_word(self) -> str:
        """Empty at the end."""
        self.skip_space()
        word = _WORD.match(self.peek(_USUAL_WORD_BYTES))[0]  # type: ignore[index]
        if len(word) == _USUAL_WORD_BYTES:
            word = _WORD.match(self.peek(_MAX_WORD_BYTES))[0]  # type: ignore[index]
        return os.fsdecode(word)

    def word(self, what: str) -> str:
        """With the one space that ends it."""
        if not (word := self.peek_word()):
            raise self.cut_short(what)
        self._at += len(os.fsencode(word))
        self._at += self.peek(1) in (b" ", b"\t")
        return word

    def expect(self, *tokens: str) -> str:
        wanted = " or ".join(tokens)
        if (word := self.peek_word()) and word not in tokens:
            raise self.failure(f"has {quoted(word)} where {wanted} belongs")
        return self.word(wanted)

    def integer(self, what: str) -> int:
        if not self.binary:
            return self.parse_integer(self.word(what), what)
        size, value = struct.unpack("<bi", self.take(5, what))
        if size != 4:
            raise self.failure(f"{what} is not a 32-bit integer")
        return value

    def parse_integer(self, word: str, what: str) -> int:
        if not re.fullmatch(r"[-+]?[0-9]{1,10}", word) or int(word) not in _INT32:
            raise self.failure(f"{what} is {quoted(word)}, which is not a 32-bit whole number", "Correct the number.")
        return int(word)

    def count(self, what: str) -> int:
        if (value := self.integer(what)) < 0:
            raise self.failure(f"{what} is negative")
        return value

    def real(self, what: str) -> float:
        if self.binary:
            if not (code := {b"\4": "<f", b"\10": "<d"}.get(self.take(1, what))):
                raise self.failure(f"{what} is not a number")
            return struct.unpack(code, self.take(struct.calcsize(code), what))[0]
        try:
            return float(word := self.word(what))
        except ValueError:
            raise self.failure(f"{what} is {quoted(word)}, which is not a number", "Correct the number.") from None

    def boolean(self, what: str) -> bool:
        value = os.fsdecode(self.take(1, what)) if self.binary else self.word(what)
        if value not in ("T", "F"):
            raise self.failure(f"{what} is {quoted(value)}", "Write T or F.")
        return value == "T"

    def _fill(self, size: int) -> None:
        if self._lines is not None:
            self._lines += self._data.count(b"\n", 0, self._at)
        parts, self._base = [self._data[self._at :]], self._base + self._at
        missing, self._data, self._at = size - len(parts[0]), b"", 0
        try:
            # In pieces, so that a damaged size costs no more memory than the file has bytes.
            while missing > 0 and (part := self._file.read1(min(max(missing, _LEAST_READ), _MOST_READ))):
                parts.append(part)
                missing -= len(part)
        except EOFError:
            raise self.cut_short("its compressed data") from None
        except (OSError, zlib.error) as problem:
            raise self.failure(f"cannot be read: {problem}") from None
        self._data = b"".join(parts)


def quoted(word: str) -> str:
    """Of what is no text, the first few bytes say enough."""
    shown, most = (word, 40) if word.isprintable() else (os.fsencode(word), 12)
    return ascii(shown[:most]).removeprefix("b") + "..." * (len(shown) > most)
