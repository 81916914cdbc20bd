"""The drop-ins and stock's tools take over each other's checkpoints."""

import re

import pytest
from lstm_tools import tool, write_job
from stock import read_lines, run
from toy import TINY_SPEC

from netwright.formats.tesseract.checkpoint import read_trainer
from netwright.formats.tesseract.lstmf import line_record, write_lstmf
from netwright.formats.tesseract.model import read_model
from netwright.imaging.decoding import read_image


def last(pattern, log):
    return float(re.findall(pattern + r"([\d.]+)", log)[-1])


def test_a_run_of_stocks_is_finished_here_and_goes_back(tmp_path):
    job, output, checkpoint = write_job(tmp_path), tmp_path / "toy", tmp_path / "toy_checkpoint"
    log = run("lstmtraining", *job.flags(output, 1100), "--net_spec", TINY_SPEC, "--learning_rate", 0.002).stderr
    counters = read_trainer(read_model(checkpoint).recogniser, checkpoint, to_the_end=True).counters
    assert f"At iteration {counters.imperfect}/{counters.trained}/1100" in log
    expected = [last(name, log) for name in ("rms=", "delta=", "BWER train=", "BCER train=")]
    assert counters.percentages() == pytest.approx(expected, abs=0.002)
    start = ["--continue_from", checkpoint, "--threads", 1]
    assert tool("lstmtraining", *job.flags(tmp_path / "other", 8), *start)[0] == 0

    status, log = tool("lstmtraining", *job.flags(output, 2600), "--threads", 1)
    assert status == 0 and re.search(r"At iteration \d+/(\d+)", log)[1] == "1200"
    files = ["--stop_training", "--continue_from", checkpoint, "--traineddata", job.starter, "--model_output"]
    run("lstmtraining", *files, tmp_path / "theirs.traineddata")
    tool("lstmtraining", *files, tmp_path / "ours.traineddata")
    tool("lstmtraining", *files, tmp_path / "fast.traineddata", "--convert_to_int")
    images = sorted(tmp_path.glob("lines/*.png"))[100:]
    truths = [image.with_suffix(".gt.txt").read_text().strip() for image in images]
    for name in ("theirs", "ours", "fast"):
        assert sum(map(str.__eq__, read_lines(tmp_path / f"{name}.traineddata", images), truths)) >= 17

    log = run("lstmtraining", *job.flags(output, 2800), "--target_error_rate", 0).stderr
    assert "Successfully restored trainer" in log and "/2800/2800" in log
    scoring = ["--model", checkpoint, "--traineddata", job.starter, "--eval_listfile", job.eval]
    assert last("BCER eval=", run("lstmeval", *scoring).stderr) < 10


def test_lstmeval_agrees_with_stock(fraktur, tessdata_best, tmp_path):
    model = tessdata_best / "fra.traineddata"
    alphabet, records = read_model(model).alphabet, []
    for name in (fraktur / "eval.txt").read_text().split()[::6]:
        text = (fraktur / name).with_suffix(".gt.txt").read_text().strip()
        records.append(line_record(read_image(fraktur / name), "".join(c for c in text if not alphabet.missing(c))))
    write_lstmf(tmp_path / "lines.lstmf", records)
    (tmp_path / "list").write_text(f"{tmp_path / 'lines.lstmf'}\n")
    flags = ["--model", model, "--eval_listfile", tmp_path / "list"]
    theirs, (_, ours) = run("lstmeval", *flags).stderr, tool("lstmeval", *flags)
    # The noise at a convolution's border differs, and French is unsure of Fraktur.
    assert last("BCER eval=", ours) == pytest.approx(last("BCER eval=", theirs), abs=1.5)
    assert last("BWER eval=", ours) == pytest.approx(last("BWER eval=", theirs), abs=3)
    assert ours.count("\nOCR  :") == theirs.count("\nOCR  :")
