"""The mistakes that end Kaldi in a crash or a silently wrong model, as `check` and the drop-ins meet them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from nnet_tools import drop_in
from speech_toy import MIDDLES, PDFS, affine, classifier, layer, write_alignments, write_data, write_graph, write_model

import netwright
from netwright.formats.kaldi.nnet import read_network, write_network

pytestmark = pytest.mark.usefixtures("recipe")
PLAIN = classifier(MIDDLES["dnn"], inputs=4)
TRAIN = "nnet-train-frmshuff", "--minibatch-size=64", "scp:train/feats.scp", "ark:train/post.ark", "m.nnet", "new"


def spoil(features=lambda own: own, pdfs=lambda own: own, which=slice(7, 8)):
    def change(made):
        made[which] = [(key, words, features(own), pdfs(labels)) for key, words, own, labels in made[which]]
        return made

    write_data(Path("train"), change=change)


def cut(name):
    Path(name).write_bytes(Path(name).read_bytes()[:-10])


def model(proto):
    return lambda: write_model("m.nnet", proto)


def described(finding):
    return f"{finding.severity}: {finding} {' '.join(map(str, finding.places))} {finding.advice}"


EVERY = slice(None)
# How to make it, what `check` says, and the drop-in's status and words.
MISTAKES = {
    "transform left out": (
        model(classifier("")),
        ("error", "utterance s0_000: has 4 features a frame, but m.nnet takes 12", "splice 3 frames"),
        (255, "utterance s0_000"),
    ),
    "label too high": (
        lambda: spoil(pdfs=lambda own: own + 4),
        ("error", "beyond the 4 outputs", "s0_007 (label 4 in frame 0)", "ali-to-pdf"),
        (255, "utterance s0_007: has the label 4"),
    ),
    "label -1": (lambda: spoil(pdfs=lambda own: own - 1), ("error", "negative", "s0_007"), (255, "has the label -1")),
    "more outputs than pdfs": (model(classifier("", 4, 6)), ("warning", "6 outputs, but the highest label is 3"), None),
    "a few frames off": (
        lambda: spoil(pdfs=lambda own: own[2:]),
        ("warning", "longer is cut", "s0_007"),
        (0, "was cut"),
    ),
    "many frames off": (
        lambda: spoil(pdfs=lambda own: own[5:]),
        ("error", "5 frames or more", "s0_007"),
        (0, "Done 39 files, 0 with no tgt_mats, 1 with other errors"),
    ),
    "empty utterance": (lambda: spoil(lambda own: own[:0]), ("error", "no frames", "s0_007"), (0, "has no frames")),
    "half without targets": (
        lambda: spoil(pdfs=lambda _: None, which=slice(20)),
        ("error", "20 of 40 utterances cannot be used"),
        (0, "20 with no tgt_mats"),
    ),
    "other keys": (
        lambda: [Path(name).write_text(Path(name).read_text().upper()) for name in ("train/pdf.ark", "train/post.ark")],
        ("error", "s0_000 has no targets, and the targets have keys like S0_000"),
        (255, "keys like S0_000"),
    ),
    "other frame rate": (
        lambda: spoil(pdfs=lambda own: own[::3], which=EVERY),
        ("error", "times as many frames"),
        (255, "one frame rate"),
    ),
    "too few frames": (
        lambda: write_data(Path("train"), change=lambda made: made[:1]),
        ("warning", "fewer than a minibatch"),
        (255, "smaller --minibatch-size"),
    ),
    "NaN feature": (
        lambda: spoil(lambda own: np.where(np.arange(len(own))[:, None] == 3, np.float32("nan"), own)),
        ("error", "not a finite number", "s0_007 (frame 3)"),
        (0, "utterance s0_007: has a feature that is not finite in frame 3"),
    ),
    "features cut short": (lambda: cut("train/feats.ark"), ("error", "s1_039", "cut short"), (255, "cut short")),
    "no softmax": (model(affine(4, PDFS)), ("error", "Add: <Softmax> <InputDim> 4"), (255, "needs a <Softmax>")),
    "LSTM, shuffled": (
        model(classifier(MIDDLES["lstm"], 4)),
        ("note", "shuffles away", "nnet-train-multistream"),
        (255, "shuffles away"),
    ),
    "model cut short": (lambda: cut("m.nnet"), ("error", "m.nnet, byte"), (255, "m.nnet, byte")),
    "FSMN in stock Kaldi": (model(classifier(MIDDLES["fsmn"], 4)), ("note", "stock Kaldi does not know <Fsmn>"), None),
}


def test_sound_files_have_no_finding():
    write_model("m.nnet", PLAIN), write_alignments(Path("ali")), write_graph(Path("graph"))
    Path("train/cmvn-g.stats").write_bytes(Path("train/s0.cmvn").read_bytes())
    assert netwright.check("train/cmvn-g.stats") == []
    assert netwright.check(["m.nnet", "train", "ali", "graph", "cv/feats.scp", "cv/post.ark", "cv/pdf.ark"]) == []


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake(name):
    make, (severity, *words), in_training = MISTAKES[name]
    write_model("m.nnet", PLAIN), make()
    found = list(map(described, netwright.check(["m.nnet", "train"])))
    assert any(own.startswith(severity) and all(part in own for part in words) for own in found), found
    if in_training:
        status, said = in_training
        assert said in drop_in(*TRAIN, status=status)
        assert Path("new").exists() == (status == 0)


def test_a_rate_that_was_far_too_high_is_named_in_training_and_shows_in_the_model():
    write_model("m.nnet", classifier("", 4))
    assert "Lower --learn-rate from 0.05" in drop_in(TRAIN[0], "--learn-rate=0.05", *TRAIN[1:])
    first, *others = (network := read_network("m.nnet")).components
    first = replace(first, tensors={name: 100 * values for name, values in first.tensors.items()})
    write_network(replace(network, components=(first, *others)), "m.nnet", True)
    assert "too high a learning rate" in described(*netwright.check(["m.nnet", "train"]))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.proto", layer("Splice", 4, 20, "<BuildVector> -2:2 </BuildVector>"), "the transform t.proto gives 20"),
        ("ali.counts", " [ 1 2 3 ]", "counts 3 classes, but dnn.proto has 4 outputs"),
        ("train/utt2spk", "s0_000 s0\n", "utterance s0_001: has no speaker"),
        ("train/cmvn.scp", "s0 train/s0.cmvn\n", "no statistics in cmvn.scp for s1"),
        ("train/feats.scp", "a cat x |\n", "--allow-pipes"),
        ("train/feats.scp", "a x\na x\n", "line 2: has the key a a second time"),
    ],
)
def test_files_that_do_not_fit_each_other(name, content, words):
    Path(name).write_text(content)
    found = netwright.check(["dnn.proto", name.partition("/")[0]])
    assert any(own.severity == "error" and words in described(own) for own in found), found


def test_a_network_must_have_an_output_for_each_pdf(cli):
    write_model("m.nnet", classifier("", 4, 6)), write_graph(Path("graph"))
    for command in ("check m.nnet graph/final.mdl", "speech decode m.nnet --data cv --graph graph --output words"):
        assert "has 6 outputs, but graph/final.mdl has 4 pdfs" in str(cli(command, status=1)["findings"])
