"""Choosing a device, among GPUs that are stood in for."""

import subprocess
from types import SimpleNamespace

import pytest
import torch

from netwright import NetwrightError
from netwright.cli.dropin.kaldi import Call
from netwright.engines.torch import devices
from netwright.engines.torch.devices import select_device

FULL = "CUDA error: out of memory\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1"
OLD = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def gpus(monkeypatch):
    """A list that has, for each GPU, the error of its kernels or None."""
    problems, ones = [], torch.ones

    def on_gpu(*size, device):
        if problems[device.index]:
            raise RuntimeError(problems[device.index])
        return ones(*size)

    monkeypatch.setattr(torch, "ones", on_gpu)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(problems))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(problems))
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=f"id{index}"))
    devices.gpu_problem.cache_clear()
    yield problems
    devices.gpu_problem.cache_clear()


def drop_ins_device(use_gpu):
    return Call("nnet-forward", {"use-gpu": use_gpu}, ()).device()


@pytest.mark.parametrize(
    ("name", "problems", "rank", "chosen"),
    [
        ("auto", [], 0, "cpu"),
        ("cpu", [None, None], 0, "cpu"),
        ("auto", [None, None], 3, "cuda:1"),
        ("cuda:0", [None, None], 1, "cuda:0"),
        ("auto", [FULL, None], 0, "cuda:1"),
    ],
)
def test_choosing_a_device(gpus, name, problems, rank, chosen):
    gpus += problems
    assert str(select_device(name, rank)) == chosen


@pytest.mark.parametrize(
    ("name", "problems", "cause"),
    [
        ("cuda", [], "finds none"),
        ("cuda:2", [None, None], "only 2"),
        ("cuda", [OLD], "no kernel image"),
        ("cuda:0", [FULL, None], "out of memory"),
    ],
)
def test_a_named_gpu_fails_with_the_cause(gpus, name, problems, cause):
    gpus += problems
    with pytest.raises(NetwrightError, match=cause):
        select_device(name)


def test_auto_goes_on_with_the_cpu_and_says_why(gpus):
    gpus.append(FULL)
    said = []
    assert select_device("auto", say=said.append).type == "cpu"
    assert [own.message for own in said] == [
        "running on the CPU, because cuda:0 cannot be used (CUDA error: out of memory)"
    ]


def test_a_gpu_with_an_unusable_driver_is_passed_over(gpus, monkeypatch):
    gpus.append(None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert select_device("auto").type == "cpu"


@pytest.mark.parametrize(("free", "expected"), [((900, 9000, 900), {1}), ((9000, 900, 9001), {0, 2}), ((), {0, 1, 2})])
def test_drop_ins_spread_over_the_emptiest_gpus(gpus, monkeypatch, free, expected):
    gpus += [None] * 3
    listing = "".join(f"GPU-id{index}, {megabytes}\n" for index, megabytes in enumerate(free))
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=listing))
    chosen = set()
    for process in range(3):
        monkeypatch.setattr(devices, "os", SimpleNamespace(getpid=lambda process=process: process))
        chosen.add(torch.device(drop_ins_device("yes")).index)
    assert chosen == expected


def test_a_drop_in_waits_for_a_full_gpu_if_asked(gpus, monkeypatch, capsys):
    gpus.append(FULL)
    assert drop_ins_device("optional") == "cpu" and "out of memory" in capsys.readouterr().err
    later = [FULL, FULL, None]
    monkeypatch.setattr(devices, "time", SimpleNamespace(sleep=lambda _: gpus.__setitem__(0, later.pop(0))))
    assert drop_ins_device("wait") == "cuda:0" and not later
    assert capsys.readouterr().err.count("waiting for a GPU") == 1


def test_a_drop_in_does_not_wait_in_vain(gpus):
    assert drop_ins_device("wait") == "cpu"
    gpus.append(OLD)
    with pytest.raises(NetwrightError, match="no kernel image"):
        drop_ins_device("wait")
