"""Train and run other toolkits' networks from their own files. Each job is a package, such as `ocr`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from netwright.diagnostics.findings import Finding, NetwrightError

if TYPE_CHECKING:
    from netwright import caffe, ocr, speech, translation, vision
    from netwright.api.checking import check
    from netwright.api.loading import load

__all__ = ["Finding", "NetwrightError", "caffe", "check", "load", "ocr", "speech", "translation", "vision"]

# Imported on first use, so that the command line starts at once.
_HOMES = {"check": "api.checking", "load": "api.loading"}


def __getattr__(name: str) -> Any:
    if name in ("caffe", "ocr", "speech", "translation", "vision"):
        return import_module(f"netwright.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'netwright' has no attribute {name!r}")
    return getattr(import_module(f"netwright.{_HOMES[name]}"), name)
