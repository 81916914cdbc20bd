"""The cache of prepared lines."""

import tracemalloc
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from toy import TINY_SPEC, write_lines

from netwright.diagnostics.findings import NetwrightError, Place
from netwright.imaging.decoding import read_image
from netwright.ocr.data import cache, validate
from netwright.ocr.data.lines import Line
from netwright.ocr.geometry import Geometry, Scaling
from netwright.ocr.initial_network import Start
from netwright.ocr.training.splitting import split_by_hash

GREY = Scaling(24, colour=False)


@pytest.fixture
def lines(tmp_path):
    return write_lines(tmp_path / "lines", 4)


def texts(lines, scaling=GREY):
    with cache.cached([lines], scaling, lines.parent / "cache", threads=2) as prepared:
        return [row.text for row in prepared.rows()]


def cache_file(lines):
    (path,) = (lines.parent / "cache").glob("*.sqlite")
    return path


@pytest.mark.parametrize("scaling", [GREY, Scaling(12, colour=True), Scaling(0, colour=False)])
def test_lines_come_back_scaled_and_in_order(tmp_path, lines, scaling):
    (lines / "0002.gt.txt").unlink()
    with cache.cached([lines], scaling, tmp_path / "a ?#% b", threads=2) as prepared:
        rows = list(prepared.rows())
        assert [Path(row.place().path).stem for row in rows] == ["0000", "0001", "0003"]
        for row in rows:
            np.testing.assert_array_equal(prepared.pixels(row), scaling.apply(read_image(Path(row.place().path))))
        assert [Path(line.place.path).name for _, line in prepared.bad_lines()] == ["0002.png"]


def test_an_unchanged_folder_is_not_prepared_again(lines, monkeypatch):
    first = texts(lines)
    monkeypatch.delattr(cache, "_fill")
    assert texts(lines) == first


def test_any_change_replaces_the_cache(lines):
    before = texts(lines)
    (lines / "0001.gt.txt").write_text("new")
    assert texts(lines) == [before[0], "new", *before[2:]]
    (lines / "0000.png").unlink()
    assert texts(lines) == ["new", *before[2:]]
    old = cache_file(lines)
    texts(lines, Scaling(30, colour=False))
    assert cache_file(lines) != old


def test_a_damaged_cache_is_named(lines):
    texts(lines)
    cache_file(lines).write_bytes(b"damaged" * 1000)
    with pytest.raises(NetwrightError, match=r"\.sqlite: the cache of lines is damaged"):
        texts(lines)


class MadeUpLines:
    files = ()

    def __init__(self, first):
        self.first = first

    def read(self):
        for number in range(self.first, self.first + 50):
            yield Line(Place(f"{number}.png"), f"line number {number}", np.full((16, 80), number % 256, np.uint8))


def test_preparing_vetting_and_splitting_hold_tens_of_bytes_a_line(tmp_path, monkeypatch):
    network = Start.of(None, TINY_SPEC, None).network_for(set("line number 0123456789"), seed=0)
    geometry = Geometry.of(network.lowered)

    def peak_bytes(count):
        monkeypatch.setattr(cache, "scan", lambda _: map(MadeUpLines, range(0, count, 50)))
        tracemalloc.start()
        try:
            with cache.cached([tmp_path], geometry.scaling, tmp_path / str(count), threads=1) as prepared:
                split = split_by_hash(validate.check_lines(prepared, geometry, network.alphabet, 1).training)
            assert len(split.training) + len(split.held_out) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak_bytes(50)  # what is imported on first use is not counted
    assert (peak_bytes(15_000) - peak_bytes(5000)) / 10_000 < 90  # the chunks in flight take the same in both


def test_a_cache_of_another_version_is_built_again(lines, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(cache, "_VERSION", 1)
        earlier.setattr(cache, "labels_of", lambda text: "wrong")
        texts(lines)
    with cache.cached([lines], GREY, lines.parent / "cache", threads=1) as prepared:
        assert all(row.labels == row.text for row in prepared.rows())


def test_the_uri_of_a_network_share_names_no_host():
    assert cache._read_only_uri(PureWindowsPath(r"\\nas\my share\a")) == "file:////nas/my%20share/a?immutable=1"
    assert cache._read_only_uri(PureWindowsPath(r"C:\a")) == "file:///C:/a?immutable=1"
