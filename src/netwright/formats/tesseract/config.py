"""The config part of a model: one `name value` pair on each line (ccutil/params.cpp)."""

import re
from collections.abc import Mapping

_SETTING = re.compile(r"^([^#\s]\S*)[ \t]*([^\r\n]*)", re.MULTILINE | re.ASCII)


def parse_config(data: bytes) -> dict[str, str]:
    """A value runs to the end of its line, and the last one for a name wins. Lines that begin with # are comments."""
    return dict(_SETTING.findall(data.decode(errors="surrogateescape")))


def write_config(settings: Mapping[str, str]) -> bytes:
    return "".join(f"{name} {value}\n" for name, value in settings.items()).encode(errors="surrogateescape")


def is_true(value: str) -> bool:
    """Tesseract looks only at the first letter."""
    return value.lower().startswith(("1", "t", "y"))
