import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import ALPHABET, all_weights, randomised, structure

from netwright.diagnostics.findings import NetwrightError
from netwright.files.binary import Reader
from netwright.formats.tesseract.layers import with_bookkeeping
from netwright.formats.tesseract.lowering import lower
from netwright.formats.tesseract.naming import spec_of
from netwright.formats.tesseract.network import read_network, write_network
from netwright.formats.tesseract.vgsl import Extent, parse_spec


def words(form, *parts):
    return st.builds(form.format, *(st.sampled_from(part) if isinstance(part, str) else part for part in parts))


def several(layers):
    return st.lists(layers, min_size=1, max_size=3).map(" ".join)


SAME_SIZE = st.recursive(
    words("C{}{},{},{}", "strlmpn", "123", "134", "123")
    | words("L{}{}{}", "frb", "xy", "123")
    | st.sampled_from(["L2xy1", "L2yx2"]),
    lambda inner: words("[{}]", several(inner)) | words("({})", several(inner)) | words("R{}{}", "xy12", inner),
    max_leaves=4,
)
SPECS = words(
    "[{} C{}3,3,2 {} {} {} L{}ys2 {} {}]",
    st.sampled_from(["1,0,0,1", "1,12,0,3", "4,8,20,1"]),
    "tr",
    SAME_SIZE,
    words("Mp{},{}", "123", "123") | words("S{},{}", "123", "123"),
    SAME_SIZE,
    "frb",
    SAME_SIZE,
    st.sampled_from(["O1c", "O1s7", "O2c###", "LS2", "LE3"]),
)
PIECES = [
    *"[]() ,#0139\n",
    "1,36,0,1",
    "Ct3,3,",
    "Mp",
    "S",
    "R",
    "Rx",
    "Lfys",
    "L2xy",
    "LE",
    "Ft",
    "O1c",
    "O0s",
    "99999",
]
NOISE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=8)


@settings(max_examples=25)
@given(SPECS)
def test_a_valid_spec_survives_lowering_writing_and_naming(spec):
    parsed = parse_spec(spec, ALPHABET.classes)
    network = randomised(parsed.network)
    lowered = lower(network, None)
    assert lowered.graph.shapes[lowered.graph.outputs[0]][-1] == ALPHABET.classes
    data = write_network(with_bookkeeping(lowered.network_with(lowered.weights)))
    again = read_network(Reader(data, None))
    assert write_network(again) == data
    assert (all_weights(again) == all_weights(network)).all()
    for text in (parsed.text, spec_of(again)):
        assert structure(parse_spec(text, ALPHABET.classes).network) == structure(network)


@settings(max_examples=200)
@given(
    st.sampled_from(["", "[1,36,0,1 ", "[1,0,0,1 Ct3,3,2 ", "[1,8,8,3 ("]), NOISE, st.sampled_from(["", "]", " O1c]"])
)
def test_any_text_is_parsed_or_refused_at_one_of_its_columns(start, middle, end):
    spec = start + middle + end
    try:
        parsed = parse_spec(spec, None)
        lower(parsed.network, None)
        findings = parsed.findings
    except NetwrightError as problem:
        findings = problem.findings
    for finding in findings:
        assert 1 <= int(finding.position.removeprefix("column ")) <= len(spec) + 1
        assert finding.advice


@settings(max_examples=15)
@given(SPECS, st.data())
def test_a_foreign_word_is_found_wherever_it_stands(spec, data):
    at = data.draw(st.sampled_from([index + 1 for index, character in enumerate(spec) if character == " "]))
    with pytest.raises(NetwrightError, match=rf"column {at + 1}: Q7 is not a known layer"):
        parse_spec(f"{spec[:at]}Q7 {spec[at:]}", None)


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("^", "series in brackets"),
        ("^Lfx8 O1c", "series in brackets"),
        ("[^Lfx8 O1c]", "must be the input"),
        ("[1,36,0,^2 O1c]", "depth of 2"),
        ("[1,^3600,0,1 O1c]", "over 1024 high"),
        ("^[1,36,0,1 O1c", "never closed"),
        ("[1,36,0,1 (Lfx8 O1c^]", "closes nothing"),
        ("[1,36,0,1 Rx^]", "closes nothing"),
        ("[1,36,0,1 Rx^", "ends where a layer"),
        ("[1,36,0,1 ^() O1c]", "no layer"),
        ("[1,36,0,1 ^Ct3,3 O1c]", "such as Ct3,3,16"),
        ("[1,36,0,1 ^Mp2,2,2,2 O1c]", "such as Mp3,3"),
        ("[1,36,0,1 ^Do0.5 O1c]", "no dropout"),
        ("[1,36,0,1 Ct3,^0,8 O1c]", "size of 0"),
        ("[1,36,0,1 R^0Lfx8 O1c]", "size of 0"),
        ("[1,36,0,1 Lfys8 ^Mp3,3 O1c]", "leaving nothing"),
        ("[1,36,0,1 ^(Mp2,2 Lfx8) O1c]", "different sizes"),
        ("[1,36,0,1 ^Ft8 O1c]", "width varies"),
        ("[1,0,0,1 Lfx8 ^O1c]", "fixed height"),
        ("[1,36,0,1 O1^l]", "logistic"),
        ("[1,36,0,1 Lfx9999^9 O1c]", "weights"),
        ("[1,36,0,1 R999999999^Lfx1 O1c]", "layers"),
        ("[" * 17 + "^" + "[" * 999, "nests"),
        ("[1,36,0,1 Lfx8 ^1,36,0,1 O1c]", "already has one"),
    ],
    ids=lambda value: value[:40],
)
def test_mistakes_are_pointed_at(marked, words):
    with pytest.raises(NetwrightError, match=words) as caught:
        parse_spec(marked.replace("^", ""), 7)
    (finding,) = caught.value.findings
    assert finding.position == f"column {marked.index('^') + 1}"
    assert finding.excerpt.splitlines()[1] == " " * marked.index("^") + "^"


@pytest.mark.parametrize(
    ("marked", "severity"),
    [
        ("[1,36,0,1 ^O1c105]", "warning"),
        ("[1,36,0,1 ^O1c1]", "note"),
        ("[1,36,0,1 O1c] ^Lfx8", "warning"),
        ("[1,36,0,1 O1c^ ]", "note"),
        ("[1,36,0,1 R2^Ct4,3,2 O1c]", "note"),
    ],
)
def test_what_is_merely_odd_is_said_once(marked, severity):
    parsed = parse_spec(marked.replace("^", ""), 7)
    found = [(each.severity, each.position) for each in parsed.findings]
    assert found == [(severity, f"column {marked.index('^') + 1}")]
    assert parsed.text.endswith(" O1c7]")


@pytest.mark.parametrize(
    "spec", ["[1,8,8,1 Mp2,2 Ft5 O1c7]", "[1,8,8,1 O0c7]", "[1,1,0,8 Ry[Cl5,3,2 Lry2] R2L2xy2 Lbys3 O2s7]"]
)
def test_a_tree_is_named_by_its_spec(spec):
    assert spec_of(parse_spec(spec, 7).network) == spec


def test_a_new_top_sits_on_what_is_below():
    network = parse_spec("[Lfx4 O1c]", 7, Extent(3, 0, 16)).network
    assert (network.inputs, network.last.inputs, network.outputs) == (16, 12, 7)
