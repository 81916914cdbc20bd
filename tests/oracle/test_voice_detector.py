"""FunASR's real voice detector, beside its own ONNX file."""

import re

import kaldi_native_fbank
import numpy as np
import onnxruntime
import soundfile
import soxr
from fsmn_toy import stacked
from nnet_tools import matrices

import netwright

RATE = 16_000


def digits_with_pauses(folder):
    """The samples, and where each group of four digits lies."""
    random, parts, spans = np.random.default_rng(0), [], []
    for group in np.array_split(sorted(folder.glob("wav/[gj]*.wav")), 5):
        parts.append(np.zeros(2 * RATE))
        start = sum(map(len, parts)) / RATE
        parts += [soxr.resample(*soundfile.read(path), RATE) for path in group]
        spans.append((start, sum(map(len, parts)) / RATE))
    samples = np.concatenate([*parts, np.zeros(2 * RATE)])
    return np.round(30_000 * samples + random.normal(0, 5, len(samples))).astype(np.int16), spans


def test_posteriors_from_a_wav_file_are_those_of_the_onnx_file(shared_data, tmp_path):
    folder, (samples, _) = shared_data / "speech/vad", digits_with_pauses(shared_data / "speech")
    soundfile.write(tmp_path / "a.wav", samples, RATE)
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = 0, "hamming", 80
    (bank := kaldi_native_fbank.OnlineFbank(options)).accept_waveform(RATE, samples.tolist())
    features = np.array([bank.get_frame(frame) for frame in range(bank.num_frames_ready)])
    _, shift, scale = (np.float32(row.split()) for row in re.findall(r"\[(.*)\]", (folder / "am.mvn").read_text()))
    session = onnxruntime.InferenceSession(folder / "fsmnvad-offline.onnx")
    ((expected,),) = session.run(None, {"speech": (stacked(features, 2, 2, 1)[None] + shift) * scale})

    np.testing.assert_allclose(netwright.load(folder).posteriors(tmp_path / "a.wav"), expected, atol=1e-5)
    netwright.speech.forward(folder, tmp_path / "a.wav", tmp_path / "a.ark", posteriors=True, chunk=13)
    np.testing.assert_allclose(matrices(f"ark:{tmp_path}/a.ark")["a"], expected, atol=1e-5)


def test_each_group_of_digits_is_a_segment_at_any_rate(shared_data):
    model, (samples, spans) = netwright.load(shared_data / "speech/vad"), digits_with_pauses(shared_data / "speech")
    for rate in (RATE, 44_100):
        found = model.segments(soxr.resample(samples, RATE, rate), rate)
        np.testing.assert_allclose([(speech.start, speech.end) for speech in found], spans, atol=0.45)
