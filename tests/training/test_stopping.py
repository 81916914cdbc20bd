"""Runs that end before they have gained anything, on a real job."""

import json

from toy import TINY_SPEC, write_lines
from training.curve import Heard

from netwright import ocr
from netwright.training.schedule import FittedSchedule
from netwright.training.state import RunState


def test_a_run_stopped_at_once_leaves_an_older_model_alone(lines, tmp_path):
    output = tmp_path / "toy.traineddata"
    output.write_bytes(b"an older model")
    result = ocr.train(lines, output, spec=TINY_SPEC, listener=Heard(stop_after=2))
    assert result.signal and result.output is None
    assert output.read_bytes() == b"an older model"
    assert (result.run_dir / "best.traineddata").exists()


def test_a_long_interval_between_evaluations_starts_with_short_ones():
    schedule = FittedSchedule(0.01, 10**6, None, None, evaluation_steps=4000, patience=600)
    due = [step for step in range(1, 8001) if schedule.evaluation_is_due(RunState(step=step))]
    assert due == [50, 200, 800, 4000, 8000]


def test_learning_a_few_lines_by_heart_is_no_divergence(tmp_path):
    training, held_out = write_lines(tmp_path / "few", 3), write_lines(tmp_path / "other", 4, seed=1)
    for text in held_out.glob("*.gt.txt"):
        text.write_text("xyzxyz")
    result = ocr.train(training, tmp_path / "toy.traineddata", eval_data=held_out, spec=TINY_SPEC, epochs=300)
    assert any("of no use yet" in finding.message for finding in result.findings)
    assert result.output.exists()


def test_a_small_set_keeps_a_small_batch_on_a_large_machine(lines, tmp_path):
    result = ocr.train(lines, tmp_path / "toy.traineddata", spec=TINY_SPEC, epochs=1, threads=16)
    assert json.loads((result.run_dir / "run.json").read_text())["resolved"]["batch_size"] == 8
