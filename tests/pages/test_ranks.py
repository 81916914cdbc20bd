"""A batch that several ranks share."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from toy_model import write_toy_model

from netwright.cli.main import run

READ = ["ocr", "read", "in", "--model", "toy.traineddata", "-o", "out", "--threads", "1"]
NAMES = [f"{number}.txt" for number in range(7)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_toy_model(tmp_path)
    Path("in").mkdir()
    for name in NAMES:
        Image.new("L", (60, 40), 255).save(Path("in", name).with_suffix(".png"))


@pytest.fixture
def rank(monkeypatch, capsys):
    def rank(*options, command=READ, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name if name in ("RANK", "WORLD_SIZE") else f"SLURM_ARRAY_{name}", str(value))
            run([*command, *options, "--json"])
        return json.loads(capsys.readouterr().out)

    return rank


def written():
    return sorted(path.name for path in Path("out").iterdir())


def test_ranks_read_each_file_once_and_a_repeat_finishes_a_lost_ones(rank):
    assert [rank(RANK=number, WORLD_SIZE=3)["files"] for number in (0, 2)] == [3, 2]
    assert len(written()) == 5
    repeats = [rank("--skip-existing", RANK=number, WORLD_SIZE=2) for number in (1, 0)]
    assert [sum(result[key] for result in repeats) for key in ("files", "skipped")] == [2, 5] and written() == NAMES


def test_an_array_may_have_any_even_numbers_and_a_torchrun_in_each_task(rank):
    array = {"JOB_ID": 77, "TASK_COUNT": 3, "TASK_MIN": 10, "TASK_MAX": 20, "TASK_STEP": 5}
    counts = [rank(TASK_ID=task, RANK=r, WORLD_SIZE=2, **array)["files"] for task in (10, 15, 20) for r in (0, 1)]
    assert sorted(counts) == [1, 1, 1, 1, 1, 2] and written() == NAMES
    assert "not evenly spaced" in rank(TASK_ID=10, **array | {"TASK_MAX": 21})["findings"][0]["message"]


def test_a_task_that_has_files_of_its_own_reads_them_all(rank):
    assert rank("--no-share", TASK_ID=1, TASK_COUNT=4)["files"] == 7
    assert (
        rank(
            command=[name.replace("in", "in/0.png") if name == "in" else name for name in READ], TASK_ID=1, TASK_COUNT=4
        )["files"]
        == 1
    )


def test_under_torchrun_a_bad_file_does_not_end_the_other_rank():
    # The first rank fails at once, and the second has seconds of work.
    for number in range(0, 7, 2):
        Path(f"in/{number}.png").write_text("damaged")
    pages = [Image.new("L", (900, 900), 255)] * 40
    pages[0].save("in/1.png", "TIFF", save_all=True, append_images=pages, compression="tiff_lzw")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    done = subprocess.run(
        [sys.executable, *torchrun, "-m", "netwright", *READ], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 1 and "rank 1 of 2 takes 3 of 7 files" in done.stderr
    assert written() == ["1.txt", "3.txt", "5.txt"]
