"""Whole pages with their true text: an image or a PDF with NAME.gt.txt, or a PAGE or ALTO file with its image."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from netwright.diagnostics.findings import Finding, Place, counted, failure, warning
from netwright.files.reading import read_head, read_text
from netwright.imaging.decoding import image_suffixes
from netwright.ocr.data import names
from netwright.ocr.data.lines import KnownBad
from netwright.ocr.data.page_and_alto import read_layout
from netwright.ocr.data.pages import Page, page_source
from netwright.ocr.data.scanning import looks_like_list, scan_list
from netwright.pages.input.paths import OVERLAY_SUFFIX, files_below

MAX_TEXT_BYTES = 4 << 20
FORMS = "Give images or PDFs with a NAME.gt.txt beside each, PAGE or ALTO files, or folders or lists of these."


@dataclass(frozen=True)
class TranscribedFile:
    image: Path
    truth: Path

    def texts(self, findings: list[Finding]) -> list[str]:
        """The true text, cut at its form feeds."""
        if names.kind_of(self.truth.name) == "text":
            text = read_text(self.truth, MAX_TEXT_BYTES)
            if "\0" in text:
                raise failure(self.truth, None, "is not UTF-8 text", "Save it as UTF-8.")
            return text.split("\f")
        lines = [line for region in read_layout(self.truth).regions for line in region]
        texts = [line.text for line in lines if line.text and line.text.strip()]
        if not texts:
            raise failure(self.truth, None, "has no transcribed TextLine", "Transcribe the page, or leave it out.")
        if len(texts) < len(lines):
            message = f"has {counted(len(lines) - len(texts), 'line')} with no transcription"
            findings.append(warning(self.truth, None, message, "What is read there counts as errors."))
        return ["\n".join(texts)]


def transcribed_files(paths: Sequence[Path], findings: list[Finding]) -> list[TranscribedFile]:
    """Each image once. Its NAME.gt.txt goes before an XML file, unless only that is named."""
    files = [file for path in paths for file in _files(path, findings)]
    found: dict[str, TranscribedFile] = {}
    suffixes = {*image_suffixes()[0], ".pdf"}
    images = [file for file in files if file.suffix.lower() in suffixes and not file.name.endswith(OVERLAY_SUFFIX)]
    texts = [file for file in files if names.kind_of(file.name) == "text"]
    used: set[str] = set()
    for image in images:
        text = names.first_existing(names.possible_texts(image))
        if text and os.path.realpath(text) not in used:
            found[os.path.realpath(image)] = TranscribedFile(image, text)
            used.add(os.path.realpath(text))
    without_image = []
    for text in (text for text in texts if os.path.realpath(text) not in used):
        stem = names.stem_of(text.name)
        if beside := names.first_existing([*names.possible_images(text.parent, stem), text.with_name(f"{stem}.pdf")]):
            found.setdefault(os.path.realpath(beside), TranscribedFile(beside, text))
        else:
            without_image.append(text)
    for file in (file for file in files if names.kind_of(file.name) == "xml"):
        source = page_source(file)
        if isinstance(source, KnownBad):
            findings.append(_left_out(source))
        elif isinstance(source, Page) and source.image:
            found.setdefault(os.path.realpath(source.image), TranscribedFile(source.image, file))
        elif source:
            without_image.append(file)
    without_text = []
    for image in (image for image in images if os.path.realpath(image) not in found):
        layout = names.first_existing(image.with_suffix(suffix) for suffix in (".xml", ".page.xml", ".alto.xml"))
        if layout and isinstance(page_source(layout), Page):
            found[os.path.realpath(image)] = TranscribedFile(image, layout)
        else:
            without_text.append(image)
    for lacking, what in ((without_text, "a true text"), (without_image, "an image")):
        if places := tuple(Place(str(file)) for file in lacking):
            message = f"{counted(len(places), 'file')} left out, for want of {what} of its own"
            findings.append(Finding("warning", places[0].path, None, message, FORMS, places))
    return list(found.values())


def _files(path: Path, findings: list[Finding]) -> Iterator[Path]:
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for an overlong name)
        yield from files_below(path, set(), findings)
    elif not os.path.exists(path):  # noqa: PTH110
        raise failure(path, None, "does not exist", f"Check the path. {FORMS}")
    elif names.kind_of(path.name) in ("text", "xml") or path.suffix.lower() in {*image_suffixes()[0], ".pdf"}:
        yield path
    elif looks_like_list(path, read_head(path)):
        for source in scan_list(path):
            if isinstance(source, KnownBad) and source.line.place.path == str(path):
                findings.append(_left_out(source))
            else:
                yield source.files[0]
    else:
        raise failure(path, None, "holds no whole pages", FORMS)


def _left_out(source: KnownBad) -> Finding:
    place, fault = source.line.place, source.line.fault
    return warning(place.path, place.position, f"left out, since {fault.message}: {place.detail}", fault.advice)
