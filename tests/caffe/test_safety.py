"""No file is lost, HDF5 files read nothing that they should not, and no result is stale."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from caffe_nets import convolution, declared, from_hdf5, layer, write_job

from netwright import caffe
from netwright.formats.caffe.weights import SolverState, write_solver_state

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
