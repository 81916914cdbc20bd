"""The mistakes that crash Caffe, or that it takes without a word."""

from pathlib import Path

import cv2
import h5py
import lmdb
import numpy as np
import pytest
from caffe_nets import SEGMENTER, convolution, declared, layer, v_net, write_job

from netwright import caffe

VOLUMES = [(6, 8, 7), (9, 6, 8)]


def edit(name, old, new, count=1):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, count))


def store(name, dataset, change):
    with h5py.File(name, "a") as file:
        values = file.pop(dataset)[()]
        if (changed := change(values)) is not None:
            file[dataset] = changed


def poked(value):
    def change(values):
        values[1, 0, 2, 3] = value
        return values

    return change


def test_a_sound_job_has_no_findings(cli, tmp_path):
    write_job(tmp_path)
    store("train1.h5", "label", lambda values: values.astype(np.uint8))
    assert cli("check solver.prototxt net.prototxt train.txt test0.h5")["findings"] == []


@pytest.mark.parametrize(
    ("dataset", "change", "words"),
    [
        ("label", poked(2), 'row 1 | SoftmaxWithLoss "loss" is given a label outside 0 to 1: 2'),
        ("label", poked(254), "outside 0 to 1: 254"),
        ("label", poked(-1), "ignore_label: -1"),
        ("label", poked(0.9), "not whole: 0.9"),
        ("label", lambda values: values.swapaxes(2, 3), "transposed"),
        ("label", lambda values: values[..., 1:], "needs 77 labels, and has 66"),
        ("label", lambda values: values[:1], '2 rows of "data" but 1 of "label"'),
        ("label", lambda values: None, 'no dataset "label", which the TEST phase reads'),
        ("data", lambda values: values.transpose(0, 2, 3, 1), "channels last"),
        ("data", lambda values: values[:, 0], "same number of axes"),
        ("data", poked(np.nan), 'row 1 | "data" has a value that is NaN or infinite: nan at [0, 2, 3]'),
        ("data", lambda values: values.astype("S8"), "no numbers"),
    ],
)
def test_a_fault_in_a_later_file_is_named(cli, tmp_path, dataset, change, words):
    write_job(tmp_path)
    store("test1.h5", dataset, change)
    result = cli("check solver.prototxt")
    assert result["status"] == 1 and result["findings"][0]["path"] == "test1.h5" and words in result["said"]
    refused = cli("caffe train --solver solver.prototxt")
    assert (refused["status"], refused["said"]) == (1, result["said"]) and not list(tmp_path.glob("out*"))


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("net.prototxt", 'bottom: "score" bottom: "label"', 'bottom: "score"', "1 bottom in the TRAIN phase"),
        ("net.prototxt", 'bottom: "data"', 'bottom: "date"', "Did you mean data?"),
        ("net.prototxt", "kernel_size", "kernelsize", "Did you mean kernel_size?"),
        ("net.prototxt", "include", "transform_param { scale: 2 } include", "does not take a transform_param"),
        ("net.prototxt", "train.txt", "train0.h5", "the source is a list"),
        ("net.prototxt", "\n", "\n" + layer("Crop", "offset: 1", "", "c"), "0 bottoms"),
        ("net.prototxt", SEGMENTER, SEGMENTER + layer("Crop", "offset: 1", "score data", "c"), "smaller offset"),
        ("solver.prototxt", "test_interval: 20", "", "no test_interval"),
        ("solver.prototxt", '"fixed"', '"Fixed"', "Did you mean fixed?"),
        ("solver.prototxt", "net.prototxt", "nets/net.prototxt", "working directory"),
        ("train.txt", "train2", "train9", "line 3 | names a file that is not there"),
    ],
)
def test_a_fault_in_a_text_is_named(cli, tmp_path, name, old, new, words):
    write_job(tmp_path)
    edit(name, old, new)
    result = cli("check solver.prototxt")
    assert result["status"] == 1 and words in result["said"]


def test_all_faults_come_at_once(cli, tmp_path):
    write_job(tmp_path)
    edit("net.prototxt", "ignore_label: 255", "")
    for name in ("train0.h5", "train2.h5"):
        store(name, "label", poked(255))
    store("test1.h5", "data", poked(np.inf))
    labels, values = cli("check solver.prototxt")["findings"]
    assert [place["path"] for place in labels["places"]] == ["train0.h5", "train2.h5"] and values["path"] == "test1.h5"
    assert "ignore_label: 255" in labels["advice"]


def test_labels_that_are_all_ignored(cli, tmp_path):
    write_job(tmp_path)
    store("train0.h5", "label", lambda values: values * 0 + 255)
    assert cli("check solver.prototxt")["said"].startswith("warning | train0.h5")
    for name in ("train1.h5", "train2.h5"):
        store(name, "label", lambda values: values * 0 + 255)
    assert 'ignores every label in "label" in the TRAIN phase' in cli("check solver.prototxt")["said"]


def test_weights_are_checked_against_the_net(cli, tmp_path):
    write_job(tmp_path)
    net = caffe.Net("net.prototxt", caffe.TRAIN)
    net.save("w.caffemodel")
    assert cli("check solver.prototxt w.caffemodel")["findings"] == []
    edit("net.prototxt", 'name: "score"', 'name: "score2"')
    result = cli("check net.prototxt --weights w.caffemodel")
    assert result["status"] == 0 and "keeps its filler" in result["said"] and 'perhaps "score"' in result["said"]
    edit("net.prototxt", "num_output: 4", "num_output: 5")
    assert (
        "needs 5 x 1 x 3 x 3 as blob 0, but w.caffemodel holds 4 x 1 x 3 x 3"
        in cli("check solver.prototxt w.caffemodel")["said"]
    )
    net.params["conv"][1].data[0] = np.nan
    net.save("w.caffemodel")
    assert 'layer "conv" | has weights that are NaN' in cli("check w.caffemodel")["said"]


def test_a_deconvolution_without_a_filler(cli, tmp_path):
    up = layer("Deconvolution", "num_output: 2 kernel_size: 1", "conv", "score")
    write_job(tmp_path, SEGMENTER.replace(convolution("conv", "score", 2), up))
    result = cli("check solver.prototxt")
    assert result["status"] == 0 and 'Deconvolution "score" has no weight_filler' in result["said"]


def test_a_dense_layer_takes_one_size_only(cli, tmp_path):
    write_job(tmp_path, SEGMENTER + layer("InnerProduct", "num_output: 2", "conv", "dense"))
    assert "train1.h5" in (said := cli("check solver.prototxt")["said"]) and "It takes one size only" in said


def test_the_weights_of_a_loss_are_missing_from_the_test_phase_only(cli, tmp_path):
    write_job(tmp_path, v_net(), tops="data label weight", sizes=VOLUMES)
    assert cli("check solver.prototxt")["findings"] == []
    sound = Path("net.prototxt").read_text()
    top = 'top: "weight" hdf5_data_param { source: "test.txt"'
    edit("net.prototxt", top, top.removeprefix('top: "weight"'))
    (finding,) = cli("check solver.prototxt")["findings"]
    assert (
        finding["severity"] == "error" and '"weight", which no layer before it makes in the TEST' in finding["message"]
    )
    plain = layer("SoftmaxWithLoss", "", "score label", "loss", more="include { phase: TEST }")
    edit("net.prototxt", 'top: "loss"', 'top: "loss" include { phase: TRAIN }')
    Path("net.prototxt").write_text(Path("net.prototxt").read_text() + plain)
    for name in ("solver.prototxt", "net.prototxt"):
        assert '2 bottoms in the TEST phase: it lacks the weights "weight"' in cli("check", name)["said"]
    Path("net.prototxt").write_text(sound)
    store("test0.h5", "weight", lambda values: None)
    assert 'test0.h5 | None | has no dataset "weight", which the TEST phase' in cli("check solver.prototxt")["said"]


def test_lists_as_people_save_them(cli, tmp_path):
    write_job(tmp_path)
    Path("train0.h5").rename("my file.h5")
    Path("train.txt").write_bytes("\ufeffmy file.h5\r\n\r\n  train1.h5 train2.h5 \r\n".encode())
    assert cli("check solver.prototxt train.txt")["findings"] == []
    net = caffe.Net("net.prototxt", caffe.TRAIN)
    assert [net.forward(["data"])["data"].shape[2] for _ in range(7)] == [8, 8, 11, 11, 10, 10, 8]


def test_a_path_that_counts_from_another_folder(cli, tmp_path):
    (tmp_path / "job").mkdir()
    write_job(tmp_path / "job")
    assert f"Run the command in {tmp_path / 'job'}" in cli("check job/solver.prototxt")["said"]


def test_every_image_and_record_is_read(cli):
    pixels, head = np.zeros((6, 6, 3), np.uint8), convolution("data", "c", 2) + layer("Silence", "", "label", "")
    cv2.imwrite("a b.png", pixels), cv2.imwrite("small.png", pixels[:3]), Path("text.png").write_text("no")
    Path("images.txt").write_text("a b.png 0\nsmall.png 1\ntext.png 0\ngone.png 1\na b.png\n")
    crop = "transform_param { crop_size: 4 }"
    Path("net.prototxt").write_text(layer("ImageData", 'source: "images.txt"', "", "data label", more=crop) + head)
    paths = [(each["path"], each["position"]) for each in cli("check net.prototxt")["findings"]]
    assert paths == [("images.txt", "line 5"), ("small.png", None), ("text.png", None), ("gone.png", None)]
    with lmdb.open("db") as database, database.begin(write=True) as transaction:
        transaction.put(b"1", caffe.io.array_to_datum(pixels.T, 0).SerializeToString())
        transaction.put(b"2", b"\xff\xff")
    assert cli("check db")["said"].startswith("error | db | key 2 | is not a Datum")
    Path("db/data.mdb").write_bytes(Path("db/data.mdb").read_bytes()[:8192])
    assert "cut short" in cli("check db")["said"]


def test_a_net_under_any_name_is_known(cli):
    Path("model.txt").write_text("# a net\n" + declared(x=(1, 2)) + layer("TanH", "", "z"))
    assert 'reads "z"' in cli("check model.txt")["said"]


@pytest.mark.parametrize(
    ("kind", "settings", "bottoms", "words"),
    [
        ("Interp", "", "x", "has no height"),
        ("Interp", "height: 0 width: 2", "x", "has a height of 0"),
        ("ROIPooling", "", "x regions", "has no pooled_h"),
        ("PSROIPooling", "", "x regions", "has no group_size"),
        ("SoftmaxWithLoss", "", "scores regions", "It needs 1 label, and has 10"),
    ],
)
def test_a_message_says_what_the_file_has(cli, kind, settings, bottoms, words):
    inputs = declared(x=(1, 8, 9, 9), regions=(2, 5), scores=(1, 3))
    Path("net.prototxt").write_text(inputs + layer(kind, settings, bottoms))
    assert words in cli("check net.prototxt")["said"]
