"""Where the host waits for a GPU in a step of training. Only the pretend GPU can tell."""

import sys

import pytest
from toy import TINY_SPEC, write_lines

from netwright import ocr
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
