import subprocess
import sys
from pathlib import Path

import fsmn_toy
import numpy as np
import pytest
import soundfile
import torch

import netwright
from netwright.formats.fsmn.settings import DetectorRules
from netwright.speech import recordings
from netwright.speech.vad.endpoints import Endpointer

SPANS, SECONDS = [(1.0, 2.0), (2.3, 2.8), (4.5, 5.0)], 7
# Speech is confirmed after 0.15 s and begins 0.4 s before that. It ends 0.16 s after its last frame.
EXPECTED = [(0.73, 2.96), (4.23, 5.16)]


@pytest.fixture
def detector(recipe):
    fsmn_toy.write_detector("vad")
    soundfile.write("a.wav", fsmn_toy.noise_between(SPANS, SECONDS), fsmn_toy.RATE)


def spans(result):
    return [(found["start"], found["end"]) for found in result["segments"]]


def said(result):
    return " ".join(finding["message"] for finding in result["findings"])


def ends(frames, **rules):
    endpointer = Endpointer(DetectorRules(**rules), 10)
    silences = np.repeat([1.0, 0.0] * len(frames), [length for pair in frames for length in pair])
    return endpointer.push(silences, np.zeros(len(silences))) + endpointer.finish()


def test_the_rules_give_the_frames_that_funasr_gives():
    assert ends([(100, 50), (200, 0)]) == [(74, 166)]
    assert ends([(100, 14), (200, 0)]) == []
    assert ends([(5, 50), (68, 50)]) == [(0, 71), (99, 173)]  # an end empties the window
    assert ends([(5, 50), (50, 50)]) == [(0, 155)]
    assert ends([(0, 250)], max_single_segment_time=1000) == [(0, 101), (101, 202), (202, 250)]
    assert ends([(100, 50), (200, 50)], detect_mode=0) == [(74, 166)]
    assert ends([(400, 50)], detect_mode=0) == ends([(0, 50)], decibel_thres=10) == []


def test_segments_are_the_same_whole_and_in_chunks_and_feed_a_data_folder(detector, cli):
    whole = cli("speech segment vad a.wav -o segments")
    np.testing.assert_allclose(spans(whole), EXPECTED, atol=0.03)
    assert {found["recording"] for found in whole["segments"]} == {"a"}
    assert spans(cli("speech segment vad a.wav --chunk 7")) == spans(whole)
    Path("wav.scp").write_text("a a.wav\n")
    assert spans(cli("speech segment vad wav.scp")) == spans(whole)
    assert cli("speech forward vad --data . -o out.ark --posteriors")["utterances"] == 2

    model, (samples, rate) = netwright.load("vad"), soundfile.read("a.wav", dtype="int16")
    stream = model.segment_stream(rate)
    for _ in range(2):
        assert stream.push(samples[: 2 * rate]) == [] and stream.speech_since == spans(whole)[0][0]
        found = [own for chunk in np.array_split(samples[2 * rate :], 333) for own in stream.push(chunk)]
        assert [(own.start, own.end) for own in found + stream.finish()] == spans(whole)
    assert model.segments("a.wav") == model.segments(samples, rate) == found


@pytest.mark.parametrize(
    ("name", "rate", "channels"), [("b c.flac", 44100, 2), ("b.ogg", 16000, 1), ("b.mp3", 22050, 1), ("b", 6000, 3)]
)
def test_any_rate_form_and_channels(detector, cli, name, rate, channels):
    samples = np.tile(fsmn_toy.noise_between(SPANS, SECONDS, rate)[:, None], channels)
    soundfile.write(name, samples, rate, format=None if "." in name else "WAV")
    result = cli(f"speech segment vad '{name}' -o segments")
    np.testing.assert_allclose(spans(result), EXPECTED, atol=0.05)
    assert all(len(line.split()) == 4 for line in Path("segments").read_text().splitlines())


def test_the_options_change_the_rules(detector, cli):
    assert len(spans(cli("speech segment vad a.wav --max-silence 0.2"))) == 3
    assert max(end - start for start, end in spans(cli("speech segment vad a.wav --max-length 0.5"))) < 0.501
    assert spans(cli("speech segment vad a.wav --threshold 0.001")) == [(0, 6.98)]


def test_the_settings_can_rule_out_quiet_frames(detector, cli):
    samples = fsmn_toy.noise_between(SPANS, SECONDS)
    samples[4 * fsmn_toy.RATE :] /= 10
    soundfile.write("a.wav", samples, fsmn_toy.RATE), fsmn_toy.write_detector("strict", decibel_thres=0)
    assert len(spans(cli("speech segment vad a.wav"))) == 2
    for options in ("", "--chunk 3"):
        np.testing.assert_allclose(spans(cli(f"speech segment strict a.wav {options}")), EXPECTED[:1], atol=0.03)


def test_a_pipe_is_heard_while_it_is_still_open(detector):
    command = [sys.executable, "-m", "netwright", "speech", "segment", "vad", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(Path("a.wav").read_bytes()[: 4 * 2 * fsmn_toy.RATE]), process.stdin.flush()
        first = process.stdout.readline().split()
        assert process.communicate()[0] == b"" and process.returncode == 0
    np.testing.assert_allclose([float(time) for time in first[2:]], EXPECTED[0], atol=0.03)


def test_recordings_of_one_name_silence_and_sizes_left_open(detector, cli):
    content = Path("a.wav").read_bytes()
    Path("train/a.wav").write_bytes(content[:4] + bytes(4) + content[8:40] + bytes(4) + content[44:])
    soundfile.write("empty.wav", np.zeros(0), 8000), soundfile.write("quiet.wav", np.zeros(100), 8000)
    result = cli("speech segment vad a.wav empty.wav train/a.wav quiet.wav")
    assert [found["recording"] for found in result["segments"]] == ["a.wav"] * 2 + ["train_a.wav"] * 2
    assert "2 recordings: no speech was found" in said(result)


@pytest.mark.parametrize("tag", [b"", b"ID3\3\0\0\0\0\1\0" + bytes(128)])
def test_an_mp3_file_is_read_whole_in_any_blocks_and_without_its_length(tmp_path, tag):
    def read(seconds):
        with recordings.opened(path) as recording:
            return np.concatenate(list(recording.blocks(seconds)))

    soundfile.write(path := tmp_path / "a.mp3", fsmn_toy.noise_between([(0, 1)], 5, 16000), 16000)
    path.write_bytes(tag + (content := path.read_bytes()))
    np.testing.assert_allclose(read(0.01), read(10), atol=1e-6)
    path.write_bytes(tag + content[content.index(content[:2], 100) :] + b"TAG".ljust(128) * bool(tag))
    assert 5 <= len(read(1)) / 16000 < 5.2


def test_bad_input_is_named_and_nothing_is_written(detector, cli):
    Path("cut.wav").write_bytes(Path("a.wav").read_bytes()[:5000])
    soundfile.write("nan.wav", np.full(900, np.nan), 8000, "FLOAT"), fsmn_toy.write_spotter("kws")
    soundfile.write("unscaled.wav", np.repeat([0.0, 9000.0], 4000), 8000, "FLOAT")
    for name in ("b.mp3", "b.ogg"):
        soundfile.write(name, *soundfile.read("a.wav"))
        assert len(spans(cli(f"speech segment vad {name}"))) == 2
        content = Path(name).read_bytes()
        Path(f"cut{name}").write_bytes(content[: len(content) * 3 // 4])
    for arguments, message in (
        ("vad a.wav cut.wav", "is cut short"),
        ("vad cutb.mp3", "is cut short"),
        ("vad cutb.ogg", "is cut short"),
        ("vad unscaled.wav", "far too loud"),
        ("vad a.wav nan.wav", "not finite"),
        ("vad train/text", "is not a recording"),
        ("vad missing.wav", "cannot be read"),
        ("vad train", "no wav.scp"),
        ("vad a.wav a.wav", "a second recording"),
        ("kws a.wav", "is not a voice detector"),
    ):
        assert message in said(cli(f"speech segment {arguments} -o segments", 1))
    assert not Path("segments").exists()


def test_a_detector_is_fine_tuned_on_labels_and_stays_a_detector(detector, cli):
    before = torch.load("vad/model.pt")
    Path("data").mkdir(), Path("data/wav.scp").write_text("a a.wav\nb a.wav\n")
    labels = " ".join(str(int(any(start <= at / 100 < end + 0.1 for start, end in SPANS))) for at in range(698))
    Path("data/pdf.ark").write_text(f"a {labels}\nb {labels}\n")
    cli("speech train --from vad --data data --cv data -o tuned --epochs 6 --learning-rate 0.01 --threads 1")
    assert sorted(path.name for path in Path("tuned").iterdir()) == ["am.mvn", "config.yaml", "model.pt"]
    after = torch.load("tuned/model.pt")
    assert list(after) == list(before) and any(not after[name].equal(before[name]) for name in before)
    assert len(spans(cli("speech segment tuned a.wav"))) == 2
