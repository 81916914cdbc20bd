"""Which toolkit a model belongs to, and that job's ways to open, describe and export it."""

import os
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from netwright.api.identification import identify, unknown
from netwright.diagnostics.findings import NetwrightError, Pathish, failure
from netwright.formats.nmt.names import folder_of
from netwright.formats.tesseract.tessdata import installed_model


@dataclass(frozen=True)
class Family:
    """Each is a module under `netwright` and a name in it, so that only what is used gets imported."""

    load: str
    describe: str
    export: str


TESSERACT = Family("pages.model:PageModel", "ocr.show:describe_model", "ocr.export:export_model")
KALDI = Family("speech.model:AcousticModel", "speech.show:describe_model", "speech.export:export_model")
CAFFE = Family("vision.model:CaffeModel", "vision.show:describe_model", "vision.export:export_model")
NMT = Family("translation.model:TranslationModel", "translation.show:describe_model", "translation.export:export_model")
_FAMILIES = {
    **{("nmt", kind): NMT for kind in ("folder", "weights")},
    ("tesseract", "model"): TESSERACT,
    **{("kaldi", kind): KALDI for kind in ("proto", "model", "transitions")},
    **{("caffe", kind): CAFFE for kind in ("text", "weights")},
}
_MODELS_IN_A_FOLDER = ("best", "best.*", "*.prototxt", "*.traineddata", "*_checkpoint")


def family_of(model: Pathish) -> Family:
    identity = identify(path := Path(model))
    if not identity:
        raise NetwrightError(unknown(path))
    is_stray = (identity.toolkit, identity.kind) == ("nmt", "weights") and folder_of(path) == path
    if (family := _FAMILIES.get((identity.toolkit, identity.kind))) and not is_stray:
        return family
    # A folder may share its name with a language, as tesstrain's do.
    if os.path.isdir(path) and installed_model(path):  # noqa: PTH112
        return TESSERACT
    if identity.kind == "lines" and not (_has_content(path) or os.path.isdir(path)):  # noqa: PTH112
        return TESSERACT  # whose reader says what is wrong, and lists the installed languages
    inside = [own for pattern in _MODELS_IN_A_FOLDER for own in sorted(path.glob(pattern))]
    advice = f"Name a model in it, such as {inside[0]}." if inside else "`netwright check` takes it."
    what = "a folder" if identity.kind == "lines" and not _has_content(path) else identity
    raise failure(model, None, f"is {what}, not a model", advice)


def is_model_file(path: Path) -> bool:
    identity = identify(path) if _has_content(path) else None
    return identity is not None and (identity.toolkit, identity.kind) in _FAMILIES


def imported(name: str) -> Any:
    module, _, member = name.partition(":")
    return getattr(import_module(f"netwright.{module}"), member)


def _has_content(path: Path) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0  # noqa: PTH113, PTH202 (they never raise)
