"""`nmt train`."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from nmt_toy import (
    END,
    START,
    TEXTS,
    VOCABULARIES,
    Sample,
    lines_of,
    log_softmax,
    write_corpus,
    write_lines,
    write_random_model,
)
from training.curve import Heard

from netwright import translation
from netwright.engines.torch.losses import projected_loss
from netwright.formats.nmt.names import RECORD
from netwright.translation.training.corpus import Side
from netwright.translation.training.sampler import TokenOrder
from netwright.translation.training.splitting import held_out_pairs

FILES = "train.de", "train.en", "valid.de", "valid.en"
TRAIN = "nmt train --source train.de --target train.en --valid-source valid.de --valid-target valid.en --threads 1"
FIXTURE = Path(__file__).resolve().parent / "fixtures" / "format-1"


@pytest.fixture
def corpus():
    write_corpus("train", 200, words=12), write_corpus("valid", 20, seed=1, words=12)


def samples_loss(folder, tanh):
    sample, losses = Sample(folder, tanh), []
    ids = [{token: at for at, token in enumerate(lines_of(Path(folder, name)))} for name in VOCABULARIES]
    for pair in zip(*(lines_of(Path(folder, name)) for name in TEXTS), strict=True):
        source, target = ([own.get(word, 0) for word in line.split()] for own, line in zip(ids, pair, strict=True))
        losses += [*-log_softmax(sample.logits(source, [START, *target]))[range(len(target) + 1), [*target, END]]]
    return np.mean(losses)


@pytest.mark.parametrize("generation", ["v4", "v6"])
def test_the_sample_would_compute_what_was_trained(cli, corpus, generation):
    options = f"--generation {generation} --units 16 --layers 2 --epochs 3 --learning-rate 0.02 --dropout 0.1"
    result = cli(f"{TRAIN} -o model {options}")
    assert result["tokens_per_second"] > 0 and result["valid_loss"] < 2.4
    assert samples_loss("model", generation == "v6") == pytest.approx(result["valid_loss"], abs=1e-4)
    assert lines_of(Path("model", TEXTS[1])) == lines_of("valid.en")
    assert cli("nmt translate model -i valid.de")["generation"] == generation


def test_a_stopped_run_ends_as_an_unbroken_one(corpus):
    def train(name, **more):
        return translation.train(*FILES, name, units=8, epochs=2, device="cpu", **more)

    train("whole", threads=2)
    assert train("broken", threads=2, listener=Heard(stop_after=7)).signal
    assert not train("broken", threads=1).signal
    assert Path("whole", RECORD).read_text() == Path("broken", RECORD).read_text()


def test_without_validation_files_pairs_are_held_out_and_a_stopped_run_ends_as_an_unbroken_one(corpus):
    def train(name, **more):
        return translation.train(*FILES[:2], output=name, units=8, epochs=2, device="cpu", threads=1, **more)

    result = train("whole")
    assert result.findings[0].message == "20 pairs held out for validation"
    pairs = list(zip(*map(lines_of, FILES[:2]), strict=True))
    held_out = set(zip(*(lines_of(Path("whole", name)) for name in TEXTS), strict=True))
    assert len(held_out) == 20 and held_out < set(pairs)
    assert result.tokens_seen == 2 * sum(len(pair[1].split()) + 1 for pair in pairs if pair not in held_out)
    assert train("broken", listener=Heard(stop_after=7)).signal and not train("broken").signal
    assert Path("whole", RECORD).read_text() == Path("broken", RECORD).read_text()


def test_the_same_sentences_are_held_out_in_any_order_and_after_more_are_added():
    def held_out(numbers):
        side = Side.of(str(number) for number in numbers)
        return {numbers[at] for at in np.flatnonzero(held_out_pairs(side, np.ones(len(side), bool)))}

    first = held_out(range(15_000))
    assert 250 < len(first) < 350
    assert {number for number in held_out(range(20_000)[::-1]) if number < 15_000} == first
    assert held_out([*range(15_000), min(first)]) == first - {min(first)}
    assert [len(held_out(numbers)) for numbers in ([1, 2], [7] * 50, range(3000))] == [1, 1, 200]


def test_holding_out_keeps_the_numbers_of_lines_and_needs_two_pairs(cli, corpus):
    train = "nmt train --source train.de --target train.en --threads 1 -o model --units 4 --epochs 0.1"
    assert "belong together" in cli(f"{train} --valid-source valid.de", 1)["said"]
    write_lines("train.en", [*lines_of("train.en")[:-1], ""])
    assert "line 200" in cli(train)["said"]
    assert "other data" in cli(f"{train} --valid-source valid.de --valid-target valid.en", 1)["said"]
    write_lines("train.de", ["a", "b"]), write_lines("train.en", ["a", ""])
    assert "only one usable pair" in cli(f"{train} --restart", 1)["said"]


def test_a_run_and_a_model_of_format_1_go_on(cli):
    shutil.copytree(FIXTURE, ".", dirs_exist_ok=True)
    assert not [each for each in cli("check model.run/best")["findings"] if each["severity"] != "note"]
    before = json.loads(Path("model.run/metrics.jsonl").read_text().splitlines()[0])["held_out_loss"]
    result = cli(f"{TRAIN} -o model --units 8 --epochs 12 --learning-rate 0.03")
    assert "continuing from step 61" in result["said"] and result["valid_loss"] < 0.8 * before


def test_other_text_does_not_continue_a_run(cli, corpus):
    cli(f"{TRAIN} -o model --units 4 --epochs 0.2")
    assert "already finished" in cli(f"{TRAIN} -o model --units 4 --epochs 0.2")["said"]
    assert "--units was 4 and is now 5" in cli(f"{TRAIN} -o model --units 5", 1)["said"]
    write_corpus("train", 200, seed=5, words=12)
    assert "the training text was 200 pairs" in cli(f"{TRAIN} -o model --units 4", 1)["said"]


def test_an_edit_that_keeps_size_and_time_is_seen(cli, corpus):
    train = f"{TRAIN} -o model --units 4 --epochs 0.2"
    cli(train)
    status = (text := Path("train.en")).stat()
    text.write_text(text.read_text().replace("word", "term"))
    os.utime(text, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "the training text was" in cli(train, 1)["said"]
    cli(f"{train} --restart")
    assert lines_of(Path("model", VOCABULARIES[1]))[3].startswith("term")


def test_another_unknown_word_in_the_reference_does_not_continue_a_run(cli, corpus):
    lines = lines_of("valid.en")
    for word, status in (("novel", 0), ("other", 1)):
        write_lines("valid.en", [f"{lines[0]} {word}", *lines[1:]])
        said = cli(f"{TRAIN} -o model --units 4 --epochs 0.2", status)["said"]
    assert "the reference text was" in said


def test_training_goes_on_from_a_model(cli, trained):
    result = cli(f"{TRAIN} -o better --from model --epochs 0.1")
    first = json.loads(Path("better.run/metrics.jsonl").read_text().splitlines()[0])
    assert first["held_out_loss"] == pytest.approx(samples_loss("model", True), abs=1e-4)
    assert result["valid_bleu"] >= first["held_out_score"] > 80
    assert "--units cannot be given" in cli(f"{TRAIN} -o other --from model --units 8", 1)["said"]
    assert "is an input of this command" in cli(f"{TRAIN} -o model --from model", 1)["said"]


def test_foreign_weights_are_kept_aside(cli, corpus):
    before = Path(write_random_model("model"), "weights/decmem.bin").read_bytes()
    assert "kept aside" in cli(f"{TRAIN} -o model --epochs 0.1")["said"]
    assert Path("model/weights/decmem.bin.~1~").read_bytes() == before


def test_the_report_has_attention_pictures(trained):
    report = Path("model.run/report.html").read_text()
    assert "best BLEU" in report and report.count('aria-label="attention"') >= 5


def test_raw_text_is_prepared_and_put_back(cli):
    pairs = [
        ("Das <b>Haus</b> ist rot.", "The <b>house</b> isn't blue."),
        ("Ein Baumhaus, bitte!", "A treehouse, please!"),
    ]
    for side, ending in enumerate(("de", "en")):
        write_lines(f"valid.{ending}", [pair[side] for pair in pairs])
        Path(f"train.{ending}.gz").write_bytes(gzip.compress(Path(f"valid.{ending}").read_bytes() * 40))
    command = TRAIN.replace("train.de", "train.de.gz").replace("train.en", "train.en.gz")
    options = "--tokenise de,en --lowercase --bpe 12 --units 24 --epochs 5 --learning-rate 0.03 --dropout 0"
    assert "in the training text too" in cli(f"{command} -o model {options}")["said"]
    assert "@@ " in (prepared := Path("model", TEXTS[0]).read_text()) and prepared.islower()
    for source in ("valid.de", Path("model", TEXTS[0])):
        assert cli(f"nmt translate model -i {source}")["text"].endswith("isn't blue.\na treehouse, please!")
    assert cli(f"nmt translate model -i model/{TEXTS[0]} --prepared")["text"].endswith("a treehouse , please !")
    assert cli("check model valid.de valid.en")["findings"] == []
    Path("model/bpe.32000").write_text("#version: 0.2\nx y\n")
    assert "is not the file of merges" in cli("check model", 1)["said"]


def test_bad_pairs_are_skipped_by_line_and_markup_stays_text(cli, corpus):
    for ending, more in (("de", ["", "<script> " * 3, "wort1 " * 101, ""]), ("en", ["word1", "<s> @@", "word1", ""])):
        write_lines(f"train.{ending}", lines_of(f"train.{ending}") + more)
    write_lines("valid.de", ["<script> wort1"] * 3), write_lines("valid.en", ["<i> word1"] * 3)
    said = cli(f"{TRAIN} -o model --units 4 --epochs 0.2")["said"]
    assert "train.de line 201 1 pair skipped: one side is empty" in said and "line 203 1 pair skipped" in said
    report = Path("model.run/report.html").read_text()
    assert "&lt;script&gt;" in report and "<script>" not in report and "<i>" not in report


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--target valid.en", "has 200 lines, but valid.en has 20"),
        ("--source nowhere", "does not exist"),
        ("--valid-source empty --valid-target empty", "empty None is empty"),
        ("--valid-source blank --valid-target blank", "has no usable pair"),
        ("--tokenise german", "such as de,en"),
        ("--dropout 1", "--dropout is 1.0"),
        ("--units 4096 --layers 64", "the limit"),
        ("-o train.de", "a model is a folder"),
    ],
)
def test_mistakes_leave_nothing_behind(cli, corpus, options, expected):
    Path("empty").touch(), Path("blank").write_text("\n \n")
    assert expected in cli(f"{TRAIN} -o model {options}", 1)["said"]
    assert sorted(path.name for path in Path().iterdir()) == sorted(["empty", "blank", *FILES])


def test_bad_text_is_refused_before_torch_is_loaded(corpus):
    Path("empty").touch(), Path("latin").write_bytes(b"\xe4\n")
    script = f"""
import sys
from netwright.cli.main import run

for options in ("--source empty", "--valid-target latin", "--target valid.en"):
    assert run(f"{TRAIN} -o model {{options}}".split()) == 1
assert "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@given(st.lists(st.integers(1, 40), min_size=1, max_size=80), st.integers(1, 200))
def test_each_epoch_takes_every_pair_once(lengths, tokens):
    order, taken = TokenOrder(np.array(lengths), np.array(lengths), tokens, 0), []
    while len(taken) < 2 * len(lengths):
        taken += (batch := order.batch_at(len(taken)))
        assert 0 < sum(lengths[at] + 1 for at in batch) <= 1.5 * tokens + 2 * 42
    assert sorted(taken[: len(lengths)]) == sorted(taken[len(lengths) :]) == list(range(len(lengths)))


@given(st.lists(st.lists(st.text("abc", min_size=1, max_size=3), max_size=4), max_size=5))
def test_words_are_split_in_place(sentences):
    side = Side.of(sentences).split(list)
    assert [side.line(at) for at in range(len(side))] == [" ".join("".join(each)) for each in sentences]


@pytest.mark.parametrize(("dtype", "tolerance"), [(None, 1e-4), (torch.bfloat16, 0.15)])
def test_the_fused_loss_is_smoothed_cross_entropy(dtype, tolerance, monkeypatch):
    monkeypatch.setattr("netwright.engines.torch.losses._LOGITS_AT_ONCE_ON_CPU", 1)
    monkeypatch.setattr("netwright.engines.torch.losses._FEWEST_STEPS", 1)
    random = torch.Generator().manual_seed(0)
    x, weight = (torch.randn(rows, 8, generator=random).requires_grad_() for rows in (150, 11))
    labels, ours = torch.arange(150) % 11, projected_loss(x, weight, torch.arange(150) % 11, 0.1, dtype)
    plain, smoothed = (
        torch.nn.functional.cross_entropy(x @ weight.T, labels, reduction="sum", label_smoothing=share)
        for share in (0, 0.1)
    )
    assert ours.item() == pytest.approx(plain.item(), rel=tolerance / 10)
    gradients = (torch.autograd.grad(3 * loss, (x, weight)) for loss in (ours, smoothed))
    torch.testing.assert_close(*gradients, atol=3 * tolerance, rtol=tolerance)


if __name__ == "__main__":  # before the format's first release, with PYTHONPATH=tests
    shutil.rmtree(FIXTURE, ignore_errors=True), FIXTURE.mkdir(parents=True), os.chdir(FIXTURE)
    write_corpus("train", 200, words=12), write_corpus("valid", 20, seed=1, words=12)
    translation.train(*FILES, "model", units=8, epochs=12, learning_rate=0.03, listener=Heard(stop_after=60))
    shutil.rmtree("model"), shutil.rmtree("model.run/cache"), Path("model.run/lock").unlink(missing_ok=True)
    min(Path("model.run").glob("checkpoint-*")).unlink(), Path("model.run/report.html").unlink()
