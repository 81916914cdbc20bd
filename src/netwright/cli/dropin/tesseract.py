"""The `tesseract` command, as pytesseract, OCRmyPDF and scripts call it."""

import math
import os
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

from netwright.cli.dropin import TESSERACT_VERSION
from netwright.cli.dropin.flags import exit_status
from netwright.cli.dropin.tesseract_options import Request, parse
from netwright.cli.startup import importing_the_reader
from netwright.cli.streams import to_stderr, to_stdout
from netwright.diagnostics.findings import Finding, counted, failure, warning
from netwright.diagnostics.rendering import as_text
from netwright.files.atomic import unwritable
from netwright.files.outputs import ALWAYS_REPLACE
from netwright.files.reading import read_head, read_text
from netwright.formats.tesseract.tessdata import installed_languages, tessdata_folders
from netwright.pages.writers import TESSERACT_FORMATS

if TYPE_CHECKING:
    from netwright.pages.input.image import Scan
    from netwright.pages.reader import PageReader

_ORIENTATION_ONLY, _LAYOUT_ONLY = 0, 2
_STDIN = ("-", "stdin")
_MAX_LIST_BYTES = 64 << 20
_HELP = """\
Usage:
  tesseract --help | --version | --list-langs [--tessdata-dir DIR]
  tesseract IMAGE|LIST|stdin OUTPUTBASE|stdout [OPTION...] [txt tsv hocr alto page pdf makebox CONFIGFILE...]

This is netwright, behind Tesseract's command line.

  -l LANG[+LANG]      the models; eng by default. +~LANG keeps a model from loading that one
  --tessdata-dir DIR  where they are
  --psm N             3: find the layout, and turn the page if need be (the default; also 1); 4: without turning
                      6: one block; 7, 8, 10: one line; 13: one line, uncropped; 11, 12: scattered text
                      0: only tell the orientation; 2: only tell the skew
  --oem 1|2|3         all mean the neural network
  --dpi N             the resolution, which sizes a PDF
  --user-words FILE   words to prefer
  --loglevel ERROR    no warnings
  -c NAME=VALUE       tessedit_create_txt, _tsv, _hocr, _alto, _page_xml, _pdf and _boxfile;
                      textonly_pdf; hocr_char_boxes;
                      tessedit_char_whitelist, _blacklist and _unblacklist; tessedit_page_number"""


def main(tool: str, arguments: Sequence[str]) -> int:
    return exit_status(lambda: _run(parse(arguments or ["--help"])), _say)


def _say(finding: Finding) -> None:
    to_stderr(as_text(finding, every_place=False))


def _run(request: Request) -> int:
    prefix = os.environ.get("TESSDATA_PREFIX")
    if prefix and not request.tessdata and not os.path.exists(prefix):  # noqa: PTH110 (never raises)
        _warn(request, [warning(prefix, None, "is ignored, as it does not exist", "Correct TESSDATA_PREFIX.")])
    if request.action in ("--version", "-v"):
        from importlib.metadata import version

        to_stdout(f"tesseract {TESSERACT_VERSION}\n netwright {version('netwright')}")
    elif request.action == "--list-langs":
        folder = request.tessdata or next(iter(tessdata_folders()), None)
        names, where = installed_languages(request.tessdata), f' in "{folder}/"' if folder else ""
        to_stdout("\n".join([f"List of available languages{where} ({len(names)}):", *names]))
    elif request.action:
        to_stdout(_HELP)
    elif len(request.words) < 2:
        raise failure(None, None, "an image and the output's base are needed", "Write: tesseract IMAGE OUTPUTBASE")
    else:
        _read(request)
    return 0


def _read(request: Request) -> None:
    with importing_the_reader():
        from netwright.pages.tesseract import claim, open_reader, read_into

    limit = os.environ.get("OMP_THREAD_LIMIT", "")
    threads = min(int(limit[:4]), os.cpu_count() or 1) or None if limit.isdecimal() else None
    reader = open_reader(_languages(request), request.tessdata, request.user_words, threads, request.character_lists)
    _warn(request, [*request.findings, *reader.findings])
    base = None if request.words[1] in ("-", "stdout") else request.words[1]
    with _input_file(request.words[0]) as source, ExitStack() as stack:
        images = _listed_images(source) or [source]
        scans = stack.enter_context(closing(_scans(request, source, images)))
        inputs = [source, *images, *request.config_files, Path("/dev/stdin")]  # which may be a redirected file
        formats = [name for name, is_wanted in request.formats.items() if is_wanted]
        if request.mode in (_ORIENTATION_ONLY, _LAYOUT_ONLY):
            advice = f"Page segmentation mode {request.mode} reads no text."
            _warn(request, [warning(None, None, f"no {name} is written", advice) for name in formats])
            report = Path(f"{base}.osd") if base is not None and request.mode == _ORIENTATION_ONLY else None
            claim([report] if report else [], reader, inputs)
            _tell_orientation(request, reader, scans, report)
            return
        targets: dict[str, Path | IO[bytes]] = {
            name: sys.stdout.buffer if base is None else Path(base + TESSERACT_FORMATS[name].suffix)
            for name in formats or ["txt"]
        }
        claim(targets.values(), reader, inputs)
        try:
            options = request.mode, request.dpi, request.text_only, request.character_boxes
            _warn(request, read_into(targets, reader, scans, *options))
        except BrokenPipeError:
            raise
        except OSError as problem:  # only stdout's is left by now
            raise unwritable(Path("stdout"), problem) from None


def _warn(request: Request, findings: Sequence[Finding]) -> None:
    for finding in () if request.is_quiet else findings:
        _say(finding)


def _languages(request: Request) -> list[str]:
    """`osd` is a model for the legacy engine. Here the orientation is the one that a recogniser reads best."""
    if named := [name for name in request.languages if name != "osd"]:
        return named
    others = [name for name in installed_languages(request.tessdata) if name not in ("osd", "equ")]
    return ["eng"] if "eng" in others or not others else others[:1]


@contextmanager
def _input_file(name: str) -> Iterator[Path]:
    if name not in _STDIN:
        yield Path(name)
        return
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "stdin")).open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield path


def _scans(request: Request, source: Path, images: Sequence[Path]) -> "Generator[Scan, None, None]":
    from netwright.pages.input.scans import scans

    index = -1
    for index, scan in enumerate(scan for image in images for scan in scans(image)):
        if request.page in (None, index):
            _warn(request, scan.findings)
            is_piped = request.words[0] in _STDIN and scan.source == str(source)
            yield replace(scan, source="stdin") if is_piped else scan
        if request.page == index:
            return
    if request.page is not None:
        message = f"has {counted(index + 1, 'page')}, and tessedit_page_number is {request.page}"
        raise failure(request.words[0], None, message, "The first page is number 0.")


def _listed_images(path: Path) -> list[Path]:
    """A file is a list if its first line names another file."""
    lines = read_head(path).removeprefix(b"\xef\xbb\xbf").strip().splitlines()
    if not (lines and os.path.isfile(lines[0].strip())):  # noqa: PTH113 (it takes any bytes)
        return []
    return [Path(name) for line in read_text(path, _MAX_LIST_BYTES).splitlines() if (name := line.strip())]


def _tell_orientation(request: Request, reader: "PageReader", scans: "Iterator[Scan]", report: Path | None) -> None:
    from netwright.pages.tesseract import tilt_of

    lines = []
    for index, scan in enumerate(scans):
        orientation, confidence, deskew = tilt_of(reader, scan)
        if request.mode == _LAYOUT_ONLY:
            to_stderr(f"Orientation: {orientation // 90}\nDeskew angle: {math.radians(deskew):.4f}")
        else:
            lines += [f"Page number: {index}", f"Orientation in degrees: {orientation}"]
            lines += [f"Rotate: {-orientation % 360}", f"Orientation confidence: {confidence:.2f}"]
    if lines and report:
        ALWAYS_REPLACE.write(report, "\n".join([*lines, ""]).encode())
    elif lines:
        to_stdout("\n".join(lines))
