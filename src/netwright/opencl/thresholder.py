"""Thresholding wherever that is fastest. The pixels are the same everywhere, and the CPU is always there."""

import threading
from collections.abc import Callable
from typing import Any, Self

from netwright.diagnostics.findings import Finding, warning
from netwright.imaging import thresholding
from netwright.imaging.decoding import Pixels
from netwright.imaging.thresholding import Ink, InkLevels
from netwright.opencl.child import Child, has_pyopencl
from netwright.opencl.devices import CPU, Device, Override, override_for
from netwright.opencl.messages import DeviceFailure
from netwright.opencl.profile import INSTALL, METHODS, Method, failed, profile_devices
from netwright.opencl.session import Session

# Starting a driver takes about a second, which no device wins back on less work than this.
WORTH_ASKING_SECONDS = 2.0

_TYPICAL_CPU_SECONDS: dict[Method, float] = {"otsu": 1.2e-9, "sauvola": 12e-9}  # for each byte


class Thresholder:
    """`choice` is auto, off or a device's number. Threads may share one.

    `device` names what did the latest work. After a device's first failure there is a warning in `findings`, and the
    CPU does the rest.
    """

    def __init__(self, choice: str = "auto") -> None:
        self.device = CPU
        self.findings: list[Finding] = []
        self._lock = threading.Lock()
        self._child: Child | None = None
        self._session: Session | None = None
        self._methods = set(METHODS)
        self._seconds_of_work = 0.0
        override = override_for(choice, self.findings)
        self._is_undecided = override is None
        if override and override.number:
            self._open(override)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def otsu(self, pixels: Pixels) -> Ink:
        return self._run("otsu", pixels, lambda place: place.otsu(pixels))

    def select_levels(self, pixels: Pixels, levels: InkLevels) -> Ink:
        return self._run("otsu", pixels, lambda place: place.select_levels(pixels, levels))

    def sauvola(self, grey: Pixels, radius: int) -> Ink:
        return self._run("sauvola", grey, lambda place: place.sauvola(grey, radius))

    def close(self) -> None:
        with self._lock:
            self._release()

    def _run(self, method: Method, pixels: Pixels, work: Callable[[Any], Ink]) -> Ink:
        """`work` takes a session or the module, which have the same functions."""
        with self._lock:
            self._seconds_of_work += pixels.size * _TYPICAL_CPU_SECONDS[method]
            if self._is_undecided and self._seconds_of_work >= WORTH_ASKING_SECONDS:
                self._decide()
            if (session := self._session) and method in self._methods:
                try:
                    ink = work(session)
                except DeviceFailure as problem:
                    self._fall_back(session.device, problem)
                else:
                    self.device = session.device.name
                    return ink
            self.device = CPU
        return work(thresholding)

    def _decide(self) -> None:
        self._is_undecided = False
        if not has_pyopencl():
            return
        profile = profile_devices()
        self.findings += profile.findings
        if device := profile.best.device:
            self._methods = {method for method in METHODS if profile.best.beats(profile.cpu, method)}
            self._open(Override(device.number))

    def _open(self, override: Override) -> None:
        if not has_pyopencl():
            message = f"{override} needs PyOpenCL, which is not installed, so the CPU does the work"
            self.findings.append(warning(None, None, message, INSTALL))
            return
        device = None
        try:
            self._child = Child()
            if device := override.pick(self._child.devices(), self.findings):
                self._session = Session(self._child, device)
        except DeviceFailure as problem:
            self._fall_back(device, problem)
        finally:
            if not self._session:
                self._release()

    def _fall_back(self, device: Device | None, problem: DeviceFailure) -> None:
        self.findings.append(failed(device, problem))
        self._release()

    def _release(self) -> None:
        if self._child:
            self._child.close()
        self._child = self._session = None
        self._is_undecided = False
