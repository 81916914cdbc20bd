import pytest

from netwright.files.processes import process_map


def test_results_come_in_order_and_few_items_are_taken_ahead():
    taken = []
    items = (taken.append(number) or -number for number in range(60))
    for count, result in enumerate(process_map(abs, items, 2, crashed=None)):
        assert result == count and len(taken) <= count + 10


def test_only_the_item_that_ends_its_process_is_lost():
    work = ["1 + 1", "__import__('os')._exit(3)", "2 + 2"]
    assert list(process_map(eval, work, 2, crashed=lambda _: "lost", share=lambda _: 0.4)) == [2, "lost", 4]
    with pytest.raises(ZeroDivisionError):
        list(process_map(eval, ["1 / 0"], 2, crashed=None))
