"""Log lines in the form that Caffe's tools parse."""

import os
from datetime import datetime

from netwright.diagnostics.findings import Finding
from netwright.diagnostics.rendering import as_text, printable

_LEVELS = "IWE"
_LEVEL_OF = {"note": "I", "warning": "W", "error": "E"}


def log_lines(event: str | Finding) -> list[str]:
    """None at all below the level in GLOG_minloglevel, except that errors always show."""
    level, text = ("I", printable(event)) if isinstance(event, str) else (_LEVEL_OF[event.severity], as_text(event))
    if str(_LEVELS.index(level)) < os.environ.get("GLOG_minloglevel", "0") and level != "E":  # noqa: SIM112
        return []
    prefix = f"{level}{datetime.now():%m%d %H:%M:%S.%f} {os.getpid():5} netwright:0] "
    return [prefix + line for line in text.splitlines()]
