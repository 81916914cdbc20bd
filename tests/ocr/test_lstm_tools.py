import json
import re
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lstm_tools import tool, write_job, write_starter
from toy import ALPHABET, TINY_SPEC

import netwright
from netwright.cli.dropin import lstm_tools
from netwright.diagnostics.findings import NetwrightError
from netwright.formats.tesseract.checkpoint import read_trainer
from netwright.formats.tesseract.model import read_model
from netwright.ocr.lstmtraining.error_rates import character_error, word_error

PROGRESS = re.compile(
    r"At iteration (\d+)/(\d+)/\2, Mean rms=[\d.]+%, delta=[\d.]+%, BCER train=([\d.]+)%, BWER train=[\d.]+%,"
)


def train(job, output, iterations, *flags):
    return tool("lstmtraining", *job.flags(output, iterations), "--threads", 1, *flags)


def finish(checkpoint, starter, output, *flags):
    files = ["--continue_from", checkpoint, "--traineddata", starter, "--model_output", output]
    return tool("lstmtraining", "--stop_training", *files, *flags)


def bcer(model, job, *flags):
    status, log = tool("lstmeval", "--model", model, "--eval_listfile", job.eval, "--verbosity=0", *flags)
    assert status == 0, log
    return float(re.search(r"^BCER eval=([\d.]+), BWER eval=[\d.]+$", log, re.MULTILINE)[1])


def iterations(log):
    return [int(match[2]) for match in PROGRESS.finditer(log)]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def trained(job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    status, log = train(job, folder / "toy", 1600, "--net_spec", TINY_SPEC, "--learning_rate", "20e-4")
    assert status == 0, log
    return folder, log


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "copy")


def test_the_log_has_what_tesstrains_plots_read(trained):
    folder, log = trained
    assert iterations(log) == list(range(100, 1601, 100))
    assert log.splitlines()[-1].startswith("Finished! Selected model with minimal training error rate (BCER) = ")
    named = [re.search(r"best model:(.*\.checkpoint)", line)[1] for line in log.splitlines() if "best model" in line]
    assert named and sorted(named) == sorted(map(str, folder.glob("toy*.checkpoint")))
    assert all(re.fullmatch(r"toy_[\d.]+_\d+_\d+\.checkpoint", name.rpartition("/")[2]) for name in named)
    evaluations = [line for line in log.splitlines() if "BCER eval" in line]
    assert PROGRESS.match(evaluations[-1])[2] == "1600"
    assert all(re.search(r"\dAt iteration \d+, stage \d, BCER eval=[\d.]+, BWER eval=", line) for line in evaluations)


@pytest.mark.parametrize("flags", [[], ["--convert_to_int"]])
def test_stop_training_gives_a_model_that_reads(job, trained, tmp_path, flags):
    assert finish(trained[0] / "toy_checkpoint", job.starter, tmp_path / "toy.traineddata", *flags) == (0, "")
    recogniser = read_model(tmp_path / "toy.traineddata").recogniser
    assert (recogniser.is_int8, recogniser.trailer) == (bool(flags), b"")
    assert netwright.ocr.evaluate(tmp_path / "toy.traineddata", job.eval).cer < 0.1
    assert bcer(tmp_path / "toy.traineddata", job) < 15


def test_a_checkpoint_reads_without_its_starter(job, trained):
    assert netwright.ocr.evaluate(trained[0] / "toy_checkpoint", job.eval).cer < 0.1


def test_a_stopped_run_ends_as_an_unbroken_one(job, tmp_path, monkeypatch):
    def stop_at_200(line, log=lstm_tools._log):
        log(line)
        if iterations(line) == [200]:
            signal.raise_signal(signal.SIGTERM)

    _, unbroken = train(job, tmp_path / "whole", 400, "--net_spec", TINY_SPEC)
    with monkeypatch.context() as patch:
        patch.setattr(lstm_tools, "_log", stop_at_200)
        status, first = train(job, tmp_path / "cut", 400, "--net_spec", TINY_SPEC)
    assert status == 128 + signal.SIGTERM
    status, second = train(job, tmp_path / "cut", 400, "--net_spec", "[ignored]")
    assert status == 0 and "in place of --net_spec" in second
    assert PROGRESS.findall(first + second) == PROGRESS.findall(unbroken)
    for name in ("whole", "cut"):
        finish(tmp_path / f"{name}_checkpoint", job.starter, tmp_path / f"{name}.traineddata")
    assert (tmp_path / "whole.traineddata").read_bytes() == (tmp_path / "cut.traineddata").read_bytes()


def test_a_finished_run_goes_on_only_with_more_iterations(job, copy):
    before = (copy / "toy_checkpoint").read_bytes()
    status, log = train(job, copy / "toy", 1600)
    assert (status, iterations(log), (copy / "toy_checkpoint").read_bytes()) == (0, [], before)
    assert iterations(train(job, copy / "toy", -18)[1]) == [1700, 1800]


def test_a_run_with_the_labels_of_an_earlier_release_says_so(job, copy):
    path = copy / "toy.run" / "run.json"
    description = json.loads(path.read_text())
    description["format_version"] = 1
    description["data"]["training data"] = "the same lines with other labels"
    path.write_text(json.dumps(description))
    assert "made wrong labels" in train(job, copy / "toy", 1604)[1]
    assert "made wrong labels" not in train(job, copy / "toy", 1608)[1]


def test_other_lines_continue_from_the_checkpoint(job, copy, tmp_path):
    (fewer := tmp_path / "list.train").write_text("".join(job.train.read_text().splitlines(True)[:50]))
    before = (copy / "toy_checkpoint").read_bytes()
    status, log = train(replace(job, train=fewer), copy / "toy", 1700)
    assert (status, iterations(log)) == (0, [1700]) and "the lines have changed" in log
    assert (copy / "toy.run" / "replaced.checkpoint").read_bytes() == before
    assert bcer(copy / "toy_checkpoint", job) < 15


def test_a_checkpoint_that_reads_nothing_yet_gets_a_new_networks_help(job, tmp_path):
    train(job, tmp_path / "early", 8, "--net_spec", TINY_SPEC)
    train(job, tmp_path / "next", 8, "--continue_from", tmp_path / "early_checkpoint")
    assert '"trained_layers": 0' in (tmp_path / "next.run" / "run.json").read_text()


def test_without_its_checkpoint_a_run_begins_anew(job, copy):
    (copy / "toy_checkpoint").unlink()
    assert iterations(train(job, copy / "toy", 100, "--net_spec", TINY_SPEC)[1]) == [100]


def test_the_target_error_rate_ends_a_run(job, trained, tmp_path):
    start = ["--continue_from", trained[0] / "toy_checkpoint"]
    status, log = train(job, tmp_path / "more", 0, *start, "--target_error_rate", 60, "--debug_interval", -1)
    assert status == 0 and iterations(log)[-1] < 200
    assert "Iteration 0: GROUND  TRUTH : " in log


def test_outputs_follow_their_characters_into_another_starter(job, trained, tmp_path):
    other = replace(job, starter=write_starter(tmp_path / "other.traineddata", "0C" + ALPHABET))
    finish(trained[0] / "toy_checkpoint", job.starter, old := tmp_path / "old.traineddata")
    (lone := tmp_path / "old.lstm").write_bytes(read_model(old).recogniser.to_bytes())
    status, log = train(other, tmp_path / "new", 8, "--continue_from", lone)
    assert status == 1 and "Code range changed from 10 to 12" in log and "--old_traineddata" in log
    assert train(other, tmp_path / "new", 8, "--continue_from", lone, "--old_traineddata", old)[0] == 0
    assert bcer(tmp_path / "new_checkpoint", job, "--traineddata", other.starter) < 15


def test_a_new_top_keeps_the_layers_below(job, trained, tmp_path):
    flags = ["--continue_from", trained[0] / "toy_checkpoint", "--append_index", 3, "--net_spec", "[Lfx12 O1c1]"]
    assert train(job, tmp_path / "top", 8, *flags)[0] == 0
    old, new = (read_model(path).recogniser.network for path in (flags[1], tmp_path / "top_checkpoint"))
    assert new.children[4].outputs == 12
    assert np.allclose(*(each.children[1].children[1].matrices[0].values() for each in (old, new)), atol=0.01)


def test_a_starter_of_the_same_size_but_other_characters_is_refused(job, trained, tmp_path):
    other = write_starter(tmp_path / "other.traineddata", ALPHABET.lower())
    status, log = finish(trained[0] / "toy_checkpoint", other, tmp_path / "wrong.traineddata")
    assert status == 1 and "was not trained with the character set" in log
    assert not (tmp_path / "wrong.traineddata").exists()


def test_lines_that_cannot_be_spelled_are_named_and_counted_once(job, trained, tmp_path):
    (tmp_path / "odd.gt.txt").write_text("AZ")
    shutil.copy(job.train.parent / "lines" / "0000.png", tmp_path / "odd.png")
    (listed := tmp_path / "list").write_text(job.eval.read_text() + "odd.png\n")
    assert bcer(trained[0] / "toy_checkpoint", replace(job, eval=listed)) == bcer(trained[0] / "toy_checkpoint", job)
    status, log = train(replace(job, eval=listed), tmp_path / "odd", 8, "--net_spec", TINY_SPEC)
    assert status == 0 and "odd.png ('Z' U+005A)" in log


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "--net_spec is missing"),
        (["--net_spec", "[1,16,0,1 Lfxs8 O1c1]"], "--net_spec, column"),
        (["--net_spec", "[1,16,0,1", "Lfx8]"], "belongs to no flag"),
        (["--net_sepc", TINY_SPEC], "Did you mean net_spec?"),
        (["--net_spec", TINY_SPEC, "--learning_rate", "fast"], "--learning_rate is fast"),
        (["--net_spec", TINY_SPEC, "--randomly_rotate"], "not supported"),
        (["--net_spec", TINY_SPEC, "--append_index", 2], "--continue_from is missing"),
        (["--net_spec", TINY_SPEC, "--train_listfile", "nowhere"], "nowhere: does not exist"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(job, tmp_path, flags, words):
    status, log = train(job, tmp_path / "toy", 8, *flags)
    assert (status, list(tmp_path.iterdir())) == (1, []) and words in log


def test_flags_without_effect_are_reported(job, tmp_path):
    log = train(job, tmp_path / "toy", 8, "--momentum=0.9", "--sequential_training")[1]
    assert "--momentum has no effect" in log and "--sequential_training has no effect" in log


def test_a_checkpoint_that_was_cut_short_is_not_overwritten(job, copy):
    (copy / "toy_checkpoint").write_bytes(cut := (copy / "toy_checkpoint").read_bytes()[:-20_000])
    status, log = train(job, copy / "toy", 2000, "--net_spec", TINY_SPEC)
    assert (status, (copy / "toy_checkpoint").read_bytes()) == (1, cut) and "Copy the newest" in log


def test_debug_network_lists_each_matrix(job, trained):
    files = ["--continue_from", trained[0] / "toy_checkpoint", "--traineddata", job.starter]
    assert len(tool("lstmtraining", "--debug_network", *files)[1].splitlines()) == 6


@given(st.data())
def test_a_damaged_trainer_state_gives_a_finding(trained, data):
    model = read_model(trained[0] / "toy_checkpoint")
    trailer = bytearray(model.recogniser.trailer)
    place = data.draw(st.integers(0, 30) | st.integers(len(trailer) - 900, len(trailer) - 1))
    trailer[place] = data.draw(st.integers(0, 255))
    damaged = replace(model.recogniser, trailer=bytes(trailer[: data.draw(st.sampled_from([None, place + 1]))]))
    try:
        assert read_trainer(damaged, model.path).counters.trained == 1600
    except NetwrightError as problem:
        assert problem.findings[0].path.endswith("toy_checkpoint")


def test_the_error_rates_are_those_of_bags():
    assert character_error([1, 2, 3, 4], [4, 3, 2, 1]) == 0
    assert character_error([1, 2, 3, 4], [1, 2, 3, 5]) == 0.5
    assert character_error([1], [2, 3]) == 1
    assert word_error(["a", "b"], ["a", "x", "y"]) == 0.5


def test_flags_that_packing_has_no_use_for_are_reported(job, trained, tmp_path):
    files = trained[0] / "toy_checkpoint", job.starter, tmp_path / "toy.traineddata"
    assert finish(*files, "--convert_to_int") == (0, "")
    status, log = finish(*files, "--max_iterations", 5, "--old_traineddata", "old")
    assert status == 0 and "--stop_training makes no use of --old_traineddata, --max_iterations" in log
