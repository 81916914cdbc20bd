"""Half-finished runs of speech and Caffe, as earlier releases left them. OCR's is in training/test_fixture.py.

`PYTHONPATH=tests python tests/test_stored_runs.py` makes them anew, which is right only for a new format version.
"""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import caffe_nets
import pytest
import speech_toy
from training.curve import Heard

import netwright
from netwright.training.run_folder import CACHE, FORMAT_VERSION, LOCK

STORED = Path(__file__).resolve().parent / "stored_runs"
STOP_AFTER = 60


def write_speech():
    speech_toy.write_data(Path("train"), 8), speech_toy.write_data(Path("cv"), 4, seed=1)
    Path("net.proto").write_text(speech_toy.classifier(speech_toy.MIDDLES["unifsmn"]))


def train_speech(listener):
    options = {"epochs": 30, "batch_size": 60, "device": "cpu", "threads": 1}
    return netwright.speech.train("train", "cv", "out", proto="net.proto", listener=listener, **options)


def write_caffe():
    caffe_nets.write_job(Path(), solver="max_iter: 80 test_iter: 2 test_interval: 20", sizes=[(8, 9)])


def train_caffe(listener):
    return netwright.vision.train("solver.prototxt", device="cpu", threads=1, listener=listener)


JOBS = {"speech": (write_speech, train_speech), "caffe": (write_caffe, train_caffe)}


def regenerate(job):
    shutil.rmtree(folder := STORED / f"{job}-{FORMAT_VERSION}", ignore_errors=True)
    folder.mkdir(parents=True)
    write, train = JOBS[job]
    with chdir(folder):
        write()
        run_dir = train(Heard(stop_after=STOP_AFTER)).run_dir
        for unneeded in (run_dir / CACHE, "out"):
            shutil.rmtree(unneeded, ignore_errors=True)
        for path in (run_dir / LOCK, run_dir / "report.html", min(run_dir.glob("checkpoint-*")), *Path().glob("out_*")):
            path.unlink(missing_ok=True)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("job", JOBS)
def test_a_stored_run_is_finished(job, version, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / f"{job}-{version}", tmp_path / "copy"))
    assert "can continue from step" in netwright.check("out.run")[-1].message
    rows = map(json.loads, Path("out.run/metrics.jsonl").read_text().splitlines())
    losses, heard = [row["loss"] for row in rows if "loss" in row], Heard()
    result = JOBS[job][1](heard)
    assert heard.progress[0].step > STOP_AFTER and heard.progress[-1].fraction == 1
    # Weights or an optimiser that were read wrongly would show as a jump in the loss.
    assert max(each.loss for each in heard.progress) < 1.1 * losses[-1] < losses[0]
    assert result.output.exists()


if __name__ == "__main__":
    for name in JOBS:
        regenerate(name)
