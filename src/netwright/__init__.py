"""Train and run other toolkits' networks from their own files. `ocr` and `speech` hold the jobs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from netwright.diagnostics.findings import Finding, NetwrightError

if TYPE_CHECKING:
    from netwright import ocr, speech
    from netwright.api.checking import check
    from netwright.api.loading import load

__all__ = ["Finding", "NetwrightError", "check", "load", "ocr", "speech"]

# Imported on first use, so that the command line starts at once.
_HOMES = {"check": "api.checking", "load": "api.loading"}


def __getattr__(name: str) -> Any:
    if name in ("ocr", "speech"):
        return import_module(f"netwright.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'netwright' has no attribute {name!r}")
    return getattr(import_module(f"netwright.{_HOMES[name]}"), name)
