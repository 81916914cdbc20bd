"""What scripts do with `caffe`."""

import sys
from pathlib import Path

import numpy as np
import pytest
from caffe_nets import SEGMENTER, SOLVER, convolution, declared, layer, write_job

from netwright import NetwrightError, caffe
from netwright.formats.caffe.layer import LAYER_TYPES

DENSE = (
    declared(x=(2, 3))
    + layer("InnerProduct", 'num_output: 3 weight_filler { type: "xavier" }', "x", "a")
    + layer("ReLU", "", "a", "a", "relu")
    + layer("Power", "scale: 2", "a", "b")
    + layer("Power", "shift: 1", "b", "y")
)
X = np.float32([[1, -2, 3], [-4, 5, 6]])
LAYERS = """
import caffe
import numpy as np

class Times(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.blobs[0].data[...] = float(self.param_str or self.settings["times_param"]["factor"][0])
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].data.shape)
    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data * self.blobs[0].data
    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = top[0].diff * self.blobs[0].data
        self.blobs[0].diff[...] += (top[0].diff * bottom[0].data).sum()

class Growing(caffe.Layer):
    size = 3
    def reshape(self, bottom, top):
        for blob in top:
            blob.reshape(1, 1, self.size, 4)
    def forward(self, bottom, top):
        top[1].data[...] = np.arange(4) % 2
        top[0].data[...] = top[1].data - 0.5
        self.size += 1

class Broken(caffe.Layer):
    def setup(self, bottom, top):
        1 / 0

caffe.register_layer("Times", Times)
"""


@pytest.fixture
def net():
    Path("net.prototxt").write_text(DENSE)
    net = caffe.Net("net.prototxt", caffe.TEST)
    net.params["a"][0].data[...] = np.eye(3)
    return net


@pytest.fixture
def module():
    Path("my_layers.py").write_text(LAYERS)
    yield
    LAYER_TYPES.pop("Times", None)
    for name in ("my_layers", "caffe", "caffe.io", "caffe.proto", "caffe.proto.caffe_pb2"):
        sys.modules.pop(name, None)


def test_names_and_shapes(net):
    assert (list(net.blobs), list(net.params), net.inputs, net.outputs) == (["x", "a", "b", "y"], ["a"], ["x"], ["y"])
    assert [each.type for each in net.layers][:2] == ["Input", "InnerProduct"] and net.bottom_names["relu"] == ["a"]
    net.blobs["x"].reshape(5, 3)
    net.reshape()
    assert net.blobs["y"].data.shape == net.blobs["b"].diff.shape == (5, 3) and net.blobs["a"].channels == 3
    with pytest.raises(NetwrightError, match='no layer "rleu"'):
        net.forward(end="rleu")


@pytest.mark.parametrize("is_taped", [False, True])
def test_views_last_and_edits_count(net, is_taped):
    if is_taped:
        net.backward()
    data, hidden, bias = net.blobs["x"].data, net.blobs["a"].data, net.params["a"][1].data
    for shift in range(6):
        data[...], bias[...] = X * shift, shift
        result = net.forward()["y"]
        assert np.array_equal(hidden, np.maximum(X * shift + shift, 0)) and np.array_equal(result, 2 * hidden + 1)
    data[...] = 0
    assert np.array_equal(net.blobs["b"].data, 2 * hidden)


def test_parts_of_the_net_run_alone(net):
    assert np.array_equal(net.forward(end="relu", x=X)["a"], X.clip(0)) and not net.blobs["y"].data.any()
    net.blobs["a"].data[...] += 10
    assert np.array_equal(net.forward(start="b")["y"], 2 * X.clip(0) + 21)
    net.forward()
    net.blobs["b"].diff[...] = 1
    assert np.array_equal(net.backward(start="b")["x"], 2 * (X > 0))
    assert np.array_equal(net.blobs["a"].diff, 2 * (X > 0))
    assert np.array_equal(net.backward(end="b", y=X)["a"], 2 * X)


def test_gradients_of_weights_add_up_until_they_are_cleared(net):
    net.forward(x=X)
    diff = net.params["a"][1].diff
    for count in (1, 2):
        net.backward(y=np.ones((2, 3)))
        assert diff.tolist() == [2 * count, 2 * count, 4 * count]
    diff[0] = 100
    net.backward()
    assert diff.tolist() == [102, 6, 12]
    net.clear_param_diffs()
    assert not diff.any()


def test_forward_all_takes_any_number(net):
    rows = np.arange(15).reshape(5, 3)
    assert np.array_equal(net.forward_all(x=rows)["y"], 2 * rows + 1)


def test_a_solver_trains_on_what_a_script_gives_it():
    Path("net.prototxt").write_text(declared(data=(1, 1, 4, 4), label=(1, 1, 4, 4)) + SEGMENTER)
    Path("solver.prototxt").write_text(SOLVER + "test_iter: 1 test_interval: 1000 test_initialization: false")
    caffe.set_mode_gpu()
    solver, random = caffe.SGDSolver("solver.prototxt"), np.random.default_rng(0)
    for _ in range(60):
        x = random.normal(size=(1, 1, *random.integers(4, 9, 2)))
        for name, values in (("data", x), ("label", x > 0)):
            solver.net.blobs[name].reshape(*x.shape)
            solver.net.blobs[name].data[...] = values
        solver.step(1)
    assert solver.iter == 60 and solver.test_nets[0].forward(data=x, label=x > 0)["accuracy"] > 0.85
    caffe.set_mode_cpu()
    before = solver.net.params["conv"][0].data.copy()
    solver.net.blobs["data"].data[0, 0, 0, 0] = np.nan
    solver.step(1)
    assert np.array_equal(solver.net.params["conv"][0].data, before)
    solver.net.blobs["label"].data[0, 0, 0, 0] = 2
    with pytest.raises(NetwrightError, match="label outside 0 to 1"):
        solver.step(1)


def test_a_solver_restores_and_solves(tmp_path):
    write_job(tmp_path, solver="max_iter: 9 snapshot: 4 test_iter: 1 test_interval: 3")
    (first := caffe.get_solver("solver.prototxt")).solve()
    (second := caffe.get_solver("solver.prototxt")).solve("out_iter_4.solverstate")
    assert second.iter == 9 and np.array_equal(first.net.params["conv"][0].data, second.net.params["conv"][0].data)
    deployed = caffe.Net("net.prototxt", caffe.TEST)
    stored = caffe.Net("net.prototxt", "out_iter_9.caffemodel", caffe.TEST)
    assert deployed.forward()["loss"] != pytest.approx(stored.forward()["loss"])
    deployed.share_with(second.net)
    assert deployed.forward()["loss"] == pytest.approx(stored.forward()["loss"])
    assert deployed.params["conv"][0] is second.net.params["conv"][0]


def test_python_layers_run_only_if_allowed(cli, module, monkeypatch):
    python = layer("Python", 'module: "my_layers" layer: "Times" param_str: "3"')
    Path("net.prototxt").write_text(declared(x=(2, 3)) + python)
    np.save("x.npy", X)
    for command in ("check net.prototxt", "show net.prototxt", "caffe run net.prototxt --input x.npy -o y.npz"):
        assert "--allow-python-layers" in cli(command)["said"]
    with pytest.raises(NetwrightError, match="not allowed"):
        caffe.Net("net.prototxt", caffe.TEST)
    assert "my_layers" not in sys.modules
    monkeypatch.setenv("NETWRIGHT_ALLOW_PYTHON_LAYERS", "1")
    net = caffe.Net("net.prototxt", caffe.TEST)
    monkeypatch.delenv("NETWRIGHT_ALLOW_PYTHON_LAYERS")
    assert np.array_equal(net.forward(x=X)["y"], 3 * X) and np.array_equal(net.backward(y=X)["x"], 3 * X)
    assert net.params["y"][0].diff == (X * X).sum() and net.layers[1].param_str == "3"
    net.save("w.caffemodel")
    assert cli("caffe run net.prototxt --input x.npy -o y.npz --allow-python-layers")["status"] == 0
    assert np.array_equal(np.load("y.npz")["y"], 3 * X)
    Path("net.prototxt").write_text(declared(x=(2, 3)) + python.replace("Times", "Broken"))
    said = cli("check net.prototxt --allow-python-layers")["said"]
    assert "ZeroDivisionError" in said and "my_layers.py, line 29" in said


def test_a_python_data_layer_and_a_registered_type_train(cli, module):
    text = layer("Python", 'module: "my_layers" layer: "Growing"', "", "data label") + convolution("data", "raw", 2)
    text += layer("Times", "factor: 2", "raw", "score") + layer("SoftmaxWithLoss", "", "score label", "loss")
    Path("net.prototxt").write_text(text)
    Path("solver.prototxt").write_text(SOLVER + "max_iter: 20 test_iter: 1 test_interval: 20")
    result = cli("caffe train --solver solver.prototxt --allow-python-layers --plugin my_layers.py --threads 1")
    assert result["outputs"]["loss"] < 0.05
