"""What `ocr convert` writes, and what it may replace."""

from pathlib import Path

import numpy as np
import pytest
from networks import all_weights, model_of, random_network

from netwright import NetwrightError, ocr
from netwright.formats.tesseract.model import read_model, write_model


@pytest.fixture(autouse=True)
def _model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(model_of(random_network("[1,12,0,1 Mp3,3 Lfys4 O1c]")), Path("m.traineddata"))


def test_a_lone_network_has_float_weights_unless_int8_is_asked_for():
    fast = ocr.convert("m.traineddata", "fast.traineddata", int8=True).output
    recogniser = read_model(ocr.convert(fast, "a.lstm").output).recogniser
    assert not recogniser.is_int8
    np.testing.assert_array_equal(all_weights(recogniser.network), all_weights(read_model(fast).recogniser.network))
    assert read_model(ocr.convert(fast, "b.lstm", int8=True).output).recogniser.is_int8


def test_neither_the_model_nor_its_companions_are_replaced():
    ocr.convert("m.traineddata", "m.lstm")
    Path("link.traineddata").symlink_to("m.lstm-recoder")
    for model, output in [("m.traineddata", "m.traineddata"), ("m.lstm", "link.traineddata")]:
        with pytest.raises(NetwrightError, match="is an input"):
            ocr.convert(model, output, int8=True, overwrite=True)


def test_a_foreign_companion_is_kept_aside():
    Path("m.lstm-unicharset").write_text("edited")
    (finding,) = ocr.convert("m.traineddata", "m.lstm").findings
    assert Path(finding.path).read_text() == "edited"
    assert not ocr.convert("m.traineddata", "m.lstm", int8=True).findings
