"""Run folders that earlier releases left half finished. Every later release must finish them.

Before a format's first release, `PYTHONPATH=tests python tests/training/test_fixture.py` makes its folder anew.
"""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from lstm_tools import tool
from toy import write_lines
from training.curve import Heard

from netwright import ocr
from netwright.training.run_folder import CACHE, FORMAT_VERSION, LOCK

FIXTURES = Path(__file__).resolve().parent / "fixtures"
SPEC, LINES, EPOCHS, STOP_AFTER = "[1,16,0,1 Ct3,3,4 Mp4,2 S4,1 Lfx12 O1c1]", 24, 80, 110


def train(folder, listener):
    with chdir(folder):  # so that the run names no path outside
        return ocr.train(
            "lines", "toy.traineddata", spec=SPEC, epochs=EPOCHS, batch_size=8, device="cpu", listener=listener
        )


def regenerate():
    folder = FIXTURES / f"format-{FORMAT_VERSION}"
    shutil.rmtree(folder, ignore_errors=True)
    write_lines(folder / "lines", LINES)
    result = train(folder, Heard(stop_after=STOP_AFTER))
    run_dir = folder / result.run_dir
    shutil.rmtree(run_dir / CACHE)
    for path in (folder / result.output, run_dir / LOCK, min(run_dir.glob("checkpoint-*"))):
        path.unlink(missing_ok=True)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_run_of_each_format_version_is_finished(tmp_path, version):
    folder, heard = shutil.copytree(FIXTURES / f"format-{version}", tmp_path / "copy"), Heard()
    rows = (folder / "toy.traineddata.run/metrics.jsonl").read_text().splitlines()
    losses = [row["loss"] for row in map(json.loads, rows) if "loss" in row]
    result = train(folder, heard)
    assert heard.saying(f"continuing from step {STOP_AFTER + 1}")
    assert heard.progress[-1].fraction == 1
    # Weights or an optimiser that were read wrongly would show as a jump in the loss.
    assert max(each.loss for each in heard.progress) < 1.3 * losses[-1] < losses[0]
    assert result.cer <= heard.progress[0].score
    assert (folder / result.output).exists()


def test_a_run_of_the_lstmtraining_drop_in_is_finished(tmp_path):
    """Release 0.1.0 was stopped by SIGTERM just after iteration 800 of these 1,600."""
    folder = shutil.copytree(FIXTURES / "lstmtraining-1", tmp_path / "copy")
    shutil.copytree(FIXTURES / "format-1/lines", folder / "lines")
    flags = ["--traineddata", "starter.traineddata", "--train_listfile", "list.train", "--model_output", "toy"]
    with chdir(folder):
        status, log = tool("lstmtraining", *flags, "--max_iterations", 1600)
    reports = re.findall(r"At iteration \d+/(\d+)/.* BCER train=([\d.]+)%", log)
    assert status == 0 and "continuing from step 100" in log
    assert [int(iteration) for iteration, _ in reports] == list(range(900, 1601, 100))
    assert float(reports[-1][1]) < float(reports[0][1])
    assert ocr.evaluate(folder / "toy_checkpoint", folder / "lines").cer < 0.3


if __name__ == "__main__":
    regenerate()
