"""`forward`, `decode`, `show`, `export` and `load`."""

import json
import subprocess
import sys
from pathlib import Path

import kaldi_native_io
import numpy as np
import onnxruntime
import pytest
import soundfile
import torch
from nnet_tools import assert_same_tables, matrices
from speech_toy import MIDDLES, PDFS, WIDTH, classifier, layer, write_graph, write_model

import netwright
from netwright import NetwrightError, speech
from netwright.formats.kaldi.nnet import read_network

pytestmark = pytest.mark.usefixtures("recipe")
STREAMING = [kind for kind in MIDDLES if kind != "blstm"]
FEATURES = np.random.default_rng(0).normal(size=(23, WIDTH)).astype(np.float32)
COUNTS = np.array([10, 20, 30, 40])


def system(kind):
    Path("model").mkdir()
    write_model("model/final.feature_transform", layer("Splice", WIDTH, 3 * WIDTH, "<BuildVector> -1:1 </BuildVector>"))
    Path("model/ali_train_pdf.counts").write_text(f" [ {' '.join(map(str, COUNTS))} ]\n")
    return write_model("model/final.nnet", classifier(MIDDLES[kind]))


def test_fsmn_memory_is_the_sum_that_defines_it():
    write_model("fsmn.nnet", layer("Fsmn", WIDTH, WIDTH, "<LOrder> 3 <ROrder> 2 <LStride> 2 <RStride> 3"))
    taps = read_network("fsmn.nnet").components[0].tensors
    padded, expected = np.pad(FEATURES, ((10, 10), (0, 0))), FEATURES.copy()
    for offset, weights in zip((0, -2, -4, 3, 6), (*taps["left"], *taps["right"]), strict=True):
        expected += weights * padded[10 + offset :][: len(FEATURES)]
    np.testing.assert_allclose(netwright.load("fsmn.nnet").log_likelihoods(FEATURES), expected, atol=1e-6)


@pytest.mark.parametrize("kind", MIDDLES)
def test_torch_on_a_padded_batch_gives_each_utterances_own_result(kind):
    model, lengths = netwright.load(system(kind)), [23, 9, 1]
    batch = model.to_torch()(torch.tensor(FEATURES).expand(3, -1, -1), frames=lengths).detach().numpy()
    for row, length in zip(batch, lengths, strict=True):
        np.testing.assert_allclose(row[:length], model.log_likelihoods(FEATURES[:length]), atol=1e-5)


@pytest.mark.parametrize("kind", STREAMING)
def test_a_stream_gives_the_whole_utterances_result_as_early_as_it_can(kind):
    model = netwright.load(system(kind))
    stream = model.stream()
    for length, cuts in ((23, [1, 1, 2, 14]), (2, [1]), (1, [])):
        parts = [stream.push(part) for part in np.split(FEATURES[:length], cuts)]
        assert sum(map(len, parts)) == max(length - stream.delay, 0)
        found = np.concatenate([*parts, stream.finish()])
        np.testing.assert_allclose(found, model.log_likelihoods(FEATURES[:length]), atol=1e-5)


def test_a_network_that_needs_the_whole_utterance_has_no_chunks(cli):
    found = cli(f"speech forward {system('blstm')} --data cv --output ark:out.ark --chunk 5", status=1)
    assert "BlstmProjected" in json.dumps(found["findings"]) and not Path("out.ark").exists()


def test_forward_takes_the_files_beside_the_model(cli):
    system("fsmn")
    assert cli("speech forward model --data cv --output ark,scp:whole.ark,whole.scp")["utterances"] == 12
    cli("speech forward model --data cv --output ark,t:chunks.ark --chunk 4")
    cli("speech forward model --data cv --output ark:logits.ark --class-frame-counts ''")
    whole, priors = matrices("scp:whole.scp"), np.log(COUNTS / COUNTS.sum())
    assert_same_tables(matrices("ark:chunks.ark"), whole, 1e-4)
    assert_same_tables({key: values - priors for key, values in matrices("ark:logits.ark").items()}, whole, 1e-5)


@pytest.mark.parametrize("kind", MIDDLES)
def test_an_export_has_free_batch_and_length(cli, kind):
    cli(f"export {system(kind)} --output model.onnx")
    session, model = onnxruntime.InferenceSession("model.onnx"), netwright.load("model")
    for length in (5, 23):
        (found,) = session.run(["log_likelihoods"], {"features": np.stack([FEATURES[:length], -FEATURES[:length]])})
        np.testing.assert_allclose(found[1], model.log_likelihoods(-FEATURES[:length]), atol=1e-5)


@pytest.mark.parametrize("kind", STREAMING)
def test_a_chunked_export_passes_its_caches_on(cli, kind):
    cli(f"export {system(kind)} --output model.onnx --chunked")
    session = onnxruntime.InferenceSession("model.onnx")
    delay = json.loads(session.get_modelmeta().custom_metadata_map["delay"])
    caches = {own.name: np.zeros([1, *own.shape[1:]], np.float32) for own in session.get_inputs()[2:]}
    parts = []
    for frames, real in ((FEATURES[:10], 1), (FEATURES[10:], 1), (np.zeros((delay, WIDTH), np.float32), 0)):
        given = {"features": frames[None], "real": np.full((1, len(frames), 1), real, np.float32), **caches}
        result, *following = session.run(["log_likelihoods", *(f"next_{name}" for name in caches)], given)
        caches = dict(zip(caches, following, strict=True))
        parts.append(result[0])
    np.testing.assert_allclose(
        np.concatenate(parts)[delay:], netwright.load("model").log_likelihoods(FEATURES), atol=1e-5
    )


def test_show_takes_protos_and_models(cli):
    shown = cli("show dnn.proto")
    assert shown["parameters"] == 13 * 8 + 9 * PDFS and len(shown["layers"]) == 4
    assert cli(f"show {system('dnn')} --svg net.svg")["layers"] == shown["layers"]
    assert "&lt;AffineTransform&gt;" in Path("net.svg").read_text()


def test_the_wer_counts_edits_and_is_null_without_a_text(cli):
    system("dnn"), write_graph(Path("graph"))
    decode = "speech decode model --data cv --graph graph --output words"
    cli(decode)
    Path("cv/text").write_text("".join(f"{line} extra\n" for line in Path("words").read_text().splitlines()))
    assert cli(decode)["wer"] == 12 / len(Path("words").read_text().split())
    Path("cv/text").unlink()
    assert cli(decode)["wer"] is None


def test_an_utterance_without_features_counts_against_the_wer_and_is_named(cli):
    system("dnn"), write_graph(Path("graph"))
    decode = "speech decode model --data cv --graph graph --output words"
    cli(decode)
    heard = Path("words").read_text()
    Path("cv/text").write_text(f"lost yes no yes\n{heard}")
    result = cli(decode)
    assert (result["errors"], result["words"]) == (3, len(heard.split()) - 12 + 3)
    assert [finding["position"] for finding in result["findings"]] == ["line 1, utterance lost"]


@pytest.fixture
def recordings():
    Path("audio").mkdir()
    samples = np.random.default_rng(0).integers(-3000, 3000, 8000).astype(np.int16)
    soundfile.write("audio/whole one.wav", samples, 8000), soundfile.write("audio/part.wav", samples[2000:6000], 8000)
    Path("fbank.conf").write_text("--sample-frequency=8000  # telephone\n--num-mel-bins=4\n--dither=0\n")
    system("dnn"), Path("model/cmvn_opts").write_text("--norm-means=true\n")

    def forward(listing, **options):
        Path("audio/wav.scp").write_text(listing)
        speech.forward("model", "audio", "ark:out.ark", fbank_config="fbank.conf", **options)
        return matrices("ark:out.ark")

    return forward


def write_transform(path, shift, scale):
    shifts, scales = (f"<LearnRateCoef> 0 [ {f'{value} ' * 3 * WIDTH}]" for value in (shift, scale))
    size = f"{3 * WIDTH} {3 * WIDTH}"
    parts = f"<Splice> {3 * WIDTH} {WIDTH} [ -1 0 1 ] <AddShift> {size} {shifts} <Rescale> {size} {scales}"
    Path(path).write_text(f"<Nnet> {parts} </Nnet>\n")
    return path


@pytest.mark.parametrize(
    ("name", "shift", "cmvn"), [("am.mvn", -15, "none"), ("am.mvn", 0, "none"), ("t", -15, "none"), ("t", 0.01, "mean")]
)
def test_the_transform_shows_whether_means_were_removed(recordings, name, shift, cmvn):
    Path("model/cmvn_opts").unlink()
    listing, transform = "part audio/part.wav\n", write_transform(name, shift, 0.3)
    found = recordings(listing, feature_transform=transform)["part"]
    for choice in ("none", "mean", "mean-variance"):
        chosen = recordings(listing, feature_transform=transform, cmvn=choice)["part"]
        assert np.array_equal(found, chosen) == (choice == cmvn)


def test_a_global_transform_overrules_the_datas_statistics():
    system("dnn"), write_transform("model/final.feature_transform", -15, 0.3)
    speech.forward("model", "cv", "ark:found.ark"), speech.forward("model", "scp:cv/feats.scp", "ark:raw.ark")
    assert_same_tables(matrices("ark:found.ark"), matrices("ark:raw.ark"), 0)
    speech.train("train", "cv", "adapted", from_model="model", epochs=0.1, threads=1)
    assert Path("adapted/cmvn_opts").read_text() == ""


def test_recordings_are_refused_where_the_files_do_not_say(recordings, cli):
    expected = recordings("part audio/part.wav\n")
    Path("model/cmvn_opts").unlink()
    forward = "speech forward model --data audio --fbank-config fbank.conf -o ark:chosen.ark"
    for transform in ("model/final.feature_transform", write_transform("t", 0, 1)):
        assert "--cmvn none" in cli(f"{forward} --feature-transform {transform}", 1)["findings"][-1]["advice"]
    assert not Path("chosen.ark").exists()
    cli(f"{forward} --cmvn mean")
    assert_same_tables(matrices("ark:chosen.ark"), expected, 0)


def test_strides_of_zero_that_no_tap_uses_change_nothing():
    for stride in (0, 1):
        options = f"<LearnRateCoef> 1 <LOrder> 1 <ROrder> 0 <LStride> {stride} <RStride> {stride} <MaxNorm> 0"
        Path("n.nnet").write_text(f"<Nnet> <Fsmn> {WIDTH} {WIDTH} {options} [ {'2 ' * WIDTH}] </Nnet>\n")
        np.testing.assert_allclose(netwright.load("n.nnet").log_likelihoods(FEATURES), 3 * FEATURES, atol=1e-6)


def test_a_segment_is_a_stretch_of_its_recording(recordings):
    expected = recordings("part audio/part.wav\n")
    Path("audio/segments").write_text("part whole 0.25 0.75\n")
    assert expected["part"].shape == (48, PDFS)
    assert_same_tables(recordings("whole audio/whole one.wav\n"), expected, 0)


def test_a_segment_may_choose_its_channel(recordings):
    expected, (samples, rate) = recordings("part audio/part.wav\n"), soundfile.read("audio/part.wav", dtype="int16")
    soundfile.write("audio/stereo.wav", np.stack([samples[::-1], samples], 1), rate)
    with pytest.raises(NetwrightError, match="has 2 channels"):
        recordings("both audio/stereo.wav\n")
    Path("audio/segments").write_text("part both 0 -1 1\n")
    assert_same_tables(recordings("both audio/stereo.wav\n"), expected, 0)


@pytest.mark.parametrize("size", [bytes(4), b"\xff" * 4])
def test_a_recording_from_a_program_that_did_not_know_its_length(recordings, size):
    whole = Path("audio/part.wav").read_bytes()
    Path("audio/open.wav").write_bytes(whole[:4] + size + whole[8:40] + size + whole[44:])
    assert_same_tables(recordings("part audio/open.wav\n"), recordings("part audio/part.wav\n"), 0)


@pytest.mark.parametrize("name", ["cmvn_opts", "train.scp_non_local", "feat_type"])
def test_a_folder_that_records_no_cmvn_gets_none(name):
    system("dnn"), Path("model", name).touch()
    speech.forward("model", "cv", "ark:found.ark"), speech.forward("model", "scp:cv/feats.scp", "ark:raw.ark")
    assert_same_tables(matrices("ark:found.ark"), matrices("ark:raw.ark"), 0)


def test_online_cmvn_is_refused_unless_the_features_come_prepared():
    system("dnn"), Path("model/online_cmvn_opts").write_text("--cmn-window=600\n")
    with pytest.raises(NetwrightError, match="apply-cmvn-online"):
        speech.forward("model", "cv", "ark:out.ark")
    assert speech.forward("model", "scp:cv/feats.scp", "ark:out.ark").utterances == 12


def test_a_linked_graph_finds_the_transition_model_in_its_real_parent():
    Path("tri").mkdir(), write_graph(Path("tri/graph")), Path("tri/graph/final.mdl").rename("tri/final.mdl")
    Path("link").symlink_to("tri/graph")
    assert speech.decode(system("dnn"), "cv", "link", "words").utterances == 12


def test_a_command_in_a_listing_runs_only_when_allowed(recordings):
    listing = "part tee ran < audio/part.wav |\n"
    with pytest.raises(NetwrightError, match="--allow-pipes"):
        recordings(listing)
    assert not Path("ran").exists()
    assert_same_tables(recordings(listing, allow_pipes=True), recordings("part audio/part.wav\n"), 0)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("--num-mel-bins=4", "8000 samples a second"),
        ("--sample-frequency=8000", "has 23 features a frame"),
        ("--num-mel-bin=4", "Did you mean --num-mel-bins"),
        ("--frame-shift=0", "--frame-shift is 0"),
    ],
)
def test_a_wrong_config_is_explained(recordings, config, words):
    Path("fbank.conf").write_text(config)
    with pytest.raises(NetwrightError, match=words):
        recordings("part audio/part.wav\n")


def test_an_utterance_without_frames_has_an_empty_result():
    with kaldi_native_io.FloatMatrixWriter("ark:odd.ark") as writer:
        writer.write("empty", np.zeros((0, 0), np.float32)), writer.write("full", FEATURES)
    result = speech.forward(system("fsmn"), "ark:odd.ark", "ark:out.ark")
    assert [len(values) for values in matrices("ark:out.ark").values()] == [0, 23]
    assert [own.position for own in result.findings] == ["utterance empty"]


def test_only_training_imports_torch():
    system("fsmn"), write_graph(Path("graph"))
    commands = [
        "check model cv",
        "show model",
        "export model -o m.onnx",
        "speech decode model --data cv --graph graph -o w",
    ]
    script = f"import sys; from netwright.cli.main import run; assert not any(run(c.split()) for c in {commands})"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules"], check=True)
