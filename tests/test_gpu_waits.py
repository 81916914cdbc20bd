"""Where the host waits for a GPU in a step of training. Only the pretend GPU can tell."""

import sys
from pathlib import Path

import caffe_nets
import pytest
import speech_toy
from nmt_toy import write_corpus
from nnet_tools import drop_in
from toy import TINY_SPEC, write_lines

from netwright import ocr, speech, translation, vision
from netwright.speech.nnet_train.steps import Steps
from netwright.training.loop import Trainer

pretend_gpu = sys.modules.get("pretend_gpu")
pytestmark = pytest.mark.skipif(not pretend_gpu, reason="needs the pretend GPU")
FOR_THE_LOSS = ("_to_copy", "Trainer.step")


@pytest.fixture
def waits(monkeypatch):
    """Those of each step after the first two, which set up the optimiser and see that every weight gets a gradient."""
    steps, step = [], Trainer.step

    def counted(trainer):
        pretend_gpu.WAITS.clear()
        step(trainer)
        if trainer.state.step > 2:
            steps.append(tuple(pretend_gpu.WAITS))

    monkeypatch.setattr(Trainer, "step", counted)
    return steps


def test_ocr_waits_for_the_loss_and_inside_ctc(tmp_path, waits):
    lines = write_lines(tmp_path / "lines", 120)
    ocr.train(lines, tmp_path / "toy.traineddata", spec=TINY_SPEC, epochs=2, batch_size=8, device="cuda")
    assert set(waits) == {(("_ctc_loss", "ctc_losses"), ("_ctc_loss_backward", "Workers.gradients"), FOR_THE_LOSS)}


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("layers", [1, 2])
def test_translation_waits_once(own_folder, waits, layers):
    write_corpus("train", 60, words=12)
    translation.train("train.de", "train.en", output="model", units=8, layers=layers, epochs=2, device="cuda")
    assert set(waits) == {(FOR_THE_LOSS,)}


@pytest.mark.parametrize("rule", ["default", "kaldi"])
@pytest.mark.parametrize("middle", speech_toy.MIDDLES)
def test_speech_waits_once(own_folder, waits, middle, rule):
    speech_toy.write_data(Path("train"), 8), speech_toy.write_data(Path("cv"), 2, seed=1)
    Path("proto").write_text(speech_toy.classifier(speech_toy.MIDDLES[middle]))
    speech.train("train", "cv", "out", proto="proto", rule=rule, epochs=1, batch_size=40, device="cuda")
    assert set(waits) == {(FOR_THE_LOSS,)}


@pytest.mark.parametrize(("tool", "middle"), [("frmshuff", "dnn"), ("fsmn-streams", "fsmn"), ("multistream", "lstm")])
def test_kaldis_trainers_wait_once(own_folder, monkeypatch, tool, middle):
    def counted(steps, batches):
        pretend_gpu.WAITS.clear()
        for result in take(steps, batches):
            waits.append(tuple(pretend_gpu.WAITS))
            pretend_gpu.WAITS.clear()
            yield result

    waits, take = [], Steps.take
    monkeypatch.setattr(Steps, "take", counted)
    speech_toy.write_data(Path("train"), 16)
    speech_toy.write_model("start", speech_toy.classifier(speech_toy.MIDDLES[middle], speech_toy.WIDTH))
    drop_in(f"nnet-train-{tool}", "--learn-rate=1e-4", "scp:train/feats.scp", "ark:train/post.ark", "start", "new")
    assert set(waits) == {(("_to_copy", "Steps._finish"),)}


@pytest.mark.parametrize("more", ["", "clip_gradients: 0.01 iter_size: 2 average_loss: 3"])
def test_caffe_waits_once_unless_it_displays(own_folder, waits, more):
    caffe_nets.write_job(Path(), solver=f"max_iter: 8 display: 5 snapshot_after_train: false {more}")
    vision.train("solver.prototxt", device="cuda")
    assert [iteration for iteration, own in enumerate(waits, 2) if own != (FOR_THE_LOSS,)] == [5]
