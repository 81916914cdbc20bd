"""Which toolkit a model belongs to, and that job's ways to open, describe and export it."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import Pathish
from netwright.speech import kinds
from netwright.vision import kinds as caffe_kinds


@dataclass(frozen=True)
class Family:
    """Each is a module under `netwright` and a name in it, so that only what is used gets imported."""

    load: str
    describe: str
    export: str | None


TESSERACT = Family("ocr.model:Model", "ocr.description:describe_model", None)
KALDI = Family("speech.model:AcousticModel", "speech.description:describe_model", "speech.exporting:export_model")
CAFFE = Family("vision.model:CaffeModel", "vision.description:describe_model", "vision.exporting:export_model")


def family_of(model: Pathish) -> Family:
    """What nothing else claims may be the name of an installed language."""
    if caffe_kinds.kind_of(Path(model)) in ("text", "weights"):
        return CAFFE
    return KALDI if kinds.kind_of(Path(model)) in ("proto", "model", "transitions") else TESSERACT


def imported(name: str) -> Any:
    module, _, member = name.partition(":")
    return getattr(import_module(f"netwright.{module}"), member)
