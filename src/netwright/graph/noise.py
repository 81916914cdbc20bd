"""The noise pattern that both engines use for `NoisePad` at inference."""

from functools import cache

import numpy as np

from netwright.graph.model import Array

# A prime, so that the pattern does not line up with pooling windows.
PERIOD = 61


@cache
def noise_pattern(shape: tuple[int, ...]) -> Array:
    # The legacy generator's stream is frozen across NumPy releases, which keeps results the same.
    return np.random.RandomState(0).uniform(-1, 1, shape).astype(np.float32)


def pattern_shape(rank: int, features: int) -> tuple[int, ...]:
    """One period along every axis between batch and features."""
    return (1, *[PERIOD] * (rank - 2), features)
