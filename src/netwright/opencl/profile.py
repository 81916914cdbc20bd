"""How fast each device thresholds, measured once and kept in the user's cache folder."""

import json
import math
import platform
import time
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Literal

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, note, warning
from netwright.files.atomic import write_bytes
from netwright.files.outputs import cache_folder
from netwright.files.parallel import available_cores
from netwright.files.reading import read_text
from netwright.imaging import thresholding
from netwright.imaging.decoding import Pixels
from netwright.imaging.thresholding import Ink
from netwright.opencl.child import Child, has_pyopencl
from netwright.opencl.devices import Device, Override
from netwright.opencl.messages import DeviceFailure
from netwright.opencl.session import Session, sample_page

Method = Literal["otsu", "sauvola"]
Seconds = dict[Method, float]
"""For a million grey pixels, with the way to the device and back."""

METHODS: tuple[Method, ...] = ("otsu", "sauvola")
INSTALL = 'Run: pip install "netwright[opencl]"'

_SIDES = (64, 256, 1024, 2048)  # a slow device is spared the larger ones
_ENOUGH_SECONDS = 0.1
_REPEATS = 3
_CLEAR_LEAD = 0.8  # a narrower one may be noise, and is not worth a driver's risks
_MAX_CACHE_BYTES = 1 << 20


@dataclass(frozen=True)
class Rating:
    """No `device` means the CPU. A device that failed has a `problem`, and no `seconds`."""

    device: Device | None
    seconds: Seconds | None
    is_cached: bool = False
    problem: str | None = None

    @property
    def score(self) -> float:
        return sum(self.seconds.values()) if self.seconds else math.inf

    def beats(self, other: "Rating", method: Method) -> bool:
        return bool(self.seconds and other.seconds and self.seconds[method] < _CLEAR_LEAD * other.seconds[method])


@dataclass
class Profile:
    cpu: Rating
    opencl: list[Rating] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def best(self) -> Rating:
        fastest = min(self.opencl, key=lambda rating: rating.score, default=self.cpu)
        return fastest if fastest.score < _CLEAR_LEAD * self.cpu.score else self.cpu

    def choice(self, override: Override | None) -> tuple[Device | None, str]:
        """The device, or None for the CPU, and the reason."""
        if override:
            device = override.pick([rating.device for rating in self.opencl if rating.device], self.findings)
            if device and self.opencl[device.number - 1].problem:
                return None, f"the device that {override} names has failed"
            return device, f"of {override}"
        scores = [rating.score for rating in self.opencl if rating.seconds]
        if not scores:
            return None, "no OpenCL device works" if self.opencl else "there is no OpenCL device"
        share = f"takes {min(scores) / self.cpu.score:.2f} times as long as the CPU"
        if self.best.device:
            return self.best.device, f"it {share}; a job too short to pay for starting it stays on the CPU"
        return None, f"no OpenCL device is clearly faster: the best {share}"


def profile_devices(refresh: bool = False) -> Profile:
    """Only what has no score yet is measured. A failure is not kept, since its cause may be mended."""
    path = cache_path()
    known = _read_cache(path)
    before = dict(known)

    def rated(device: Device | None) -> Rating:
        key = _key(device)
        if key in before and not refresh:
            return Rating(device, before[key], is_cached=True)
        try:
            known[key] = _measure_device(device) if device else _measure(None)
        except DeviceFailure as problem:
            known.pop(key, None)
            return Rating(device, None, problem=str(problem))
        return Rating(device, known[key])

    profile = Profile(rated(None))
    profile.opencl = [rated(device) for device in _list_devices(profile.findings)]
    profile.findings += [failed(rating.device, rating.problem) for rating in profile.opencl if rating.problem]
    if known != before:
        try:
            write_bytes(path, json.dumps(known, indent=1).encode())
        except NetwrightError as problem:
            advice = "The devices will be measured again next time."
            profile.findings += [note(fault.path, None, fault.message, advice) for fault in problem.findings]
    return profile


def failed(device: Device | None, problem: object) -> Finding:
    advice = "The CPU gives the same pixels. Update the driver, or avoid it with --opencl off."
    return warning(None, None, f"{device or 'OpenCL'} is not used: {problem}", advice)


def cache_path() -> Path:
    return cache_folder() / "opencl-scores.json"


def _list_devices(findings: list[Finding]) -> list[Device]:
    if not has_pyopencl():
        findings.append(note(None, None, "PyOpenCL is not installed, so no OpenCL device can be listed", INSTALL))
        return []
    try:
        with closing(Child()) as child:
            return child.devices()
    except DeviceFailure as problem:
        findings.append(failed(None, problem))
        return []


def _measure_device(device: Device) -> Seconds:
    with closing(Child()) as child:
        child.devices()
        return _measure(Session(child, device))


def _measure(session: Session | None) -> Seconds:
    return {method: _measure_method(method, session) for method in METHODS}


def _measure_method(method: Method, session: Session | None) -> float:
    def on(place: object, grey: Pixels) -> Callable[[], Ink]:
        arguments = (thresholding.sauvola_radius(grey.shape, 300),) if method == "sauvola" else ()
        return lambda: getattr(place, method)(grey, *arguments)

    for side in _SIDES:
        grey = np.ascontiguousarray(sample_page(side, side)[..., 0])
        work = on(session or thresholding, grey)
        warm_up = work()
        if session:
            session.require_same(warm_up, on(thresholding, grey)())
        seconds = _timed(work)
        if seconds > _ENOUGH_SECONDS and (seconds := min(seconds, _timed(work))) > _ENOUGH_SECONDS:
            break
    else:
        seconds = min(seconds, *(_timed(work) for _ in range(_REPEATS - 1)))
    return seconds * 1e6 / grey.size


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _key(device: Device | None) -> str:
    """Machines may share a home folder, and other kernels have other speeds."""
    kernels = zlib.crc32(files(__package__).joinpath("kernels.cl").read_bytes())
    what = f"{device.model}, {device.driver}, groups of {device.group_limit}" if device else "CPU"
    return f"{what}; {platform.node()}, {available_cores()} cores; kernels {kernels:08x}"


def _read_cache(path: Path) -> dict[str, Seconds]:
    """A damaged cache is as good as none."""
    with suppress(NetwrightError, ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError):
        entries = json.loads(read_text(path, _MAX_CACHE_BYTES))
        known = {key: {method: float(entry[method]) for method in METHODS} for key, entry in entries.items()}
        return {key: entry for key, entry in known.items() if all(0 < value < math.inf for value in entry.values())}
    return {}
