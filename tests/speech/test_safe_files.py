"""No input is replaced, no other file is lost, and no name is taken for a command or for standard input."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from nnet_tools import drop_in, matrices
from speech_toy import MIDDLES, WIDTH, classifier, layer, write_alignments, write_graph, write_model

import netwright
from netwright import speech
from netwright.formats.kaldi.nnet import read_network
from netwright.speech.targets import Targets

FORWARD = "speech forward model --data cv --threads 1"
DECODE = "speech decode model --data cv --graph graph --threads 1"
IS_INPUT = "is an input of this command"


@pytest.fixture(autouse=True)
def model(recipe):
    Path("model").mkdir()
    write_model("model/final.feature_transform", layer("Splice", WIDTH, 3 * WIDTH, "<BuildVector> -1:1 </BuildVector>"))
    write_model("model/final.nnet", classifier(MIDDLES["dnn"]))
    write_model("flat.nnet", classifier(MIDDLES["dnn"], WIDTH))
    Path("model/ali_train_pdf.counts").write_text(" [ 1 2 3 4 ]\n")
    Path("model/cmvn_opts").write_text("--norm-means=true\n")
    write_graph(Path("graph"))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def said(result):
    return " ".join(finding["message"] for finding in result["findings"])


def test_no_file_that_a_command_finds_by_itself_is_replaced(cli):
    Path("link").symlink_to("cv/feats.ark")
    before = contents()
    of_model = [
        f"model/{name}" for name in ("final.nnet", "final.feature_transform", "ali_train_pdf.counts", "cmvn_opts")
    ]
    of_data = [f"cv/{name}" for name in ("feats.scp", "feats.ark", "cmvn.scp", "s1.cmvn", "utt2spk")]
    for name in (*of_model, *of_data, "link"):
        for command in (f"{FORWARD} -o ark:{name}", f"{FORWARD} -o ark,scp:new.ark,{name}", f"{DECODE} -o {name}"):
            assert IS_INPUT in said(cli(f"{command} --overwrite", 1)), command
    for name in ("cv/text", "graph/HCLG.fst", "graph/words.txt", "graph/final.mdl"):
        assert IS_INPUT in said(cli(f"{DECODE} -o {name} --overwrite", 1)), name
    for table in ("ark:cv/feats.ark", "scp:cv/feats.scp", "'ark:copy-feats scp:cv/feats.scp ark:-|'"):
        assert IS_INPUT in said(cli(f"speech forward model --data {table} -o ark:cv/feats.ark", 1)), table
    assert "a file of its own" in str(cli(f"{FORWARD} -o ark,scp:same,./same", 1))
    assert contents() == before


def test_recordings_are_inputs(cli):
    soundfile.write("one.wav", np.zeros(800, np.int16), 16000)
    Path("cv/wav.scp").write_text("one one.wav\n"), Path("fbank.conf").write_text("--num-mel-bins=4\n")
    for name in ("one.wav", "cv/wav.scp", "fbank.conf"):
        assert IS_INPUT in said(cli(f"{FORWARD} --fbank-config fbank.conf -o {name}", 1))


@pytest.mark.parametrize(
    "command", [f"{FORWARD} -o ark:out", f"{FORWARD} -o ark,scp:other,out", f"{FORWARD} -o out", f"{DECODE} -o out"]
)
def test_a_file_of_the_users_is_kept_aside(cli, command):
    Path("out").write_text("by hand")
    assert "kept aside" in said(cli(command))
    cli(f"{command} --class-frame-counts ''")
    Path("out").write_text("again")
    cli(f"{command} --overwrite")
    assert [path.read_text() for path in Path().glob("*~")] == ["by hand"]


def test_a_drop_in_replaces_its_output_but_no_input():
    Path("nested.proto").write_text(layer("ParallelComponent", WIDTH, 4, "<NestedNnet> flat.nnet </NestedNnet>"))
    Path("conf").write_text("--binary=false\n")
    before = contents()
    for command in (
        "nnet-copy flat.nnet ./flat.nnet",
        "nnet-copy --config=conf flat.nnet conf",
        "nnet-initialize dnn.proto dnn.proto",
        "nnet-initialize nested.proto flat.nnet",
        "nnet-forward flat.nnet scp:cv/feats.scp ark:cv/feats.ark",
        "nnet-forward flat.nnet scp:cv/feats.scp ark,scp:new.ark,cv/feats.scp",
        "nnet-train-perutt scp:cv/feats.scp ark:cv/post.ark flat.nnet flat.nnet",
        "nnet-train-perutt scp:cv/feats.scp ark:cv/post.ark flat.nnet cv/post.ark",
    ):
        assert IS_INPUT in drop_in(*command.split(), status=255), command
    assert contents() == before
    drop_in("nnet-copy", "flat.nnet", "conf")
    assert Path("conf").read_bytes() == Path("flat.nnet").read_bytes() and not list(Path().glob("*~"))


@pytest.mark.parametrize("name", ["touch MARK |", "| touch MARK", "model:123"])
def test_an_existing_file_is_a_file(cli, name):
    shutil.copy("flat.nnet", name)
    cli(f"check '{name}'"), cli(f"show '{name}'"), cli(f"export '{name}' -o out.onnx")
    assert netwright.load(name).log_likelihoods(np.ones((2, WIDTH))).shape == (2, 4)
    drop_in("nnet-copy", name, "copy.nnet"), drop_in("nnet-copy", "model/final.nnet", name)
    assert read_network(Path(name)).inputs == 3 * WIDTH and not Path("MARK").exists()


def test_a_path_is_a_file_before_it_exists():
    speech.forward("model", "cv", Path("|touch MARK"), threads=1)
    Path("|touch MARK").rename("out.ark")
    assert len(matrices("ark:out.ark")) == 12 and not Path("MARK").exists()


@pytest.mark.parametrize("entry", ["-", "-[0:1]", "/dev/stdin", "fifo"])
def test_no_entry_of_a_script_is_waited_for(cli, entry):
    os.mkfifo("fifo")
    Path("cv/feats.scp").write_text(f"s0_000 {entry}\n")
    for command in ("check cv", "check cv/feats.scp", f"{FORWARD} -o out"):
        assert ("a pipe" if entry == "fifo" else "standard input") in said(cli(command, 1))


def test_a_command_in_a_script_does_not_get_standard_input(cli):
    Path("cv/feats.scp").write_text("s0_000 cat |\n")
    read, write = os.pipe()
    os.write(write, b"[ 1 2 3 4 ]\n"), os.close(write)
    kept = os.dup(0)
    os.dup2(read, 0)
    try:
        assert "cut short" in said(cli(f"{FORWARD} -o out --allow-pipes", 1))
    finally:
        os.dup2(kept, 0), os.close(kept), os.close(read)


def test_a_backup_is_no_alignment():
    write_alignments(Path("ali"))
    shutil.copy("ali/ali.1.gz", "ali/ali.1.gz.~1~")
    assert [path.name for path in Targets.find(Path("ali"), None).files] == ["ali.1.gz", "ali.2.gz"]
