"""Recordings whose headers lack their length or overstate it. libsndfile would read a part of them, in silence."""

import io
import os
from typing import IO, Any

from netwright.diagnostics.findings import NetwrightError, failure

_MAX_HEADER_BYTES, _TO_THE_END = 4096, b"\xff" * 4
_LEAST_UNKNOWN_SIZE = 0x7FFFF000
_OGG_PAGE, _OGG_HEAD_BYTES, _LONGEST_OGG_PAGE = b"OggS\0", 27, 65_307
_ID3_BYTES, _MP3_FRAME_HEAD_BYTES = 10, 48
_MP3_BIT_RATE_RANGE = 64  # no frame is so many times as large as another


def cut_short(name: str) -> NetwrightError:
    return failure(name, None, "is cut short", "Copy the recording again.")


def in_full(file: IO[bytes], size: int, name: str) -> io.RawIOBase | None:
    """What libsndfile reads to the end. None if that is the file itself."""
    if _first_mp3_frame(file) and not is_mp3_with_length(file):
        return _Longer(file, size * _MP3_BIT_RATE_RANGE, size)
    if _ends_within_ogg_page(file, size):
        raise cut_short(name)
    return _with_sizes(file, size, name)


def is_mp3_with_length(file: IO[bytes]) -> bool:
    frame = _first_mp3_frame(file)
    return b"Xing" in frame or b"Info" in frame


def _first_mp3_frame(file: IO[bytes]) -> bytes:
    """Its first bytes, or none for another format."""
    tag = file.read(_ID3_BYTES)
    size = sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
    file.seek(_ID3_BYTES + size if tag.startswith(b"ID3") else 0)
    frame = file.read(_MP3_FRAME_HEAD_BYTES)
    file.seek(0)
    return frame if frame >= b"\xff\xe0" else b""


def _ends_within_ogg_page(file: IO[bytes], size: int) -> bool:
    """A page's head ends with its number of segments, whose sizes follow."""
    is_ogg = file.read(len(_OGG_PAGE)) == _OGG_PAGE
    file.seek(max(size - _LONGEST_OGG_PAGE, 0))
    tail = file.read(_LONGEST_OGG_PAGE * is_ogg)
    file.seek(0)
    if (at := tail.rfind(_OGG_PAGE)) < 0:
        return False
    start = at + _OGG_HEAD_BYTES
    segments = sum(tail[start - 1 : start])
    return len(tail) < start + segments + sum(tail[start : start + segments])


def _with_sizes(file: IO[bytes], size: int, name: str) -> io.RawIOBase | None:
    """A program that writes WAV to a pipe cannot know the size, and puts 0 or a huge one there. None for others."""
    head = file.read(_MAX_HEADER_BYTES)
    file.seek(0)
    if head[:4] != b"RIFF":
        return None
    if size < int.from_bytes(head[4:8], "little") < _LEAST_UNKNOWN_SIZE:
        raise cut_short(name)
    if (at := head.find(b"data\0\0\0\0", 12)) < 0:
        return None
    return _OtherHead(file, b"".join((head[:4], _TO_THE_END, head[8 : at + 4], _TO_THE_END)))


class _OtherHead(io.RawIOBase):
    """A file with its first bytes replaced."""

    def __init__(self, file: IO[bytes], head: bytes) -> None:
        self._file, self._head = file, head

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        start = self._file.tell()
        content = self._file.read(len(buffer))
        replaced = self._head[start : start + len(content)]
        buffer[: len(content)] = replaced + content[len(replaced) :]
        return len(content)


class _Longer(io.RawIOBase):
    """A file that claims more bytes than it has.

    Without a Xing header, libsndfile estimates an MP3 file's length from its size and its first frame, and stops there.
    """

    def __init__(self, file: IO[bytes], claimed: int, size: int) -> None:
        self._file, self._claimed, self._size = file, claimed, size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(self._claimed + offset) if whence == os.SEEK_END else self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        # The decoder looks for a tag before the claimed end.
        content = bytes(len(buffer)) if self._file.tell() > self._size else self._file.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)
