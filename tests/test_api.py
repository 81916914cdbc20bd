"""The Python API as a whole."""

import numpy as np
import pytest
import torch
from PIL import Image
from toy import write_lines
from toy_model import write_starter, write_toy_model

import netwright


@pytest.fixture
def model(tmp_path):
    return write_toy_model(tmp_path)


@pytest.fixture
def line(tmp_path):
    folder = write_lines(tmp_path / "lines", 1)
    return folder / "0000.png", (folder / "0000.gt.txt").read_text().strip()


@pytest.mark.parametrize("package", [netwright, netwright.ocr, netwright.vision])
def test_the_exported_names_exist_and_no_others(package):
    assert all(getattr(package, name) for name in package.__all__)
    assert not hasattr(package, "nothing")


def test_a_line_may_be_a_path_an_image_or_an_array(model, line):
    path, text = line
    image, reader = Image.open(path), netwright.load(str(model))
    forms = [path, str(path), image, image.convert("RGBA"), np.asarray(image), np.asarray(image.convert("RGB"))]
    assert [reader.read_line(form) for form in forms] == [text] * len(forms)
    assert (reader.read_lines(str(path)), reader.read_lines([])) == ([text], [])


@pytest.mark.parametrize(
    "image", [np.zeros(40), np.zeros((16, 40, 5), np.uint8), np.zeros((0, 4), np.uint8), None, b"PNG"]
)
def test_what_is_no_image_is_refused(model, image):
    with pytest.raises(netwright.NetwrightError, match=r"is not an image|has no pixels"):
        netwright.load(model).read_line(image)


def test_a_model_is_found_by_its_language(model, line, monkeypatch):
    monkeypatch.setenv("TESSDATA_PREFIX", str(model.parent))
    assert netwright.load("toy").read_line(line[0]) == line[1]
    assert netwright.check("toy") == []
    with pytest.raises(netwright.NetwrightError, match="such as: toy"):
        netwright.load("toyy")


def test_load_says_what_is_wrong(tmp_path, model):
    with pytest.raises(netwright.NetwrightError, match="is a starter"):
        netwright.load(write_starter(model, tmp_path / "starter.traineddata"))
    for options in ({"device": "gpu"}, {"threads": 0}):
        with pytest.raises(netwright.NetwrightError, match=f"--{next(iter(options))} is"):
            netwright.load(model, **options)


def test_to_torch_gives_a_plain_module_that_reads(model, line):
    path, text = line
    module = netwright.load(model).to_torch()
    logits = module(torch.tensor(np.asarray(Image.open(path)))[None, :, :, None] / 127.5 - 1)
    codes = logits.argmax(-1).flatten().unique_consecutive().tolist()
    assert "".join(" ABEHKOSX"[code] for code in codes if code < 9) == text
    logits.sum().backward()
    assert all(parameter.grad is not None for parameter in module.parameters() if parameter.requires_grad)
