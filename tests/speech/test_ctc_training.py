import os
import shutil
import signal
from contextlib import chdir
from pathlib import Path

import fsmn_toy
import numpy as np
import onnxruntime
import pytest
import soundfile
import torch
import yaml
from speech_toy import MIDDLES, classifier, write_model

import netwright
from netwright.training.state import Progress

QUICKLY = "--epochs 1 --threads 1"
MORE_TONES = {**fsmn_toy.TONES, "top": 3600}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("ctc")):
        fsmn_toy.write_recordings("tones", 40), fsmn_toy.write_recordings("others", 10, seed=1)
        result = netwright.speech.train("tones", None, "model", ctc=True, epochs=24, threads=1)
    assert result.cv_error_rate == 0
    return folder


@pytest.fixture
def tones(recipe, trained):
    for name in ("tones", "others", "model"):
        shutil.copytree(trained / name, name)


def said(result):
    return " ".join(finding["message"] for finding in result["findings"])


def test_recordings_and_text_are_enough_for_words_and_keywords(tones, cli):
    assert cli("speech decode model --data others -o words")["wer"] == 0
    assert Path("words").read_text() == Path("others/text").read_text()
    Path("keywords").write_text("LOW\nmid high\n")
    whole = cli("speech decode model --data others --keywords keywords")
    assert all(own["found"] == own["spoken"] and not own["false_alarms"] for own in whole["keywords"])
    assert sum(own["keyword"] == "LOW" for own in whole["detections"]) == Path("words").read_text().count("low")
    chunked = cli("speech decode model --data others --keywords keywords --chunk 4")
    assert chunked["text"] == whole["text"]
    assert {finding["severity"] for finding in cli("check model others")["findings"]} == {"note"}


def test_keywords_are_counted_in_a_text_of_sentences(tones, cli):
    rows = [line.split() for line in Path("others/text").read_text().splitlines()]
    Path("others/text").write_text("".join(f"{key} {first.title()}, {last}.\n" for key, first, last in rows))
    Path("keywords").write_text("low\n")
    (low,) = cli("speech decode model --data others --keywords keywords")["keywords"]
    assert (low["spoken"], low["false_alarms"]) == (sum("low" in row for row in rows), 0)
    Path("others/text").write_text("u00 你好\n", "gbk")
    assert "not UTF-8" in said(cli("speech decode model --data others", 1))


def test_live_audio_of_another_rate_gives_each_keyword_in_its_time(tones, cli):
    words = ["low", "high", "mid", "mid", "high", "low"] * 3
    samples, model = fsmn_toy.spoken(words, np.random.default_rng(5), 22050), netwright.load("model")
    stream = model.listen(22050, keywords=["high"])
    found = [hit for chunk in np.array_split(samples, 50) for hit in stream.push(chunk)]
    assert len(found) >= 5 and len(found := found + stream.finish()) == 6
    assert stream.words == words == model.transcribe(samples, 22050).split()
    soundfile.write("long.wav", samples, 22050, "FLOAT"), Path("keywords").write_text("high")
    detections = cli("speech decode model --data long.wav --keywords keywords")["detections"]
    assert [(own["utterance"], own["start"]) for own in detections] == [("long", hit.start) for hit in found]


def test_a_stopped_run_continues_exactly(recipe):
    def train(output, listener=None):
        return netwright.speech.train("train", "cv", output, ctc=True, epochs=2, threads=1, listener=listener)

    def stop(event):
        if isinstance(event, Progress) and event.step == 3:
            os.kill(os.getpid(), signal.SIGTERM)

    assert train("stopped", stop).signal and not train("stopped").signal and not train("whole").signal
    assert Path("stopped/final.nnet").read_bytes() == Path("whole/final.nnet").read_bytes()


def test_new_words_extend_a_model_which_keeps_the_old(tones, cli):
    fsmn_toy.write_recordings("more", 40, tones=MORE_TONES)
    result = cli("speech train --ctc --from model --data more -o tuned --epochs 16 --threads 1")
    assert "gets 1 new: top" in said(result)
    assert netwright.load("tuned").tokens == (*netwright.load("model").tokens, "top")
    assert cli("speech decode tuned --data others")["wer"] == 0 and cli("speech decode tuned --data more")["wer"] < 0.1


@pytest.mark.parametrize("write", [fsmn_toy.write_spotter, fsmn_toy.write_wekws])
@pytest.mark.parametrize("tones", [fsmn_toy.TONES, MORE_TONES])
def test_a_state_dict_is_written_back_as_its_toolkit_takes_it(cli, write, tones):
    before, _ = write("start"), fsmn_toy.write_recordings("data", tones=tones)
    cli("speech train --ctc --from start --data data -o tuned --epochs 3 --threads 1 --learning-rate 0.01")
    (path,) = Path("tuned").glob("*.pt")
    after, model = torch.load(path, weights_only=True), netwright.load("tuned")
    assert Path("start", path.name).exists() and list(after) == list(before) and model.tokens[2:] == tuple(tones)
    assert not any(after[name].equal(before[name]) for name in before if "conv" in name)
    features = model.features("data/u00.wav")
    stacks = fsmn_toy.normalised(fsmn_toy.stacked(features, 1, 1, 2))
    if write is fsmn_toy.write_wekws:
        stacks = fsmn_toy.stacked(features, 2, 1, 3, pads_end=False)
        assert yaml.safe_load(Path("tuned/config.yaml").read_text())["model"]["output_dim"] == 2 + len(tones)
    np.testing.assert_allclose(model.log_likelihoods(features), fsmn_toy.logits(after, stacks), atol=1e-4)
    assert "is an input" in said(cli(f"speech train --ctc --from start --data data -o start {QUICKLY}", 1))


def test_a_detectors_onnx_file_becomes_a_keyword_models(cli):
    fsmn_toy.write_detector("vad"), fsmn_toy.to_onnx("vad", fsmn_toy.state_dict("funasr", 24, 2, right=0))
    fsmn_toy.write_recordings("data")
    cli(f"speech train --ctc --from vad --data data -o tuned {QUICKLY}")
    model = netwright.load("tuned")
    stacks = fsmn_toy.normalised(fsmn_toy.stacked(model.features("data/u00.wav"), 1, 1, 1))
    (theirs,) = onnxruntime.InferenceSession("tuned/model.onnx").run(None, {"speech": stacks[None]})
    np.testing.assert_allclose(model.posteriors("data/u00.wav"), theirs[0], atol=1e-5)
    assert theirs.shape[2] == len(model.tokens) == 5
    assert "is not a voice detector" in said(cli("speech segment tuned data", 1))


def test_a_proto_or_a_model_of_pdfs_gets_an_output_for_each_token(cli):
    Path("tokens").write_text("<blk>\n|\n" + "\n".join("yesnomab"))
    cli(f"speech train --ctc --proto lstm.proto --tokens tokens --frame-skip 1 --data train -o a {QUICKLY}")
    assert len(netwright.load("a").tokens) == 10 and "yes" in Path("a/vocabulary.txt").read_text()
    write_model("pdfs.nnet", classifier(MIDDLES["fsmn"], inputs=4))
    cli(f"speech train --ctc --from pdfs.nnet --data train --cv cv -o a {QUICKLY} --restart")
    assert cli("speech decode a --data cv")["words"] == 24 and not Path("a/vocabulary.txt").exists()
    assert "--norm-means=true" in Path("a/cmvn_opts").read_text()


def test_an_utterance_too_short_for_its_text_is_named(tones, cli):
    for folder in ("train", "tones"):
        first, *others = Path(folder, "text").read_text().splitlines()
        key, word, _ = first.split()
        Path(folder, "text").write_text("\n".join([key + f" {word}" * 30, others[0].split()[0], *others[1:]]))
        for result in (cli(f"check {folder}"), cli(f"speech train --ctc --data {folder} -o {folder}.out {QUICKLY}")):
            (finding,) = (own for own in result["findings"] if "too short for its text" in own["message"])
            assert finding["position"] == f"line 1, utterance {key}" and finding["severity"] == "warning"
    assert "too short for its text" in said(cli("check model tones", 1))


def test_mistakes_are_named(tones, cli):
    fsmn_toy.write_detector("vad"), write_model("pdfs.nnet", classifier(MIDDLES["dnn"]))
    Path("cv/text").unlink()
    for command, message in (
        ("train --ctc --data cv -o out", "has no text"),
        ("train --ctc --data train --ali train -o out", "--ali belongs to training on alignments"),
        ("train --proto dnn.proto --data train --cv cv --units words -o out", "--units belongs to training from text"),
        ("train --ctc --data train --frame-skip 30 -o out", "utterances cannot be used"),
        ("train --ctc --from model --data train -o out", "has 4 features a frame, but the model takes 40"),
        ("train --from model --data train --cv train -o out", "one frame in 3"),
        ("decode model --data train", "has 4 features a frame"),
        ("decode vad --data tones", "is a voice detector"),
        ("decode pdfs.nnet --data train", "has no tokens.txt"),
    ):
        assert message in said(cli(f"speech {command}", 1)), command
    assert not Path("out").exists()
