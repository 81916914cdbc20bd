"""The spoken digits: Kaldi's models in netwright, and netwright's in Kaldi."""

from pathlib import Path

import pytest
from nnet_tools import accuracy, assert_same_tables, kaldi, matrices, scheduler_loss

import netwright
from netwright import speech
from netwright.formats.kaldi.labels import read_alignment
from netwright.formats.kaldi.tables import archive
from netwright.formats.kaldi.transitions import read_transitions
from netwright.speech.fbank_options import FbankOptions
from netwright.speech.folders import Data
from netwright.speech.preparation import Preparation


@pytest.fixture(autouse=True)
def in_the_recipe(shared_data, monkeypatch):
    monkeypatch.chdir(shared_data / "speech")


def features(part):
    return f"ark:apply-cmvn --utt2spk=ark:{part}/utt2spk scp:{part}/cmvn.scp scp:{part}/feats.scp ark:- |"


@pytest.mark.parametrize("chunk", [None, 8])
@pytest.mark.parametrize("name", ["dnn", "dfsmn"])
def test_log_likelihoods(tmp_path, name, chunk):
    speech.forward(f"nnet/{name}.nnet", "test", tmp_path / "out.ark", chunk=chunk)
    found, expected = matrices(f"ark:{tmp_path}/out.ark"), matrices(f"ark:nnet/{name}.loglik5.ark")
    assert_same_tables({key: found[key] for key in expected}, expected, 2e-4)


def test_the_words_are_those_of_kaldis_decoder(tmp_path):
    assert speech.decode("nnet/dnn.nnet", "test", "gmm", tmp_path / "words").wer == 2 / 300
    assert (tmp_path / "words").read_text().split() == Path("nnet/dnn.hyp.txt").read_text().split()


def test_features_from_recordings(tmp_path):
    config = tmp_path / "fbank.conf"
    config.write_text(Path("conf/fbank.conf").read_text() + "\n--dither=0\n")
    kaldi("compute-fbank-feats", f"--config={config}", "scp:wav/wav.scp", f"ark:{tmp_path}/theirs")
    ours = {
        own.key: own.features
        for own in Data("wav", Preparation(means=False), FbankOptions.read(config)).utterances(print)
    }
    assert_same_tables(ours, matrices(f"ark:{tmp_path}/theirs"), 2e-3)


@pytest.mark.parametrize("binary", ["true", "false"])
def test_transition_ids(tmp_path, binary):
    kaldi("copy-transition-model", f"--binary={binary}", "gmm/final.mdl", tmp_path / "final.mdl")
    pdfs = read_transitions(tmp_path / "final.mdl").pdfs
    mapped = {key: pdfs[ids - 1] for key, ids in archive("cv/ali.1.gz", read_alignment)}
    assert_same_tables(mapped, dict(archive("cv/pdf.ark", read_alignment)), 0)


def test_check_finds_the_bad_relu_and_nothing_else():
    (finding,) = netwright.check("nnet/dfsmn_bad_relu.proto")
    assert finding.severity == "error" and finding.position and "from 256 inputs to 128 outputs" in finding.message
    assert netwright.check(["nnet/dnn.nnet", "nnet/dnn.proto", "nnet/final.feature_transform", "cv", "gmm"]) == []


def test_one_epoch_beats_kaldis_eight_by_kaldis_own_cross_validation(tmp_path):
    out = tmp_path / "out"
    result = speech.train("train", "cv", out, proto="nnet/dnn.proto", transition_model="gmm/final.mdl", epochs=1)
    options = "--use-gpu=no", "--cross-validate=true", f"--feature-transform={out}/final.feature_transform"
    targets = "ark:ali-to-post ark:cv/pdf.ark ark:- |"
    log = kaldi("nnet-train-perutt", *options, features("cv"), targets, out / "final.nnet")
    assert scheduler_loss(log) == pytest.approx(result.cv_loss, rel=1e-4)
    assert accuracy(log) == pytest.approx(result.cv_frame_accuracy, abs=1e-3)
    assert result.cv_loss < 0.594
    assert (out / "ali_train_pdf.counts").read_bytes() == Path("nnet/ali_train_pdf.counts").read_bytes()


def test_a_dfsmn_trains_and_decodes(tmp_path):
    assert speech.train("train", "cv", tmp_path / "out", proto="nnet/dfsmn.proto", epochs=2).cv_frame_accuracy > 0.83
    assert speech.decode(tmp_path / "out", "test", "gmm", tmp_path / "words").wer <= 0.02
