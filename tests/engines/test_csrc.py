"""The loader of the C extension, and what it says when the kernels cannot run."""

from types import SimpleNamespace

import pytest

from netwright import csrc


@pytest.mark.parametrize(
    ("built", "switch", "reason"),
    [
        (None, "", "not built"),
        (SimpleNamespace(runs_float_kernels=lambda: True), "1", "NETWRIGHT_NO_KERNELS"),
        (SimpleNamespace(runs_float_kernels=lambda: False), "", "AVX2"),
    ],
)
def test_says_why_the_kernels_are_missing(monkeypatch, built, switch, reason):
    monkeypatch.setattr(csrc, "_extension", built)
    monkeypatch.setenv("NETWRIGHT_NO_KERNELS", switch)
    assert reason in csrc.missing_kernels().message
    # The dictionary search needs no AVX2.
    assert (csrc.extension() is not None) == (reason == "AVX2")


def test_says_nothing_when_they_run(monkeypatch):
    monkeypatch.setattr(csrc, "_extension", SimpleNamespace(runs_float_kernels=lambda: True))
    monkeypatch.delenv("NETWRIGHT_NO_KERNELS", raising=False)
    assert csrc.missing_kernels() is None
