"""Tesseract's options, config files and variables, as far as netwright has a use for them."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from netwright.diagnostics.findings import Finding, Pathish, failure, warning
from netwright.diagnostics.suggestions import did_you_mean
from netwright.files.reading import read_text
from netwright.formats.tesseract.config import CHARACTER_LISTS
from netwright.formats.tesseract.tessdata import tessdata_folders

ACTIONS = ("--help", "-h", "--help-extra", "--help-psm", "--help-oem", "--version", "-v", "--list-langs")

_SEE_HELP = "See `tesseract --help`."
_USE_STOCK = "For that, call the real tesseract by its path."
_MAX_CONFIG_BYTES = 1 << 20
_VALUED = ("-l", "-c", "--psm", "--oem", "--dpi", "--tessdata-dir", "--user-words", "--user-patterns", "--loglevel")
_MODES = "osd_only auto_osd auto_only auto single_column single_block_vert_text single_block single_line single_word \
circle_word single_char sparse_text sparse_text_osd raw_line"
_ENGINES = "tesseract_only lstm_only tesseract_lstm_combined default"
_WARNING_LEVELS, _QUIET_LEVELS = ("ALL", "TRACE", "DEBUG", "INFO", "WARN"), ("ERROR", "FATAL", "OFF")
_FORMAT_BY_VARIABLE = {
    **{f"tessedit_create_{name}": name for name in ("txt", "tsv", "hocr", "alto", "pdf")},
    "tessedit_create_page_xml": "page",
    "tessedit_create_boxfile": "box",
}
_FORMAT_CONFIGS = {"makebox" if name == "box" else name: variable for variable, name in _FORMAT_BY_VARIABLE.items()}
_VARIABLE_BY_OPTION = {
    "--psm": "tessedit_pageseg_mode",
    "--oem": "tessedit_ocr_engine_mode",
    "--dpi": "user_defined_dpi",
    "--user-words": "user_words_file",
    "--user-patterns": "user_patterns_file",
}
# A caller that swallows warnings, as pytesseract does, would be left without its file.
_REFUSED = (
    "tessedit_create_lstmbox",
    "tessedit_create_wordstrbox",
    "tessedit_write_unlv",
    "tessedit_write_images",
    "tessedit_train_line_recognizer",
    "tessedit_train_from_boxes",
)
# What matters of the config files that come with Tesseract, which need not be installed.
_CONFIGS = {
    **{name: {variable: "1"} for name, variable in _FORMAT_CONFIGS.items()},
    "quiet": {"debug_file": "/dev/null"},
    "batch": {},
    "batch.nochop": {},
    "nobatch": {},
    "digits": {"tessedit_char_whitelist": "0123456789-."},
    "lstmbox": {"tessedit_create_lstmbox": "1"},
    "wordstrbox": {"tessedit_create_wordstrbox": "1"},
    "unlv": {"tessedit_write_unlv": "1"},
    "get.images": {"tessedit_write_images": "1"},
    "lstm.train": {"tessedit_train_line_recognizer": "1"},
    "box.train": {"tessedit_train_from_boxes": "1"},
}


@dataclass
class Request:
    """`words` are the image, the output's base and the config files. `page` counts from 0."""

    action: str | None = None
    words: list[str] = field(default_factory=list)
    languages: list[str] = field(default_factory=lambda: ["eng"])
    tessdata: Path | None = None
    mode: int = 3
    dpi: int | None = None
    page: int | None = None
    user_words: Path | None = None
    character_lists: dict[str, str] = field(default_factory=dict)
    config_files: list[Path] = field(default_factory=list)
    formats: dict[str, bool] = field(default_factory=dict)
    text_only: bool = False
    character_boxes: bool = False
    is_quiet: bool = False
    findings: list[Finding] = field(default_factory=list)


def parse(arguments: Sequence[str]) -> Request:
    """As in Tesseract, the command line wins over config files."""
    request, rest = Request(), iter(arguments)
    variables: dict[str, tuple[str, str]] = {}  # by variable: its value, and how the user named it
    for argument in rest:
        if argument in ACTIONS:
            request.action = argument
        elif argument in _VALUED:
            if (value := next(rest, None)) is None:
                raise failure(None, None, f"{argument} is missing its value", _SEE_HELP)
            _take_option(request, variables, argument, value)
        elif argument.startswith("-") and argument != "-":
            option, _, value = argument.partition("=")
            advice = did_you_mean(argument, (*_VALUED, *ACTIONS), _SEE_HELP)
            advice = f"Write {option} {value}, with a space." if option in _VALUED else advice
            raise failure(None, None, f"unknown command line argument '{argument}'", advice)
        else:
            request.words.append(argument)
    for config in request.words[2:]:
        for variable, value, origin in _read_config(request, config):
            _set(request, variable, value, origin)
    for variable, (value, origin) in variables.items():
        _set(request, variable, value, origin)
    return request


def _take_option(request: Request, variables: dict[str, tuple[str, str]], option: str, value: str) -> None:
    if option == "-l":
        request.languages = [name for name in value.split("+") if name] or request.languages
    elif option == "--tessdata-dir":
        request.tessdata = Path(value)
    elif option == "--loglevel":
        if value.upper() not in (levels := (*_WARNING_LEVELS, *_QUIET_LEVELS)):
            raise failure(None, None, f"--loglevel is {value!r}", f"Give one of {', '.join(levels)}.")
        request.is_quiet = value.upper() in _QUIET_LEVELS
    elif option == "-c":
        variable, has_value, setting = value.partition("=")
        if not has_value:
            raise failure(None, None, f"-c {value} has no value", "Write -c NAME=VALUE.")
        variables[variable] = setting, f"-c {variable}"
    else:
        variables[_VARIABLE_BY_OPTION[option]] = value, option


def _read_config(request: Request, name: str) -> Iterator[tuple[str, str, str]]:
    """Each variable with its value and where it was set."""
    if name in _CONFIGS:
        yield from ((variable, value, f"the config {name}") for variable, value in _CONFIGS[name].items())
        return
    folders = [request.tessdata] if request.tessdata else tessdata_folders()
    candidates: list[Pathish] = [folder / below / name for folder in folders for below in ("configs", "tessconfigs")]
    if not (path := next(filter(os.path.isfile, [*candidates, name]), None)):
        advice = did_you_mean(name, _CONFIGS, f"The formats are {', '.join(_FORMAT_CONFIGS)}.")
        request.findings.append(warning(name, None, "is ignored, as there is no such config file", advice))
        return
    request.config_files.append(Path(path))
    for number, line in enumerate(read_text(Path(path), _MAX_CONFIG_BYTES).splitlines(), 1):
        if (fields := line.split(maxsplit=1)) and not fields[0].startswith("#"):
            yield fields[0], "".join(fields[1:]).strip(), f"{fields[0]} ({path}, line {number})"


def _set(request: Request, variable: str, value: str, origin: str) -> None:
    if variable in _FORMAT_BY_VARIABLE:
        request.formats[_FORMAT_BY_VARIABLE[variable]] = _truth(value, origin)
    elif variable == "textonly_pdf":
        request.text_only = _truth(value, origin)
    elif variable == "hocr_char_boxes":
        request.character_boxes = _truth(value, origin)
    elif variable == "tessedit_pageseg_mode":
        request.mode = _numbered(value, _MODES.split(), origin)
    elif variable == "tessedit_ocr_engine_mode":
        if _numbered(value, _ENGINES.split(), origin) == 0:
            raise failure(None, None, f"{origin} asks for the legacy engine, which netwright lacks", _USE_STOCK)
    elif variable == "user_defined_dpi":
        request.dpi = _whole(value, 0, 100_000, origin) or None
    elif variable == "tessedit_page_number":
        request.page = None if (page := _whole(value, -1, 10**9, origin)) < 0 else page
    elif variable in CHARACTER_LISTS:
        request.character_lists[variable] = value
    elif variable == "user_words_file":
        request.user_words = Path(value) if value else None
    elif variable == "debug_file" and value.lower() in ("/dev/null", "nul"):
        request.is_quiet = True
    elif variable not in _REFUSED:
        message = f"{origin} is ignored, as netwright has no such setting"
        request.findings.append(warning(None, None, message, _SEE_HELP))
    elif _truth(value, origin):
        raise failure(None, None, f"netwright cannot honour {origin}", _USE_STOCK)


def _truth(value: str, origin: str) -> bool:
    if value[:1].lower() not in tuple("1ty0fn"):
        raise failure(None, None, f"{origin} is {value!r}", "Give 1 or 0.")
    return value[0].lower() in "1ty"


def _numbered(value: str, names: list[str], origin: str) -> int:
    return names.index(value) if value in names else _whole(value, 0, len(names) - 1, origin)


def _whole(value: str, least: int, most: int, origin: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,10}", value) or not least <= int(value) <= most:
        raise failure(None, None, f"{origin} is {value!r}", f"Give a whole number from {least} to {most:,}.")
    return int(value)
