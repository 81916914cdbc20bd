"""What is known of an OpenCL device without its driver at hand, and how users name one."""

import os
import re
from dataclasses import dataclass

from netwright.diagnostics.findings import Finding, counted, failure, warning

CPU = "cpu"
VARIABLE = "TESSERACT_OPENCL_DEVICE"
CHOICE_PATTERN = r"auto|off|[1-9][0-9]{0,5}"
SEE_DEVICES = "`netwright devices` lists them."


@dataclass(frozen=True)
class Device:
    """`number` counts through all platforms from 1, as Tesseract does."""

    number: int
    model: str
    kind: str
    driver: str
    group_limit: int
    largest_buffer: int

    @property
    def name(self) -> str:
        return f"opencl:{self.number}"

    def __str__(self) -> str:
        return f"OpenCL device {self.number} ({self.model})"


@dataclass(frozen=True)
class Override:
    """A choice that the user made. No `number` means the CPU."""

    number: int | None
    by_variable: bool = False

    def __str__(self) -> str:
        return f"{VARIABLE}={self.number}" if self.by_variable else f"--opencl {self.number or 'off'}"

    def pick(self, devices: list[Device], findings: list[Finding]) -> Device | None:
        """A wrong option is an error. But a variable may be a leftover, and scripts move to machines with no OpenCL."""
        if self.number is None:
            return None
        if self.number <= len(devices):
            return devices[self.number - 1]
        if self.by_variable and self.number == len(devices) + 1:  # Tesseract lists the CPU last
            return None
        message = f"{self} names no device: this machine has {counted(len(devices), 'OpenCL device')}"
        if devices and not self.by_variable:
            raise failure(None, None, message, SEE_DEVICES)
        findings.append(warning(None, None, f"{message}, so the CPU does the work", SEE_DEVICES))
        return None


def override_for(choice: str, findings: list[Finding]) -> Override | None:
    """`choice` is auto, off or a device's number. The variable counts only with auto."""
    if not re.fullmatch(CHOICE_PATTERN, choice):
        raise failure(None, None, f"{choice!r} is no choice of OpenCL device", "Give auto, off or a number from 1.")
    if choice != "auto":
        return Override(None if choice == "off" else int(choice))
    setting = os.environ.get(VARIABLE, "").strip()
    if setting.isdecimal() and re.fullmatch(CHOICE_PATTERN, setting):
        return Override(int(setting), by_variable=True)
    if setting:
        message = f"{VARIABLE} is ignored, because {setting!r} is not a number from 1"
        findings.append(warning(None, None, message, "Unset it, or give a number that `netwright devices` lists."))
    return None
