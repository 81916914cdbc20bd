"""Exported models, run by ONNX Runtime alone. Kaldi's and Caffe's layers have such tests among their own."""

import json
from pathlib import Path

import caffe_nets
import cv2
import nmt_toy
import numpy as np
import onnxruntime
import pytest
import speech_toy
import torch
from every_kind import untrained_model, write_supported

import netwright
from netwright.cli.main import run
from netwright.formats.tesseract.model import write_model
from netwright.ocr.conversion import in_int8

SPECS = {
    "default": ("[1,36,0,1 Ct3,3,16 Mp3,3 Lfys8 Lfx8 Lrx8 O1c]", [(36, 1), (36, 1)]),
    "variable height": ("[1,0,0,1 Ct5,5,4 Mp2,2 Lfys8 Lbx8 O1c]", [(20, 1), (31, 1)]),
    "colour and feedback": ("[1,12,0,3 Mp2,2 S6,1 LS8]", [(12, 3), (12, 3)]),
    "columns": ("[1,1,0,16 Lbx8 O1c]", [(1, 16), (1, 16)]),
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(*arguments):
    assert run(["export", *arguments, "--output", "model.onnx"]) == 0
    session = onnxruntime.InferenceSession("model.onnx")
    return session, {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}


@pytest.mark.parametrize("name", SPECS)
def test_a_tesseract_model_takes_any_batch_and_width(name):
    spec, heights = SPECS[name]
    write_model(untrained_model(spec), Path("m.traineddata"))
    (session, facts), module = exported("m.traineddata"), netwright.load("m.traineddata").to_torch()
    for (height, depth), widths in zip(heights, ([40], [91, 57, 20]), strict=True):
        image = np.random.default_rng(0).uniform(-1, 1, (len(widths), height, widths[0], depth)).astype(np.float32)
        sizes = {"width": widths} | ({} if facts["height"] else {"height": [height] * len(widths)})
        (logits,) = session.run(["logits"], {"image": image} | {f"{key}_lengths": own for key, own in sizes.items()})
        expected = module(torch.tensor(image), **sizes).detach().numpy()
        for index, width in enumerate(widths):
            steps = (width + facts["steps"]["offset"]) // facts["steps"]["divisor"]
            np.testing.assert_allclose(logits[index, :, :steps], expected[index, :, :steps], atol=1e-5)
        assert logits.shape[2] == (widths[0] + facts["steps"]["offset"]) // facts["steps"]["divisor"]


def test_the_metadata_has_the_alphabet():
    write_model(in_int8(untrained_model(characters='aß"ب'))[0], Path("m.traineddata"))
    facts = exported("m.traineddata")[1]
    assert facts["alphabet"] == [" ", '"', "a", "ß", "ب", ""]
    assert (facts["toolkit"], facts["blank"], facts["height"], facts["right_to_left"]) == ("tesseract", 5, 16, True)


def test_an_export_replaces_an_earlier_one_but_never_a_model(monkeypatch):
    write_model(untrained_model(), model := Path("m.traineddata"))
    monkeypatch.setenv("TESSDATA_PREFIX", ".")
    before = model.read_bytes()
    assert [run(["export", "m", "--output", name]) for name in ("m.bin", "m.bin", model.name)] == [0, 0, 1]
    assert model.read_bytes() == before


@pytest.mark.parametrize("command", ["show --svg", "export --output"])
def test_no_file_that_a_model_is_read_from_is_replaced(command, capsys):
    write_supported()
    speech_toy.write_model("final.feature_transform", speech_toy.affine(2, 2))
    Path("ali_train_pdf.counts").write_text("[ 1 2 ]")
    Path("link.onnx").symlink_to("deploy.caffemodel")
    verb, option = command.split()
    for model, inputs in {
        "toy.traineddata": ["toy.traineddata"],
        "binary.nnet": ["binary.nnet", "final.feature_transform", "ali_train_pdf.counts"],
        "deploy.prototxt": ["deploy.prototxt", "deploy.caffemodel", "link.onnx"],
        "solver.prototxt": ["net.prototxt", "test.txt", "test0.h5"],
        "deen": ["deen/vocab.bpe.32000.en", "deen/weights/encrnn.bin"] if verb == "show" else [],
    }.items():
        for name in inputs:
            before = Path(name).read_bytes()
            assert run([verb, model, option, name, "--overwrite"]) == 1, name
            assert "is an input" in capsys.readouterr().err and Path(name).read_bytes() == before


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("show m.traineddata --svg net.svg", "net.svg"),
        ("export m.traineddata --output m.onnx", "m.onnx"),
        ("export deen --output . --trust-vocabulary", "step.onnx"),
    ],
)
def test_a_foreign_file_is_kept_aside_once(command, result, capsys):
    write_model(untrained_model(), Path("m.traineddata"))
    nmt_toy.write_random_model("deen")
    Path(result).write_text("mine")
    assert run(command.split()) == run(command.split()) == 0
    assert f"{result}.~1~" in capsys.readouterr().err
    Path(result).write_text("not wanted")
    assert run([*command.split(), "--overwrite"]) == 0
    assert [path.read_text() for path in Path().glob("*~")] == ["mine"]


@pytest.mark.parametrize(
    "option", ["--chunked", "--blobs a", "--weights m.traineddata", "--generation v4", "--trust-vocabulary"]
)
def test_another_toolkits_option_is_refused(option, capsys):
    write_model(untrained_model(), Path("m.traineddata"))
    assert run(["export", "m.traineddata", "--output", "m.onnx", *option.split()]) == 1
    assert f"takes no {option.split()[0]}" in capsys.readouterr().err


def test_a_data_layers_preparation_is_in_the_metadata():
    cv2.imwrite("a.png", pixels := np.random.default_rng(0).integers(0, 255, (6, 6, 3), np.uint8))
    Path("images.txt").write_text("a.png 0\n")
    transform = "transform_param { scale: 0.5 mean_value: 1 mean_value: 2 mean_value: 3 }"
    data = caffe_nets.layer("ImageData", 'source: "images.txt"', "", "data label", more=transform)
    Path("net.prototxt").write_text(data + caffe_nets.convolution("data", "conv", 2))
    (net := netwright.caffe.Net("net.prototxt", netwright.caffe.TEST)).save("net.caffemodel")
    session, facts = exported("net.prototxt")
    prepared = facts["preprocessing"]["data"]
    batch = (pixels.transpose(2, 0, 1)[None] - np.float32(prepared["mean"])) * np.float32(prepared["scale"])
    np.testing.assert_allclose(session.run(["conv"], {"data": batch})[0], net.forward()["conv"], atol=1e-3)
    assert facts["shapes"] == {"data": [1, 3, 6, 6]}


@pytest.mark.parametrize("name", SPECS)
def test_a_tesseract_model_of_a_fixed_size(name):
    spec, ((height, depth), _) = SPECS[name]
    write_model(untrained_model(spec), Path("m.traineddata"))
    image = np.random.default_rng(0).uniform(-1, 1, (1, 1, 40, depth) if height == 1 else (1, height, 40, depth))
    session, _ = exported("m.traineddata", "--size", f"{depth if height == 1 else height}x40")
    expected = netwright.load("m.traineddata").to_torch()(torch.tensor(image, dtype=torch.float32))
    np.testing.assert_allclose(session.run(None, {"image": image.astype("f")})[0], expected.detach(), atol=1e-5)


def test_a_fixed_size_gives_the_same_without_lengths(capsys):
    write_supported()
    for model, size in (("toy.traineddata", "16x40"), ("binary.nnet", "7x{}")):
        free, _ = exported(model)
        (first, *lengths), random = free.get_inputs(), np.random.default_rng(0)
        shape = (1, 16, 40, 1) if lengths else (1, 7, first.shape[2])
        feed = {first.name: random.normal(size=shape).astype("f")}
        fixed, _ = exported(model, "--size", size.format(first.shape[2]))
        assert [(item.name, item.shape) for item in fixed.get_inputs()] == [(first.name, list(shape))]
        expected = free.run(None, feed | {item.name: [40] for item in lengths})
        np.testing.assert_allclose(fixed.run(None, feed), expected, atol=1e-5)
        assert run(["export", model, "--output", "model.onnx", "--size", "99x99"]) == 1
        assert "Give --size" in capsys.readouterr().err
