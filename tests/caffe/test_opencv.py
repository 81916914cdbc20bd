"""The ways out of OpenCV's importer: exports, and `netwright.dnn`."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from caffe_nets import convolution, declared, layer, random_net

import netwright
from netwright import NetwrightError, caffe, dnn

X = np.random.default_rng(0).normal(size=(2, 3, 9, 8)).astype("f")
NORMALISED = (
    declared(x=(1, 3, 12, 12))
    + convolution("x", "conv", 4, "kernel_size: 3 bias_term: false")
    + layer("BatchNorm", "", "conv", "conv", "norm")
    + layer("Scale", "bias_term: true", "conv", "conv", "scale")
    + layer("ReLU", "", "conv", "conv", "relu")
    + layer("Pooling", "pool: AVE global_pooling: true", "conv", "pooled")
    + layer("InnerProduct", "num_output: 2", "pooled", "y", "dense")
)


def saved(text):
    Path("net.prototxt").write_text(text)
    net = caffe.Net("net.prototxt", caffe.TEST)
    for blob in (blob for blobs in net.params.values() for blob in blobs):
        blob.data[...] = np.random.default_rng(blob.count).uniform(0.1, 1, blob.shape)
    net.params.get("conv", [net.blobs[net.inputs[0]]])[0].data[...] -= 0.5
    net.save("net.caffemodel")
    return net


def operators():
    onnx.checker.check_model("net.onnx", full_check=True)
    return [node.op_type for node in onnx.load("net.onnx").graph.node]


def in_opencv(x):
    net = cv2.dnn.readNetFromONNX("net.onnx")
    net.setInput(x)
    return net.forward()


def test_an_export_has_plain_weights(cli):
    net = saved(NORMALISED)
    assert cli("export net.prototxt -o net.onnx")["status"] == 0
    assert operators() == ["Conv", "Relu", "GlobalAveragePool", "Reshape", "Gemm"]
    np.testing.assert_allclose(in_opencv(X), net.forward(x=X)["y"], rtol=1e-4)


def test_a_blob_that_is_an_output_is_not_fused_away(cli):
    net = saved(
        declared(x=X.shape)
        + convolution("x", "conv", 2)
        + layer("Scale", "", "conv")
        + layer("Silence", "", "y", "", "end")
    )
    assert "--blobs" in cli("export net.prototxt -o net.onnx")["said"]
    assert cli("export net.prototxt -o net.onnx --blobs y,conv")["status"] == 0
    expected = net.forward(["y", "conv"], x=X)
    for name, values in zip(expected, onnxruntime.InferenceSession("net.onnx").run(None, {"x": X}), strict=True):
        np.testing.assert_allclose(values, expected[name], atol=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_a_fixed_size_leaves_no_sizes_to_compute(cli, seed):
    case = random_net(seed)
    net = saved(declared(**case.inputs) + case.layers[: case.layers.rindex("layer {")])
    assert cli("export net.prototxt -o net.onnx --size 31x26")["status"] == 0
    assert not {"Shape", "Identity"} & set(operators())
    x = np.random.default_rng(0).normal(size=(3, case.inputs["x"][1], 31, 26)).astype("f")
    np.testing.assert_allclose(in_opencv(x), net.forward(x=x)[net.outputs[0]], rtol=1e-3, atol=1e-4)


def test_a_size_that_the_net_cannot_take(cli):
    saved(declared(x=X.shape) + layer("InnerProduct", "num_output: 2"))
    assert "takes one size only" in cli("export net.prototxt -o net.onnx --size 5x5")["said"]


@pytest.mark.parametrize(
    "settings",
    [
        "code_type: CENTER_SIZE keep_top_k: 7 confidence_threshold: 0.5 nms_param { nms_threshold: 0.4 top_k: 9 }",
        "code_type: CORNER_SIZE share_location: false background_label_id: 1 keep_top_k: 500 clip: true",
        "variance_encoded_in_target: true background_label_id: -1 confidence_threshold: 1",
        "confidence_threshold: 99",
        "confidence_threshold: 99 keep_top_k: 3",
    ],
)
def test_an_exported_detector_gives_its_boxes(cli, settings):
    text = declared(x=(1, 3, 6, 6)) + layer("PriorBox", "min_size: 3 aspect_ratio: 2", "x x", "priors")
    for name, outputs in (("shifts", 36 if "share" in settings else 12), ("scores", 9)):
        text += convolution("x", f"{name}0", outputs) + layer("Permute", "order: [0, 2, 3, 1]", f"{name}0", f"{name}1")
        text += layer("Flatten", "", f"{name}1", name)
    Path("net.prototxt").write_text(
        text + layer("DetectionOutput", f"num_classes: 3 {settings}", "shifts scores priors")
    )
    caffe.set_random_seed(0)
    caffe.Net("net.prototxt", caffe.TEST).save("net.caffemodel")
    assert cli("export net.prototxt -o net.onnx")["status"] == 0
    (rows,) = onnxruntime.InferenceSession("net.onnx").run(["y"], {"x": X})
    np.testing.assert_allclose(rows, netwright.load("net.prototxt", threads=1).run(X)["y"], atol=1e-4)


def test_dnn_goes_by_the_names_of_layers():
    expected = saved(NORMALISED).forward(["conv"], x=(X - np.reshape([1, 2, 0], (3, 1, 1))) / 2)
    buffers = [np.fromfile(f"net.{ending}", np.uint8) for ending in ("prototxt", "caffemodel")]
    nets = dnn.readNetFromCaffe(*buffers), dnn.readNet("net.caffemodel", "net.prototxt")
    for net in (dnn.readNetFromCaffe("net.prototxt", "net.caffemodel"), *nets):
        net.setPreferableBackend(dnn.DNN_BACKEND_OPENCV)
        net.setPreferableTarget(dnn.DNN_TARGET_CPU)
        net.setInput(X, scalefactor=0.5, mean=(1, 2))
        np.testing.assert_allclose(net.forward(), expected["y"], rtol=1e-5)
    before, after = net.forward(["conv", "relu"])
    assert before.min() < 0 and np.allclose(after, expected["conv"], atol=1e-5)
    assert net.getLayerNames() == ("conv", "norm", "scale", "relu", "pooled", "dense")
    assert net.getUnconnectedOutLayers().tolist() == [6] and net.getUnconnectedOutLayersNames() == ("dense",)
    assert net.getLayerId("y") == 6 and np.array_equal(net.forward("y"), net.forward())
    assert net.getPerfProfile()[0] > 0
    with pytest.raises(NetwrightError, match="dense"):
        net.forward("dens")


def test_dnn_takes_blobs_from_the_script_and_inputs_without_sizes():
    Path("net.prototxt").write_text('input: "x"' + layer("Scale") + layer("Silence", "", "y", "", "end"))
    net = dnn.readNetFromCaffe("net.prototxt")
    with pytest.raises(NetwrightError, match="setInput"):
        net.forward()
    net.setInput(X)
    with pytest.raises(NetwrightError, match="is not in the weights"):
        net.forward()
    for factor in (2, 3):
        net.getLayer(net.getLayerId("y")).blobs = [np.full((1, 3), factor)]
        np.testing.assert_allclose(net.forward(), factor * X)


def test_dnn_runs_a_scripts_own_layer():
    class Cut:
        def __init__(self, params, blobs):
            self.offset = params["offset"]

        def getMemoryShapes(self, inputs):
            return [[*inputs[0][:3], inputs[0][3] - self.offset]]

        def forward(self, inputs):
            return [inputs[0][..., self.offset :]]

    Path("net.prototxt").write_text(declared(x=(1, 3, 4, 4)) + layer("Crop", "offset: 2", "x x"))
    dnn.registerLayer("Crop", Cut)
    net = dnn.readNetFromCaffe("net.prototxt")
    dnn.unregisterLayer("Crop")
    for x in (X, X[..., :5]):
        net.setInput(x)
        assert np.array_equal(net.forward(), x[..., 2:])


def test_an_export_gives_all_that_the_layers_after_a_proposal_need(cli):
    text = declared(x=X.shape, info=(2, 3)) + "".join(
        convolution("x", *top) for top in (("a", 18), ("b", 36), ("c", 4))
    )
    text += layer("Proposal", "", "a b info", "regions")
    saved(
        text
        + layer(
            "PSROIPooling", "", "c regions", more="psroi_pooling_param { spatial_scale: 1 output_dim: 1 group_size: 2 }"
        )
    )
    assert "stops before it" in cli("export net.prototxt -o net.onnx")["said"]
    assert [output.name for output in onnx.load("net.onnx").graph.output] == ["a", "b", "c"]


def test_an_exported_bnll_does_not_overflow(cli):
    x = np.array([-1e4, -100, -1, 0, 1, 88, 89, 1e4], "f").reshape(1, 2, 2, 2)
    saved(declared(x=x.shape) + layer("BNLL"))
    assert cli("export net.prototxt -o net.onnx")["status"] == 0
    for y in (in_opencv(x), *onnxruntime.InferenceSession("net.onnx").run(None, {"x": x})):
        np.testing.assert_allclose(y, np.logaddexp(0, x), rtol=1e-5, atol=1e-6)


def test_an_input_alone_cannot_be_exported(cli):
    saved(NORMALISED)
    result = cli("export net.prototxt -o net.onnx --blobs x")
    assert result["status"] == 1 and 'has "x" as an input' in result["said"]
