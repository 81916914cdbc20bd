"""Reading and scoring lines with a trained model."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from toy import write_lines
from toy_model import write_toy_model

from netwright import NetwrightError, load, ocr
from netwright.formats.tesseract.model import read_model
from netwright.ocr.metrics import Confusion


@pytest.fixture
def model(tmp_path):
    return write_toy_model(tmp_path)


@pytest.fixture
def lines(tmp_path):
    """The first of those that the model was trained on."""
    return write_lines(tmp_path / "lines", 30)


def truths(lines):
    return [path.read_text().strip() for path in sorted(lines.glob("*.gt.txt"))]


@pytest.mark.parametrize("threads", [1, 3])
def test_lines_are_read_in_order_whatever_their_batch(model, lines, threads):
    assert load(model, threads=threads).read_lines(sorted(lines.glob("*.png"))) == truths(lines)


def test_an_image_too_small_for_a_step_reads_as_nothing(model, lines):
    assert load(model).read_lines([np.zeros((40, 1), np.uint8), lines / "0000.png"]) == ["", truths(lines)[0]]


def test_an_unsure_line_is_tried_as_white_on_black(model, lines, monkeypatch):
    monkeypatch.setattr("netwright.formats.tesseract.config.INVERT_THRESHOLD", 1.1)  # a toy model is sure of anything
    inverted = [ImageOps.invert(Image.open(path)) for path in sorted(lines.glob("*.png"))]
    assert sum(map(str.__eq__, load(model).read_lines(inverted), truths(lines))) > 20


def test_evaluation_counts_each_line_once(model, lines):
    texts = truths(lines)
    (lines / "0000.gt.txt").write_text("Z" + texts[0][1:])
    (lines / "0001.png").write_bytes(b"")
    result = ocr.evaluate(model, lines)
    assert (result.lines, result.skipped_lines) == (29, 1)
    assert (result.cer, result.wer) == (1 / (len("".join(texts)) - len(texts[1])), 1 / 29)
    assert result.confusions == (Confusion("Z", texts[0][0], 1),)
    assert [(line.name, line.output) for line in result.worst_lines] == [(str(lines / "0000.png"), texts[0])]
    assert [finding.path for finding in result.findings] == [str(lines / "0001.png"), str(lines / "0000.png")]


def test_evaluation_needs_a_usable_line(model, lines):
    (lines / "0000.gt.txt").write_text("")
    with pytest.raises(NetwrightError, match="no usable line"):
        ocr.evaluate(model, lines / "0000.png")


def test_conversion(tmp_path, model, lines):
    assert ocr.convert(model, tmp_path / "same.traineddata").output.read_bytes() == model.read_bytes()
    fast = ocr.convert(model, tmp_path / "fast.traineddata", int8=True).output
    assert read_model(fast).recogniser.is_int8 and read_model(fast).parts == read_model(model).parts
    assert ocr.evaluate(fast, lines).cer < 0.05
    findings = ocr.convert(fast, tmp_path / "fast.onnx", int8=True).findings
    assert [finding.message for finding in findings] == ["does not end in .traineddata", "is an int8 model already"]
