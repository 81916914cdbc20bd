"""`export` for a PaddleOCR recogniser, which has nothing to do."""

from typing import NoReturn

from netwright.diagnostics.findings import Pathish, failure


def export_model(path: Pathish) -> NoReturn:
    raise failure(path, None, "is an ONNX file already", "Name the model that you want to export.")
