import errno
import os
from pathlib import Path

import pytest

from netwright.diagnostics.findings import NetwrightError
from netwright.files.atomic import remove_partials, replacing, require_writable, write_bytes


def test_a_write_makes_folders_and_leaves_only_the_file(tmp_path):
    path = tmp_path / "new" / ("x" * 255)
    require_writable(path)
    write_bytes(path, b"old")
    write_bytes(path, b"new")
    assert path.read_bytes() == b"new" and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("problem", "raised", "words"),
    [(OSError(errno.ENOSPC, "No space"), NetwrightError, "Free some space"), (SystemExit(130), SystemExit, "130")],
)
def test_a_failed_write_keeps_the_old_file(tmp_path, problem, raised, words):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    with pytest.raises(raised, match=words), replacing(path) as partial:
        partial.write_bytes(b"half")
        raise problem
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("attempt", [require_writable, lambda path: write_bytes(path, b"")], ids=["check", "write"])
@pytest.mark.parametrize(("name", "words"), [(".", "folder"), ("pipe", "pipe"), ("pipe/below", "cannot be written")])
def test_only_files_are_replaced(tmp_path, monkeypatch, attempt, name, words):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    with pytest.raises(NetwrightError, match=words):
        attempt(Path(name))
    assert Path("pipe").is_fifo()


def test_a_full_disk_is_found_beforehand(tmp_path):
    with pytest.raises(NetwrightError, match="too full"):
        require_writable(tmp_path / "model", 1 << 70)


def test_what_a_killed_writer_left_is_removed(tmp_path):
    (tmp_path / "kept.partial").touch()
    writer = replacing(tmp_path / "best" / "model")
    writer.__enter__().touch()
    remove_partials(tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["best", "kept.partial"]
