"""What pycaffe has around its nets: NetSpec, coord_map, io, Classifier, Detector and draw."""

import io
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from caffe_nets import declared, layer
from PIL import ExifTags, Image

from netwright import NetwrightError, caffe
from netwright.caffe import layers, params
from netwright.caffe.proto import caffe_pb2

IMAGE = np.random.default_rng(0).random((6, 8, 3), np.float32)


def opened(text, phase=caffe.TEST):
    Path("net.prototxt").write_text(str(text))
    return caffe.Net("net.prototxt", phase)


def test_net_spec_with_a_crop_from_the_geometry():
    spec = caffe.NetSpec()
    spec.data = layers.Input(shape={"dim": [1, 1, 8, 8]})
    wide = layers.Convolution(spec.data, num_output=1, kernel_size=3, pad=10, param=[{"lr_mult": 2}])
    spec["relu"] = layers.ReLU(wide, in_place=True)
    spec.pool = layers.Pooling(spec.relu, pool=params.Pooling.AVE, kernel_size=2, stride=2)
    spec.up = layers.Deconvolution(spec.pool, convolution_param={"num_output": 1, "kernel_size": 4, "stride": 2})
    spec.score = caffe.coord_map.crop(spec.up, spec.data)
    spec.quiet = layers.Silence(spec.pool, ntop=0)
    proto = spec.to_proto()
    assert [item.name for item in proto.layer] == ["data", "Convolution1", "relu", "pool", "up", "score", "quiet"]
    assert proto.layer[2].top == ["Convolution1"] and proto.layer[5].crop_param.offset == [10]
    assert opened(proto).forward()["score"].shape == (1, 1, 8, 8)
    with pytest.raises(AssertionError, match="scale"):
        caffe.coord_map.crop(spec.pool, spec.data)
    with pytest.raises(AttributeError, match="kernel_size"):
        layers.Pooling(spec.data, kernel_sise=2).to_proto()


def test_a_net_spec_may_be_deep():
    top = layers.Input()
    for _ in range(2000):
        top = layers.Eltwise(top, layers.ReLU(top))
    assert len(top.to_proto().layer) == 4001


def test_messages_are_as_scripts_know_them():
    pooling = caffe_pb2.LayerParameter().pooling_param
    pooling.kernel_size = 2
    assert (pooling.pad, pooling.stride, caffe_pb2.Phase.Value("TEST")) == (0, 1, caffe.TEST)
    assert caffe_pb2.LabelMap(item=[{"display_name": "cat"}]).item[0].display_name == "cat"
    caffe_pb2.LayerParameter().blobs.append(caffe.io.array_to_blobproto(IMAGE))
    (again,) = caffe.io.blobprotovector_str_to_arraylist(caffe.io.arraylist_to_blobprotovector_str([IMAGE]))
    assert np.array_equal(again, IMAGE)


def test_load_image_gives_the_pixels_as_they_are_stored():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (6, 4), "red").save("a.jpg", exif=exif)
    assert caffe.io.load_image("a.jpg").shape == (4, 6, 3)
    grey = caffe.io.load_image(io.BytesIO(Path("a.jpg").read_bytes()), color=False)
    assert grey.shape == (4, 6, 1) and grey[0, 0, 0] == pytest.approx(0.2125, abs=0.005)
    Image.fromarray(np.uint16([[100, 65535]])).save("deep.png")
    np.testing.assert_allclose(caffe.io.load_image("deep.png")[0, :, 0], [100 / 65535, 1], rtol=1e-6)


def test_classifier_and_detector():
    opened(declared(x=(3, 3, 4, 4)) + layer("InnerProduct", "num_output: 1", "x", "z") + layer("Flatten")).save("w")
    classifier = caffe.Classifier("net.prototxt", "w", image_dims=(6, 8), raw_scale=2, channel_swap=(2, 1, 0))
    centre = classifier.predict([IMAGE], oversample=False)
    np.testing.assert_allclose(centre[0], 2 * IMAGE[1:5, 2:6, ::-1].transpose(2, 0, 1).ravel())
    crops = caffe.io.oversample([IMAGE], (4, 4))
    assert np.array_equal(crops[1], IMAGE[:4, 4:]) and np.array_equal(crops[7], IMAGE[2:, 3::-1])
    expected = 2 * crops.mean(0)[..., ::-1].transpose(2, 0, 1).ravel()
    np.testing.assert_allclose(classifier.predict([IMAGE, IMAGE])[1], expected, rtol=1e-5)
    Image.new("RGB", (20, 20), "white").save("a.png")
    detector = caffe.Detector("net.prototxt", "w", mean=np.full(3, 55.0), raw_scale=255, context_pad=1)
    corner, middle = detector.detect_windows([("a.png", np.array([[0, 0, 5, 5], [7, 7, 12, 12]]))])
    assert np.allclose(middle["prediction"], 200) and corner["filename"] == "a.png"
    np.testing.assert_allclose(corner["prediction"][:16].reshape(4, 4), np.pad(np.full((3, 3), 200), (1, 0)), atol=1e-4)


def test_forward_backward_all():
    net = opened(declared(x=(2, 3)) + layer("Power", "power: 2"))
    x = np.arange(15.0).reshape(5, 3)
    outputs, diffs = net.forward_backward_all(x=x, y=np.ones((5, 3)))
    assert np.allclose(outputs["y"], x**2) and np.allclose(diffs["x"], 2 * x)


def test_a_solvers_callbacks_see_and_change_the_gradients():
    text = declared(x=(1, 1)) + layer("Bias") + layer("Reduction", "", "y", "loss", more="loss_weight: 1")
    Path("solver.prototxt").write_text(f'net_param {{ {text} }} base_lr: 1 lr_policy: "fixed" max_iter: 2')
    solver, seen = caffe.get_solver("solver.prototxt"), []
    blobs = solver.net.params["y"]
    assert isinstance(blobs, caffe._caffe.BlobVec)

    def triple():
        blobs[0].diff[...] *= 3

    solver.add_callback(lambda: seen.append(solver.iter), triple)
    solver.step(2)
    assert seen == [0, 1] and blobs[0].data == -6 and solver.lr == 1


def test_a_python_layer_of_the_fast_rcnn_fork(monkeypatch):
    class Own(caffe.Layer):
        def setup(self, bottom, top):
            self.blobs.add_blob(1)
            self.seen = self.param_str_, str(self.phase), self.phase == caffe.TEST

        def reshape(self, bottom, top):
            top[0].reshape(1)

        def forward(self, bottom, top):
            if bottom[0].data.any():
                raise IndexError("its own")

        def backward(self, top, propagate_down, bottom):
            self.blobs[0].diff[0] = 1

    monkeypatch.setitem(sys.modules, "own", types.SimpleNamespace(Own=Own))
    own = layer("Python", 'module: "own" layer: "Own" param_str: "a"')
    net = opened("force_backward: true " + declared(x=(1,)) + own + layer("Silence", "", "y", "", "end"))
    net.forward()
    net.backward()
    assert net.layers[1].seen == ("a", "TEST", True) and net.params["y"][0].diff == 1
    with pytest.raises(IndexError, match="its own"):
        net.forward(x=[1])


def test_draw_keeps_names_as_text():
    net = caffe_pb2.NetParameter()
    net.layer.add(name='a"b\\', type="Pooling", bottom=["x:1"], top=["<y>"], pooling_param={"kernel_size": 3})
    net.layer.add(name="trained", type="ReLU", include=[{"phase": caffe.TRAIN}])
    caffe.draw.draw_net_to_file(net, "net.raw", phase=caffe.TEST)
    text = Path("net.raw").read_text()
    assert r'"a\"b\\\nMAX Pooling\nkernel_size: 3"' in text and '"<y>"' in text and "trained" not in text
    with pytest.raises(NetwrightError, match="no format"):
        caffe.draw.draw_net(net, "LR", "docx")


def test_the_codes_of_boxes_are_where_the_ssd_fork_has_them():
    assert (params.PriorBox.CORNER, params.PriorBox.CENTER_SIZE, params.PriorBox.CORNER_SIZE) == (1, 2, 3)
    top = layers.DetectionOutput(code_type=caffe.proto.caffe_pb2.PriorBoxParameter.CENTER_SIZE)
    assert "code_type: CENTER_SIZE" in str(top.to_proto())


@pytest.mark.parametrize(
    ("settings", "kind", "words"),
    [
        ({"kernel_size": [2, 2]}, TypeError, "PoolingParameter.kernel_size cannot be [2, 2]: it takes a single value"),
        ({"stride": -1}, ValueError, "PoolingParameter.stride cannot be -1"),
        ({"pad": {"h": 1}}, TypeError, "PoolingParameter.pad cannot be {'h': 1}"),
        ({"loss_weight": ["much"]}, TypeError, "LayerParameter.loss_weight cannot be 'much'"),
        ({"param": [{"lr_mult": "1"}]}, TypeError, "ParamSpec.lr_mult cannot be '1'"),
        ({"pooling_param": 2}, AttributeError, "LayerParameter.pooling_param cannot be 2: it takes a dict"),
        ({"strid": 2}, AttributeError, "PoolingParameter has no field strid"),
    ],
)
def test_net_spec_names_the_layer_and_field_of_a_bad_setting(settings, kind, words):
    with pytest.raises(kind) as raised:
        layers.Pooling(layers.Input(), **settings).to_proto()
    assert str(raised.value).startswith(f'Pooling "Pooling1": {words}')
