"""Scripts that take a net apart, or reach into it."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from caffe_nets import declared, layer
from nnet_tools import drop_in

import netwright
from netwright import caffe
from netwright.cli.main import run

DENSE = 'num_output: 3 weight_filler { type: "xavier" }'
X = np.float32([[1, -2, 3], [-4, 5, 6]])


class Doubling(caffe.Layer):
    def forward(self, bottom, top):
        top[0].data[...] *= 2

    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] *= 2


class Gain(caffe.Layer):
    def setup(self, bottom, top):
        print("setting up")
        self.blobs.add_blob(1)

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data * self.blobs[0].data


@pytest.fixture
def net_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "own_layers", type(sys)("own_layers"))
    vars(sys.modules["own_layers"]).update(Doubling=Doubling, Gain=Gain)

    def net_of(*layers):
        Path("net.prototxt").write_text("force_backward: true\n" + declared(x=X.shape) + "".join(layers))
        net = caffe.Net("net.prototxt", caffe.TRAIN)
        net.blobs["x"].data[...] = X
        return net

    return net_of


def own(name, bottom, top):
    settings = f'python_param {{ module: "own_layers" layer: "{name}" }}'
    return f'layer {{ name: "own" type: "Python" bottom: "{bottom}" top: "{top}" {settings} }}\n'


def test_a_backward_pass_follows_each_piece_of_the_forward_pass(net_of):
    net = net_of(
        layer("Dropout", "", "x", "d", "drop"),
        layer("InnerProduct", DENSE, "d", "a", "dense"),
        layer("Eltwise", "", "a d", "y", "sum"),
    )
    kept = net.forward(end="drop")["d"] / X
    net.blobs["d"].data[...] = 10
    net.forward(start="dense", end="dense"), net.forward(start="sum")
    gradient = net.backward(y=np.ones_like(X))["x"]
    np.testing.assert_allclose(net.params["dense"][0].diff, 20)
    np.testing.assert_allclose(gradient, kept * (1 + net.params["dense"][0].data.sum(0)), rtol=1e-5)


def test_a_python_layer_in_place(net_of):
    net = net_of(layer("Power", "shift: 1", "x", "a"), own("Doubling", "a", "a"))
    assert net.forward()["a"].tolist() == (2 * (X + 1)).tolist()
    assert net.backward(a=X)["x"].tolist() == (2 * X).tolist()


def test_a_python_layers_blobs_are_the_nets_parameters(net_of):
    net = net_of(own("Gain", "x", "y"))
    net.layer_dict["own"].blobs[0].data[...] = 5
    assert net.forward()["y"].tolist() == (5 * X).tolist() and net.params["own"][0].data == 5


def test_what_a_layer_prints_stays_out_of_the_json(net_of, capsys):
    net_of(own("Gain", "x", "y")), capsys.readouterr()
    assert run(["check", "net.prototxt", "--allow-python-layers", "--json"]) == 0
    printed = capsys.readouterr()
    assert "findings" in json.loads(printed.out) and "setting up" in printed.err


def test_a_blob_that_shrinks_keeps_its_first_values(net_of):
    net = net_of(layer("Power", "", "x", "y"))
    net.blobs["x"].reshape(1, 3)
    assert net.forward()["y"].tolist() == X[:1].tolist()


def test_nets_begin_differently_unless_the_seed_is_set_again(net_of):
    def weights():
        return net_of(layer("InnerProduct", DENSE, "x", "y", "dense")).params["dense"][0].data.tolist()

    caffe.set_random_seed(3)
    first, second = weights(), weights()
    caffe.set_random_seed(3)
    assert weights() == first != second


@pytest.fixture
def solver(net_of):
    def solver(max_iter, *layers):
        data = 'layer { name: "x" type: "DummyData" top: "x" dummy_data_param { shape { dim: 2 dim: 3 } } }\n'
        loss = 'layer { name: "loss" type: "EuclideanLoss" bottom: "a" bottom: "x" top: "loss" }\n'
        Path("train.prototxt").write_text(data + layer("InnerProduct", DENSE, "x", "a") + "".join(layers) + loss)
        rule = 'base_lr: 0.1 lr_policy: "fixed" snapshot_prefix: "w" solver_mode: CPU'
        Path("solver.prototxt").write_text(f'net: "train.prototxt" max_iter: {max_iter} {rule}')
        return "train", "--solver", "solver.prototxt", "--allow-python-layers"

    return solver


def test_a_smaller_max_iter_is_another_run(solver):
    drop_in("caffe", *solver(4))
    assert run(["caffe", *solver(2)]) == 1
    drop_in("caffe", *solver(2))
    assert Path("w_iter_2.caffemodel").exists()


def test_the_caffe_command_repeats_a_finished_run_only_if_it_has_python_layers(solver):
    for layers, is_repeated in (([], False), ([own("Doubling", "a", "a")], True)):
        drop_in("caffe", *solver(2, *layers))
        assert ("already finished" not in drop_in("caffe", *solver(2, *layers))) == is_repeated


def test_check_takes_a_models_folder(net_of):
    Path("net.prototxt").write_text(declared(x=X.shape) + layer("Power", "", "missing", "y"))
    assert [finding.path for finding in netwright.check(".")] == ["net.prototxt"]
