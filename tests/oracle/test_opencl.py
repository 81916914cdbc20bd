"""The kernels on PoCL and Oclgrind, sound and otherwise."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from netwright.cli.main import run
from netwright.imaging import thresholding
from netwright.imaging.decoding import read_image
from netwright.opencl import profile, session, thresholder
from netwright.opencl.session import sample_page
from netwright.opencl.thresholder import Thresholder

KERNELS = {"count_levels", "add_counts", "select_levels", "sum_columns", "judge_windows"}
LAUNCHES_OF_THE_CHECK = 7


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("driver") / "awkward.so"
    source = Path(__file__).with_name("awkward_driver.c")
    subprocess.run(["cc", "-std=gnu11", "-shared", "-fPIC", source, "-o", built], check=True)
    return built


@pytest.fixture
def driver(library, tmp_path, monkeypatch):
    """Sets the driver's behaviour, and gives a function that lists its launches as (kernel, group size, status)."""
    log = tmp_path / "launches"
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TESSERACT_OPENCL_DEVICE", raising=False)
    monkeypatch.setattr(profile, "cache_path", lambda: tmp_path / "scores.json")
    monkeypatch.setattr(profile, "_SIDES", (64,))

    def behave(mode="sound", limit=128, after=0):
        log.write_text("")
        settings = {"AWKWARD_DRIVER": mode, "AWKWARD_LOG": log, "AWKWARD_AFTER": after, "LD_PRELOAD": library}
        for name, value in {**settings, "POCL_MAX_WORK_GROUP_SIZE": limit}.items():
            monkeypatch.setenv(name, str(value))
        return lambda: [(name, int(size), int(status)) for name, size, status in map(str.split, log.open())]

    return behave


def assert_as_on_the_cpu(subject, pixels, radius=7):
    grey = pixels[..., 0] if pixels.ndim == 3 else pixels
    np.testing.assert_array_equal(subject.otsu(pixels), thresholding.otsu(pixels))
    np.testing.assert_array_equal(subject.sauvola(grey, radius), thresholding.sauvola(grey, radius))


@pytest.mark.parametrize(
    ("mode", "limit", "sizes"),
    [("sound", 128, {128}), ("sound", 48, {48}), ("sound", 1, {1}), ("mac", 1024, {128, 1})],
)
def test_binarize_gives_the_same_file_on_restricted_devices(driver, shared_data, capsys, mode, limit, sizes):
    Image.open(shared_data / "pages" / "typed-dark.jpg").crop((300, 900, 701, 1203)).save("page.png")
    launches = driver(mode, limit)
    for method in ("otsu", "sauvola"):
        for choice, device in (("off", "cpu"), ("1", "opencl:1")):
            assert (
                run(["ocr", "binarize", "page.png", f"{choice}.png", "--method", method, "--opencl", choice, "--json"])
                == 0
            )
            result = json.loads(capsys.readouterr().out)
            assert (result["device"], result["findings"]) == (device, [])
        assert 0 < read_image(Path("1.png")).mean() < 255
        assert Path("1.png").read_bytes() == Path("off.png").read_bytes()
    names, used_sizes, statuses = map(set, zip(*launches(), strict=True))
    assert (names, used_sizes, statuses) == (KERNELS, sizes, {0})
    assert len(launches()) == 2 * LAUNCHES_OF_THE_CHECK + len(KERNELS)


def test_odd_shapes_extremes_and_bands(driver, monkeypatch):
    driver()
    monkeypatch.setattr(session, "_MOST_BAND_PIXELS", 30_000)
    with Thresholder("1") as subject:
        for shape in [(0, 0), (5, 0), (1, 1), (1, 300), (300, 1), (129, 257), (400, 200)]:
            assert_as_on_the_cpu(subject, sample_page(*shape))
        assert_as_on_the_cpu(subject, 255 - sample_page(150, 300)[..., 1], thresholding.MAX_RADIUS)
        assert_as_on_the_cpu(subject, np.full((20, 30), 255, np.uint8), thresholding.MAX_RADIUS)
        assert (subject.device, subject.findings) == ("opencl:1", [])


def test_a_misreported_limit_is_found_by_halving_and_remembered(driver):
    launches = driver("misreports", limit=1024)
    with Thresholder("1") as subject:
        assert_as_on_the_cpu(subject, sample_page(50, 60))
        assert (subject.device, subject.findings) == ("opencl:1", [])
    sizes = [size for name, size, _ in launches() if name == "count_levels"]
    assert sizes == sorted(sizes, reverse=True)
    assert set(sizes) == {256, 128, 64, 32, 16, 8, 4, 2, 1}
    assert {status for *_, status in launches()} == {0, -54, -55, -5}


@pytest.mark.parametrize(
    ("mode", "after", "cause"),
    [
        ("aborts", 0, "crashed (aborted)"),
        ("aborts", LAUNCHES_OF_THE_CHECK + 2, "crashed (aborted)"),
        ("hangs", LAUNCHES_OF_THE_CHECK, "no answer for 0.5 seconds"),
        ("refuses", LAUNCHES_OF_THE_CHECK, "in groups of 1 gave error -54 (INVALID_WORK_GROUP_SIZE)"),
        ("little-memory", 0, "needs 1,024 bytes of local memory"),
        ("count_levels", LAUNCHES_OF_THE_CHECK, "do not add up"),
        ("select_levels", LAUNCHES_OF_THE_CHECK, "unwritten"),
        ("sum_columns", LAUNCHES_OF_THE_CHECK, "unwritten"),
    ],
)
def test_a_bad_driver_costs_one_warning(driver, mode, after, cause):
    driver(mode, after=after)
    with Thresholder("1") as subject:
        if mode == "hangs":
            subject._child._patience = 0.5
        for _ in range(2):
            assert_as_on_the_cpu(subject, sample_page(50, 60))
    (finding,) = subject.findings
    assert (subject.device, finding.severity) == ("cpu", "warning")
    assert cause in finding.message


def test_wrong_pixels_get_no_score(driver, monkeypatch):
    driver()
    monkeypatch.setattr(session, "_unpacked", lambda packed, like: np.zeros((len(packed), like.shape[1]), bool))
    result = profile.profile_devices()
    assert result.opencl[0].seconds is None
    assert "differ from the CPU's" in result.findings[0].message
    assert result.choice(None) == (None, "no OpenCL device works")


def test_scores_are_cached_and_a_faster_device_is_used_for_long_jobs(driver, monkeypatch):
    launches = driver()
    first = profile.profile_devices()
    assert first.opencl[0].score > 0
    assert not first.opencl[0].is_cached
    scores = json.loads(profile.cache_path().read_text())
    (key,) = (key for key in scores if first.opencl[0].device.driver in key)
    scores[key] = {"otsu": 1e-4, "sauvola": 1e-9}
    scores[profile._key(None)] = {"otsu": 1e-4, "sauvola": 1e-2}
    profile.cache_path().write_text(json.dumps(scores))

    launches = driver()
    grey = sample_page(100, 100)[..., 0]
    monkeypatch.setattr(thresholder, "WORTH_ASKING_SECONDS", 2e-4)
    with Thresholder() as subject:
        devices = [(subject.sauvola(grey, 5), subject.device)[1] for _ in range(2)]
        subject.otsu(grey)
    assert [*devices, subject.device] == ["cpu", "opencl:1", "cpu"]
    assert len(launches()) == LAUNCHES_OF_THE_CHECK + 2


def test_without_a_driver_the_cpu_works(driver, tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    with Thresholder("1") as subject:
        assert_as_on_the_cpu(subject, sample_page(20, 20))
    assert "has 0 OpenCL devices" in subject.findings[0].message


@pytest.mark.parametrize("limits", [("--max-wgsize", "48"), ("--max-wgsize", "1", "--local-mem-size", "1024")])
def test_oclgrind_finds_no_race_or_stray_access(tmp_path, limits):
    Image.fromarray(sample_page(19, 23)).save(tmp_path / "page.png")
    checks = ["--data-races", "--uniform-writes", "--uninitialized", "--log", "races.log", "--inst-counts"]
    command = ["ocr", "binarize", "page.png", "out.png", "--method", "sauvola", "--opencl", "1", "--json"]
    done = subprocess.run(
        ["oclgrind", *checks, *limits, sys.executable, "-m", "netwright", *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(done.stdout)["device"] == "opencl:1"
    assert all(f"'{kernel}'" in done.stderr for kernel in KERNELS)
    assert (tmp_path / "races.log").read_text() == ""
