"""The options of Kaldi's `compute-fbank-feats`, from its config file or from a model's own settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import Pathish, failure
from netwright.formats.kaldi.options import parse_options, read_config

# Each of Kaldi's options, with its default and its name in the library.
OPTIONS = {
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
_DEFAULTS = {name: default for name, (default, _) in OPTIONS.items()} | _OTHER_OPTIONS
USUAL_FRAME_SECONDS = 0.01


@dataclass(frozen=True)
class FbankOptions:
    """`path` is where they came from. With `mixes`, a recording's channels are averaged unless one is chosen."""

    path: Path
    values: Mapping[str, Any]
    mixes: bool = False

    def __post_init__(self) -> None:
        self._require_possible()

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    @classmethod
    def read(cls, path: Pathish) -> "FbankOptions":
        return cls(Path(path), parse_options(read_config(Path(path)), _DEFAULTS))

    @classmethod
    def of_model(cls, path: Path, values: Mapping[str, Any]) -> "FbankOptions":
        return cls(path, _DEFAULTS | dict(values)).for_any_recording()

    def for_any_recording(self) -> "FbankOptions":
        """Of any rate and any channels. Without dither, so that the same recording gives the same features."""
        changes = {"allow-downsample": True, "allow-upsample": True, "dither": 0.0}
        return replace(self, values={**self.values, **changes}, mixes=True)

    @property
    def rate(self) -> float:
        return self["sample-frequency"]

    @property
    def window_samples(self) -> int:
        return int(self.rate * self["frame-length"] / 1000)

    @property
    def shift_samples(self) -> int:
        return int(self.rate * self["frame-shift"] / 1000)

    @property
    def width(self) -> int:
        return self["num-mel-bins"] + self["use-energy"]

    def config(self) -> bytes:
        """For `compute-fbank-feats --config`."""
        stated = {name: value for name, value in self.values.items() if value != _DEFAULTS[name]}
        stated = {"sample-frequency": self.rate, **stated}
        return "".join(f"--{name}={str(value).lower().removesuffix('.0')}\n" for name, value in stated.items()).encode()

    def _require_possible(self) -> None:
        """The library ends the process on any of these."""
        options, nyquist = self.values, self.rate / 2
        window, shift = (
            int(min(max(self.rate * options[name] / 1000, 0), 1 << 30)) for name in ("frame-length", "frame-shift")
        )
        high = options["high-freq"] if options["high-freq"] > 0 else nyquist + options["high-freq"]
        is_even = options["round-to-power-of-two"] or window % 2 == 0
        demands = {
            "window-type": (options["window-type"] in _WINDOWS, f"one of {', '.join(_WINDOWS)}"),
            "sample-frequency": (0 < self.rate <= 1e6, "the recordings' samples a second"),
            "frame-length": (2 <= window <= 1 << 16 and is_even, "2 to 65,536 samples' worth, an even number"),
            "frame-shift": (1 <= shift <= 1 << 16, "1 to 65,536 samples' worth"),
            "low-freq": (0 <= options["low-freq"] < min(high, nyquist), "0 or more, below --high-freq"),
            "high-freq": (high <= nyquist, "at most half of --sample-frequency"),
            "preemphasis-coefficient": (0 <= options["preemphasis-coefficient"] <= 1, "0 to 1"),
            "num-mel-bins": (3 <= options["num-mel-bins"] <= min(window // 2, 1024), "3 or more, up to half a frame"),
        }
        for name, (is_met, wanted) in demands.items():
            if not is_met:
                raise failure(self.path, None, f"--{name} is {options[name]}", f"Give {wanted}.")
