"""convert_imageset, compute_image_mean and extract_features, and `show` without the data."""

from pathlib import Path

import cv2
import lmdb
import numpy as np
import pytest
from caffe_nets import convolution, layer

from netwright import caffe
from netwright.cli.dropin.__main__ import run

IMAGES = np.random.default_rng(0).integers(0, 255, (3, 5, 4, 3), np.uint8)


@pytest.fixture(autouse=True)
def images(in_a_folder_of_its_own):
    Path("images").mkdir()
    for number, image in enumerate(IMAGES):
        cv2.imwrite(f"images/a {number}.png", image)
    Path("list.txt").write_text("".join(f"a {number}.png {number}\n" for number in range(3)))


def records(folder):
    with lmdb.open(folder, readonly=True) as database, database.begin() as transaction:
        return {key.decode(): caffe.proto.caffe_pb2.Datum.FromString(value) for key, value in transaction.cursor()}


@pytest.mark.parametrize("flags", ["", "--encoded", "--encode_type=bmp --shuffle"])
def test_from_images_to_a_mean_and_features(flags):
    assert run(f"convert_imageset {flags} images/ list.txt db".split()) == 0
    stored = records("db")
    labels = [datum.label for datum in stored.values()]
    assert list(stored) == [f"{place:08}_a {label}.png" for place, label in enumerate(labels)]
    assert (labels == [0, 1, 2]) == ("shuffle" not in flags)
    assert run(["compute_image_mean", "db", "mean.binaryproto"]) == 0
    data = layer(
        "Data", 'source: "db" batch_size: 2', "", "x label", more='transform_param { mean_file: "mean.binaryproto" }'
    )
    Path("net.prototxt").write_text(data + layer("Scale", "filler { value: 2 }"))
    caffe.Net("net.prototxt", caffe.TEST).save("w")
    assert run(["extract_features", "w", "net.prototxt", "y,label", "features,labels", "2", "lmdb"]) == 0
    features = records("features")
    expected = 2 * (IMAGES - IMAGES.mean(0)).transpose(0, 3, 1, 2)[[*labels, labels[0]]]
    np.testing.assert_allclose(list(map(caffe.io.datum_to_array, features.values())), expected, atol=1e-4)
    assert list(features)[3] == "0000000003" and records("labels")["0000000001"].float_data == [labels[1]]


def test_what_the_tools_refuse_or_leave_out(capfd):
    Path("images/a 1.png").write_text("damaged")
    assert run(["convert_imageset", "--gray", "--resize_height=2", "--resize_width=3", "images", "list.txt", "db"]) == 0
    assert [caffe.io.datum_to_array(datum).shape for datum in records("db").values()] == [(1, 2, 3)] * 2
    assert "lacks 1 image" in capfd.readouterr().err
    cv2.imwrite("images/a 1.png", IMAGES[0, :2])
    for line, words in {
        "convert_imageset images list.txt db": "is there already",
        "convert_imageset --check_size images list.txt other": "but the first image is 3 x 5 x 4",
        "convert_imageset --backend leveldb images list.txt other": "not supported",
        "convert_imageset elsewhere/ list.txt other": "no image that can be read",
        "compute_image_mean db db/data.mdb": "is an input",
        "extract_features w net a,b other 1 lmdb": "do not pair up",
        "compute_image_mean": "usage",
    }.items():
        assert run(line.split()) == 1 and words in capfd.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["db", "images", "list.txt"]


def test_show_needs_no_data(cli):
    data = layer("Data", 'source: "gone" batch_size: 4', "", "x label", more="transform_param { crop_size: 10 }")
    for scores, shape in ((layer("InnerProduct", "num_output: 2"), [2]), (convolution("x", "y", 2), [2, 10, 10])):
        Path("net.prototxt").write_text(data + scores + layer("SoftmaxWithLoss", "", "y label", "loss"))
        result = cli("show net.prototxt")
        assert result["layers"][1]["shape"] == shape and "assumed" in result["said"]
    Path("net.prototxt").write_text(data + layer("Reshape", "shape { dim: 7 }"))
    assert [row["name"] for row in cli("show net.prototxt --svg net.svg")["layers"]] == ["x", "y"]
