"""Recordings of any length, rate and number of channels, a block at a time. Samples run from -1 to 1."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.diagnostics.findings import NetwrightError, Pathish, failure, missing_extra
from netwright.files.reading import unreadable
from netwright.formats.kaldi.channels import file_of, is_command, is_file
from netwright.formats.kaldi.source import MAX_OBJECT_BYTES
from netwright.formats.kaldi.tables import Line, opened_entry
from netwright.graph.model import Array

try:
    import soundfile
    import soxr
except ImportError:
    raise missing_extra("speech", "reading recordings") from None

LOWEST_RATE, HIGHEST_RATE = 1000, 1_000_000
_BLOCK_SECONDS, _LIVE_BLOCK_SECONDS = 10.0, 0.1
_MOST_VALUES_IN_A_BLOCK = 1 << 21
_MAX_HEADER_BYTES, _TO_THE_END = 4096, b"\xff" * 4
_LEAST_UNKNOWN_SIZE = 0x7FFFF000
_LOUDEST = 1e6  # times full scale; the filter banks would overflow not far above it
_FORMS = "Give a WAV, FLAC, Ogg or MP3 file."


@dataclass(frozen=True)
class Recording:
    """One that `is_live` comes through a pipe, and so in short blocks."""

    name: str
    sound: Any
    is_live: bool = False

    @property
    def rate(self) -> int:
        return self.sound.samplerate

    def blocks(self, seconds: float | None = None) -> Iterator[Array]:
        """Each is (samples, channels)."""
        seconds = seconds or (_LIVE_BLOCK_SECONDS if self.is_live else _BLOCK_SECONDS)
        size, done = max(min(round(seconds * self.rate), _MOST_VALUES_IN_A_BLOCK // self.sound.channels), 1), 0
        while True:
            position = f"second {done / self.rate:.0f}"
            try:
                block = self.sound.read(size, dtype="float32", always_2d=True)
            except soundfile.LibsndfileError as problem:
                raise failure(self.name, position, problem.error_string, "Copy the recording again.") from None
            if not len(block):
                return
            if not np.abs(block).max() < _LOUDEST:
                raise failure(
                    self.name, position, "has a sample that is not finite, or huge", "Make the recording again."
                )
            done += len(block)
            yield block


@contextmanager
def opened(name: Pathish) -> Iterator[Recording]:
    """A file, a named pipe, or `-` for standard input."""
    shown = "standard input" if name == "-" else os.fspath(name)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open(0 if name == "-" else name, "rb", 0, closefd=name != "-"))
            status = os.fstat(file.fileno())
            is_live = not stat.S_ISREG(status.st_mode)
            patched = None if is_live else _with_sizes(file, status.st_size, shown)
        except OSError as problem:
            raise unreadable(Path(name), problem) from None
        yield Recording(shown, stack.enter_context(_sound(patched or os.dup(file.fileno()), shown)), is_live)


@contextmanager
def listed(line: Line, pipes: bool) -> Iterator[Recording]:
    """What a line of wav.scp names. Only a plain file is not read at once."""
    with opened_entry(line, pipes) as source:
        is_plain = not is_command(line.rest) and is_file(line.rest) and file_of(line.rest)[1] == 0
        if is_plain and not line.rest.lower().endswith(".gz"):
            with opened(Path(line.rest)) as recording:
                yield recording
            return
        file = io.BytesIO(content := source.peek(MAX_OBJECT_BYTES))
        with _sound(_with_sizes(file, len(content), line.rest) or file, line.rest) as sound:
            yield Recording(line.rest, sound)


def given_samples(samples: ArrayLike) -> Array:
    """A caller's (samples,) or (samples, channels), as floats or as integers of their type's full scale."""
    values = np.asarray(samples)
    if values.ndim not in (1, 2) or not (values.dtype.kind == "f" or values.dtype in (np.int16, np.int32)):
        message = f"an array of {values.dtype} of the shape {values.shape} is not audio"
        raise failure(None, None, message, "Give (samples,) or (samples, channels): floats, int16 or int32.")
    if values.ndim == 2 and values.shape[1] > max(len(values), 64):
        raise failure(None, None, f"the audio has {values.shape[1]:,} channels", "Give (samples, channels).")
    scale = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max + 1
    if not np.abs(values.astype(np.float64)).max(initial=0) < _LOUDEST * scale:
        raise failure(None, None, "the audio has a sample that is not finite, or huge", "Give samples from -1 to 1.")
    return (values[:, None] if values.ndim == 1 else values).astype(np.float32) / np.float32(scale)


class Resampler:
    """For one recording, whose result does not depend on how it is cut into blocks."""

    def __init__(self, rate: float, wanted: float, channels: int = 1) -> None:
        if not LOWEST_RATE <= rate <= HIGHEST_RATE:
            raise _impossible_rate(None, rate)
        self._stream = None if rate == wanted else soxr.ResampleStream(rate, wanted, channels)

    def push(self, samples: Array, is_last: bool = False) -> Array:
        return self._stream.resample_chunk(np.ascontiguousarray(samples), is_last) if self._stream else samples

    def finish(self) -> Array:
        return self.push(np.zeros(0, np.float32), is_last=True)


def _impossible_rate(name: str | None, rate: float) -> NetwrightError:
    advice = f"Give audio of {LOWEST_RATE:,} to {HIGHEST_RATE:,} samples a second."
    return failure(name, None, f"the rate is {rate:g} samples a second", advice)


@contextmanager
def _sound(file: IO[bytes] | io.RawIOBase | int, name: str) -> Iterator[Any]:
    try:
        sound = soundfile.SoundFile(file)
    except soundfile.LibsndfileError as problem:
        raise failure(name, None, f"is not a recording: {problem.error_string.rstrip('.')}", _FORMS) from None
    with sound:
        if not LOWEST_RATE <= sound.samplerate <= HIGHEST_RATE:
            raise _impossible_rate(name, sound.samplerate)
        yield sound


def _with_sizes(file: IO[bytes], size: int, name: str) -> io.RawIOBase | None:
    """A program that writes WAV to a pipe cannot know the size, and puts 0 or a huge one there. None for others."""
    head = file.read(_MAX_HEADER_BYTES)
    file.seek(0)
    if head[:4] != b"RIFF":
        return None
    if size < int.from_bytes(head[4:8], "little") < _LEAST_UNKNOWN_SIZE:
        raise failure(name, None, "is cut short", "Copy the recording again.")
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
