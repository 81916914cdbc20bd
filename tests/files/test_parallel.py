import itertools
import threading

import pytest

from netwright.files import parallel
from netwright.files.parallel import parallel_map


def test_results_keep_their_order():
    second_done = threading.Event()

    def work(item):
        if item == 0:
            assert second_done.wait(30)
        if item == 2:  # the other thread has finished item 1
            second_done.set()
        return item

    assert list(parallel_map(work, range(20), 2)) == list(range(20))


def test_only_a_few_items_are_taken_ahead():
    items = itertools.count()
    results = parallel_map(str, items, 2)
    assert next(results) == "0"
    results.close()
    assert next(items) <= 5


def test_an_error_comes_in_its_turn():
    results = parallel_map(lambda item: 1 // item, [1, 0, 1], None)
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "250000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_containers_quota_limits_the_cores(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(parallel, "_CGROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(8), raising=False)
    assert parallel.available_cores() == cores
