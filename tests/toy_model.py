"""One small model that reads the toy lines, trained once for all the tests that need it."""

import tempfile
from functools import cache
from pathlib import Path

from toy import TINY_SPEC, write_lines

from netwright import ocr
from netwright.formats.tesseract.model import Model, read_model, write_model

WORDS = ["BOSS", "SHOE", "BAKE"]


@cache
def _trained():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "words.txt").write_text("\n".join(WORDS))
        options = {"spec": TINY_SPEC, "wordlist": folder / "words.txt", "epochs": 28, "threads": 1}
        result = ocr.train(write_lines(folder / "lines", 100), folder / "toy.traineddata", **options)
        assert result.cer < 0.05
        return result.output.read_bytes()


def write_toy_model(folder):
    (folder / "toy.traineddata").write_bytes(_trained())
    return folder / "toy.traineddata"


def write_starter(model, path):
    source = read_model(model)
    write_model(Model(None, source.alphabet, source.parts), path)
    return path
