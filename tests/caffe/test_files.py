"""Prototxts, weights and snapshots: what is read, what is kept, and what is refused."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from caffe_nets import IMAGE, SEGMENTER, SOLVER, STOCK_CASES, convolution, declared, layer
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import netwright
from netwright import NetwrightError, caffe
from netwright.formats.caffe import weights
from netwright.formats.caffe.definition import net_from, read_net
from netwright.formats.caffe.schema import MESSAGES
from netwright.formats.caffe.text import parse_entries

NET = declared(data=(1, 1, 5, 5), label=(1, 1, 5, 5)) + SEGMENTER
NAMES = st.text(st.characters(codec="utf-8"), max_size=8)
BLOBS = arrays(np.float32, array_shapes(min_dims=0, max_dims=5, max_side=3), elements=st.floats(-9, 9, width=32))


def messages(text):
    return [each.message for each in net_from(parse_entries(text, None), None).layers]


@given(
    st.lists(st.tuples(NAMES, st.lists(NAMES, max_size=2), st.floats(width=32, allow_nan=False)), min_size=1), st.data()
)
def test_what_protobuf_prints_is_read_back(rows, data):
    layers = [{"name": name, "top": tops, "power_param": {"scale": number}} for name, tops, number in rows]
    net = MESSAGES["NetParameter"](layer=layers)
    forms = ("as_one_line", "as_utf8", "pointy_brackets", "use_short_repeated_primitives", "force_colon")
    text = text_format.MessageToString(net, **{form: data.draw(st.booleans()) for form in forms})
    assert messages(text) == list(net.layer)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").replace(" ", "\t"),
        lambda text: text.replace('"', "'").replace("}\n", "} # it's {\n\n"),
        lambda text: text.replace("_param {", "_param: {").replace("pad: 1", "pad: [1];"),
    ],
)
def test_a_prototxt_as_people_save_it(change):
    Path("my net.prototxt").write_bytes(change(NET).encode())
    assert [each.message for each in read_net(Path("my net.prototxt")).layers] == messages(NET)


@pytest.mark.parametrize(
    ("text", "position", "words"),
    [
        ('layer {\n  name: "a"\n  tpye: "ReLU" }', "line 3, column 3", "Did you mean type?"),
        ("layer {\n name: a }", "line 2, column 2", "text in quotes"),
        ('\nlayer { name: "a"', "line 2, column 1", "never closed"),
        ('layer { name: "a }', "line 1, column 15", "not closed"),
        ("layer { name: “a” }", "line 1, column 15", "plain quotes"),
        ('layer { name: "C:\\data" }', "line 1, column 15", "bad escape"),
        ("layer { pooling_param { pool: max } }", "line 1, column 25", "MAX, AVE"),
        ("layer { pooling_param { pad: -1 } }", "line 1, column 25", "whole number from 0"),
        ("layer {" + "a {" * 100, "line 1, column 104", "nested more than 32"),
        (declared(x=IMAGE) + 'layer { type: "Relu" bottom: "x" }', "line 2, column 9", "Did you mean ReLU?"),
        (declared(x=IMAGE) + 'layer { type: "Yolo" yolo_param { side: 7 } }', "line 2, column 9", "register_layer"),
        (declared(x=IMAGE) + 'layer { type: "WindowData" top: "y" }', "line 2, column 9", "not supported"),
        (declared(x=(1 << 20,) * 4), "line 1, column 1", "the limits are"),
    ],
)
def test_a_fault_has_its_line_and_column(text, position, words):
    Path("net.prototxt").write_text(text)
    finding, *_ = netwright.check("net.prototxt")
    assert (finding.severity, finding.position) == ("error", position) and words in finding.message + finding.advice


WORDS = [
    "0",
    "-1",
    "1",
    "2",
    "7",
    "99999999999",
    "65536",
    "nan",
    "inf",
    "1e30",
    '""',
    '"x"',
    "{",
    "}",
    "{ }",
    "true",
    "",
]


@settings(max_examples=600)
@given(st.sampled_from([*STOCK_CASES.values()]), st.data())
def test_a_changed_net_gives_findings_and_nothing_else(case, data):
    words = (declared(**{name: own.shape for name, own in case.arrays().items()}) + case.layers).split()
    numbers = [index for index, word in enumerate(words) if word[-1].isdigit()]
    for _ in range(data.draw(st.integers(1, 2))):
        words[data.draw(st.sampled_from(numbers) | st.integers(0, len(words) - 1))] = data.draw(st.sampled_from(WORDS))
    Path("net.prototxt").write_text(" ".join(words))
    assert all(finding.path == "net.prototxt" and finding.advice for finding in netwright.check("net.prototxt"))


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.sampled_from(list(MESSAGES["SolverParameter"].DESCRIPTOR.fields_by_name)), st.sampled_from(WORDS)),
        max_size=3,
    )
)
def test_a_changed_solver_gives_findings_and_nothing_else(fields):
    Path("net.prototxt").write_text(NET)
    Path("solver.prototxt").write_text(SOLVER + " ".join(f"{name}: {value}" for name, value in fields))
    assert all(finding.path and finding.advice for finding in netwright.check("solver.prototxt"))


@given(
    st.dictionaries(
        st.from_regex(r"[a-zé][a-z ]{0,4}(/[a-z]+)?", fullmatch=True),
        st.lists(BLOBS, min_size=1, max_size=3),
        min_size=1,
    ),
    st.booleans(),
)
def test_weights_and_states_are_read_back(blobs, hdf5):
    layers, path = {name: dict(enumerate(own)) for name, own in blobs.items()}, Path("file")
    if hdf5:
        weights.write_hdf5(path, layers)
    else:
        rows = [(MESSAGES["LayerParameter"](name=name), len(own)) for name, own in blobs.items()]
        weights.write_binary(path, weights.new_document("", rows), layers)
    np.testing.assert_equal(weights.read_weights(path).layers, layers)
    state = weights.SolverState(12, "é.caffemodel", [each for own in blobs.values() for each in own], 3)
    weights.write_solver_state(path, state, hdf5)
    np.testing.assert_equal(vars(weights.read_solver_state(path)), vars(state))


@pytest.mark.parametrize("name", ["w.caffemodel", "w.caffemodel.h5", "w.solverstate", "mean.binaryproto"])
@given(st.data())
def test_a_damaged_file_gives_findings_and_nothing_else(name, data):
    values, path = np.arange(6, dtype="f4").reshape(1, 2, 3), Path(name)
    if name.endswith("h5"):
        weights.write_hdf5(path, {"a": {0: values}})
    elif name.endswith("state"):
        weights.write_solver_state(path, weights.SolverState(1, "w.caffemodel", [values]), False)
    else:
        blob = caffe.io.array_to_blobproto(values)
        net = caffe.proto.caffe_pb2.NetParameter(layer=[{"name": "a", "blobs": [blob]}])
        path.write_bytes((net if name.endswith("model") else blob).SerializeToString())
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(0, min(len(content), 96) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(content[: data.draw(st.integers(0, 2 * len(content)))])
    assert all(finding.path and finding.advice for finding in netwright.check(path))
    with suppress(NetwrightError):
        weights.read_weights(path)


def test_old_blobs_and_a_forks_fields_survive_a_change_of_weights():
    Path("net.prototxt").write_text(declared(x=(1, 2)) + layer("InnerProduct", "num_output: 1"))
    old = {"num": 1, "channels": 1, "height": 1}
    blobs = [{**old, "width": 2, "data": [1, 2]}, {**old, "width": 1, "double_data": [3]}]
    stored = MESSAGES["NetParameter"](layers=[{"name": "y", "blobs": blobs}, {"name": "other", "blobs": blobs}])
    foreign = b"\xfa\xff\x01\x04fork"
    stored.layers[0].MergeFromString(foreign)
    Path("old.caffemodel").write_bytes(stored.SerializeToString())
    net = caffe.Net("net.prototxt", "old.caffemodel", caffe.TEST)
    assert net.forward(x=[[1, 1]])["y"] == 6
    net.params["y"][1].data[...] = 5
    net.save("new.caffemodel")
    stored.layers[0].blobs[1].double_data[0] = 5
    del stored.layers[1]
    assert Path("new.caffemodel").read_bytes() == stored.SerializeToString() and foreign in stored.SerializeToString()


def test_a_layer_with_a_slash_goes_through_hdf5():
    Path("net.prototxt").write_text(declared(x=IMAGE) + convolution("x", "a", 2) + convolution("a", "a/b", 2))
    caffe.set_random_seed(5)
    (first := caffe.Net("net.prototxt", caffe.TEST)).save_hdf5("w.h5")
    caffe.set_random_seed(0)
    second = caffe.Net("net.prototxt", caffe.TEST)
    assert not np.array_equal(first.params["a/b"][0].data, second.params["a/b"][0].data)
    second.load_hdf5("w.h5")
    assert all(np.array_equal(first.params[name][0].data, second.params[name][0].data) for name in ("a", "a/b"))
