"""`caffe run`, `caffe time`, `show`, `export` and `load`."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from caffe_nets import convolution, declared, layer, write_job

import netwright
from netwright import caffe

X = np.random.default_rng(0).normal(size=(2, 3, 9, 7)).astype("f")


@pytest.fixture
def net():
    text = declared(data=(1, 3, 4, 4)) + convolution("data", "conv", 2) + layer("ReLU", "", "conv", "conv", "<re&lu>")
    Path("net.prototxt").write_text(text + layer("Softmax", "", "conv", "file"))
    (net := caffe.Net("net.prototxt", caffe.TEST)).save("w.caffemodel")
    np.save("x.npy", X)
    return net


def test_arrays_reshape_the_net(cli, net):
    result = cli("caffe run net.prototxt --weights w.caffemodel --input data=x.npy x.npy -o out.npz --blobs conv,file")
    assert result["blobs"] == {"conv": [4, 2, 9, 7], "file": [4, 2, 9, 7]} and result["findings"] == []
    expected = net.forward(["conv"], data=X)
    for name, values in np.load("out.npz").items():
        np.testing.assert_allclose(values[2:], expected[name], atol=1e-6)
    module = netwright.load("net.prototxt").to_torch()
    np.testing.assert_allclose(module(torch.tensor(X)).detach(), expected["file"], atol=1e-6)


def test_images_are_bgr_less_the_mean_times_the_scale(cli, net):
    cv2.imwrite("a=b.png", np.tile(np.uint8([10, 20, 30]), (6, 5, 1)))
    Path("mean.binaryproto").write_bytes(
        caffe.io.array_to_blobproto(np.ones((1, 3, 2, 2)) * np.reshape([1, 2, 3], (3, 1, 1))).SerializeToString()
    )
    for options, size in (
        ("--mean 1,2,3", (6, 5)),
        ("--mean mean.binaryproto --size 2x2", (2, 2)),
        ("--mean mean.binaryproto --size 3x8", (3, 8)),
    ):
        assert (
            cli(f"caffe run net.prototxt --input a=b.png -o out.npz --blobs data --scale 0.5 {options}")["status"] == 0
        )
        assert np.array_equal(np.load("out.npz")["data"], np.tile(np.reshape([4.5, 9, 13.5], (1, 3, 1, 1)), size))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--input image=x.npy", 'no input "image"'),
        ("", 'nothing for its input "data"'),
        ("--input x.npy --blobs cnov", "Did you mean conv?"),
        ("--input last.npy", "channels last"),
        ("--input nan.npy", "index [0, 0, 0, 0]"),
        ("--input objects.npy", "not a .npy file of numbers"),
        ("--input cut.npy", "not a .npy file of numbers"),
        ("--input gone.npy", "cannot be read"),
        ("--input net.prototxt", "not an image"),
        ("--input x.npy last.npy", "one size"),
        ("--input x.npy --mean 1,2", "mean for 2 channels"),
        ("--input x.npy --size 4x4", "only scales images"),
        ("--input x.npy --weights x.npy", "not a caffemodel"),
    ],
)
def test_what_cannot_be_run_is_refused(cli, net, options, words):
    np.save("last.npy", X.transpose(0, 2, 3, 1)), np.save("nan.npy", X * np.nan), np.save("objects.npy", [{}])
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:200])
    result = cli(f"caffe run net.prototxt -o out.npz {options}")
    assert result["status"] == 1 and words in result["said"] and not Path("out.npz").exists()


def test_an_image_of_another_size_than_a_dense_layers(cli):
    Path("net.prototxt").write_text(declared(x=(1, 1, 4, 5)) + layer("InnerProduct", "num_output: 2"))
    cv2.imwrite("a.png", np.zeros((8, 8, 3), np.uint8))
    assert "holds no weights" in cli("caffe run net.prototxt --input a.png -o out.npz")["said"]
    caffe.Net("net.prototxt", caffe.TEST).save("w.caffemodel")
    assert "add --size 4x5" in cli("caffe run net.prototxt --input a.png -o out.npz")["said"]
    assert cli("caffe run net.prototxt --input a.png -o out.npz --size 4x5")["blobs"] == {"y": [1, 2]}


def test_a_training_file_runs_and_exports_without_its_data_layers_and_loss(cli, tmp_path):
    write_job(tmp_path)
    caffe.Net("net.prototxt", caffe.TRAIN).save("w.caffemodel")
    assert cli("export solver.prototxt -o net.onnx")["status"] == 0
    Path("test.txt").unlink()
    np.save("x.npy", X[:, :1])
    assert cli("caffe run net.prototxt --input x.npy -o out.npz")["blobs"] == {"score": [2, 2, 9, 7]}
    (exported,) = onnxruntime.InferenceSession("net.onnx").run(["score"], {"data": X[:, :1].copy()})
    np.testing.assert_allclose(exported, np.load("out.npz")["score"], atol=1e-5)


def test_export_says_where_it_stops(cli):
    text = declared(x=(1, 1, 1, 1), image=(1, 1, 9, 9)) + layer("PriorBox", "min_size: 3", "x image", "priors")
    text += layer("Tile", "tiles: 4", "x", "shifts") + layer("Tile", "tiles: 2", "x", "scores")
    Path("net.prototxt").write_text(
        text + layer("DetectionOutput", "num_classes: 2 nms_param { eta: 0.9 }", "shifts scores priors")
    )
    assert 'stops before it and gives "shifts", "scores", "priors"' in cli("export net.prototxt -o net.onnx")["said"]
    assert [each.name for each in onnxruntime.InferenceSession("net.onnx").get_outputs()] == [
        "shifts",
        "scores",
        "priors",
    ]
    Path("net.prototxt").write_text(declared(x=(1, 1, 5, 5)) + layer("SPP", "pyramid_height: 2"))
    assert "takes only 1 x 1 x 5 x 5" in cli("export net.prototxt -o net.onnx")["said"]


def test_show(cli, net):
    result = cli("show net.prototxt --weights w.caffemodel --svg net.svg")
    row = {"index": "1", "name": "conv", "type": "Convolution", "shape": [2, 4, 4], "parameters": 56}
    assert result["layers"][1] == row | {"multiplications": 54 * 16} and result["parameters"] == 56
    assert "<re&lu> (ReLU)" in ElementTree.parse("net.svg").getroot().itertext()
    assert cli("show w.caffemodel")["parameters"] == 56
    assert "give this as --weights" in cli("export w.caffemodel -o net.onnx")["said"]


def test_time(cli, net, tmp_path):
    result = cli("caffe time --model net.prototxt --iterations 2")
    assert result["forward_ms"] > 0 and result["backward_ms"] is None and "Average Forward pass" in result["log"]
    write_job(tmp_path)
    result = cli("caffe time --model net.prototxt --iterations 2 --threads 1")
    assert [each["name"] for each in result["layers"]] == ["conv", "relu", "score", "loss"]
    assert min(each["backward_ms"] for each in result["layers"]) > 0 and result["outputs"]["loss"] > 0


def test_only_training_imports_torch(net, tmp_path):
    (tmp_path / "job").mkdir()
    write_job(tmp_path / "job")
    script = """
import os, sys
from netwright.cli.main import run

assert run(["caffe", "train", "--help"]) == 0 and "numpy" not in sys.modules
for command in ["show net.prototxt", "export net.prototxt -o y.onnx", "caffe run net.prototxt --input x.npy -o y"]:
    assert run(command.split()) == 0
from netwright import caffe

caffe.Net("net.prototxt", "w.caffemodel", caffe.TEST).forward()
os.chdir("job")
caffe.Net("net.prototxt", caffe.TRAIN).save("w.caffemodel")
assert run(["check", "solver.prototxt"]) == run("caffe test --model net.prototxt --weights w.caffemodel".split()) == 0
assert "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_missing_extra_gives_the_install_line(cli, tmp_path, monkeypatch):
    write_job(tmp_path)
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert 'pip install "netwright[caffe]"' in cli("check solver.prototxt")["said"]
