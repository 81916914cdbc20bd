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
from netwright.speech.recording_lengths import cut_short, in_full, is_mp3_with_length

try:
    import soundfile
    import soxr
except ImportError:
    raise missing_extra("speech", "reading recordings") from None

LOWEST_RATE, HIGHEST_RATE = 1000, 1_000_000
_BLOCK_SECONDS, _LIVE_BLOCK_SECONDS = 10.0, 0.1
_MOST_VALUES_IN_A_BLOCK = 1 << 21
_LOUDEST = 100  # times full scale. Floats above it are integers that were never scaled, and give wrong results
_SCALE = "Give finite samples from -1 to 1. Divide floats in the range of 16-bit integers by 32768."
_MP3_PADDING_SECONDS = 0.2
_FORMS = "Give a WAV, FLAC, Ogg or MP3 file."


class _Forwards(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after each block if it can, and an MP3 decoder then lacks bits of the frames before."""

    def seekable(self) -> bool:
        return False


@dataclass(frozen=True)
class Recording:
    """One that `is_live` comes through a pipe, and so in short blocks. `promised` samples are in its header."""

    name: str
    sound: Any
    is_live: bool = False
    promised: int = 0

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
                if done < self.promised - _MP3_PADDING_SECONDS * self.rate:
                    raise cut_short(self.name)
                return
            if not np.abs(block).max() < _LOUDEST:
                position = f"second {(done + np.argmin(np.abs(block).max(axis=1) < _LOUDEST)) / self.rate:.2f}"
                raise failure(self.name, position, "has a sample that is not finite, or far too loud", _SCALE)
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
            states_length = not is_live and is_mp3_with_length(file)
            patched = None if is_live else in_full(file, status.st_size, shown)
        except OSError as problem:
            raise unreadable(Path(name), problem) from None
        sound = stack.enter_context(_sound(patched or os.dup(file.fileno()), shown, is_live))
        yield Recording(shown, sound, is_live, sound.frames if states_length else 0)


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
        with _sound(in_full(file, len(content), line.rest) or file, line.rest) as sound:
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
        raise failure(None, None, "the audio has a sample that is not finite, or far too loud", _SCALE)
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
def _sound(file: IO[bytes] | io.RawIOBase | int, name: str, is_live: bool = False) -> Iterator[Any]:
    try:
        sound = _Forwards(file)
    except soundfile.LibsndfileError as problem:
        advice = "Through a pipe, give WAV. Name a file of another format." if is_live else _FORMS
        raise failure(name, None, f"is not a recording: {problem.error_string.rstrip('.')}", advice) from None
    with sound:
        if not LOWEST_RATE <= sound.samplerate <= HIGHEST_RATE:
            raise _impossible_rate(name, sound.samplerate)
        yield sound
