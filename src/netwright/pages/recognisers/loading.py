"""Which kind of model a file is."""

from pathlib import Path

from netwright.files.reading import read_head
from netwright.files.signatures import is_onnx
from netwright.pages.recognisers.interface import LineModel
from netwright.pages.recognisers.tesseract import TesseractModel


def load_model(path: Path, device: str) -> LineModel:
    if path.suffix.lower() == ".onnx" or is_onnx(read_head(path)):
        from netwright.pages.recognisers.paddle import PaddleModel  # ONNX Runtime is slow to load

        return PaddleModel(path)
    return TesseractModel(path, device)
