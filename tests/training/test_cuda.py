import pytest
import torch
from toy import TINY_SPEC
from training.curve import POINTS, Curve, Heard, fit

from netwright import ocr

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def train(lines, folder, device, **options):
    output = folder / "toy.traineddata"
    return ocr.train(lines, output, spec=TINY_SPEC, epochs=12, batch_size=8, device=device, **options)


@pytest.mark.parametrize("processes", [1, 2])
def test_a_gpu_learns_what_the_cpu_then_reads(lines, tmp_path, processes):
    result = train(lines, tmp_path, "cuda", processes=processes)
    assert (result.cer < 0.2, result.skipped_steps) == (True, 0)
    assert ocr.evaluate(result.output, lines, device="cpu").cer < 0.2


def test_a_run_moves_between_cpu_and_gpu(lines, tmp_path):
    for device, step in (("cpu", 30), ("cuda", 70), ("cpu", 100)):
        assert train(lines, tmp_path, device, listener=(stopped := Heard(stop_after=step))).signal
    heard = Heard()
    assert train(lines, tmp_path, "cuda", listener=heard).cer < 0.2
    assert heard.saying(f"continuing from step {stopped.progress[-1].step}")


def test_the_guard_and_the_splitting_of_batches_work_on_a_gpu(tmp_path):
    state = fit(tmp_path, Curve(nan_inputs=(5,), fits_in_memory=2), device="cuda").state
    assert (state.guard.set_aside, state.position, state.best_is_usable) == ([5], 10 * POINTS, True)
