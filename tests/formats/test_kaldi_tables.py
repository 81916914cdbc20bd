"""Archives, scripts, pipes, options, transition models and graphs. kaldi-native-io is the other reader and writer."""

import contextlib
import gzip

import kaldi_native_io as other
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from nnet_tools import assert_same_tables, matrices
from speech_toy import write_graph

from netwright import NetwrightError
from netwright.formats.kaldi.arrays import read_matrix
from netwright.formats.kaldi.fst import Labels, read_labels
from netwright.formats.kaldi.labels import read_alignment, read_posterior
from netwright.formats.kaldi.options import parse_options, read_config
from netwright.formats.kaldi.tables import entries, matrix_writer
from netwright.formats.kaldi.transitions import read_transitions


def tables(values):
    return st.dictionaries(st.text("ab-_9é", min_size=1, max_size=5), values, min_size=1, max_size=3)


NUMBERS, IDS = st.integers(-4000, 4000).map(lambda number: number / 8), st.integers(0, 2**31 - 1)
MATRICES = tables(arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=NUMBERS))
ALIGNMENTS = tables(st.lists(IDS, max_size=9))
POSTERIORS = tables(st.lists(st.lists(st.tuples(IDS, NUMBERS), max_size=3), max_size=6))
FORMS = st.sampled_from(["ark", "ark,t"])
GRID = np.arange(20, dtype=np.float32).reshape(5, 4)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("my tables") / "table"


def written(writer, specifier, table, **options):
    with writer(specifier) as file:
        for key, value in table.items():
            file.write(key, value, **options)


def read(specifier, reader=read_matrix, pipes=False, say=pytest.fail):
    return dict(entries(specifier, reader, pipes, say))


@given(MATRICES, FORMS)
def test_matrices_are_written_as_kaldi_writes_them_and_read_back(path, table, form):
    written(other.FloatMatrixWriter, f"{form},scp:{path},{path}.scp", table)
    theirs = path.read_bytes(), path.with_suffix(".scp").read_bytes()
    with matrix_writer(f"{form},scp:{path},{path}.scp") as write:
        for key, value in table.items():
            write(key, value)
    assert (path.read_bytes(), path.with_suffix(".scp").read_bytes()) == theirs
    assert_same_tables(read(f"ark:{path}"), table, 0)
    assert_same_tables(read(f"scp,s,cs:{path}.scp"), table, 0)


@given(MATRICES, st.sampled_from(["kSpeechFeature", "kTwoByteAuto", "kOneByteAuto"]))
def test_compressed_matrices(path, table, method):
    written(other.CompressedMatrixWriter, f"ark:{path}", table, method=getattr(other.CompressionMethod, method))
    assert_same_tables(read(f"ark:{path}"), matrices(f"ark:{path}"), 2e-4)


@given(ALIGNMENTS, FORMS)
def test_alignments(path, table, form):
    written(other.Int32VectorWriter, f"{form}:{path}", table)
    assert {key: own.tolist() for key, own in read(f"ark:{path}", read_alignment).items()} == table


@given(POSTERIORS, FORMS)
def test_posteriors(path, table, form):
    written(other.PosteriorWriter, f"{form}:{path}", table)
    found = read(f"ark:{path}", read_posterior)
    assert list(found) == list(table)
    for key, frames in table.items():
        assert found[key].counts.tolist() == list(map(len, frames))
        assert list(zip(found[key].ids, found[key].weights, strict=True)) == [pair for own in frames for pair in own]


@given(MATRICES, FORMS, st.data())
def test_an_archive_cut_inside_an_entry_is_an_error(path, table, form, data):
    written(other.FloatMatrixWriter, f"{form}:{path}", dict([table.popitem()]))
    whole = path.read_bytes().removesuffix(b"\n")
    path.write_bytes(whole[: data.draw(st.integers(1, len(whole) - 1))])
    with pytest.raises(NetwrightError) as caught:
        read(f"ark:{path}")
    assert caught.value.findings[0].position


@given(
    st.lists(
        st.sampled_from([b"a ", b"\0B", b"FM ", b"CM ", b"\4", b"\1\0\0\0", b"\xff" * 4, b"[ ", b"] ", b"1 ", b"\n"])
    ),
    st.sampled_from([read_matrix, read_alignment, read_posterior]),
)
def test_anything_is_refused_or_read(path, parts, reader):
    path.write_bytes(b"".join(parts))
    with contextlib.suppress(NetwrightError):
        assert all(len(value) <= path.stat().st_size for value in read(f"ark:{path}", reader).values())


@pytest.mark.parametrize("form", ["ark", "ark,t"])
def test_alignments_and_posteriors_are_told_apart(path, form):
    written(other.Int32VectorWriter, f"{form}:{path}", {"a": [1, 1, 2], "b": [3]})
    with pytest.raises(NetwrightError, match="ali-to-post"):
        read(f"ark:{path}", read_posterior)
    written(other.PosteriorWriter, f"{form}:{path}", {"a": [[(1, 1.0)], [(2, 1.0)]]})
    with pytest.raises(NetwrightError, match="holds posteriors"):
        read(f"ark:{path}", read_alignment)


@pytest.fixture
def grid(path):
    written(other.FloatMatrixWriter, f"ark:{path}", {"a": GRID})
    return path


def script(path, text):
    path.with_suffix(".scp").write_text(text, encoding="utf-8")
    return f"scp:{path}.scp"


@pytest.mark.parametrize(("span", "part"), [("1:2", GRID[1:3]), (":,2:3", GRID[:, 2:]), ("3:6,0:0", GRID[3:, :1])])
def test_a_range(grid, span, part):
    assert_same_tables(read(script(grid, f"\ufeff\r\na\t{grid}:2[{span}] \r\n")), {"a": part}, 0)


@pytest.mark.parametrize("entry", [":2[2:1]", ":2[0:20]", ":2[0:1,0:4]", ":2[x]", ":3", ":999", ".missing"])
def test_a_bad_entry_is_named_by_its_line_or_skipped_on_request(grid, entry):
    lines, warnings = script(grid, f"a {grid}:2\nb {grid}{entry}\n"), []
    with pytest.raises(NetwrightError, match="line 2, utterance b"):
        read(lines)
    assert list(read(lines.replace("scp:", "scp,p:"), say=warnings.append)) == ["a"] and len(warnings) == 1


def test_lines_that_end_in_a_carriage_return_alone_are_refused(grid):
    with pytest.raises(NetwrightError, match="line 1: has a carriage return"):
        read(script(grid, f"a {grid}:2\rb {grid}:2\r"))


def test_a_name_that_ends_in_gz_is_compressed(grid):
    with matrix_writer(f"ark:{grid}.gz") as write:
        write("a", GRID)
    assert gzip.decompress(grid.with_suffix(".gz").read_bytes()) == grid.read_bytes()
    assert_same_tables(read(f"ark:{grid}.gz"), {"a": GRID}, 0)


def test_pipes(grid):
    assert_same_tables(read(f"ark:cat '{grid}' | cat |"), {"a": GRID}, 0)
    with matrix_writer(f"ark:| gzip > '{grid}.gz'") as write:
        write("a", GRID)
    assert gzip.decompress(grid.with_suffix(".gz").read_bytes()) == grid.read_bytes()
    lines = script(grid, f"a tail -c +3 '{grid}' |\n")
    assert_same_tables(read(lines, pipes=True), {"a": GRID}, 0)
    with pytest.raises(NetwrightError, match="--allow-pipes"):
        read(lines)


@pytest.mark.parametrize(
    ("command", "words"),
    [("cat {}; exit 3", "status 3"), ("(cat {}; false) | cat", "status 1"), ("head -c 30 {}", "cut short")],
)
def test_a_pipe_that_fails_is_an_error(grid, command, words):
    with pytest.raises(NetwrightError, match=words):
        read(f"ark:{command.format(repr(str(grid)))} |")


def test_a_writer_that_fails_leaves_the_old_archive(grid):
    before = grid.read_bytes()
    with pytest.raises(KeyError), matrix_writer(f"ark:{grid}") as write:
        write("b", GRID)
        raise KeyError
    assert grid.read_bytes() == before


@given(st.integers(-99, 99), st.booleans(), st.sampled_from(["\n", "\r\n", "  # why\n\n"]), st.sampled_from("-_"))
def test_a_config(path, number, truth, ending, joint):
    path.write_bytes(f"\ufeff--Num{joint}bins={number}{ending} --use-energy={truth}{ending}".encode())
    found = parse_options(read_config(path), {"num-bins": 0, "use-energy": False, "other": 1.5})
    assert found == {"num-bins": number, "use-energy": truth, "other": 1.5}


def test_transition_ids_with_a_pdf_of_their_own_for_self_loops(path):
    state = "<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 </State>"
    entry = f"<TopologyEntry> <ForPhones> 1 2 </ForPhones> {state} <State> 1 </State> </TopologyEntry>"
    path.write_text(f"<TransitionModel> <Topology> {entry} </Topology> <Tuples> 2 1 0 0 1 2 0 3 2 </Tuples>")
    assert read_transitions(path).pdfs.tolist() == [1, 0, 2, 3]


@given(st.sampled_from(["HCLG.fst", "final.mdl"]), st.data())
def test_a_graph_or_transition_model_cut_anywhere_is_refused(path, name, data):
    folder = write_graph(path.with_name("graph"))
    assert read_labels(folder / "HCLG.fst") == Labels(7, 3)
    whole = (folder / name).read_bytes().removesuffix(b"\n</TransitionModel>\n")
    path.write_bytes(whole[: data.draw(st.integers(0, len(whole) - 1))])
    with pytest.raises(NetwrightError):
        read_labels(path) if name == "HCLG.fst" else read_transitions(path)
