"""One tiny network for each kind of component, beside the results that Kaldi and its DFSMN branch gave for it."""

import re
import tarfile

import pytest
from nnet_tools import accuracy, assert_same_tables, drop_in, matrices, scheduler_loss, tensors

from netwright import speech

SHUFFLED = "addshift affine avgpool conv hiddensoftmax lengthnorm linear maxpool prelu rescale sigmoid tanh".split()  # noqa: SIM905
EXACT, INEXACT = ["lstm", "recurrent"], ["blstm", "splice"]
FSMN = ["fsmn", "deepfsmn", "unifsmn", "unideepfsmn"]
ALL = [*SHUFFLED, *EXACT, *INEXACT, *FSMN, "blocksoftmax", "copy", "dropout"]


@pytest.fixture(scope="module")
def reference(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with tarfile.open(shared_data / "speech" / "reference.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "reference"


def train(reference, name, output):
    tool = ["nnet-train-frmshuff", "--minibatch-size=16"] if name in SHUFFLED else ["nnet-train-perutt"]
    options = ["--randomize=false", "--learn-rate=0.01", "--momentum=0.5", "--l2-penalty=0.01"]
    tables = f"ark:{reference}/feats.ark", f"ark:{reference}/post.txt"
    return drop_in(*tool, *options, *tables, reference / name / "init.bin", output)


def test_no_network_is_left_out(reference):
    assert {path.parent.name for path in reference.glob("*/proto")} == set(ALL)
    assert {path.parent.name for path in reference.glob("*/trained.txt")} == {*SHUFFLED, *EXACT, *INEXACT}


@pytest.mark.parametrize("form", ["init.bin", "init.txt"])
@pytest.mark.parametrize("name", ALL)
def test_the_forward_pass(reference, tmp_path, name, form):
    model, output = reference / name / form, f"ark:{tmp_path}/out.ark"
    drop_in("nnet-forward", "--no-softmax=true", model, f"ark:{reference}/feats.ark", output)
    assert_same_tables(matrices(output), matrices(f"ark:{reference / name}/forward.ark"), 1e-4)


@pytest.mark.parametrize("chunk", [1, 7])
@pytest.mark.parametrize("name", [*FSMN, *EXACT, "splice"])
def test_the_forward_pass_in_chunks(reference, tmp_path, name, chunk):
    output = f"ark:{tmp_path}/out.ark"
    speech.forward(reference / name / "init.bin", f"ark:{reference}/feats.ark", output, chunk=chunk)
    assert_same_tables(matrices(output), matrices(f"ark:{reference / name}/forward.ark"), 1e-4)


@pytest.mark.parametrize(("form", "binary"), [("init.bin", "true"), ("init.txt", "false")])
@pytest.mark.parametrize("name", ALL)
def test_a_model_round_trips_byte_for_byte(reference, tmp_path, name, form, binary):
    drop_in("nnet-copy", f"--binary={binary}", reference / name / form, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == (reference / name / form).read_bytes()


@pytest.mark.parametrize("name", ALL)
def test_a_proto_gives_kaldis_model_but_for_the_random_numbers(reference, tmp_path, name):
    def without_tensors(path):
        return re.sub(r"\[[^\]]*[.e][^\]]*\]", lambda found: f"[{len(found[0].split())}]", path.read_text())

    drop_in("nnet-initialize", "--binary=false", reference / name / "proto", tmp_path / "new")
    assert without_tensors(tmp_path / "new") == without_tensors(reference / name / "init.txt")


@pytest.mark.parametrize("name", [*SHUFFLED, *EXACT])
def test_a_pass_of_training(reference, tmp_path, name):
    log, expected = train(reference, name, tmp_path / "new"), (reference / name / "loss.txt").read_text()
    assert_same_tables(tensors(tmp_path / "new"), tensors(reference / name / "trained.txt"), 1e-5)
    assert scheduler_loss(log) == pytest.approx(float(expected.split()[1]), abs=2e-5)
    assert accuracy(log) == pytest.approx(accuracy(expected))


@pytest.mark.parametrize("name", INEXACT)
def test_the_loss_is_near_where_kaldis_gradient_is_inexact(reference, tmp_path, name):
    log, expected = train(reference, name, tmp_path / "new"), (reference / name / "loss.txt").read_text()
    assert scheduler_loss(log) == pytest.approx(float(expected.split()[1]), rel=0.05)
