"""Filter banks from recordings, as `compute-fbank-feats` makes them."""

import io
import math
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import counted, failure, missing_extra
from netwright.formats.kaldi.options import parse_options, read_config
from netwright.formats.kaldi.source import MAX_OBJECT_BYTES
from netwright.formats.kaldi.tables import Line, opened_entry
from netwright.graph.model import Array

try:
    import kaldi_native_fbank
    import soundfile
except ImportError:
    raise missing_extra("speech", "reading recordings") from None

# Each of Kaldi's options, with its default and its name in the library.
_OPTIONS = {
    "sample-frequency": (16000.0, "frame_opts.samp_freq"),
    "frame-length": (25.0, "frame_opts.frame_length_ms"),
    "frame-shift": (10.0, "frame_opts.frame_shift_ms"),
    "dither": (1.0, "frame_opts.dither"),
    "preemphasis-coefficient": (0.97, "frame_opts.preemph_coeff"),
    "remove-dc-offset": (True, "frame_opts.remove_dc_offset"),
    "window-type": ("povey", "frame_opts.window_type"),
    "blackman-coeff": (0.42, "frame_opts.blackman_coeff"),
    "round-to-power-of-two": (True, "frame_opts.round_to_power_of_two"),
    "snip-edges": (True, "frame_opts.snip_edges"),
    "num-mel-bins": (23, "mel_opts.num_bins"),
    "low-freq": (20.0, "mel_opts.low_freq"),
    "high-freq": (0.0, "mel_opts.high_freq"),
    "vtln-low": (100.0, "mel_opts.vtln_low"),
    "vtln-high": (-500.0, "mel_opts.vtln_high"),
    "use-energy": (False, "use_energy"),
    "energy-floor": (0.0, "energy_floor"),
    "raw-energy": (True, "raw_energy"),
    "htk-compat": (False, "htk_compat"),
    "use-log-fbank": (True, "use_log_fbank"),
    "use-power": (True, "use_power"),
}
_OTHER_OPTIONS = {"channel": -1, "allow-downsample": False, "allow-upsample": False, "subtract-mean": False}
_WINDOWS = ("hamming", "hanning", "povey", "rectangular", "sine", "blackman")
_FULL_SCALE = 32768
_MAX_HEADER_BYTES, _TO_THE_END = 4096, b"\xff" * 4
_LEAST_UNKNOWN_SIZE = 0x7FFFF000
_SAMPLES_AT_ONCE = 1 << 16
_OVERSHOOT_SECONDS = 0.5  # as extract-segments allows


class FilterBank:
    def __init__(self, config: Path, pipes: bool) -> None:
        self._config, self._pipes = config, pipes
        defaults = {name: default for name, (default, _) in _OPTIONS.items()}
        self._settings = parse_options(read_config(config), defaults | _OTHER_OPTIONS)
        self._rate = self._settings["sample-frequency"]
        self._require_possible()
        self._options = kaldi_native_fbank.FbankOptions()
        for name, (_, place) in _OPTIONS.items():
            part, _, field = place.rpartition(".")
            setattr(getattr(self._options, part) if part else self._options, field, self._settings[name])

    def samples(self, recording: Line) -> Array:
        """(samples, channels)."""
        with opened_entry(recording, self._pipes) as source:
            data = source.peek(MAX_OBJECT_BYTES)
        # A program that writes to a pipe cannot know the size, and puts 0 or a huge one there.
        if data[:4] == b"RIFF" and len(data) < int.from_bytes(data[4:8], "little") < _LEAST_UNKNOWN_SIZE:
            raise recording.failure(f"{recording.rest} is cut short", "Copy the recording again.")
        if data[:4] == b"RIFF" and (at := data.find(b"data\0\0\0\0", 12, _MAX_HEADER_BYTES)) > 0:
            data = b"".join((data[:4], _TO_THE_END, data[8 : at + 4], _TO_THE_END, data[at + 8 :]))
        try:
            samples, rate = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as problem:
            raise recording.failure(f"{recording.rest}: {problem.error_string}", "Give a WAV or FLAC file.") from None
        if rate != self._rate:
            message = f"{recording.rest} has {rate} samples a second, but {self._config} is for {self._rate:g}"
            raise recording.failure(message, "Resample it to the rate that the model was trained on.")
        return samples * _FULL_SCALE

    def channel(self, samples: Array, line: Line, chosen: int | None = None) -> Array:
        channel, channels = self._settings["channel"] if chosen is None else chosen, samples.shape[1]
        if channel >= channels or (channel < 0 and channels > 1):
            advice = f"Choose one with --channel in {self._config}, or in a segment's fifth field, counting from 0."
            raise line.failure(f"the recording has {counted(channels, 'channel')}", advice)
        return samples[:, channel]

    def segment(self, samples: Array, line: Line) -> Array:
        """`line` is from `segments`: a recording, the start and end in seconds, and perhaps a channel."""
        seconds, fields, chosen = len(samples) / self._rate, line.rest.split(), None
        try:
            chosen = int(fields.pop()) if len(fields) == 4 else None
            start, end = map(float, fields[1:])
        except ValueError:
            start = end = math.nan
        end = seconds if end == -1 else end
        if not 0 <= start < end <= seconds + _OVERSHOOT_SECONDS:
            advice = "Write the utterance, its recording, and its start and end in seconds."
            raise line.failure(f"is not a stretch of a recording of {seconds:.2f} seconds", advice)
        return self.channel(samples[int(start * self._rate + 0.5) : int(end * self._rate + 0.5)], line, chosen)

    def features(self, samples: Array) -> Array:
        bank = kaldi_native_fbank.OnlineFbank(self._options)
        for start in range(0, len(samples), _SAMPLES_AT_ONCE):
            bank.accept_waveform(self._rate, samples[start : start + _SAMPLES_AT_ONCE].tolist())
        bank.input_finished()
        frames = [bank.get_frame(frame) for frame in range(bank.num_frames_ready)]
        if not frames:
            return np.zeros((0, 0), np.float32)
        features = np.array(frames, np.float32)
        return features - features.mean(axis=0) if self._settings["subtract-mean"] else features

    def _require_possible(self) -> None:
        """The library ends the process on any of these."""
        options, nyquist = self._settings, self._rate / 2
        window, shift = (int(self._rate * options[name] / 1000) for name in ("frame-length", "frame-shift"))
        high = options["high-freq"] if options["high-freq"] > 0 else nyquist + options["high-freq"]
        is_even = options["round-to-power-of-two"] or window % 2 == 0
        demands = {
            "window-type": (options["window-type"] in _WINDOWS, f"one of {', '.join(_WINDOWS)}"),
            "sample-frequency": (0 < self._rate <= 1e6, "the recordings' samples a second"),
            "frame-length": (2 <= window <= 1 << 16 and is_even, "2 to 65,536 samples' worth, an even number"),
            "frame-shift": (1 <= shift <= 1 << 16, "1 to 65,536 samples' worth"),
            "low-freq": (0 <= options["low-freq"] < min(high, nyquist), "0 or more, below --high-freq"),
            "high-freq": (high <= nyquist, "at most half of --sample-frequency"),
            "preemphasis-coefficient": (0 <= options["preemphasis-coefficient"] <= 1, "0 to 1"),
            "num-mel-bins": (3 <= options["num-mel-bins"] <= min(window // 2, 1024), "3 or more, up to half a frame"),
        }
        for name, (is_met, wanted) in demands.items():
            if not is_met:
                raise failure(self._config, None, f"--{name} is {options[name]}", f"Give {wanted}.")
