"""Every layer, in outputs and gradients, beside Caffe 1.0."""

import caffe_passes
import numpy as np
import pytest
import real_caffe
from caffe_nets import STOCK_CASES, random_net

import netwright
from netwright import caffe

CASES = STOCK_CASES | {f"random-{seed}": random_net(seed) for seed in range(60)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")
    for name, case in CASES.items():
        case.write(folder / name)
    (folder / "log").write_text(real_caffe.each("passes", [folder / name for name in CASES]))
    return folder


def assert_close(ours, theirs, name):
    assert ours.shape == theirs.shape, name
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5 * max(abs(theirs).max(), 1), err_msg=name)


@pytest.mark.parametrize("name", CASES)
def test_outputs_and_gradients(folder, name):
    assert (folder / name / "caffe.npz").exists(), (folder / "log").read_text()
    ours, theirs = caffe_passes.passes(caffe, str(folder / name)), np.load(folder / name / "caffe.npz")
    assert set(ours) == set(theirs)
    for key in ours:
        assert_close(ours[key], theirs[key], key)


def test_the_cases_have_every_type_that_caffe_has():
    theirs = set(real_caffe.script("print(' '.join(caffe.layer_type_list()))").split())
    assert theirs <= set(caffe.layer_type_list())
    tested = {kind for kind in theirs for case in CASES.values() if f'type: "{kind}"' in case.layers}
    assert theirs - tested == {
        *("Data", "DummyData", "HDF5Data", "HDF5Output", "ImageData", "Input", "MemoryData", "WindowData", "Python")
    }


@pytest.mark.parametrize(
    "name",
    ["lenet", "mtcnn_pnet", "mtcnn_onet", "wechat_sr", "landmark106", "ultraface_slim", "wechat_detect", "retinaface"],
)
def test_a_sample_model_in_both_engines(shared_data, name, tmp_path):
    folder = shared_data / "caffe" / "models" / name
    expected = dict(np.load(folder / "expected.npz"))
    x = np.random.RandomState(0).rand(*expected.pop("input_shape")).astype("float32")
    fused = netwright.load(folder / "deploy.prototxt", threads=1).run(x, list(expected))
    net = caffe.Net(folder / "deploy.prototxt", folder / "weights.caffemodel", caffe.TEST)
    net.save(tmp_path / "again.caffemodel")
    assert (tmp_path / "again.caffemodel").read_bytes() == (folder / "weights.caffemodel").read_bytes()
    net.blobs[net.inputs[0]].reshape(*x.shape)
    net.reshape()
    net.backward()  # from here on it runs in PyTorch
    taped = net.forward(list(expected), **{net.inputs[0]: x})
    for blob, values in expected.items():
        assert_close(fused[blob], values, blob)
        if "detection" in blob:  # OpenCV fills them up with rows of zeros, where SSD has none, or one of -1
            values, taped[blob] = (rows[:, :, rows[0, 0, :, 2] > 0] for rows in (values, taped[blob]))
        if values.size or taped[blob].size:
            assert_close(taped[blob], values, blob)
