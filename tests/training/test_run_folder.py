import errno
import json
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from toy import write_lines
from training.children import train_lines
from training.curve import Heard, fit, newest

from netwright.diagnostics.findings import NetwrightError
from netwright.training import checkpoints
from netwright.training.distributed.launch import RankInfo


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    fit(folder)
    return (folder / "model").read_bytes()


def flipped(data, bit):
    changed = bytearray(data)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def fill_disk(monkeypatch, is_full):
    """Writes stop halfway for the paths that `is_full` picks."""
    write = Path.write_bytes

    def write_bytes(path, data):
        if is_full(path):
            write(path, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_bytes)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: flipped(data, -40)])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path, unbroken, damage):
    fit(tmp_path, listener=Heard(stop_after=20))
    fit(tmp_path, listener=Heard(stop_after=45))
    path, heard = checkpoints.checkpoint_paths(tmp_path / "run")[0], Heard()
    path.write_bytes(damage(path.read_bytes()))
    fit(tmp_path, listener=heard)
    assert heard.saying(f"{path}: this checkpoint is damaged")
    assert heard.saying("continuing from step 21")
    assert (tmp_path / "model").read_bytes() == unbroken
    rows = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    assert [row["step"] for row in rows if "loss" in row] == [20, 40, 60, 80]


def test_no_flipped_bit_goes_unnoticed(tmp_path):
    fit(tmp_path, epochs=1)
    path = checkpoints.checkpoint_paths(tmp_path / "run")[0]
    data = path.read_bytes()
    for bit in (*range(64), *random.Random(0).sample(range(8 * len(data)), 400)):
        path.write_bytes(flipped(data, bit))
        assert checkpoints.read(path) is None


def test_with_every_checkpoint_damaged_nothing_is_overwritten(tmp_path, unbroken):
    fit(tmp_path)
    for path in checkpoints.checkpoint_paths(tmp_path / "run"):
        path.write_bytes(b"nothing")
    with pytest.raises(NetwrightError, match="every checkpoint in this run folder is damaged"):
        fit(tmp_path)
    assert (tmp_path / "run/best.safetensors").read_bytes() == unbroken


@pytest.mark.parametrize(("last_full_step", "ends"), [(41, True), (1000, False)])
def test_a_disk_that_fills_destroys_nothing(tmp_path, monkeypatch, unbroken, last_full_step, ends):
    heard = Heard()
    with monkeypatch.context() as patch:
        fill_disk(patch, lambda path: path.parent.name == "run" and 40 <= len(heard.progress) <= last_full_step)
        if ends:
            fit(tmp_path, listener=heard, checkpoint_seconds=0)
        else:
            with pytest.raises(NetwrightError, match="cannot be written: no space left on device"):
                fit(tmp_path, listener=heard, checkpoint_seconds=0)
            assert newest(tmp_path).state.step == 39
            assert (tmp_path / "model").read_bytes() == (tmp_path / "run/best.safetensors").read_bytes()
    assert heard.saying("no space left on device")
    assert not list((tmp_path / "run").glob(".*"))
    fit(tmp_path)
    assert (tmp_path / "model").read_bytes() == unbroken


def test_an_output_that_fails_at_the_end_is_written_by_the_same_command(tmp_path, monkeypatch, unbroken):
    (tmp_path / "model").write_bytes(b"earlier")
    with monkeypatch.context() as patch, pytest.raises(NetwrightError, match="model: cannot be written"):
        fill_disk(patch, lambda path: path.parent == tmp_path)
        fit(tmp_path)
    assert (tmp_path / "model").read_bytes() == b"earlier"
    fit(tmp_path)
    assert (tmp_path / "model").read_bytes() == unbroken


def test_a_full_disk_is_found_before_training(tmp_path, monkeypatch):
    heard = Heard()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(NetwrightError, match="the disk is too full"):
        fit(tmp_path, listener=heard)
    assert not heard.progress


@pytest.mark.parametrize(("output", "run_dir"), [("file/inside", "run"), (".", "file/inside")])
def test_an_unwritable_place_is_found_before_training(lines, tmp_path, output, run_dir):
    heard = Heard()
    (tmp_path / "file").touch()
    with pytest.raises(NetwrightError, match="cannot be written"):
        train_lines(lines, tmp_path / output, run_dir=tmp_path / run_dir, listener=heard)
    assert not heard.progress


@pytest.mark.parametrize("restart", [False, True])
def test_a_second_run_on_the_folder_is_refused(tmp_path, unbroken, restart):
    refusals = []

    def intrude(event):
        if event.step == 5:
            with pytest.raises(NetwrightError) as refusal:
                fit(tmp_path, restart=restart)
            refusals.append(refusal.value.findings[0].message)

    fit(tmp_path, listener=intrude)
    assert refusals == ["another run is using this run folder"]
    assert (tmp_path / "model").read_bytes() == unbroken


def test_changed_settings_and_data_are_named(tmp_path):
    lines = write_lines(tmp_path / "lines", 40)
    train_lines(lines, tmp_path, epochs=0.5)
    with pytest.raises(NetwrightError, match=r"(?s)--seed was 0 and is now 1.*--learning-rate was not given and is"):
        train_lines(lines, tmp_path, epochs=0.5, seed=1, learning_rate=0.001)
    moved = lines.rename(tmp_path / "moved")
    assert train_lines(moved, tmp_path, epochs=1, threads=3).signal == 0
    (moved / "0003.gt.txt").write_text("AAAB")
    with pytest.raises(NetwrightError, match="the training data was 40 lines with checksum"):
        train_lines(moved, tmp_path, epochs=1)


def test_restart_sets_each_earlier_run_aside(tmp_path):
    for seed in range(3):
        assert fit(tmp_path, epochs=1, seed=seed, restart=True).state.step == 8
    names = ("run.old1.run", "run.old2.run", "run")
    assert [json.loads((tmp_path / name / "run.json").read_text())["settings"]["seed"] for name in names] == [0, 1, 2]


def test_a_launchers_retry_does_not_restart_again(tmp_path):
    heard = Heard()
    fit(tmp_path, listener=Heard(stop_after=20), restart=True)
    fit(tmp_path, rank_info=RankInfo(is_retry=True), listener=heard, restart=True)
    assert heard.saying("continuing from step 21")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:20], "run.json: is damaged"),
        (lambda text: "[]", "run.json: is damaged"),
        (lambda text: text.replace('"format_version": ', '"format_version": 9'), "has format version 9"),
        (lambda text: text.replace('"job": "curve"', '"job": "other"'), "holds a run of `other`"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(tmp_path, change, message):
    fit(tmp_path, epochs=1)
    path = tmp_path / "run/run.json"
    path.write_text(change(path.read_text()))
    with pytest.raises(NetwrightError, match=message):
        fit(tmp_path, epochs=1)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/thesis.txt").touch()
    with pytest.raises(NetwrightError, match="not a run folder"):
        fit(tmp_path, restart=True)
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["thesis.txt"]
