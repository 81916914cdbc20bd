"""Filter banks from recordings, as `compute-fbank-feats` makes them."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import Pathish, counted, failure, missing_extra
from netwright.formats.kaldi.tables import Line, lines
from netwright.graph.model import Array
from netwright.speech import recordings
from netwright.speech.fbank_options import OPTIONS, FbankOptions
from netwright.speech.recordings import Recording, Resampler

try:
    import kaldi_native_fbank
except ImportError:
    raise missing_extra("speech", "reading recordings") from None

_FULL_SCALE = 32768
_SAMPLES_AT_ONCE = 1 << 16
_OVERSHOOT_SECONDS = 0.5  # as extract-segments allows
_NARROW_BAND, _WIDE_BAND = {"sample-frequency": 8000.0, "num-mel-bins": 40}, {"num-mel-bins": 80}
_WIDE_RATE, _RECORDINGS_SAMPLED = 16_000, 20


class FbankStream:
    """For one recording of one channel, at the options' own rate. It forgets each frame that it has given."""

    def __init__(self, options: FbankOptions) -> None:
        native = kaldi_native_fbank.FbankOptions()
        for name, (_, place) in OPTIONS.items():
            part, _, field = place.rpartition(".")
            setattr(getattr(native, part) if part else native, field, options[name])
        self._options, self._bank, self._given = options, kaldi_native_fbank.OnlineFbank(native), 0

    def push(self, samples: Array) -> Array:
        for start in range(0, len(samples), _SAMPLES_AT_ONCE):
            scaled = samples[start : start + _SAMPLES_AT_ONCE] * _FULL_SCALE
            self._bank.accept_waveform(self._options.rate, scaled.tolist())
        return self._ready()

    def finish(self) -> Array:
        self._bank.input_finished()
        return self._ready()

    def _ready(self) -> Array:
        frames = [self._bank.get_frame(frame) for frame in range(self._given, self._bank.num_frames_ready)]
        features = np.array(frames, np.float32).reshape(len(frames), self._options.width)
        self._bank.pop(len(frames))
        self._given += len(frames)
        return features


class FeatureStream:
    """The same from (samples, channels) at any `rate` that the options allow. `name` is for messages."""

    def __init__(self, options: FbankOptions, rate: float, name: str | None = None) -> None:
        require_rate(options, rate, name)
        self._options, self._name = options, name
        self._resampler, self._bank = Resampler(rate, options.rate), FbankStream(options)

    def push(self, samples: Array) -> Array:
        return self._bank.push(self._resampler.push(one_channel(samples, self._options, self._name)))

    def finish(self) -> Array:
        return np.concatenate([self._bank.push(self._resampler.finish()), self._bank.finish()])


def usual_options(listing: Path, pipes: bool) -> FbankOptions:
    """For a new model of these recordings: the telephone's band, if one of the first has no more than that."""
    rates = []
    for line in islice(lines(listing), _RECORDINGS_SAMPLED):
        with recordings.listed(line, pipes) as recording:
            rates.append(recording.rate)
    return FbankOptions.of_model(listing, _NARROW_BAND if min(rates, default=0) < _WIDE_RATE else _WIDE_BAND)


def require_rate(options: FbankOptions, rate: float, name: str | None) -> None:
    option = "allow-downsample" if rate > options.rate else "allow-upsample"
    if rate != options.rate and not options[option]:
        message = f"has {rate} samples a second, but {options.path} is for {options.rate:g}"
        raise failure(name, None, message, f"Resample it to the model's rate, or add --{option}=true there.")


def one_channel(samples: Array, options: FbankOptions, name: str | None, chosen: int | None = None) -> Array:
    channel, channels = options["channel"] if chosen is None else chosen, samples.shape[1]
    if channel < 0 and options.mixes:
        return samples.mean(axis=1)
    if channel >= channels or (channel < 0 and channels > 1):
        advice = f"Choose one with --channel in {options.path}, or in a segment's fifth field, counting from 0."
        raise failure(name, None, f"the recording has {counted(channels, 'channel')}", advice)
    return samples[:, channel]


def features_in_blocks(name: Pathish, options: FbankOptions, seconds: float | None = None) -> Iterator[Array]:
    with recordings.opened(name) as recording:
        yield from _in_blocks(recording, options, seconds)


def _in_blocks(recording: Recording, options: FbankOptions, seconds: float | None = None) -> Iterator[Array]:
    stream = FeatureStream(options, recording.rate, recording.name)
    yield from map(stream.push, recording.blocks(seconds))
    yield stream.finish()


def whole_features(blocks: Iterable[Array], options: FbankOptions) -> Array:
    features = np.concatenate(list(blocks))
    if not len(features):
        return np.zeros((0, 0), np.float32)
    return features - features.mean(axis=0) if options["subtract-mean"] else features


class FilterBank:
    """For the lines of a data folder's wav.scp and segments."""

    def __init__(self, options: FbankOptions, pipes: bool) -> None:
        self._options, self._pipes = options, pipes

    def of_recording(self, line: Line) -> Array:
        with recordings.listed(line, self._pipes) as recording:
            return whole_features(_in_blocks(recording, self._options), self._options)

    def samples(self, line: Line) -> Array:
        """(samples, channels), at the options' rate."""
        with recordings.listed(line, self._pipes) as recording:
            require_rate(self._options, recording.rate, recording.name)
            channels = recording.sound.channels
            resampler = Resampler(recording.rate, self._options.rate, channels)
            blocks = [resampler.push(block) for block in recording.blocks()]
            return np.concatenate([*blocks, resampler.push(np.zeros((0, channels), np.float32), is_last=True)])

    def of_segment(self, samples: Array, line: Line) -> Array:
        """`line` is from `segments`: a recording, the start and end in seconds, and perhaps a channel."""
        rate = self._options.rate
        seconds, fields, chosen = len(samples) / rate, line.rest.split(), None
        try:
            chosen = int(fields.pop()) if len(fields) == 4 else None
            start, end = map(float, fields[1:])
        except ValueError:
            start = end = math.nan
        end = seconds if end == -1 else end
        if not 0 <= start < end <= seconds + _OVERSHOOT_SECONDS:
            advice = "Write the utterance, its recording, and its start and end in seconds."
            raise line.failure(f"is not a stretch of a recording of {seconds:.2f} seconds", advice)
        stretch = samples[int(start * rate + 0.5) : int(end * rate + 0.5)]
        stream, place = FbankStream(self._options), f"{line.path}, line {line.number}"
        features = stream.push(one_channel(stretch, self._options, place, chosen))
        return whole_features([features, stream.finish()], self._options)
