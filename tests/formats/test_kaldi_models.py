"""nnet1 protos and models."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nnet_tools import assert_same_tables, tensors
from speech_toy import MIDDLES, affine, classifier, layer, write_model

from netwright import NetwrightError
from netwright.formats.kaldi.initialisation import initialised
from netwright.formats.kaldi.lowering import lower, with_weights
from netwright.formats.kaldi.nnet import network_bytes, read_network
from netwright.formats.kaldi.proto import read_proto
from netwright.speech.scoring import Scorer

PARTS = [
    *MIDDLES.values(),
    *(layer(kind, 8, 8) for kind in ("Sigmoid", "Tanh", "Dropout", "LengthNormComponent", "HiddenSoftmax", "KlHmm")),
    layer("BlockSoftmax", 8, 8, "<BlockDims> 3:5"),
    layer("Copy", 8, 8, "<BuildVector> 8:-1:1 </BuildVector>"),
    layer("Rescale", 8, 8, "<InitParam> 2"),
    layer("ConvolutionalComponent", 8, 8, "<PatchDim> 3 <PatchStep> 1 <PatchStride> 4"),
    layer("MaxPoolingComponent", 8, 4, "<PoolSize> 2 <PoolStep> 2 <PoolStride> 2") + affine(4, 8),
    layer("Rbm", 8, 8, "<VisibleType> gauss <HiddenType> bern"),
]
PROTOS = st.lists(st.sampled_from(PARTS), min_size=1, max_size=4).map("".join)
WEKWS = """<Nnet>
<LinearTransform> 2 2
<LearnRateCoef> 1
[ 1 2
 -3 4 ]
<RectifiedLinear> 2 2
<Fsmn> 2 2
<LearnRateCoef> 1 <LOrder> 2 <ROrder> 0 <LStride> 1 <RStride> 1 <MaxNorm> 0
[ 0.5 0
 1 1 ]
</Nnet>
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kaldi")


def refusal(read, path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(NetwrightError) as caught:
        read(path)
    assert all(own.path == str(path) and own.advice for own in caught.value.findings)
    return caught.value


@given(PROTOS, st.booleans())
def test_a_model_round_trips_through_its_graph(folder, proto, binary):
    path = write_model(folder / "model", proto, binary)
    network = read_network(path)
    assert network_bytes(with_weights(network, lower(network).weights), binary) == path.read_bytes()


@given(PROTOS)
def test_text_and_binary_hold_the_same_weights(folder, proto):
    assert_same_tables(
        tensors(write_model(folder / "a", proto)), tensors(write_model(folder / "b", proto, False)), 1e-6
    )


@given(PROTOS, st.booleans(), st.data())
def test_a_model_cut_anywhere_is_refused(folder, proto, binary, data):
    whole = write_model(folder / "model", proto, binary).read_bytes().rstrip()
    refusal(read_network, folder / "cut", whole[: data.draw(st.integers(0, len(whole) - 1))])


@given(PROTOS, st.sampled_from(["binary", "text", "proto"]), st.data())
def test_a_damaged_file_is_refused_or_is_a_network(folder, proto, form, data):
    path = write_model(folder / "model", proto, form == "binary")
    content = bytearray(proto.encode() if form == "proto" else path.read_bytes())
    at = data.draw(st.integers(0, len(content) - 1))
    content[at : at + data.draw(st.integers(0, 4))] = data.draw(
        st.sampled_from([b"", b"-", b"0 ", b"\xff\xff", b"<", b"]"])
    )
    path.write_bytes(content)
    with contextlib.suppress(NetwrightError):
        network = initialised(read_proto(path), np.random.default_rng(0)) if form == "proto" else read_network(path)
        graph = lower(network).graph
        assert graph.shapes[graph.outputs[0]][-1] == network.outputs


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"\n<NnetProto>\n\n{text}\n</NnetProto>",
        lambda text: text.replace(" ", " \t"),
        str.lower,
    ],
)
def test_a_proto_as_people_save_it(folder, respell):
    proto = classifier(MIDDLES["fsmn"] + MIDDLES["splice"])
    saved = write_model(folder / "saved", respell(proto))
    assert saved.read_bytes() == write_model(folder / "clean", proto).read_bytes()


def test_a_relu_that_changes_the_width_gets_its_line_both_sizes_and_the_fix(folder):
    proto = affine(12, 256) + layer("ParametricRelu", 256, 128) + affine(128, 4)
    (finding,) = refusal(read_proto, folder / "proto", proto).findings
    assert finding.position == "line 2"
    assert "from 256 inputs to 128 outputs" in finding.message and "src.NumCols()" in finding.message
    assert "<OutputDim> to 256 here and <InputDim> to 256 at line 3" in finding.advice


@pytest.mark.parametrize(
    ("proto", "words"),
    [
        *((layer(kind, 8, 4), "cannot change the width") for kind in ("Sigmoid", "Tanh", "Dropout", "Softmax", "Fsmn")),
        (
            affine(4, 8) + affine(6, 2),
            "line 2: <AffineTransform> takes 6 inputs, but <AffineTransform> at line 1 gives 8",
        ),
        ("# a comment\n" + affine(4, 8), "line 1: has a comment"),
        (layer("AfineTransform", 4, 8), "Did you mean <AffineTransform>?"),
        (affine(4, 8, "<MaxNrom> 1"), "Did you mean <MaxNorm>?"),
        (affine(4, 8, "<ParamStddev> 0.2"), "two values"),
        (affine(4, 8).replace("\n", " ") + affine(8, 8), "Begin a new line"),
        ("<Sigmoid> <InputDim> 4", "lacks <OutputDim>"),
        (affine(4, "8.5"), "not a 32-bit whole number"),
        (affine(4, 8, "<LearnRateCoef> 0,5"), "not a number"),
        (layer("Fsmn", 4, 4, "<ROrder> 0"), "Use <UniFsmn>"),
        (layer("DeepFsmn", 4, 4), "lacks <HidSize>"),
        (layer("Splice", 4, 8, "<BuildVector> -1:1 </BuildVector>"), "Set <OutputDim> to 12"),
        (layer("Copy", 4, 1, "<BuildVector> 0 </BuildVector>"), "Columns count from 1"),
        (affine(500_000, 500_000), "the limit is"),
        ("", "has no component"),
    ],
)
def test_a_mistake_in_a_proto(folder, proto, words):
    assert words in str(refusal(read_proto, folder / "proto", proto))


def test_a_proto_that_includes_itself_is_refused(folder):
    proto = layer("ParallelComponent", 4, 4, f"<NestedNnetProto> {folder}/proto </NestedNnetProto>")
    assert "includes itself" in str(refusal(read_proto, folder / "proto", proto))


def test_a_name_in_a_proto_is_never_a_command(folder):
    proto = layer("LinearTransform", 4, 4, f"<ReadMatrix> >{folder}/ran|")
    assert "is not a file" in str(refusal(read_proto, folder / "proto", proto))
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("line", "reach"),
    [
        (layer("AffineTransform", 200, 100, "<Xavier> 1"), 0.5 * (6 / 300) ** 0.5),
        (layer("LstmProjected", 100, 50, "<CellDim> 50"), 0.1),
        (layer("RecurrentComponent", 100, 100), 0.02),
    ],
)
def test_first_weights_have_kaldis_range(folder, line, reach):
    first, *_ = tensors(write_model(folder / "model", line)).values()
    assert np.abs(first).max() == pytest.approx(reach, rel=0.01)
    assert first.std() == pytest.approx(reach / 3**0.5, rel=0.03)


def test_the_wekws_dialect_keeps_its_text_and_converts_to_kaldis_terms(folder):
    (folder / "wekws").write_text(WEKWS)
    network = read_network(folder / "wekws")
    assert network_bytes(network, binary=False).decode() == WEKWS
    (folder / "plain").write_bytes(network_bytes(network, binary=True))
    plain = read_network(folder / "plain")
    assert [own.kind for own in plain.components] == ["LinearTransform", "ParametricRelu", "UniFsmn"]
    for each in (network, plain):
        assert Scorer(each, None, "cpu", 1).scores([[1, 0], [0, 1]]).tolist() == [[1.5, 0], [4, 4]]


def test_a_normalisation_file_without_end_markers(folder):
    (folder / "am.mvn").write_text(
        "<Nnet>\n<Splice> 2 2\n[ 0 ]\n<AddShift> 2 2\n<LearnRateCoef> 0 [ -1 -2 ]\n"
        "<Rescale> 2 2\n<LearnRateCoef> 0 [ 2 3 ]\n</Nnet>\n"
    )
    assert Scorer(read_network(folder / "am.mvn"), None, "cpu", 1).scores([[3, 3]]).tolist() == [[4, 3]]


def test_binary_junk_is_quoted_as_a_few_bytes(tmp_path):
    (path := tmp_path / "junk.nnet").write_bytes(b"PK\x03" + bytes(range(128, 256)))
    with pytest.raises(NetwrightError) as raised:
        read_network(path)
    assert raised.value.findings[0].message.startswith(r"'PK\x03\x80\x81\x82\x83\x84\x85\x86\x87\x88'... is not")


def test_only_a_stride_that_no_tap_uses_may_be_zero(folder):
    (folder / "causal").write_text(text := WEKWS.replace("<RStride> 1", "<RStride> 0"))
    assert network_bytes(read_network(folder / "causal"), binary=False).decode() == text
    (folder / "causal").write_text(text.replace("<LStride> 1", "<LStride> 0"))
    with pytest.raises(NetwrightError, match="<LStride> 0"):
        read_network(folder / "causal")
