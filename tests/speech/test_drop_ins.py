"""What recipes depend on: shims, options, pipes and log lines."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from nnet_tools import accuracy, assert_same_tables, drop_in, matrices, scheduler_loss, tensors
from speech_toy import MIDDLES, affine, classifier, layer, write_model

from netwright.engines.torch import kernels
from netwright.formats.kaldi.nnet import read_network

pytestmark = pytest.mark.usefixtures("recipe")
TABLES = "scp:train/feats.scp", "ark:train/post.ark"
TRAINERS = {
    "nnet-train-frmshuff --minibatch-size=32": "dnn",
    "nnet-train-fsmn-streams --minibatch-size=64": "fsmn",
    "nnet-train-perutt": "splice",
    "nnet-train-multistream": "lstm",
    "nnet-train-multistream-perutt --num-streams=3": "blstm",
}


def cross_validation(command, model, *options):
    return drop_in(*command.split(), "--cross-validate=true", *options, *TABLES, model)


def test_a_scheduler_finds_the_shims_and_their_loss(cli):
    cli("shims 'my shims'")
    Path("kaldi").mkdir(), Path("kaldi/nnet-initialize").symlink_to("/bin/false")
    line = cli("shims 'my shims'")["text"].splitlines()[-1]
    Path("path.sh").write_text(f"export PATH=$PWD/kaldi:$PATH\n{line}\n")
    Path("flat.proto").write_text(classifier(MIDDLES["fsmn"], 4))
    script = f"""
        set -e -o pipefail; . ./path.sh
        nnet-initialize flat.proto - | nnet-copy --binary=false - start
        nnet-train-fsmn-streams --cross-validate=true --randomize=false --verbose=0 {" ".join(TABLES)} start 2> log
        grep "AvgLoss:" log | tail -n 1 | awk '{{ print $4, $5 }}'
    """
    loss, kind = subprocess.run(["bash", "-c", script], capture_output=True, check=True, text=True).stdout.split()
    assert (float(loss), kind) == (scheduler_loss(cross_validation("nnet-train-fsmn-streams", "start")), "(Xent),")


@pytest.mark.parametrize(
    "command", ["bin/nnet-forward m scp:train/feats.scp ark:-", "speech forward m --data train -o ark:-"]
)
def test_a_reader_that_has_had_enough_ends_a_tool_as_it_does_kaldis(cli, command):
    cli("shims bin"), write_model("m", affine(4, 500))
    start = [] if command.startswith("bin") else [sys.executable, "-m", "netwright"]
    process = subprocess.Popen([*start, *command.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.read(10), process.stdout.close()
    log = process.communicate()[1].decode()
    assert process.returncode == 141 and "error" not in log.lower()


def test_shims_do_not_replace_a_real_tool(cli):
    Path("bin").mkdir(), Path("bin/nnet-copy").write_text("Kaldi's")
    assert "not a shim" in str(cli("shims bin", status=1)["findings"])
    assert os.listdir("bin") == ["nnet-copy"]  # noqa: PTH208


@pytest.mark.parametrize("command", TRAINERS)
def test_a_trainer_moves_every_tensor_and_lowers_the_loss(command):
    write_model("start", classifier(MIDDLES[TRAINERS[command]], 4))
    log = drop_in(*command.split(), "--learn-rate=0.0005", "--momentum=0.5", *TABLES, "start", "new")
    assert "files, 0 with no tgt_mats, 0 with other errors. [TRAINING" in log and 0 < accuracy(log) < 1
    before, after = tensors("start"), tensors("new")
    assert all((before[name] != after[name]).any() for name in before if "ParametricRelu" not in name)
    assert scheduler_loss(cross_validation(command, "new")) < scheduler_loss(cross_validation(command, "start"))


@pytest.mark.parametrize(("tool", "middle"), [("multistream", "lstm"), ("multistream-perutt", "blstm")])
def test_lstms_train_the_same_on_any_threads_and_without_the_kernel(tool, middle, monkeypatch):
    def trained(threads):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        options = "--num-streams=7", "--learn-rate=0.001", "--momentum=0.5", "--use-gpu=no"
        drop_in(f"nnet-train-{tool}", *options, *TABLES, "start", "new")
        return tensors("new")

    write_model("start", classifier(MIDDLES[middle], 4))
    monkeypatch.setattr(torch, "set_num_threads", lambda threads: None)
    shared, alone = trained(3), trained(1)
    monkeypatch.setattr(kernels, "native", None)
    assert_same_tables(shared, alone, 1e-5), assert_same_tables(trained(3), alone, 2e-5)


def test_fsmn_streams_keep_utterances_apart_inside_a_minibatch():
    write_model("start", classifier(MIDDLES["fsmn"], 4))
    frames = sum(map(len, matrices(TABLES[0]).values()))
    together = cross_validation("nnet-train-fsmn-streams", "start", f"--minibatch-size={frames}")
    assert scheduler_loss(together) == pytest.approx(
        scheduler_loss(cross_validation("nnet-train-perutt", "start")), 1e-5
    )


def test_fsmn_filters_take_no_momentum_or_penalty_and_its_matrices_a_penalty_without_the_frames():
    fixed = affine(4, 4, "<LearnRateCoef> 0 <BiasLearnRateCoef> 0")
    write_model("start", layer("DeepFsmn", 4, 4, "<HidSize> 5") + fixed + layer("Softmax", 4, 4))
    one = "scp:head -n 1 train/feats.scp |", TABLES[1]
    drop_in("nnet-train-perutt", "--learn-rate=0.01", *one, "start", "plain")
    drop_in("nnet-train-perutt", "--learn-rate=0.01", "--l2-penalty=2", "--l1-penalty=1", *one, "start", "penalised")
    start, plain = tensors("start"), tensors("plain")
    shrunk = {name: plain[name] - 0.02 * start[name] * name.endswith(("Fsmn weight", "projection")) for name in start}
    assert_same_tables(tensors("penalised"), shrunk, 1e-6)
    two = "scp:head -n 2 train/feats.scp |", TABLES[1]
    drop_in("nnet-train-perutt", *two, "start", "plain")
    drop_in("nnet-train-perutt", "--momentum=0.9", *two, "start", "rolling")
    moved = {name for name, values in tensors("plain").items() if (values != tensors("rolling")[name]).any()}
    assert moved == {"1 DeepFsmn projection", "1 DeepFsmn weight", "1 DeepFsmn bias"}


def test_the_seed_decides_the_shuffle():
    write_model("start", classifier("", 4))
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        drop_in("nnet-train-frmshuff", "--learn-rate=1e-4", f"--randomizer-seed={seed}", *TABLES, "start", name)
    assert Path("a").read_bytes() == Path("b").read_bytes() != Path("c").read_bytes()


def test_a_pipe_that_fails_late_leaves_no_model():
    write_model("start", classifier("", 4))
    tables = "ark:cat train/feats.ark; exit 9 |", TABLES[1]
    log = drop_in("nnet-train-frmshuff", "--learn-rate=1e-4", *tables, "start", "new", status=255)
    assert "status 9" in log and "AvgLoss" not in log and not Path("new").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--learn-rat=1 a b c d", 255, "Did you mean --learn-rate?"),
        ("--learn-rate=fast a b c d", 255, "needs a number"),
        ("--momentum=1 a b c d", 255, "less than 1"),
        ("a b c", 1, "takes 4 arguments"),
        ("--help", 0, "--minibatch-size=256"),
    ],
)
def test_wrong_arguments(arguments, status, words):
    assert words in drop_in("nnet-train-frmshuff", *arguments.split(), status=status)


def test_info_has_the_lines_that_recipes_pick_out(capsys):
    drop_in("nnet-info", write_model("m", classifier("")))
    lines = capsys.readouterr().out.splitlines()
    assert lines[:3] == ["num-components 3", "input-dim 12", "output-dim 4"]
    assert "component 2 : <AffineTransform>, input-dim 8, output-dim 4, " in lines


def test_copy_takes_a_network_out_of_a_parallel_component():
    write_model("a", affine(2, 3)), write_model("b", affine(4, 5))
    write_model("both", layer("ParallelComponent", 6, 8, "<NestedNnetFilename> a b </NestedNnetFilename>"))
    drop_in("nnet-copy", "--from-parallel-component=2", "both", "part")
    assert Path("part").read_bytes() == Path("b").read_bytes()
    assert np.shape(read_network("part").components[0].tensors["weight"]) == (5, 4)


def test_nnet_concat_puts_a_cut_model_together_again():
    write_model("whole", classifier(MIDDLES["fsmn"]))
    drop_in("nnet-copy", "--remove-last-components=3", "--binary=true", "whole", "front")
    drop_in("nnet-copy", "--remove-first-components=2", "whole", "back")
    drop_in("nnet-copy", "--remove-first-components=5", "whole", "nothing")
    drop_in("nnet-concat", "nothing", "front", "cat back |", "joined")
    assert Path("joined").read_bytes() == Path("whole").read_bytes()
    assert "takes 12 inputs, but back gives 4" in drop_in("nnet-concat", "back", "front", "out", status=255)
    assert "is an input" in drop_in("nnet-concat", "front", "back", "front", status=255)
    assert "takes 3 or more" in drop_in("nnet-concat", "front", "out", status=1)
