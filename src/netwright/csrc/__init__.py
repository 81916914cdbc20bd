"""The optional C extension. Whatever it does has a slower twin in Python, PyTorch or ONNX Runtime."""

import os
from importlib import import_module
from typing import Any

from netwright.diagnostics.findings import Finding, warning

try:
    _extension: Any = import_module(f"{__name__}._kernels")
except ImportError:
    _extension = None


def extension() -> Any:
    """None if it was not built, or is switched off. Its kernels for floats also need `missing_kernels` to be None."""
    return None if os.environ.get("NETWRIGHT_NO_KERNELS") else _extension


def missing_kernels() -> Finding | None:
    """Why the kernels for training cannot run here, if they cannot."""
    if _extension is None:
        reason = "they were not built for this system"
        advice = "Install GCC or Clang (on Windows, MinGW-w64) and Python's headers, then install netwright again."
    elif extension() is None:
        reason, advice = "NETWRIGHT_NO_KERNELS is set", "Unset it."
    elif not _extension.runs_float_kernels():
        reason, advice = "this processor lacks AVX2", "In a virtual machine, pass on the host's processor type."
    else:
        return None
    message = f"the compiled kernels are not in use, because {reason}; training on the CPU is much slower"
    return warning(None, None, message, advice)
