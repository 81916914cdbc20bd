"""A solver's passes without autograd, against those with it."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest

from netwright import vision
from netwright.engines.torch.direct import DirectPass
from netwright.engines.torch.kernels import native
from netwright.formats.caffe.weights import read_weights

pytestmark = pytest.mark.skipif(native is None, reason="the kernels are not built")
FILLER = 'weight_filler { type: "msra" }'
NET = f"""
layer {{ name: "d" type: "HDF5Data" top: "x" top: "label" hdf5_data_param {{ source: "list.txt" batch_size: 2 }} }}
layer {{ name: "a" type: "Convolution" bottom: "x" top: "a" param {{ lr_mult: FIRST }} param {{ lr_mult: FIRST }}
        convolution_param {{ num_output: 9 kernel_size: 3 pad: 1 {FILLER} }} }}
layer {{ name: "r" type: "ACTIVATION" bottom: "a" top: "a" }}
layer {{ name: "p" type: "Pooling" bottom: "a" top: "p" pooling_param {{ kernel_size: 2 stride: 2 }} }}
layer {{ name: "u" type: "Deconvolution" bottom: "p" top: "u"
        convolution_param {{ num_output: 3 kernel_size: 4 stride: 2 {FILLER} }} }}
layer {{ name: "c" type: "Crop" bottom: "u" bottom: "x" top: "c" crop_param {{ offset: 1 }} }}
layer {{ name: "s" type: "Convolution" bottom: "a" top: "s"
        convolution_param {{ num_output: 3 kernel_size: 1 {FILLER} }} }}
layer {{ name: "y" type: "Eltwise" bottom: "c" bottom: "s" top: "y" }}
layer {{ name: "l" type: "SoftmaxWithLoss" bottom: "y" bottom: "label" top: "l" loss_param {{ ignore_label: 2 LOSS }} }}
"""
SIDE_LOSS = """layer { name: "m" type: "SoftmaxWithLoss" bottom: "BOTTOM" bottom: "label" top: "m" loss_weight: 0.3 }"""


def trained(net, solver):
    random = np.random.default_rng(0)
    for number, size in enumerate([(7, 9), (12, 6)]):
        with h5py.File(f"{number}.h5", "w") as file:
            file["x"] = random.normal(size=(2, 3, *size)).astype(np.float32)
            file["label"] = random.integers(3, size=(2, 1, *size)).astype(np.float32)
    Path("list.txt").write_text("0.h5\n1.h5\n")
    Path("net.prototxt").write_text(net)
    common = 'net: "net.prototxt" base_lr: 0.001 lr_policy: "fixed" momentum: 0.9 max_iter: 4 snapshot_prefix: "s"'
    Path("solver.prototxt").write_text(f"{common} {solver}")
    lines = []
    result = vision.train("solver.prototxt", restart=True, overwrite=True, threads=2, device="cpu", log=lines.append)
    blobs = [values for layer in read_weights(result.output).layers.values() for values in layer.values()]
    return np.concatenate([values.ravel() for values in blobs]), re.findall(r"loss = (\S+)", "\n".join(lines))


@pytest.mark.parametrize(
    ("changes", "extra", "is_direct"),
    [
        ({}, "", True),
        ({"LOSS": "normalization: FULL"}, "", True),
        ({"LOSS": "normalize: false"}, "", True),
        ({"LOSS": "normalization: NONE", "FIRST": "0"}, "", True),
        ({}, SIDE_LOSS.replace("BOTTOM", "s"), True),
        ({}, SIDE_LOSS.replace("BOTTOM", "y"), False),
        ({}, SIDE_LOSS.replace('"BOTTOM"', '"s" propagate_down: [false, false]'), False),
        ({"ACTIVATION": "TanH"}, "", False),
    ],
)
def test_it_trains_as_autograd_does(changes, extra, is_direct, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net, solver, results, call = NET + extra, "iter_size: 3 display: 4 average_loss: 4", [], DirectPass.__call__
    for word, text in ({"LOSS": "", "FIRST": "1", "ACTIVATION": "ReLU"} | changes).items():
        net = net.replace(word, text)
    monkeypatch.setattr(DirectPass, "__call__", lambda *given: results.append(call(*given)) or results[-1])
    weights, losses = trained(net, solver)
    assert [result is not None for result in results] == [is_direct] * 9
    monkeypatch.setattr(DirectPass, "__call__", lambda *given: None)
    wanted_weights, wanted_losses = trained(net, solver)
    np.testing.assert_array_equal(weights, wanted_weights)
    assert losses == wanted_losses and len(losses) == 2
