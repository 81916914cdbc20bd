"""Solvers, snapshots, data layers and files, beside Caffe 1.0."""

import re
import shutil
from pathlib import Path

import caffe_passes
import cv2
import h5py
import numpy as np
import pytest
import real_caffe
from caffe_nets import blob_sample, convolution, declared, from_hdf5, layer, write_hdf5
from google.protobuf import text_format

import netwright
from netwright import caffe
from netwright.cli.dropin.__main__ import run as drop_in
from netwright.formats.caffe.definition import read_net
from netwright.formats.caffe.schema import MESSAGES, V1_TYPES
from netwright.formats.caffe.weights import read_solver_state, read_weights

LAYERS = (
    convolution("data", "conv", 4, more='param { name: "w" lr_mult: 1.5 } param { lr_mult: 2 decay_mult: 0 }')
    + convolution("data", "twin", 4, more='param { name: "w" } param { lr_mult: 0 }')
    + layer("BatchNorm", "", "twin", "twin", "norm")
    + layer("Eltwise", "", "conv twin", "sum")
    + layer("TanH", "", "sum", "sum", "squash")
    + convolution("sum", "score", 2)
    + layer("SoftmaxWithLoss", "", "score label", "loss", more="loss_weight: 0.7")
    + layer("Accuracy", "", "score label", "accuracy", more="include { phase: TEST }")
)
FROZEN = range(2, 6)  # of the net's 8 blobs; their history is never used
FIXED = 'lr_policy: "fixed"'
SOLVERS = {
    "SGD": f"momentum: 0.9 {FIXED}",
    "Nesterov": 'type: "Nesterov" momentum: 0.8 lr_policy: "step" gamma: 0.5 stepsize: 2',
    "AdaGrad": 'type: "AdaGrad" lr_policy: "exp" gamma: 0.9',
    "RMSProp": 'type: "RMSProp" rms_decay: 0.9 lr_policy: "inv" gamma: 0.1 power: 0.75',
    "AdaDelta": 'type: "AdaDelta" momentum: 0.9 delta: 1e-3 lr_policy: "multistep" gamma: 0.3 stepvalue: [2, 5]',
    "Adam": 'type: "Adam" momentum: 0.8 momentum2: 0.95 lr_policy: "poly" power: 2',
    "sigmoid": 'momentum: 0.5 lr_policy: "sigmoid" gamma: -0.7 stepsize: 3',
    "clipped": f"momentum: 0.9 iter_size: 3 clip_gradients: 0.4 {FIXED}",
    "L1": f'solver_type: NESTEROV momentum: 0.9 regularization_type: "L1" iter_size: 2 {FIXED}',
}


def write_solver(folder, settings):
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    listing = write_hdf5(folder, "rows", [blob_sample(random, 6, 5, rows=3) for _ in range(2)])
    (folder / "net.prototxt").write_text(from_hdf5(listing, batch=2) + LAYERS)
    common = 'net: "net.prototxt" base_lr: 0.02 weight_decay: 0.01 max_iter: 7 snapshot_prefix: "out" solver_mode: CPU'
    (folder / "solver.prototxt").write_text(f"{common} {settings}")
    return folder


def weights_of(path):
    layers = read_weights(Path(path)).layers
    return {f"weights {name} {index}": values for name, own in layers.items() for index, values in own.items()}


def assert_same(ours, theirs, names=None):
    for name in names or theirs:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=2e-4, atol=5e-6, err_msg=name)


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solvers")
    assert not real_caffe.each("steps", [write_solver(folder / name, own) for name, own in SOLVERS.items()])
    return folder


@pytest.mark.parametrize("name", SOLVERS)
def test_weights_after_seven_steps(stepped, name, monkeypatch):
    monkeypatch.chdir(stepped / name)
    theirs = np.load("caffe.npz")
    assert_same(caffe_passes.steps(caffe, "."), theirs)
    trained = weights_of(netwright.vision.train("solver.prototxt", weights="start.caffemodel", threads=1).output)
    assert set(trained) == {key for key in theirs if key.startswith("weights")}
    assert_same(trained, theirs, trained)


@pytest.mark.parametrize(("name", "form"), [("Adam", "BINARYPROTO"), ("AdaDelta", "HDF5")])
def test_snapshots_go_both_ways(tmp_path, monkeypatch, name, form):
    """Each continues the other's third iteration, which ends a pass over the data."""
    ending = ".h5" * (form == "HDF5")
    theirs, ours = (
        write_solver(tmp_path / own, f"{SOLVERS[name]} snapshot: 3 snapshot_format: {form}") for own in "ab"
    )
    real_caffe.run("caffe", "train", "-solver", "solver.prototxt", cwd=theirs)
    expected = weights_of(theirs / f"out_iter_7.caffemodel{ending}")
    for path in theirs.glob("out_iter_3.*"):
        shutil.copy(path, ours)
    monkeypatch.chdir(ours)
    assert drop_in(["caffe", "train", "-solver", "solver.prototxt", f"--snapshot=out_iter_3.solverstate{ending}"]) == 0
    assert_same(weights_of(f"out_iter_7.caffemodel{ending}"), expected)
    states = [read_solver_state(folder / f"out_iter_7.solverstate{ending}") for folder in (ours, theirs)]
    assert (states[0].iteration, states[0].current_step) == (states[1].iteration, states[1].current_step)
    histories = [{index: own for index, own in enumerate(state.history) if index % 8 not in FROZEN} for state in states]
    assert_same(*histories)
    Path(f"out_iter_7.caffemodel{ending}").unlink()
    real_caffe.run("caffe", "train", "-solver", "solver.prototxt", "-snapshot", f"out_iter_6.solverstate{ending}")
    assert_same(weights_of(f"out_iter_7.caffemodel{ending}"), expected)


def messages(log):
    """What log parsers look at: each message's words, and apart from them its numbers."""
    lines = re.findall(r"^I\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\] (.*)", log, re.MULTILINE)
    kept = [
        line for line in lines if re.match(r"Iteration|    T\w+ net output|Snapshotting|Optimization|Batch|Loss", line)
    ]
    text, number = re.sub(r"\(\S+ iter/s, \S+s/", "(", "\n".join(kept)), r"\d[\d.e-]*"
    return re.sub(number, "N", text).splitlines(), [float(each.rstrip(".")) for each in re.findall(number, text)]


def test_the_logs_have_the_same_lines_and_numbers(tmp_path, monkeypatch, capfd):
    settings = f"momentum: 0.9 {FIXED} display: 2 average_loss: 3 test_iter: 2 test_interval: 3 snapshot: 4"
    monkeypatch.chdir(write_solver(tmp_path, settings))
    caffe.Net("net.prototxt", caffe.TRAIN).save("start.caffemodel")
    for arguments in (
        "train -solver solver.prototxt -weights start.caffemodel",
        "test -model net.prototxt -weights out_iter_7.caffemodel -iterations 3",
    ):
        their_words, their_numbers = messages(real_caffe.run("caffe", *arguments.split()).stderr)
        capfd.readouterr()
        assert drop_in(["caffe", *arguments.split()]) == 0
        words, numbers = messages(capfd.readouterr().err)
        # Caffe says twice that it is done.
        assert len(words) > 6 and words == their_words[: len(words)] and len(their_words) - len(words) < 2
        np.testing.assert_allclose(numbers, their_numbers, rtol=2e-4)


def test_data_layers_give_the_same_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    for index in range(5):
        cv2.imwrite(f"{index}.png", random.integers(256, size=(9, 12, 3), dtype=np.uint8))
    Path("images.txt").write_text("".join(f"{index}.png {index % 3}\n" for index in range(5)))
    real_caffe.run("convert_imageset", "./", "images.txt", "plain")
    real_caffe.run("convert_imageset", "-encoded", "./", "images.txt", "encoded")
    real_caffe.run("compute_image_mean", "plain", "mean.binaryproto")
    rows = write_hdf5(
        tmp_path, "rows", [{"x": np.arange(n * 6).reshape(n, 2, 3), "y": np.arange(n) / 7} for n in (3, 1, 4)]
    )

    def reading(kind, settings, transform):
        return layer(kind, f"batch_size: 2 {settings}", "", "x y", more=f"transform_param {{ {transform} }}")

    images, mean = (
        f'source: "{tmp_path}/images.txt" root_folder: "{tmp_path}/"',
        f'mean_file: "{tmp_path}/mean.binaryproto"',
    )
    nets = [
        from_hdf5(rows, "x y", 3),
        reading("Data", f'source: "{tmp_path}/plain" backend: LMDB', f"{mean} crop_size: 6 scale: 0.5"),
        reading("Data", f'source: "{tmp_path}/encoded" backend: LMDB', "mean_value: [1, 2, 3]"),
        reading("ImageData", images, f"{mean} crop_size: 7"),
        reading("ImageData", f"{images} new_height: 5 new_width: 7", "mean_value: 100 scale: 2"),
        layer("DummyData", "shape { dim: [2, 3] } data_filler { value: 4 }", "", "x y"),
        layer("DummyData", 'shape { dim: [2, 1, 4, 4] } data_filler { type: "bilinear" }', "", "x"),
    ]
    folders = [tmp_path / f"net{index}" for index in range(len(nets))]
    for folder, text in zip(folders, nets, strict=True):
        folder.mkdir()
        (folder / "net.prototxt").write_text(text)
    assert not real_caffe.each("batches", folders)
    for folder in folders:
        assert_same(caffe_passes.batches(caffe, folder), np.load(folder / "caffe.npz"))


MEMORY_AND_OUTPUT = """
net = caffe.Net("net.prototxt", caffe.TEST)
net.set_input_arrays(np.arange(48, dtype="f4").reshape(4, 2, 2, 3), np.arange(4, dtype="f4"))
net.forward()
del net
"""


def test_memory_data_reaches_hdf5_output_alike(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = layer("MemoryData", "batch_size: 2 channels: 2 height: 2 width: 3", "", "x y")
    Path("net.prototxt").write_text(text + layer("HDF5Output", 'file_name: "out.h5"', "x y", "", "out"))
    real_caffe.script(MEMORY_AND_OUTPUT)
    Path("out.h5").rename("theirs.h5")
    exec(MEMORY_AND_OUTPUT, {"caffe": caffe, "np": np})
    with h5py.File("out.h5") as ours, h5py.File("theirs.h5") as theirs:
        assert all(np.array_equal(ours[name], theirs[name]) for name in ("data", "label"))


DRAWS = """
net = caffe.Net("net.prototxt", caffe.TRAIN)
net.blobs["x"].data[...] = 1
np.savez(sys.argv[1], dropped=net.forward()["dropped"], **{name: own[0].data for name, own in net.params.items()})
"""


def test_fillers_and_dropout_agree_in_distribution(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fillers = ['"gaussian" mean: 1 std: 2', '"gaussian" sparse: 100', '"uniform" min: -3 max: 5', '"positive_unitball"']
    fillers += [f'"{kind}" variance_norm: {way}' for kind in ("xavier", "msra") for way in range(3)]
    text = declared(x=(1000, 100)) + layer("Dropout", "dropout_ratio: 0.3", "x", "dropped")
    for index, filler in enumerate(fillers):
        text += layer("InnerProduct", f"num_output: 500 weight_filler {{ type: {filler} }}", "x", f"f{index}")
    Path("net.prototxt").write_text(text)
    real_caffe.script(DRAWS, "theirs.npz")
    exec(DRAWS.replace("sys.argv[1]", '"ours.npz"'), {"caffe": caffe, "np": np})
    ours, theirs = np.load("ours.npz"), np.load("theirs.npz")
    for name in theirs:
        # The Kolmogorov-Smirnov distance, which for equal distributions passes 0.02 once in a billion times.
        both = [np.sort(each[name].round(6), None) for each in (ours, theirs)]
        shares = [np.searchsorted(each, both[1], "right") / each.size for each in both]
        assert abs(shares[0] - shares[1]).max() < 0.021, name


TRANSFORMING = """
own = caffe.io.Transformer({"x": (1, 3, 5, 4)})
own.set_transpose("x", (2, 0, 1)), own.set_channel_swap("x", (1, 2, 0)), own.set_raw_scale("x", 255)
own.set_mean("x", np.array([104.0, 117, 123])), own.set_input_scale("x", 0.017)
prepared = own.preprocess("x", caffe.io.load_image("image.png"))
datum, blob = caffe.io.array_to_datum(prepared, 3), caffe.io.array_to_blobproto(prepared)
results = dict(prepared=prepared, back=own.deprocess("x", prepared))
results.update(datum=caffe.io.datum_to_array(datum), blob=caffe.io.blobproto_to_array(blob))
"""


def test_io_gives_the_same_arrays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("image.png", np.random.default_rng(0).integers(256, size=(5, 4, 3), dtype=np.uint8))
    real_caffe.script(TRANSFORMING + "np.savez('theirs.npz', **results)")
    exec(TRANSFORMING, scope := {"caffe": caffe, "np": np})
    assert_same(scope["results"], np.load("theirs.npz"))


V1 = """input: "data" input_dim: 1 input_dim: 3 input_dim: 8 input_dim: 8
layers { name: "c" type: CONVOLUTION bottom: "data" top: "c" blobs_lr: 1 blobs_lr: 2 weight_decay: 1 weight_decay: 0
  param: "shared" convolution_param { num_output: 2 kernel_size: 3 } }
layers { name: "d" type: DATA top: "d" include { phase: TRAIN } data_param { source: "db" scale: 0.5 crop_size: 3 } }
"""


def test_old_syntax_is_upgraded_as_caffe_does(tmp_path):
    names = (old for old, new in V1_TYPES.values() if new not in ("", "Data", "ImageData", "WindowData"))
    every_type = "".join(f'layers {{ name: "{old}" type: {old} }}\n' for old in names)
    (tmp_path / "old.prototxt").write_text(V1 + every_type)
    real_caffe.run("upgrade_net_proto_text", tmp_path / "old.prototxt", tmp_path / "new.prototxt")
    theirs = text_format.Parse((tmp_path / "new.prototxt").read_text(), MESSAGES["NetParameter"]())
    assert [each.message for each in read_net(tmp_path / "old.prototxt").layers] == list(theirs.layer)


FIELDS = """
for name, message in caffe.proto.caffe_pb2.DESCRIPTOR.message_types_by_name.items():
    for own in message.fields:
        print(repr((name, own.name, own.number, own.type, own.label == 3, 0 if own.type == 11 else own.default_value)))
"""


def test_the_schema_has_caffes_numbers_types_and_defaults():
    rows = [eval(line) for line in real_caffe.script(FIELDS).splitlines()]
    unread = ("V0LayerParameter", "BlobProtoVector")
    for message, name, number, kind, repeated, default in rows:
        if message not in unread and (message, name) != ("V1LayerParameter", "layer"):
            own = MESSAGES[message].DESCRIPTOR.fields_by_name[name]
            assert (own.number, own.type) == (number, kind), (message, name)
            if message != "PoolingParameter" and kind != 11:  # whose sizes are lists here, for volumes
                assert own.default_value == (pytest.approx(default) if kind == 2 and not repeated else default), name
    assert len(rows) > 300


def test_the_pets_train_where_caffe_crashes(shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(real_caffe.write_pets(shared_data, tmp_path))
    assert real_caffe.run("caffe", "train", "-solver", "solver.prototxt", check=False).returncode < 0
    result = netwright.vision.train("solver.prototxt")
    assert (result.iterations, result.skipped_steps, result.findings) == (5000, 0, ())
    assert real_caffe.mean_iou(tmp_path, "pets_fcn_iter_5000.caffemodel") >= 0.75
