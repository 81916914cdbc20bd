"""`speech train`, on the toy recipe."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from nnet_tools import assert_same_tables, drop_in, scheduler_loss, tensors
from speech_toy import (
    MIDDLES,
    PDFS,
    affine,
    classifier,
    layer,
    utterances,
    write_alignments,
    write_data,
    write_graph,
    write_model,
)

from netwright import NetwrightError, speech
from netwright.formats.kaldi.initialisation import initialised
from netwright.formats.kaldi.nnet import read_network, write_network
from netwright.formats.kaldi.proto import read_proto
from netwright.formats.kaldi.tables import matrix_writer
from netwright.speech.folders import Data
from netwright.speech.model_files import read_counts
from netwright.speech.preparation import Preparation
from netwright.speech.training import sampler
from netwright.speech.training.cache import FrameStore

pytestmark = pytest.mark.usefixtures("recipe")
TRAIN = "speech train --data train --cv cv --output out --threads 1"


def train(output="out", **options):
    defaults = {"proto": None if "from_model" in options else "dnn.proto", "epochs": 2, "threads": 1}
    return speech.train("train", "cv", output, **defaults | options)


def model_bytes(folder):
    return Path(folder, "final.nnet").read_bytes()


def cross_validated(folder):
    with matrix_writer("ark:prepared.ark") as write:
        for own in Data("cv", Preparation()).utterances(print):
            write(own.key, own.features)
    options = "--cross-validate=true", f"--feature-transform={folder}/final.feature_transform"
    log = drop_in("nnet-train-perutt", *options, "ark:prepared.ark", "ark:cv/post.ark", f"{folder}/final.nnet")
    return scheduler_loss(log)


def test_the_whole_recipe(cli):
    trained = cli(f"{TRAIN} --proto dnn.proto --epochs 15 --learning-rate 0.02")
    assert trained["cv_frame_accuracy"] > 0.98 and trained["cv_loss"] < 0.2 and trained["frames_per_second"] > 0
    assert [own.kind for own in read_network("out/final.feature_transform").components] == [
        "Splice",
        "AddShift",
        "Rescale",
    ]
    labels = np.concatenate([pdfs for *_, pdfs in utterances(40, 0)])
    assert read_counts("out/ali_train_pdf.counts", None).tolist() == (np.bincount(labels) + 0.5).tolist()
    write_graph(Path("graph"))
    assert cli("speech decode out --data cv --graph graph --output words")["wer"] == 0
    assert Path("words").read_text() == Path("cv/text").read_text()
    assert "Worst held-out utterances" in Path("out.run/report.html").read_text()


@pytest.mark.parametrize("kind", MIDDLES)
def test_every_tensor_learns_and_the_written_model_has_the_reported_loss(kind):
    result = train(proto=f"{kind}.proto", epochs=4, learning_rate=0.02)
    write_network(initialised(read_proto(f"{kind}.proto"), np.random.default_rng(0)), "start", True)
    before, after = tensors("start"), tensors("out/final.nnet")
    assert all((before[name] != after[name]).any() for name in before if "ParametricRelu" not in name)
    assert result.cv_frame_accuracy > 0.7
    # One utterance at a time: equal only if no context passed between those of a batch.
    assert cross_validated("out") == pytest.approx(result.cv_loss, rel=1e-4)


def test_a_layer_with_a_rate_of_zero_stays():
    Path("fixed.proto").write_text(classifier(affine(8, 8, "<LearnRateCoef> 0 <BiasLearnRateCoef> 0")))
    train(proto="fixed.proto")
    start = initialised(read_proto("fixed.proto"), np.random.default_rng(0))
    assert_same_tables(read_network("out/final.nnet").components[1].tensors, start.components[1].tensors, 0)


def test_alignments_give_the_model_that_their_pdf_ids_give():
    train("plain")
    train(ali=write_alignments(Path("ali")), cv_ali=write_alignments(Path("cv_ali"), 12, seed=1))
    assert model_bytes("out") == model_bytes("plain")
    assert Path("out/final.mdl").read_bytes() == Path("ali/final.mdl").read_bytes()


@pytest.mark.parametrize("transform", [None, "pre/transform"])
def test_the_preparation_beside_a_transform_or_proto_is_used_and_passed_on(transform):
    Path("pre").mkdir(), write_model("pre/transform", layer("Rescale", 12, 12, "<InitParam> 1"))
    recorded = {"cmvn_opts": "--norm-means=true --norm-vars=true\n", "delta_opts": "--delta-order=2 --delta-window=2\n"}
    for name, text in recorded.items():
        Path("pre" if transform else ".", name).write_text(text)
    train(feature_transform=transform)
    assert {name: Path("out", name).read_text() for name in recorded} == recorded
    assert read_network("out/final.feature_transform").inputs == 12


def test_priors_of_an_earlier_model_are_pointed_out():
    Path("out").mkdir(), Path("out/prior_counts").write_text("[ 1 1 1 1 ]")
    assert [own.path for own in train().findings if "earlier model" in own.message] == ["out/prior_counts"]


@pytest.mark.parametrize("options", [{}, {"proto": "fsmn.proto", "threads": 2}, {"rule": "kaldi", "momentum": 0.5}])
def test_a_stopped_run_continues_to_the_same_bytes(options):
    def stop(event):
        if getattr(event, "step", 0) == 7:
            os.kill(os.getpid(), signal.SIGTERM)

    train("whole", epochs=4, **options)
    assert train(epochs=4, listener=stop, **options).signal == signal.SIGTERM
    assert any("continuing from step" in own.message for own in train(epochs=4, **options).findings)
    assert model_bytes("out") == model_bytes("whole")


def test_two_processes_train_one_model():
    result = train(proto="fsmn.proto", processes=2, epochs=4, learning_rate=0.02)
    assert result.cv_frame_accuracy > 0.7
    assert cross_validated("out") == pytest.approx(result.cv_loss, rel=1e-4)


def test_changed_data_does_not_continue_a_run():
    train()
    write_data(Path("train"), seed=5)
    with pytest.raises(NetwrightError, match="training data"):
        train()


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("cv/pdf.ark", lambda content: content.replace(b" 1 ", b" 2 ")),
        ("cv/utt2spk", lambda content: content.replace(b" s1", b" s0")),
        ("cv/s0.cmvn", lambda _: Path("cv/s1.cmvn").read_bytes()),
        ("cv/feats.ark", lambda content: content[:-4] + bytes(4)),
    ],
)
def test_an_edit_that_keeps_size_and_time_is_seen(name, edit):
    train(epochs=0.1)
    status = (path := Path(name)).stat()
    path.write_bytes(edit(path.read_bytes()))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    with pytest.raises(NetwrightError, match="cv data"):
        train(epochs=0.1)


def test_a_model_that_the_proto_names_is_an_input():
    write_model("inner.nnet", affine(12, 4))
    nested = layer("ParallelComponent", 12, 4, "<NestedNnet> inner.nnet </NestedNnet>") + layer("Softmax", 4, 4)
    Path("nested.proto").write_text(nested)
    train(proto="nested.proto", epochs=0.1)
    write_model("inner.nnet", affine(12, 4).replace("0.3", "0.2"))
    with pytest.raises(NetwrightError, match="files that the proto names"):
        train(proto="nested.proto", epochs=0.1)
    Path("other").mkdir(), Path("other/final.nnet").hardlink_to("inner.nnet")
    with pytest.raises(NetwrightError, match="is an input of this command"):
        train("other", proto="nested.proto")


def test_another_recipes_model_is_kept_aside():
    Path("out").mkdir(), Path("out/final.nnet").write_text("theirs")
    train(epochs=0.1), train(epochs=0.3)
    assert [path.read_text() for path in Path("out").glob("*~")] == ["theirs"]


def test_without_a_budget_it_stops_by_itself():
    assert train(epochs=None, learning_rate=0.02, threads=1).cv_frame_accuracy > 0.98


def test_adapting_keeps_the_transform_and_starts_from_the_model():
    first = train("first", epochs=4, learning_rate=0.02)
    write_data(Path("train"), seed=5)
    adapted = train(from_model="first")
    assert Path("out/final.feature_transform").read_bytes() == Path("first/final.feature_transform").read_bytes()
    records = map(json.loads, Path("out.run/metrics.jsonl").read_text().splitlines())
    assert next(own["held_out_loss"] for own in records) == pytest.approx(first.cv_loss, rel=1e-5)
    assert adapted.cv_loss < first.cv_loss


def test_kaldis_rule_makes_the_update_of_the_drop_in():
    Path("flat.proto").write_text(classifier(MIDDLES["dnn"], inputs=4))
    drop_in("nnet-initialize", "flat.proto", "start.nnet")
    Path("cmvn_opts").touch()
    frames = sum(len(pdfs) for *_, pdfs in utterances(40, 0))
    update = {"learning_rate": 1e-5, "l2_penalty": 0.1}
    train(from_model="start.nnet", rule="kaldi", epochs=1, batch_size=frames, **update)
    options = "--learn-rate=1e-5", "--l2-penalty=0.1", f"--minibatch-size={frames}"
    drop_in("nnet-train-frmshuff", *options, "scp:train/feats.scp", "ark:train/post.ark", "start.nnet", "expected")
    assert_same_tables(tensors("out/final.nnet"), tensors("expected"), 1e-6)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_kaldis_rule_does_not_round_on_cuda():
    options = {"rule": "kaldi", "epochs": 1, "learning_rate": 0.002, "batch_size": 256}
    for device in ("cpu", "cuda"):
        train(device, device=device, **options)
    assert_same_tables(tensors("cuda/final.nnet"), tensors("cpu/final.nnet"), 1e-5)


def test_kaldis_rule_halves_the_rate_and_then_stops():
    result = train(rule="kaldi", epochs=None, learning_rate=0.002, batch_size=32)
    rates = [json.loads(line).get("rate") for line in Path("out.run/metrics.jsonl").read_text().splitlines()]
    assert result.cv_frame_accuracy > 0.98
    assert set(filter(None, rates)) <= {0.002 / 2**cuts for cuts in range(20)}


def test_a_huge_rate_leaves_no_nan():
    try:
        train(learning_rate=1000, epochs=10)
    except NetwrightError as problem:
        assert "rate" in str(problem)
    assert all(np.isfinite(values).all() for values in tensors("out.run/best.nnet").values())


def test_bad_utterances_are_skipped_and_named():
    def spoil(made):
        made[3][2][2, 1] = np.nan
        made[5] = (*made[5][:3], None)
        return made

    write_data(Path("train"), change=spoil)
    findings = train().findings
    named = {place.position.split()[-1] for own in findings for place in own.places}
    assert named == {"s0_003", "s0_005"} and all(own.severity == "warning" for own in findings)


@pytest.mark.parametrize(
    ("proto", "options", "words"),
    [
        (classifier(layer("ParametricRelu", 8, 4)), "", "cannot change the width"),
        (affine(12, PDFS), "", "needs a <Softmax>"),
        (classifier("", inputs=8), "", "odd multiple of 4"),
        (classifier("", outputs=3), "", "beyond the 3 outputs"),
        (classifier(""), "--momentum 0.9", "belong to Kaldi's update"),
        (classifier(""), "--ali nowhere", "has neither"),
    ],
)
def test_a_mistake_stops_it_before_the_first_step(cli, proto, options, words):
    Path("bad.proto").write_text(proto)
    assert words in json.dumps(cli(f"{TRAIN} --proto bad.proto {options}", status=1)["findings"])
    assert not Path("out/final.nnet").exists()


def test_an_epoch_has_each_frame_once_however_many_pools_it_takes(monkeypatch):
    train(epochs=0.1)
    monkeypatch.setattr(sampler, "FRAMES_PER_POOL", 100)
    store = FrameStore(next(Path("out.run/cache").glob("training-*")))
    order, rows = sampler.FrameOrder(store, 32, 0), []
    while len(rows) < 2 * store.frames:
        rows += order.batch_at(len(rows))
    assert sorted(rows[: store.frames]) == sorted(rows[store.frames :]) == list(range(store.frames))
    assert rows[: store.frames] != rows[store.frames :]
