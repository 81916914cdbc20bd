import os
import pickle
import stat

import pytest

from netwright.diagnostics.findings import NetwrightError
from netwright.files import outputs
from netwright.files.outputs import ALWAYS_REPLACE, Outputs, is_backup


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_repeated_command_piles_up_no_copies(tmp_path):
    for data in (b"one", b"two", b"three"):
        writer = Outputs("job")
        writer.write(tmp_path / "a", data)
        assert writer.take_findings() == []
    assert contents(tmp_path) == {"a": b"three"}


def test_what_was_changed_since_is_kept_aside_and_named(tmp_path):
    path, writer = tmp_path / "a.txt", Outputs("job")
    for correction in (b"first", b"second"):
        writer.write(path, b"raw")
        path.write_bytes(correction)
    writer.write(path, b"raw")
    assert contents(tmp_path) == {"a.txt": b"raw", "a.txt.~1~": b"first", "a.txt.~2~": b"second"}
    (finding,) = writer.take_findings()
    assert [place.path for place in finding.places] == [f"{path}.~1~", f"{path}.~2~"]
    assert all(is_backup(place.path) for place in finding.places) and not is_backup(path.name)
    assert writer.take_findings() == []


def test_another_commands_file_and_a_copy_of_its_own_are_kept(tmp_path):
    Outputs("other").write(tmp_path / "a", b"theirs")
    Outputs("job").write(tmp_path / "a", b"mine")
    (tmp_path / "b").write_bytes(b"mine")
    Outputs("job").write(tmp_path / "b", b"new")
    assert contents(tmp_path) == {"a": b"mine", "a.~1~": b"theirs", "b": b"new", "b.~1~": b"mine"}


@pytest.mark.parametrize(
    ("writer", "old"),
    [(Outputs("job"), b"new"), (Outputs("job"), b""), (Outputs("job", True), b"old"), (ALWAYS_REPLACE, b"old")],
)
def test_no_copy_is_kept_of_equal_or_empty_files_or_on_request(tmp_path, writer, old):
    (tmp_path / "a").write_bytes(old)
    writer.write(tmp_path / "a", b"new")
    assert contents(tmp_path) == {"a": b"new"}


def test_a_failed_write_leaves_the_old_file_in_place(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(SystemExit), Outputs("job").replacing(tmp_path / "a") as partial:
        partial.write_bytes(b"half")
        raise SystemExit
    assert contents(tmp_path) == {"a": b"old"}


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_refused_under_any_name(tmp_path, link):
    (tmp_path / "input").write_bytes(b"old")
    link(tmp_path / "input", tmp_path / "output")
    with pytest.raises(NetwrightError, match="is an input of this command"):
        Outputs("job", overwrite=True).claim([tmp_path / "new", tmp_path / "output"], [None, "\0", tmp_path / "input"])


def test_links_and_modes_stay(tmp_path):
    (real := tmp_path / "real").write_bytes(b"old")
    real.chmod(0o640)
    (link := tmp_path / "link").symlink_to("real")
    Outputs("job").write(link, b"new")
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert contents(tmp_path) == {"link": b"new", "real": b"new", "real.~1~": b"old"}


def test_a_protected_file_is_refused_even_with_overwrite(tmp_path):
    (path := tmp_path / "a").write_bytes(b"old")
    path.chmod(0o444)
    writer = Outputs("job", overwrite=True)
    for attempt in (lambda: writer.claim([path], []), lambda: writer.write(path, b"new")):
        with pytest.raises(NetwrightError, match="write-protected"):
            attempt()
    assert contents(tmp_path) == {"a": b"old"}


def test_without_a_cache_folder_files_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    for data in (b"one", b"two"):
        pickle.loads(pickle.dumps(Outputs("job"))).write(tmp_path / "a", data)
    assert contents(tmp_path) == {"a": b"two", "a.~1~": b"one"}


def test_a_damaged_record_is_begun_anew_and_a_full_one_forgets_the_oldest(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(outputs, "MAX_RECORDED_FILES", 2)
    outputs.cache_folder().mkdir(parents=True)
    (outputs.cache_folder() / "written.sqlite").write_bytes(b"junk" * 100)
    for name in "abcd":
        Outputs("job").write(tmp_path / name, b"old")
    for name in "db":
        Outputs("job").write(tmp_path / name, b"new")
    assert [name for name in contents(tmp_path) if is_backup(name)] == ["b.~1~"]
