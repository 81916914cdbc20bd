import math
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch
from training.children import train_lines
from training.curve import EVALUATION_STEPS, POINTS, RATE, Curve, Heard, fit, newest

from netwright.diagnostics.findings import NetwrightError
from netwright.formats.tesseract.lowering import IMAGE
from netwright.ocr.training.task import LineTask
from netwright.training import checkpoints
from netwright.training.guard import BAD_STREAK, STEPS_TO_START_LEARNING, STRIKES
from netwright.training.loop import MAX_RETURNS, RETURN_RATE_FACTOR
from netwright.training.task import Evaluation


def test_the_loop_trains_a_task_of_no_toolkit_without_a_word(tmp_path):
    heard = Heard()
    state = fit(tmp_path, listener=heard).state
    assert state.best[0] < 0.03
    assert (state.position, heard.findings) == (10 * POINTS, [])


@pytest.mark.parametrize("batch_size", [1, 8])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("nan_inputs", "the input of layer hidden was not finite"), ("nan_gradients", "not finite, first in layer top")],
)
def test_a_bad_sample_is_named_and_then_set_aside(tmp_path, fault, cause, batch_size):
    heard = Heard()
    state = fit(tmp_path, Curve(batch_size, **{fault: (5,)}), listener=heard, epochs=6).state
    assert len(heard.saying(f"{cause}. 1 point: point-05")) == state.guard.skipped_steps
    # Alone in the first step, a sample cannot be told from bad weights, and gets no strike.
    assert state.guard.skipped_steps == STRIKES + (batch_size == 1)
    assert len(heard.saying("point-05: this point is set aside")) == 1
    assert (state.guard.set_aside, state.guard.returns, state.best_is_usable) == ([5], 0, True)
    assert "<th>set aside<tr><td>point-05" in (tmp_path / "run/report.html").read_text()
    assert "point-05" in (tmp_path / "run/metrics.jsonl").read_text()


def test_a_passing_nan_blames_no_sample_but_names_the_layer(tmp_path):
    heard = Heard()
    state = fit(tmp_path, Curve(nan_once_at=80), listener=heard).state
    (message,) = heard.saying("step 10 was skipped")
    assert "first in layer top. 8 points, of which none fails alone: point-" in message
    assert (state.guard.skipped_steps, state.guard.strikes, state.best_is_usable) == (1, {}, True)


def test_a_skipped_step_leaves_weights_optimiser_and_statistics_untouched(tmp_path):
    saved = {}

    def keep(_):
        checkpoint = newest(tmp_path)
        saved[checkpoint.state.step] = checkpoint.tensors

    fit(tmp_path, Curve(nan_once_at=40), listener=keep, epochs=1, checkpoint_seconds=0)
    changed = {
        step: {name for name in saved[step] if not np.array_equal(saved[step][name], saved[step + 1][name])}
        for step in (4, 5)
    }
    assert {"model/mean", "model/top_weight", "optimiser/top_weight/exp_avg"} <= changed[4]
    assert changed[5] == set()


def test_a_nan_in_a_line_is_survived_and_names_its_file(lines, tmp_path, monkeypatch):
    load = LineTask.load

    def poisoned(self, samples, position):
        batch = load(self, samples, position)
        if 3 in samples:
            batch.tensors[IMAGE][samples.index(3)] = math.nan
        return batch

    monkeypatch.setattr(LineTask, "load", poisoned)
    result = train_lines(lines, tmp_path, epochs=8, threads=2, batch_size=8)
    (name,) = result.set_aside
    skipped = [finding.message for finding in result.findings if "was skipped" in finding.message]
    assert name.startswith(str(lines))
    assert len(skipped) == result.skipped_steps == STRIKES
    assert all(name in message and "layer Ct3,3,8" in message for message in skipped)
    assert result.cer < 0.3


@pytest.mark.parametrize("epochs", [0.5, 10])
def test_data_that_always_fails_is_not_blamed_on_the_rate(tmp_path, epochs):
    with pytest.raises(NetwrightError, match="no step could be taken: the input of layer hidden"):
        fit(tmp_path, Curve(nan_inputs=range(POINTS)), epochs=epochs)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("batch_size", [1, 8])
def test_broken_weights_get_no_sample_set_aside(tmp_path, batch_size):
    task = Curve(batch_size)

    def spoil(event):
        if getattr(event, "step", None) == 40:
            task.module.get_parameter("top_weight").data.fill_(3e38)

    state = fit(tmp_path, task, listener=spoil).state
    assert (state.guard.returns, state.guard.strikes, state.best_is_usable) == (1, {}, True)


@pytest.mark.parametrize("step", [2 * EVALUATION_STEPS + 1, 3 * EVALUATION_STEPS, 80])
def test_weights_that_overflow_are_taken_back_at_once(tmp_path, step):
    task, heard = Curve(), Heard()

    def spoil(event):
        heard(event)
        if getattr(event, "step", None) == step:
            task.module.get_parameter("hidden_bias").data.fill_(math.nan)

    state = fit(tmp_path, task, listener=spoil).state
    assert len(heard.saying("the weights overflowed")) == 1
    assert state.guard.skipped_steps <= 1
    assert all(np.isfinite(values).all() for values in newest(tmp_path).tensors.values())


def test_a_divergence_goes_back_at_a_lower_rate(tmp_path):
    heard = Heard()
    state = fit(tmp_path, Curve(spikes=(range(8 * 34, 8 * (34 + BAD_STREAK)),)), listener=heard).state
    (message,) = heard.saying("diverged at step 44: the loss rose")
    assert message.endswith(f"at a learning rate of {RATE * RETURN_RATE_FACTOR:g}")
    assert (state.guard.returns, state.position, state.best_is_usable) == (1, 10 * POINTS, True)


def test_a_short_spike_is_no_divergence(tmp_path):
    state = fit(tmp_path, Curve(spikes=(range(8 * 34, 8 * (33 + BAD_STREAK)),))).state
    assert state.guard.returns == 0


@pytest.mark.parametrize(("may_lower", "returns"), [(True, MAX_RETURNS), (False, 0)])
def test_divergence_that_goes_on_stops_with_the_best_model_intact(tmp_path, may_lower, returns):
    spikes = tuple(range(8 * step, 8 * (step + BAD_STREAK)) for step in range(70, 200, 15))
    for _ in range(2):  # the same command says the same again
        with pytest.raises(NetwrightError, match=f"diverged with a learning rate of {RATE:g}: the loss rose"):
            fit(tmp_path, Curve(spikes=spikes, guard_may_lower_rate=may_lower), epochs=30)
    checkpoint = newest(tmp_path)
    assert (checkpoint.state.guard.returns, checkpoint.state.best_is_usable) == (returns, True)
    best = safetensors.numpy.save(checkpoint.section("best"))
    assert (tmp_path / "model").read_bytes() == (tmp_path / "run/best.safetensors").read_bytes() == best
    assert "Failed at step" in (tmp_path / "run/report.html").read_text()


def test_nonsense_with_a_lucky_score_does_not_become_the_best_model(tmp_path):
    class Lucky(Curve):
        results = iter([(1.0, 3.0, False), (0.95, 3.5, False), (0.8, 500.0, True), (1.0, 2.0, False)])

        def evaluate(self, everywhere):
            return Evaluation(*next(self.results))

    assert fit(tmp_path, Lucky(), epochs=6).state.best == (1.0, 2.0)


def test_a_held_out_loss_that_is_always_nan_leaves_the_choice_to_the_score(tmp_path):
    class Blind(Curve):
        def evaluate(self, everywhere):
            return replace(super().evaluate(everywhere), loss=math.nan)

    assert fit(tmp_path, Blind()).state.best[0] < 0.03


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("epochs", [0.25, 5])
@pytest.mark.parametrize("rate", [10, 1000, 1e30])
def test_a_huge_rate_ends_in_a_usable_model_or_an_error_that_names_it(lines, tmp_path, rate, epochs):
    try:
        result = train_lines(lines, tmp_path, learning_rate=rate, epochs=epochs, threads=1, batch_size=8)
    except NetwrightError as problem:
        assert f"learning rate of {rate:g}" in str(problem)
    else:
        assert result.cer < 0.9
    checkpoint = checkpoints.read(checkpoints.checkpoint_paths(tmp_path / "toy.traineddata.run")[0])
    assert all(np.isfinite(values).all() for values in checkpoint.tensors.values())
    assert checkpoint.state.guard.set_aside == []


def test_a_rate_that_no_float_can_carry_is_refused(tmp_path):
    with pytest.raises(NetwrightError, match=r"--learning-rate is 1e\+300"):
        fit(tmp_path, learning_rate=1e300)


def test_a_run_that_does_not_learn_is_told_so_early_and_at_the_end(tmp_path):
    heard = Heard()
    fit(tmp_path, Curve(learnable=False), listener=heard, epochs=STEPS_TO_START_LEARNING / 8 + 5)
    assert len(heard.saying("the run is not learning: error is 50.0%")) == 1
    assert len(heard.saying("the model is of no use yet")) == 1


def test_a_start_that_was_not_improved_on_is_reported(tmp_path):
    class Flat(Curve):
        def evaluate(self, everywhere):
            return Evaluation(0.01, 0.01, True)

    heard = Heard()
    fit(tmp_path, Flat(), listener=heard, epochs=1)
    assert heard.saying("8 steps at a learning rate of 0.02 did not improve on the starting weights")


def test_a_layer_without_a_gradient_is_named_once(tmp_path):
    heard = Heard()
    fit(tmp_path, Curve(cut=True), listener=heard)
    (message,) = heard.saying("got no gradient")
    assert message.startswith("layer hidden")
    assert message.endswith("hidden_weight, hidden_bias")


@pytest.mark.parametrize("threads", [1, 2])
def test_running_out_of_memory_splits_the_batch(tmp_path, threads):
    heard = Heard()
    whole = fit(tmp_path / "whole", epochs=3).state
    split = fit(tmp_path / "split", Curve(fits_in_memory=2), listener=heard, epochs=3, threads=threads).state
    assert split.best == pytest.approx(whole.best, rel=1e-3)
    assert heard.saying("memory ran out") == ["memory ran out, so each batch is now taken in 4 pieces"]


def test_a_sample_that_does_not_fit_in_memory_is_named(tmp_path):
    with pytest.raises(NetwrightError, match="not enough memory for one point at a time, among: point-"):
        fit(tmp_path, Curve(fits_in_memory=0))


def test_running_out_of_memory_in_an_evaluation_is_an_error_and_no_traceback(tmp_path):
    class Greedy(Curve):
        def evaluate(self, everywhere):
            raise torch.OutOfMemoryError("out of memory")

    with pytest.raises(NetwrightError, match="not enough memory"):
        fit(tmp_path, Greedy())
