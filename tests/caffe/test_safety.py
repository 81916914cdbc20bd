"""No file is lost, HDF5 files read nothing that they should not, and no result is stale."""

import os
import signal
import sys
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
from caffe_nets import SEGMENTER, SOLVER, convolution, declared, from_hdf5, layer, write_hdf5, write_job

from netwright import caffe, vision
from netwright.cli.dropin.__main__ import run as drop_in
from netwright.formats.caffe.layer import LAYER_TYPES
from netwright.formats.caffe.weights import SolverState, write_solver_state

TRAIN = "caffe train --solver solver.prototxt --threads 1"
ROWS = np.arange(1, 33, dtype="f4").reshape(8, 4)
needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")


def backups():
    return sorted(path.name for path in Path().glob("*.~*~"))


@pytest.fixture
def deployed():
    Path("net.prototxt").write_text(declared(data=(1, 3, 4, 4)) + convolution("data", "conv", 2))
    caffe.Net("net.prototxt", caffe.TEST).save("w.caffemodel")
    np.save("x.npy", np.ones((1, 3, 4, 4), "f4")), np.save("mean.npy", np.ones(3))
    Path("link").symlink_to("x.npy")


@pytest.mark.parametrize("name", ["net.prototxt", "w.caffemodel", "x.npy", "mean.npy", "link"])
def test_run_never_replaces_an_input(cli, deployed, name):
    before = Path(name).read_bytes()
    result = cli(f"caffe run net.prototxt --input x.npy --mean mean.npy --overwrite -o {name}")
    assert result["status"] == 1 and "is an input" in result["said"] and Path(name).read_bytes() == before


def test_run_keeps_aside_only_what_it_did_not_write(cli, deployed):
    command = "caffe run net.prototxt --input x.npy -o out.npz"
    Path("out.npz").write_text("mine")
    assert "kept aside" in cli(command)["said"] and Path("out.npz.~1~").read_text() == "mine"
    cli(command, "--scale", 2)
    Path("out.npz").write_text("mine too")
    assert cli(command, "--overwrite")["status"] == 0 and backups() == ["out.npz.~1~"]


def test_weights_that_were_kept_aside_are_not_found_beside_the_net(cli, deployed):
    Path("net.caffemodel.~1~").write_text("old")
    assert cli("caffe run net.prototxt --input x.npy -o out.npz")["status"] == 0
    assert cli("check .")["status"] == 0


def test_an_hdf5_output_layer_follows_the_policy(cli, tmp_path):
    def write_net(name):
        writer = layer("HDF5Output", "", "data label", "", "out", f'hdf5_output_param {{ file_name: "{name}" }}')
        write_job(tmp_path, writer, sizes=[(4, 4)])

    write_net("test0.h5")
    assert "is an input" in cli("caffe test --model net.prototxt --overwrite")["said"]
    assert "is an input" in cli("caffe time --model net.prototxt")["said"]
    write_net("rows.h5")
    Path("rows.h5").write_text("mine")
    for iterations in (2, 3):
        cli("caffe test --model net.prototxt --iterations", iterations)
    with h5py.File("rows.h5") as file:
        assert len(file["data"]) == 3 and backups() == ["rows.h5.~1~"]


def draw_on(group, name, way, other):
    """Gives the group a dataset of ROWS' shape whose values are in another file."""
    if way == "storage":
        group.create_dataset(name, ROWS.shape, "f4", external=[(other, 0, ROWS.nbytes)])
    elif way == "link":
        group[name] = h5py.ExternalLink(other, "rows")
    elif way == "soft link":
        group.file["hidden"], group[name] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/hidden/rows")
    else:
        layout, source = h5py.VirtualLayout(ROWS.shape, "f4"), h5py.VirtualSource(other, "rows", ROWS.shape)
        if way == "virtual":
            layout[:] = source
        else:
            layout[:4], layout[4:] = source[:4], source[4:]
        group.create_virtual_dataset(name, layout)


def write_other(way, path, rows=ROWS):
    if way == "storage":
        rows.tofile(path)
    else:
        with h5py.File(path, "w") as file:
            file["rows"] = rows


WAYS = ["storage", "link", "soft link", "virtual", "virtual slices"]


@needs_pipes
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["w.caffemodel.h5", "w.h5", "s.solverstate.h5"])
def test_weights_and_states_may_not_draw_on_other_files(cli, way, name):
    is_state = "state" in name
    if is_state:
        write_solver_state(Path(name), SolverState(1, "w.caffemodel", []), hdf5=True)
    with h5py.File(name, "a") as file:
        draw_on(file.require_group("history" if is_state else "data/ip"), "0", way, "other")
    write_other(way, "other")
    assert "must hold all their values" in cli("check", name)["said"]
    Path("other").unlink(), os.mkfifo("other")
    assert "must hold all their values" in cli("check", name)["said"]


@needs_pipes
@pytest.mark.parametrize("way", WAYS)
def test_data_in_other_files_is_read_or_refused_but_never_zeros(cli, way):
    Path("set").mkdir()
    other = Path("shard" if way == "storage" else "set/shard")  # only storage counts from the working directory
    with h5py.File("set/a.h5", "w") as file:
        draw_on(file, "data", way, "shard")
    Path("list.txt").write_text("set/a.h5")
    Path("net.prototxt").write_text(from_hdf5("list.txt", "data", 8))

    def faults():
        return [cli("check", name)["said"] for name in ("net.prototxt", "set/a.h5")]

    write_other(way, other)
    assert faults() == ["", ""]
    assert cli("caffe test --model net.prototxt --iterations 1")["outputs"]["data"] == ROWS.ravel().tolist()
    if "link" not in way:
        write_other(way, other, ROWS[:6])
        assert all("cut short" in said or "too small" in said for said in faults())
    other.unlink()
    assert all("a file that is not there: shard" in said for said in faults())
    os.mkfifo(other)
    assert all("a pipe" in said for said in faults())


def test_a_virtual_dataset_of_itself_is_refused(cli):
    with h5py.File("a.h5", "w") as file:
        draw_on(file, "rows", "virtual", ".")
    assert "in a circle" in cli("check a.h5")["said"]


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


@pytest.mark.parametrize(
    "start", ["--weights out_iter_4.caffemodel", "--weights out_iter_2.caffemodel", "--snapshot out_iter_4.solverstate"]
)
def test_no_snapshot_replaces_what_the_run_starts_from(cli, tmp_path, start):
    write_job(tmp_path, solver="max_iter: 4 snapshot: 2")
    cli(TRAIN)
    before = {path: path.read_bytes() for path in Path().glob("out_iter_*")}
    result = cli(f"{TRAIN} {start} --restart --overwrite")
    assert result["status"] == 1 and "is an input" in result["said"]
    assert drop_in(["caffe", "train", "-solver", "solver.prototxt", *start.split()]) == 1
    assert {path: path.read_bytes() for path in before} == before and not Path("out.old1.run").exists()


def test_a_signals_snapshot_does_not_replace_the_weights(cli, tmp_path):
    write_job(tmp_path, solver="max_iter: 2")
    before = Path(cli(TRAIN)["output"]).read_bytes()
    edit("solver.prototxt", "max_iter: 2", "max_iter: 5")

    def interrupt(event):
        if getattr(event, "step", 0) == 1:
            signal.raise_signal(signal.SIGINT)

    result = vision.train("solver.prototxt", weights="out_iter_2.caffemodel", restart=True, listener=interrupt)
    assert result.iterations == 2 and any("is an input" in finding.message for finding in result.findings)
    assert Path("out_iter_2.caffemodel").read_bytes() == before


@pytest.mark.parametrize("ending", ["", ".h5"])
def test_another_runs_snapshots_are_kept_aside(cli, tmp_path, ending):
    write_job(tmp_path, solver="max_iter: 2" + " snapshot_format: HDF5" * bool(ending))
    before = Path(cli(TRAIN)["output"]).read_bytes()
    cli(TRAIN)
    assert backups() == []
    edit("solver.prototxt", "0.05", "0.01")
    assert "kept aside" in cli(TRAIN, "--restart")["said"]
    kept = [f"out_iter_2.caffemodel{ending}.~1~", f"out_iter_2.solverstate{ending}.~1~"]
    assert backups() == kept and Path(kept[0]).read_bytes() == before
    assert "another run's weights" in cli(TRAIN, "--snapshot", kept[1])["said"]
    edit("solver.prototxt", "0.01", "0.02")
    cli(TRAIN, "--restart", "--overwrite")
    edit("solver.prototxt", "0.02", "0.03")
    assert drop_in(["caffe", "train", "-solver", "solver.prototxt"]) == 0 and backups() == kept


def flip_test_labels():
    """The files keep their size and time."""
    for path in Path().glob("test?.h5"):
        status = path.stat()
        with h5py.File(path, "a") as file:
            file["label"][...] = 1 - file["label"][...]
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


TEST_CHANGES = {
    "test_iter": lambda: edit("solver.prototxt", "test_iter: 1", "test_iter: 3"),
    "test_interval": lambda: edit("solver.prototxt", "test_interval: 3", "test_interval: 6"),
    "stage": lambda: edit("solver.prototxt", "test_iter", 'test_state { stage: "more" } test_iter'),
    "net": lambda: edit("net.prototxt", "accuracy_param {", "accuracy_param { top_k: 2"),
    "data": flip_test_labels,
}


@pytest.mark.parametrize("change", TEST_CHANGES)
def test_changed_tests_are_run_again_and_the_training_is_kept(cli, tmp_path, change):
    staged = layer("Accuracy", "", "score label", "staged", more='include { stage: "more" }')
    write_job(tmp_path, SEGMENTER + staged, "max_iter: 6 test_iter: 1 test_interval: 3 display: 1")
    old = cli(TRAIN)["outputs"]
    TEST_CHANGES[change]()
    result = cli(TRAIN)
    assert "lr =" not in result["log"] and "already finished" in cli(TRAIN)["said"]
    assert old != result["outputs"] == cli(TRAIN, "--restart")["outputs"]


def test_the_best_weights_outlast_a_changed_test_and_a_run_ends_with_results(cli, tmp_path):
    write_job(tmp_path, solver="max_iter: 7 test_iter: 3 test_interval: 3")
    flip_test_labels()  # so that learning makes the test worse
    cli(TRAIN)
    best = Path("out.run/best.caffemodel").read_bytes()
    edit("solver.prototxt", "test_iter: 3", "test_iter: 6")
    assert drop_in(["caffe", "train", "-solver", "solver.prototxt"]) == 0 and not Path("out.old1.run").exists()
    tested = cli("caffe test --model net.prototxt --weights out_iter_7.caffemodel --iterations 6")
    assert cli(TRAIN)["outputs"] == pytest.approx(tested["outputs"], rel=1e-4)
    assert Path("out.run/best.caffemodel").read_bytes() == best != Path("out_iter_7.caffemodel").read_bytes()


PLUGIN = """import caffe
class Same(caffe.Layer):
    def reshape(self, bottom, top): top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top): top[0].data[...] = 1 * bottom[0].data
caffe.register_layer("Same", Same)
"""


def write_image(corner):
    image = np.zeros((9, 9), np.uint8)
    image[0, 0] = corner
    cv2.imwrite("a.png", image)


def write_mean(corner):
    mean = np.zeros((1, 1, 9, 9))
    mean[..., 0, 0] = corner
    Path("mean.binaryproto").write_bytes(caffe.io.array_to_blobproto(mean).SerializeToString())


TRAINING_CHANGES = {
    "a pixel outside the crop": lambda: write_image(9),
    "the mean outside the crop": lambda: write_mean(9),
    "a plugin's code": lambda: edit("same_layer.py", "1 *", "2 *"),
    "a plugin's settings": lambda: edit("net.prototxt", "factor: 1", "factor: 2"),
    "a late digit": lambda: edit("solver.prototxt", "0.05", "0.05000001"),
}


@pytest.mark.parametrize("change", TRAINING_CHANGES)
def test_a_changed_training_is_not_continued(cli, change):
    write_image(0), write_mean(0), Path("list.txt").write_text("a.png 1"), Path("same_layer.py").write_text(PLUGIN)
    transform = 'transform_param { crop_size: 2 mean_file: "mean.binaryproto" }'
    Path("net.prototxt").write_text(
        layer("ImageData", 'source: "list.txt" is_color: false', "", "data label", more=transform)
        + layer("Same", "factor: 1", "data", "same")
        + convolution("same", "score", 2, "kernel_size: 2")
        + layer("SoftmaxWithLoss", "", "score label", "loss")
    )
    Path("solver.prototxt").write_text(SOLVER + "max_iter: 1")
    command = f"{TRAIN} --plugin same_layer.py"
    try:
        assert cli(command)["status"] == 0 and "already finished" in cli(command)["said"]
        TRAINING_CHANGES[change]()
        assert "holds another run" in cli(command)["said"]
    finally:
        sys.modules.pop("same_layer", None), LAYER_TYPES.pop("Same", None)


def test_samples_of_another_shape_with_the_same_bytes_are_other_data(cli, tmp_path):
    write_job(tmp_path, solver="max_iter: 1", sizes=[(4, 6)])
    cli(TRAIN)
    with h5py.File("train0.h5") as file:
        turned = {name: values[...].reshape(2, 1, 6, 4) for name, values in file.items()}
    write_hdf5(tmp_path, "train", [turned], is_local=True)
    assert "holds another run" in cli(TRAIN)["said"]
