"""Choosing a device, and surviving its driver. A stand-in for PyOpenCL fails, so no driver is needed."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from netwright.cli.main import run
from netwright.diagnostics.findings import NetwrightError
from netwright.imaging import thresholding
from netwright.opencl import child, profile, thresholder
from netwright.opencl.devices import VARIABLE, Device, override_for
from netwright.opencl.profile import Profile, Rating, profile_devices
from netwright.opencl.session import sample_page
from netwright.opencl.thresholder import Thresholder

FIRST, SECOND = (Device(number, f"model {number}", "GPU", "driver 1", 256, 1 << 28) for number in (1, 2))
PIXELS = sample_page(40, 50)


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr(profile, "cache_path", lambda: tmp_path / "cache" / "scores.json")
    monkeypatch.setattr(profile, "_SIDES", (64,))


@pytest.fixture
def measured(monkeypatch):
    """Two devices, of which the second is very fast. Gives the list of those that were measured."""
    devices = []
    monkeypatch.setattr(profile, "_list_devices", lambda _: [FIRST, SECOND])
    monkeypatch.setattr(
        profile, "_measure_device", lambda device: devices.append(device) or seconds(1e-9 if device is SECOND else 9)
    )
    return devices


def seconds(value):
    return {"otsu": value, "sauvola": value}


@pytest.mark.parametrize(
    ("choice", "variable", "expected", "warnings"),
    [
        ("auto", "", SECOND, 0),
        ("off", "1", None, 0),
        ("1", "2", FIRST, 0),
        ("auto", " 1 ", FIRST, 0),
        ("auto", "3", None, 0),
        ("auto", "4", None, 1),
        ("auto", "0", SECOND, 1),
        ("auto", "off", SECOND, 1),
    ],
)
def test_the_option_beats_the_variable_which_beats_the_scores(
    measured, monkeypatch, choice, variable, expected, warnings
):
    monkeypatch.setenv(VARIABLE, variable)
    result = profile_devices()
    assert result.choice(override_for(choice, result.findings))[0] == expected
    assert len(result.findings) == warnings


def test_an_option_that_names_no_device_is_an_error():
    with pytest.raises(NetwrightError, match="--opencl 3 names no device: this machine has 2 OpenCL devices"):
        override_for("3", []).pick([FIRST, SECOND], [])


@pytest.mark.parametrize("rating", [Rating(FIRST, seconds(0.9)), Rating(FIRST, None, problem="error -54")])
def test_neither_a_near_tie_nor_a_failure_wins(rating):
    assert Profile(Rating(None, seconds(1.0)), [rating]).choice(None)[0] is None


def test_only_a_new_device_or_driver_is_measured(measured, monkeypatch):
    profile_devices()
    assert all(rating.is_cached for rating in profile_devices().opencl)
    updated = Device(**{**vars(FIRST), "driver": "driver 2"})
    monkeypatch.setattr(profile, "_list_devices", lambda _: [updated, SECOND])
    profile_devices()
    profile_devices(refresh=True)
    assert measured == [FIRST, SECOND, updated, updated, SECOND]


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:40], lambda _: "[1]", lambda _: "[" * 99_999, lambda text: text.replace(": 9", ": NaN")],
)
def test_a_damaged_cache_is_made_anew(measured, damage):
    profile_devices()
    profile.cache_path().write_text(damage(profile.cache_path().read_text()))
    assert not profile_devices().opencl[0].is_cached
    assert profile_devices().opencl[0].is_cached


def test_an_unwritable_cache_is_only_a_note(measured):
    profile.cache_path().parent.write_text("a file")
    assert [finding.severity for finding in profile_devices().findings] == ["note"]


def test_devices_explains_its_choice(measured, capsys):
    assert run(["devices", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [each["name"] for each in result["devices"] if "cuda" not in each["name"]] == ["cpu", "opencl:1", "opencl:2"]
    assert result["selected"] == "opencl:2"
    assert "opencl:2, because it takes 0.00 times as long as the CPU" in result["text"]
    assert run(["devices", "--opencl", "first"]) == 2


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import os; print('out of luck', flush=True); os.abort()", "crashed (aborted): out of luck"),
        ("raise ImportError('no libOpenCL')", "crashed (exit status 1): ImportError: no libOpenCL"),
        ("import time; time.sleep(99)", "no answer for 0.3 seconds"),
    ],
)
@pytest.mark.parametrize("choice", ["1", "auto"])
def test_a_driver_that_cannot_even_list_costs_one_warning(tmp_path, monkeypatch, source, cause, choice):
    (tmp_path / "pyopencl.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(thresholder, "WORTH_ASKING_SECONDS", 0)
    if "sleep" in source:
        monkeypatch.setattr(child, "PATIENCE_SECONDS", 0.3)
    with Thresholder(choice) as subject:
        for _ in range(2):
            np.testing.assert_array_equal(subject.otsu(PIXELS), thresholding.otsu(PIXELS))
    (finding,) = subject.findings
    assert cause in finding.message
    assert subject.device == "cpu"


def test_without_pyopencl_the_install_line_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    with Thresholder("1") as subject:
        np.testing.assert_array_equal(subject.otsu(PIXELS), thresholding.otsu(PIXELS))
    for (finding,) in (subject.findings, profile_devices().findings):
        assert "netwright[opencl]" in finding.advice


def test_a_short_job_loads_no_driver_and_no_torch():
    Image.fromarray(PIXELS).save("page.png")
    script = (
        "import subprocess, sys; from netwright.cli.main import run; subprocess.Popen = None; "
        "sys.exit(run(['ocr', 'binarize', 'page.png', 'out.png']) or bool({'pyopencl', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
