"""What a recipe does to features before its transform: CMVN and deltas, as `cmvn_opts` and `delta_opts` record them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import failure
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.options import parse_options, read_config
from netwright.graph.model import Array
from netwright.speech.fbank_options import FbankOptions

CMVN_OPTIONS, DELTA_OPTIONS, _ONLINE_OPTIONS = OPTION_FILES = "cmvn_opts", "delta_opts", "online_cmvn_opts"
# Kaldi's train.sh leaves these. It writes no cmvn_opts when it applies no CMVN, which is its default.
_TRACES_OF_A_RECIPE = ("feat_type", "train.scp_non_local")
Statistics = NDArray[np.float64]  # sums and the count, over sums of squares
_LEAST_VARIANCE = 1e-20
_MAX_DELTA = 10
Cmvn = Literal["none", "mean", "mean-variance"]
_KEEP_A_MEAN_OF_ZERO = ("Splice", "Copy", "LinearTransform")
# In standard deviations. Filter banks lie 2 or more from zero, and about 0.1 once each speaker's mean is removed.
_FAR_FROM_ZERO, _NEAR_ZERO = 1.0, 0.25


@dataclass(frozen=True)
class Preparation:
    """Where `means` is None, the model's files do not settle it. `online` is a file for online CMVN.

    `is_centred`: the transform was made for features with a mean of zero. Stored features may have that already.
    """

    means: bool | None = None
    variances: bool = False
    delta_order: int = 0
    delta_window: int = 2
    online: Path | None = None
    is_centred: bool = False

    @classmethod
    def recorded_in(cls, folder: Path | None) -> "Preparation":
        """An empty file means that the step is left out."""
        if folder is None:
            return cls()
        cmvn = _options(folder / CMVN_OPTIONS, {"norm-means": True, "norm-vars": False})
        deltas = _options(folder / DELTA_OPTIONS, {"delta-order": 2, "delta-window": 2})
        order, window = deltas.get("delta-order", 0), deltas.get("delta-window", 2)
        if not (0 <= order <= _MAX_DELTA and 1 <= window <= _MAX_DELTA):
            raise failure(folder / DELTA_OPTIONS, None, "has an impossible order or window", f"Give 1 to {_MAX_DELTA}.")
        is_recorded = any((folder / name).exists() for name in (CMVN_OPTIONS, *_TRACES_OF_A_RECIPE))
        means, online = cmvn.get("norm-means", False) if is_recorded else None, folder / _ONLINE_OPTIONS
        is_online = online.exists() and any(read_config(online, several_on_a_line=True))
        return cls(means, cmvn.get("norm-vars", False), order, window, online if is_online else None)

    def as_shown_by(self, transform: Network | None) -> "Preparation":
        """A transform holds the global mean of the features that it was made for, which shows whether they had CMVN."""
        if self.means is not None or transform is None:
            return self
        if str(transform.path).lower().endswith(".mvn"):  # FunASR normalises by this file alone
            return replace(self, means=False)
        kinds = [component.kind for component in transform.components]
        if kinds[-2:] != ["AddShift", "Rescale"] or not set(kinds[:-2]).issubset(_KEEP_A_MEAN_OF_ZERO):
            return self
        shift, scale = (component.tensors["vector"] for component in transform.components[-2:])
        if (distance := np.abs(shift * scale).max()) > _FAR_FROM_ZERO:
            return replace(self, means=False)
        # Where it hardly scales either, the variances may have been normalised too.
        return replace(self, is_centred=bool(distance < _NEAR_ZERO and np.abs(scale - 1).max() > _NEAR_ZERO))

    def with_cmvn(self, cmvn: Cmvn | None) -> "Preparation":
        """The user's word against the files'."""
        if cmvn is None:
            return self
        if cmvn not in get_args(Cmvn):
            raise failure(None, None, f"--cmvn is {cmvn}", "Give none, mean or mean-variance.")
        return replace(self, means=cmvn != "none", variances=cmvn == "mean-variance", online=None)

    def can_stream(self, fbank: FbankOptions) -> bool:
        """Whether each frame's features follow from its own samples."""
        return self.means is False and not (self.delta_order or fbank["subtract-mean"])

    def files(self) -> dict[str, bytes]:
        cmvn = f"--norm-means=true --norm-vars={str(self.variances).lower()}\n" if self.means else ""
        deltas = f"--delta-order={self.delta_order} --delta-window={self.delta_window}\n" if self.delta_order else ""
        return {CMVN_OPTIONS: cmvn.encode(), DELTA_OPTIONS: deltas.encode()}

    def apply(self, features: Array, statistics: Statistics | None) -> Array:
        if statistics is not None:
            mean, variance = moments(statistics)
            features = features - mean.astype(np.float32)
            if self.variances:
                features /= np.sqrt(variance).astype(np.float32)
        return self._with_deltas(features) if self.delta_order else features

    def _with_deltas(self, features: Array) -> Array:
        steps = np.arange(-self.delta_window, self.delta_window + 1)
        taps, parts, frames = np.ones(1), [features], np.arange(len(features))
        for _ in range(self.delta_order):
            taps = np.convolve(taps, steps / (steps @ steps))
            shifted = (features.take(frames + at - len(taps) // 2, axis=0, mode="clip") for at in range(len(taps)))
            parts.append(sum(np.float32(tap) * neighbours for tap, neighbours in zip(taps, shifted, strict=True)))  # type: ignore[arg-type]
        return np.hstack(parts)


def statistics_of(features: Array) -> Statistics:
    wide = features.astype(np.float64)
    return np.array([[*wide.sum(axis=0), len(wide)], [*np.square(wide).sum(axis=0), 0]])


def moments(statistics: Statistics) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    mean, square = statistics[:, :-1] / statistics[0, -1]
    return mean, np.maximum(square - mean**2, _LEAST_VARIANCE)


def _options(path: Path, defaults: dict[str, Any]) -> dict[str, Any]:
    written = list(read_config(path, several_on_a_line=True)) if path.exists() else []
    return parse_options(written, defaults) if written else {}
