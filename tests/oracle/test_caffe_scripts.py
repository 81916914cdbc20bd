"""Scripts and tools beside Caffe 1.0, and `dnn` and the exports beside the OpenCV 4 that comes with it."""

import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import lmdb
import numpy as np
import onnxruntime
import pytest
import real_caffe
from caffe_nets import convolution, declared, layer

from netwright import caffe, dnn
from netwright.cli.dropin.__main__ import run as run_tool
from netwright.cli.main import run

MODELS = "lenet mtcnn_pnet mtcnn_onet wechat_sr landmark106 ultraface_slim wechat_detect retinaface".split()  # noqa: SIM905
SPEC = """
L, P, n = caffe.layers, caffe.params, caffe.NetSpec()
n.data, n.label = L.Data(source="db", backend=P.Data.LMDB, batch_size=2, ntop=2, include=dict(phase=caffe.TEST))
wide = L.ReLU(L.Convolution(n.data, kernel_size=[3, 5], pad=9, param=[dict(lr_mult=2)]), in_place=True)
n.pool = L.Pooling(wide, pool=P.Pooling.AVE, kernel_size=2, stride=2, name="renamed")
n.score = crop(L.Deconvolution(n.pool, convolution_param=dict(kernel_size=4, stride=2)), n.data)
n.loss = L.SoftmaxWithLoss(n.score, n.label, loss_weight=2, loss_param=dict(ignore_label=255))
n.quiet = L.Silence(L.Sigmoid(n.pool), ntop=0)
text = str(n.to_proto())
"""
IN_OPENCV = """
import sys, cv2, numpy as np
net = cv2.dnn.readNet(*sys.argv[2:])
net.setInput(np.load("x.npy"))
names = sys.argv[1].split(",") if sys.argv[1] else net.getUnconnectedOutLayersNames()
np.savez("opencv.npz", **dict(zip(names, net.forward(names))))
"""


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_close(ours, theirs):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5 * max(abs(theirs).max(), 1))


def sample(shared_data, name):
    folder = shared_data / "caffe" / "models" / name
    expected = dict(np.load(folder / "expected.npz"))
    np.save("x.npy", x := np.random.RandomState(0).rand(*expected.pop("input_shape")).astype("float32"))
    return str(folder / "deploy.prototxt"), str(folder / "weights.caffemodel"), x, expected


@pytest.mark.parametrize("name", MODELS)
def test_dnn_gives_opencvs_results(shared_data, name):
    prototxt, weights, x, _ = sample(shared_data, name)
    real_caffe.run("python", "-c", IN_OPENCV, "", prototxt, weights)
    net, theirs = dnn.readNetFromCaffe(prototxt, weights), np.load("opencv.npz")
    net.setInput(x)
    assert set(net.getUnconnectedOutLayersNames()) == set(theirs)
    for output in theirs:
        assert_close(net.forward(output), theirs[output])


@pytest.mark.parametrize("name", MODELS)
def test_an_export_in_other_runtimes(shared_data, name):
    prototxt, _, x, expected = sample(shared_data, name)
    assert run(["export", prototxt, "-o", "free.onnx"]) == 0
    session = onnxruntime.InferenceSession("free.onnx")
    for output, values in zip(session.get_outputs(), session.run(None, {session.get_inputs()[0].name: x}), strict=True):
        assert_close(values, expected[output.name])
    # OpenCV 4.5 cannot give a constant, which the anchors are.
    blobs = ",".join(blob for blob in expected if "detection" not in blob and "prior" not in blob)
    assert run(["export", prototxt, "-o", "fixed.onnx", "--size", "{}x{}".format(*x.shape[2:]), "--blobs", blobs]) == 0
    for version in (4, 5):
        arguments = "-c", IN_OPENCV, blobs, "fixed.onnx"
        real_caffe.run("python", *arguments) if version == 4 else subprocess.run(
            [sys.executable, *arguments], check=True
        )
        for blob, values in np.load("opencv.npz").items():
            assert_close(values, expected[blob])


def test_net_spec_writes_the_same_text():
    names = {"caffe": caffe, "crop": caffe.coord_map.crop}
    exec(SPEC, names)
    theirs = real_caffe.script(f"from caffe.coord_map import crop{SPEC}print(text)")
    assert names["text"].strip() == theirs.replace(".0\n", "\n").strip()


def test_classifier():
    np.save("x.npy", images := np.random.default_rng(0).random((2, 9, 12, 3), np.float32))
    Path("net.prototxt").write_text(declared(x=(3, 3, 6, 7)) + convolution("x", "y", 2, "kernel_h: 6 kernel_w: 7"))
    caffe.Net("net.prototxt", caffe.TEST).save("w")
    making = 'caffe.Classifier("net.prototxt", "w", (9, 12), np.arange(3.0), 0.5, 255, (2, 1, 0))'
    # Its own mean over the crops fails in Python 3.
    results = f"{making}.predict(x, False), caffe.io.oversample(x, (6, 7))"
    real_caffe.script(f'x = np.load("x.npy"); np.savez("y.npz", {results})')
    for ours, theirs in zip(
        eval(results, {"caffe": caffe, "np": np, "x": images}), np.load("y.npz").values(), strict=True
    ):
        assert_close(ours, theirs)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_draw():
    net = caffe.proto.caffe_pb2.NetParameter(layer=[{"name": 'a"&lt;\\N', "type": "ReLU", "top": ["node"]}])
    assert b">a&quot;&amp;lt;\\N<" in caffe.draw.draw_net(net, "TB", "svg")


@pytest.mark.parametrize("flags", ["", "--gray --resize_height 5 --resize_width 3", "--encoded"])
def test_the_tools_write_the_same(flags):
    for number, image in enumerate(np.random.default_rng(0).integers(0, 255, (3, 8, 6, 3), np.uint8)):
        cv2.imwrite(f"{number}.png", image)
    Path("list.txt").write_text("0.png 4\n1.png 5\n2.png 6\n")
    data = layer("Data", 'source: "ours" batch_size: 2 backend: LMDB', "", "x label")
    Path("net.prototxt").write_text(data + layer("Pooling", "kernel_size: 2"))
    for who, tool in (("ours", lambda *words: run_tool(words)), ("theirs", real_caffe.run)):
        tool("convert_imageset", *flags.split(), "./", "list.txt", who)
        tool("compute_image_mean", who, f"{who}.mean")
        caffe.Net("net.prototxt", caffe.TEST).save("w")
        tool("extract_features", "w", "net.prototxt", "y", f"{who}.features", "2", "lmdb")
    assert Path("ours.mean").read_bytes() == Path("theirs.mean").read_bytes()
    for ending in (".features",) if "encoded" in flags else (".features", ""):
        shutil.copytree(f"ours{ending}", f"copy{ending}")  # a database opens only once in a process
        with lmdb.open(f"copy{ending}") as ours, lmdb.open(f"theirs{ending}") as theirs:
            assert list(ours.begin().cursor()) == list(theirs.begin().cursor())
