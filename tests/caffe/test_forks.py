"""Layers whose meaning comes from a fork, against plain loops over their definitions."""

import math
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from caffe_nets import convolution, declared, layer, write_job
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional

import netwright
from netwright import NetwrightError, caffe
from netwright.formats.caffe.schema import MESSAGES

RANDOM = np.random.default_rng(0)


def opened(text, phase=caffe.TEST):
    Path("net.prototxt").write_text(text)
    return caffe.Net("net.prototxt", phase)


def fed(text, phase=caffe.TEST, **inputs):
    net = opened(declared(**{name: np.shape(values) for name, values in inputs.items()}) + text, phase)
    net.forward(**inputs)
    return net


def said(text):
    Path("net.prototxt").write_text(text)
    return " | ".join(
        f"{found.severity}: {found.message}. {found.advice}" for found in netwright.check(["net.prototxt"])
    )


OLD_INPUT = 'input: "x" input_dim: [1, 1, 16, 16]\n'


def skip_connection(pad, more=""):
    text = layer("Convolution", f"num_output: 1 kernel_size: 3 pad: {pad}", "x", "wide")
    text += layer("Pooling", "pool: AVE kernel_size: 2 stride: 2", "wide", "small") + more
    up = 'convolution_param { num_output: 1 kernel_size: 4 stride: 2 weight_filler { type: "bilinear" } }'
    return text + layer("Deconvolution", "", "small", "up", more=up) + layer("Crop", "", "up x")


@pytest.mark.parametrize("start", [OLD_INPUT, declared(x=(1, 1, 16, 16))])
def test_a_bare_crop_after_a_wide_border_lines_its_bottoms_up(start):
    net = opened(start + skip_connection(35))
    net.params["wide"][0].data[0, 0, 1, 1] = 1
    net.blobs["x"].data[0, 0, 4:6, 8:10] = 1
    y = net.forward()["y"][0, 0]
    assert np.argwhere(y == y.max()).tolist() == [[4, 8], [4, 9], [5, 8], [5, 9]]
    assert "warning" in said(start + skip_connection(35))


def test_a_bare_crop_goes_by_the_rest_of_the_file():
    newer = layer("Scale", "", "small", "small", "scale")
    for text in (skip_connection(1, newer), skip_connection(35) + layer("Crop", "offset: 0", "up x", "other")):
        assert not said(OLD_INPUT + text)
    assert "error" in (doubt := said(OLD_INPUT + skip_connection(1))) and "crop_param { offset: 1 }" in doubt
    assert "error" in (doubt := said(OLD_INPUT + skip_connection(35, newer))) and "offset: 35" in doubt


def test_half_precision_is_kept_while_it_holds_the_weights():
    blob = {"shape": {"dim": [1, 2]}, "raw_data_type": 2, "raw_data": np.float16([3, 0.5]).tobytes()}
    stored = MESSAGES["StoredNet"](layer=[{"name": b"y", "blobs": [blob]}]).SerializeToString()
    Path("half.caffemodel").write_bytes(stored)
    net = opened(declared(x=(1, 2)) + layer("InnerProduct", "num_output: 1 bias_term: false"))
    net.copy_from("half.caffemodel")
    assert net.forward(x=[[1, 2]])["y"] == 4
    net.save("same.caffemodel")
    assert Path("same.caffemodel").read_bytes() == stored
    net.params["y"][0].data[0, 0] = 3.0001
    net.save("finer.caffemodel")
    assert caffe.Net("net.prototxt", "finer.caffemodel", caffe.TEST).params["y"][0].data[0, 0] == np.float32(3.0001)


def test_dropout_in_testing_and_without_scaling():
    x = np.ones((1, 4000))
    drawn = fed(layer("Dropout", "sample_weights_test: true"), x=x)
    first = drawn.blobs["y"].data.copy()
    assert set(first.ravel()) == {0, 2} and (first != drawn.forward()["y"]).any()
    unscaled = layer("Dropout", "dropout_ratio: 0.75 scale_train: false")
    assert set(fed(unscaled, caffe.TRAIN, x=x).blobs["y"].data.ravel()) == {0, 1}
    assert set(fed(unscaled, x=x).blobs["y"].data.ravel()) == {0.25}


def assert_loss(net, definition, *names):
    tensors = [torch.tensor(net.blobs[name].data, requires_grad=True) for name in names]
    expected = definition(*tensors)
    net.backward()
    np.testing.assert_allclose(net.blobs["y"].data, expected.item(), rtol=1e-5)
    np.testing.assert_allclose(net.blobs["x"].diff, torch.autograd.grad(expected, tensors[0])[0], atol=1e-6)


def test_class_weights_leave_the_count_alone():
    weights = "ignore_label: 3 class_weighting: [0.5, 2, 7]"
    inputs = {"x": RANDOM.normal(size=(2, 3, 4, 5)), "label": RANDOM.integers(0, 4, (2, 1, 4, 5))}
    text = "force_backward: true " + layer("SoftmaxWithLoss", f"{weights} weight_by_label_freqs: true", "x label")

    def loss(x, label):
        total = functional.cross_entropy(x, label[:, 0].long(), torch.tensor([0.5, 2, 7]), None, 3, reduction="sum")
        return total / (label != 3).sum()

    assert_loss(fed(text, **inputs), loss, "x", "label")
    assert "ignores its class weights" in said(
        declared(x=(1, 3), label=(1,)) + layer("SoftmaxWithLoss", weights, "x label")
    )
    assert "3 class weights for 2 classes" in said(declared(x=(1, 2), label=(1,)) + text)


def test_smooth_l1_loss():
    inputs = {name: RANDOM.normal(size=(3, 8)) for name in ("x", "target", "inside", "outside")}
    text = "force_backward: true " + layer(
        "SmoothL1Loss", "", " ".join(inputs), more="smooth_l1_loss_param { sigma: 2 }"
    )

    def loss(x, target, inside, outside):
        losses = functional.smooth_l1_loss(x * inside, target * inside, reduction="none", beta=0.25)
        return (losses * outside).sum() / 3

    assert_loss(fed(text, **inputs), loss, *inputs)


def test_center_loss_moves_its_centres_by_their_own_rule():
    x, labels = RANDOM.normal(size=(4, 2)), np.array([0, 2, 2, 2])
    own = 'num_output: 3 center_filler { type: "gaussian" }'
    net = fed("force_backward: true " + layer("CenterLoss", own, "x label", more="loss_weight: 0.1"), x=x, label=labels)
    net.backward()
    gaps = x - net.params["y"][0].data[labels]
    np.testing.assert_allclose(net.blobs["y"].data, (gaps**2).sum() / 8, rtol=1e-5)
    np.testing.assert_allclose(net.blobs["x"].diff, 0.1 * gaps / 4, atol=1e-6)
    np.testing.assert_allclose(net.params["y"][0].diff, [-gaps[0] / 2, [0, 0], -gaps[1:].sum(0) / 4], atol=1e-5)


def test_seg_accuracy_of_a_batch_and_of_all_so_far():
    def scores(*classes):
        return np.eye(4)[list(classes)].T.reshape(1, 4, 1, -1)

    first = {"x": scores(0, 0, 1, 2, 1, 1), "label": [[[[0, 1, 1, 1, 9, 255]]]]}
    net = fed(layer("SegAccuracy", "ignore_label: [255, 9] reset: false", "x label"), **first)
    np.testing.assert_allclose(net.blobs["y"].data.ravel(), [2 / 4, (1 + 1 / 3) / 2, (1 / 2 + 1 / 3 + 0 + 1) / 4])
    assert net.forward(x=scores(*[0] * 6), label=np.zeros((1, 1, 1, 6)))["y"].flat[0] == pytest.approx(8 / 10)
    net = fed(layer("SegAccuracy", "ignore_label: [255, 9]", "x label"), **first)
    assert net.forward(x=scores(*[0] * 6), label=np.zeros((1, 1, 1, 6)))["y"].ravel().tolist() == [1, 1, 1]


def test_position_sensitive_pooling():
    x, regions = RANDOM.normal(size=(2, 18, 7, 9)), [[0, 0, 0, 17, 13], [1, 3.4, 2.6, 11, 9], [1, 14, 10, 40, 30]]
    own = "psroi_pooling_param { spatial_scale: 0.5 output_dim: 2 group_size: 3 }"
    expected = np.zeros((3, 2, 3, 3))
    for index, channel, row, column in np.ndindex(expected.shape):
        image, left, top, right, bottom = map(round, regions[index])
        cells = []
        for first, last, number in ((top, bottom, row), (left, right, column)):
            step = (last + 1 - first) / 6
            cells.append(slice(math.floor(first / 2 + number * step), math.ceil(first / 2 + (number + 1) * step)))
        window = x[image, channel * 9 + row * 3 + column, *cells]
        expected[index, channel, row, column] = window.mean() if window.size else 0
    net = fed(layer("PSROIPooling", "", "x regions", more=own), x=x, regions=regions)
    np.testing.assert_allclose(net.blobs["y"].data, expected, atol=1e-5)


@pytest.mark.parametrize(
    "proposal",
    [
        'type: "Proposal" proposal_param { feat_stride: 4 scale: 2 ratio: 1 }',
        """type: "Python" python_param { module: "rpn.proposal_layer" layer: "ProposalLayer"
            param_str: "'feat_stride': 4 \\n'scales': !!python/tuple [2], 'ratios': [1.0]" }""",
    ],
)
def test_proposals(proposal):
    text = f'layer {{ name: "y" bottom: ["scores", "shifts", "info"] top: ["y", "best"] {proposal} }}'
    scores, shifts = np.zeros((1, 2, 1, 4)), np.zeros((1, 4, 1, 4))
    scores[0, 1], shifts[0, 0], shifts[0, 2, 0, 3] = [0.5, 0.9, 0.7, 0.99], 1, -2
    shifts[0, 0, 0, 0] = 2
    # The third overlaps the second too much, the fourth is too narrow, and the first ends at the image's edge.
    net = fed(text, scores=scores, shifts=shifts, info=[[100, 80, 1]])
    np.testing.assert_allclose(net.blobs["y"].data, [[0, 28, 0, 60, 24], [0, 56, 0, 79, 24]])
    np.testing.assert_allclose(net.blobs["best"].data, [[0.9], [0.5]])


def test_reorg_has_darknets_order():
    x = RANDOM.normal(size=(2, 8, 4, 6)).astype("f")
    expected = np.zeros_like(x)
    for channel, row, column in np.ndindex(8, 4, 6):
        down, across = divmod(channel // 2, 2)
        expected[:, channel, row, column] = x.reshape(2, 2, 8, 12)[:, channel % 2, 2 * row + down, 2 * column + across]
    net = fed(
        layer("Reorg", "stride: 2") + layer("Reorg", "stride: 2 reverse: true", "moved", "back"), x=x, moved=expected
    )
    assert np.array_equal(net.blobs["y"].data, expected.reshape(2, 32, 2, 3))
    assert np.array_equal(net.blobs["back"].data, x.reshape(2, 2, 8, 12))


def test_yolo_outputs():
    x = np.zeros((1, 7, 2, 4))
    x[0, 4] = -20
    x[0, 4:, 1, 2], x[0, 2, 1, 2] = [20, 0, math.log(3)], math.log(2)
    second = layer("YoloDetectionOutput", "num_classes: 2 num_box: 1 biases: [1, 1]")
    own = "num_classes: 2 num_box: 1 biases: [9, 9, 32, 32] mask: 1 anchors_scale: 32 mask_group_num: 1"
    for text in (second, layer("Yolov3DetectionOutput", more=f"yolov3_detection_output_param {{ {own} }}")):
        net = fed(text, x=x)
        np.testing.assert_allclose(net.blobs["y"].data[0, 0], [[0, 2, 0.75, 0.375, 0.5, 0.875, 1]], rtol=1e-6)
        assert net.forward(x=np.full(x.shape, -20))["y"].ravel().tolist() == [0, *[-1] * 6]


def test_interp_takes_the_size_of_a_blob():
    text = layer("Interp", "use_blob_size: true", "x like")
    assert fed(text, x=np.ones((1, 2, 3, 3)), like=np.ones((1, 1, 5, 7))).blobs["y"].shape == (1, 2, 5, 7)


@pytest.mark.parametrize(
    ("text", "fork"),
    [
        (layer("AnnotatedData", "", "", "data", more="transform_param { resize_param { prob: 1 } }"), "SSD"),
        (declared(x=(1, 2)) + layer("Yolov3", "side: 13"), "YOLO"),
        ('layers { name: "a" type: CONVOLUTION3D convolution_param { kernel_depth: 3 } }', "C3D"),
        ('input: "x" input_dim: [1, 3, 16, 8, 8]' + layer("Pooling3D"), "C3D"),
        ('base_lr: 1 eval_type: "detection"', "SSD"),
    ],
)
def test_a_refusal_names_the_fork(text, fork):
    assert said(text).count("error") == 1 and fork in said(text)


def write_pairs(labels, name="a"):
    """The image's blue is ten times the label."""
    cv2.imwrite(f"{name}.png", np.dstack([labels * 10, labels, labels]).astype("u1"))
    cv2.imwrite(f"{name}-labels.png", labels.astype("u1"))
    Path("pairs.txt").write_text(f"\ufeff{name}.png\t{name}-labels.png\r\n\r\n")


def image_data(kind, own="", tops="x label", transform=""):
    block = "dense_image_data_param" if kind == "DenseImageData" else "image_data_param"
    more = f'{block} {{ source: "pairs.txt" batch_size: 8 {own} }} transform_param {{ {transform} }}'
    return layer(kind, "", "", tops, more=more)


LABELS = np.arange(24).reshape(4, 6)


def test_dense_image_data_crops_and_mirrors_both_alike():
    write_pairs(LABELS, "a b")
    caffe.set_random_seed(0)
    batch = opened(
        image_data("DenseImageData", "mirror: true crop_height: 2 crop_width: 3", transform="scale: 0.5")
    ).forward()
    assert batch["label"].shape == (8, 1, 2, 3) and np.array_equal(batch["x"][:, :1], 5 * batch["label"])
    assert set(batch["label"][:, 0, 0, 1] - batch["label"][:, 0, 0, 0]) == {-1, 1}
    batch = opened(image_data("DenseImageData", "new_height: 8 new_width: 12 label_divide_factor: 4")).forward()
    assert batch["x"].shape == (8, 3, 8, 12) and np.array_equal(batch["label"][0, 0], LABELS[::2, ::2])


def test_label_maps_of_other_kinds():
    write_pairs(LABELS)
    text = image_data("DenseImageData")
    picture = Image.fromarray(LABELS.astype("u1"))
    picture.putpalette(RANDOM.integers(0, 255, 72).tolist())
    for stored in (picture, Image.fromarray(LABELS.astype("u2"))):
        stored.save("a-labels.png")
        assert np.array_equal(opened(text).forward()["label"][0, 0], LABELS)
    picture.convert("RGB").save("a-labels.png")
    assert "has colours" in said(text)
    picture.rotate(90, expand=True).save("a-labels.png")
    assert "not of its image's size" in said(text)


def test_image_seg_data_fills_up_with_the_mean_and_the_ignored_label():
    write_pairs(LABELS)
    text = image_data("ImageSegData", "label_type: PIXEL", "x label size", "crop_size: 6 mean_value: 7")
    batch = opened(text).forward()
    assert np.array_equal(batch["label"][0, 0], np.vstack([LABELS, np.full((2, 6), 255)]))
    assert np.array_equal(batch["x"][0, 0], np.vstack([LABELS * 10 - 7, np.zeros((2, 6))]))
    assert batch["size"][0].tolist() == [[[4, 6]]]
    doubled = opened(image_data("ImageSegData", "label_type: PIXEL", transform="scale_factors: 2")).forward()
    assert np.array_equal(doubled["label"][0, 0], LABELS.repeat(2, 0).repeat(2, 1))
    assert (opened(image_data("ImageSegData", "label_type: NONE")).forward()["label"] == 255).all()


def test_heds_loss_balances_edges_and_background():
    write_pairs(LABELS * 7)
    text = "force_backward: true " + image_data("ImageLabelmapData", tops="data label", transform="scale: 0.01")
    net = opened(text + convolution("data", "x", 1) + layer("SigmoidCrossEntropyLoss", "", "x label"))
    net.forward()
    assert np.array_equal(net.blobs["label"].data[0, 0], LABELS >= 19)

    def loss(x, label):
        weights = torch.where(label > 0, 19 / 24, 5 / 24)
        return functional.binary_cross_entropy_with_logits(x, label, weights, reduction="sum") / 8

    assert_loss(net, loss, "x", "label")


def test_a_segmenter_trains_from_its_list_and_resumes(cli):
    write_pairs(RANDOM.integers(0, 2, (6, 6)))
    text = image_data("DenseImageData", "mirror: true", "data label", "mean_value: 5 scale: 0.2")
    text += convolution("data", "x", 2, "kernel_size: 1") + layer("SoftmaxWithLoss", "", "x label", "loss")
    Path("net.prototxt").write_text(text + layer("SegAccuracy", "", "x label", "figures"))
    for iterations in (15, 30):
        solver = f'net: "net.prototxt" base_lr: 0.5 lr_policy: "fixed" max_iter: {iterations} snapshot_prefix: "out"'
        Path("solver.prototxt").write_text(solver + " test_iter: 1 test_interval: 15")
        result = cli("caffe train --solver solver.prototxt --threads 1")
    assert result["outputs"]["figures"] == [1, 1, 1]
    write_pairs(LABELS)
    assert "a-labels.png" in cli("check solver.prototxt")["said"]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(["a.png", "a-labels.png", "7", " ", "\t", "\n", "\0", "/", "é"]), max_size=8))
def test_any_list_gives_a_batch_or_a_finding(words):
    write_pairs(LABELS)
    Path("pairs.txt").write_text("".join(words))
    for kind in ("PIXEL", "IMAGE", "NONE"):
        try:
            assert opened(image_data("ImageSegData", f"label_type: {kind}")).forward()["label"].shape == (8, 1, 4, 6)
        except NetwrightError as problem:
            assert all(finding.path and finding.advice for finding in problem.findings)


def test_a_test_iter_of_zero_turns_the_tests_off(cli, tmp_path):
    write_job(tmp_path, solver="max_iter: 2 test_iter: 0 test_interval: 1")
    result = cli("caffe train --solver solver.prototxt --threads 1")
    assert result["status"] == 0 and not result["outputs"] and "Testing" not in result["log"]


def test_segnets_accuracy_ignores_what_its_loss_ignores():
    write_pairs(np.array([[0, 11, 11]]))
    text = image_data("DenseImageData", tops="data label") + convolution("data", "x", 1)
    text += layer("SoftmaxWithLoss", "ignore_label: 11", "x label", "loss") + layer("Accuracy", "", "x label")
    assert not said(text) and opened(text).forward()["y"] == 1
