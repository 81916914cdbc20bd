"""The options that say where an engine runs, checked without loading one."""

import re

from netwright.diagnostics.findings import failure

DEVICE_PATTERN = r"auto|cpu|cuda(:[0-9]{1,4})?"


def require_options(device: str, threads: int | None) -> None:
    if not re.fullmatch(DEVICE_PATTERN, device):
        raise failure(None, None, f"--device is {device}", "Give auto, cpu, cuda or cuda:N.")
    if threads is not None and threads < 1:
        raise failure(None, None, f"--threads is {threads}", "Give 1 or more.")
