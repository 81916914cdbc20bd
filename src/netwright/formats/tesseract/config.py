"""The config part of a model: one `name value` pair on each line (ccutil/params.cpp)."""

import re
from collections.abc import Mapping

CHARACTER_LISTS = ("tessedit_char_whitelist", "tessedit_char_blacklist", "tessedit_char_unblacklist")
INVERT_THRESHOLD = 0.7
_SETTING = re.compile(r"^([^#\s]\S*)[ \t]*([^\r\n]*)", re.MULTILINE | re.ASCII)


def parse_config(data: bytes) -> dict[str, str]:
    """A value runs to the end of its line, and the last one for a name wins. Lines that begin with # are comments."""
    return dict(_SETTING.findall(data.decode(errors="surrogateescape")))


def write_config(settings: Mapping[str, str]) -> bytes:
    return "".join(f"{name} {value}\n" for name, value in settings.items()).encode(errors="surrogateescape")


def is_true(value: str) -> bool:
    """Tesseract looks only at the first letter."""
    return value.lower().startswith(("1", "t", "y"))


def allows(settings: Mapping[str, str], unichar: str) -> bool:
    """The blacklist overrides the whitelist, and the unblacklist overrides both."""
    whitelist, blacklist, unblacklist = (settings.get(name, "") for name in CHARACTER_LISTS)
    is_whitelisted = not whitelist or set(unichar) <= set(whitelist)
    return unichar in unblacklist or (is_whitelisted and unichar not in blacklist)


def invert_threshold(settings: Mapping[str, str]) -> float:
    """A line that is read with less confidence is tried as white on black too."""
    if not is_true(settings.get("tessedit_do_invert", "1")):
        return 0
    try:
        return float(settings.get("invert_threshold", INVERT_THRESHOLD))
    except ValueError:  # Tesseract keeps its default too.
        return INVERT_THRESHOLD
