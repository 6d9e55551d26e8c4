import threading
import time

import pytest

from scubm_cli.compute.parallel import acquire_time_slice, map_ordered, split_batches


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_item_is_processed_once_in_order_within_the_thread_limit(threads):
    processed = []
    thread_ids = set()

    def process_item(item):
        time.sleep(item % 3 / 1000)
        processed.append(item)
        thread_ids.add(threading.get_ident())
        return -item

    assert list(map_ordered(process_item, range(100), threads)) == [-item for item in range(100)]
    assert sorted(processed) == list(range(100))
    assert len(thread_ids) <= threads


def test_a_failure_on_the_callers_thread_waits_for_earlier_results():
    started, failed = threading.Event(), threading.Event()

    def iter_items():
        yield 0
        assert started.wait(30)  # The pool's one thread is now busy, so the caller takes the next item.
        yield 1

    def process_item(item):
        if item == 1:
            failed.set()
            raise KeyError(item)
        started.set()
        return failed.wait(30)

    results = map_ordered(process_item, iter_items(), 2)
    assert next(results) is True
    with pytest.raises(KeyError):
        next(results)


@pytest.mark.parametrize(
    ("sizes", "lengths"), [([], []), ([1] * 7, [3, 3, 1]), ([1] * 6, [3, 3]), ([10, 4, 6, 0, 20, 1], [1, 2, 2, 1])]
)
def test_a_batch_ends_at_max_count_or_target_size(sizes, lengths):
    batches = [range(len(sizes))[batch] for batch in split_batches(iter(sizes), max_count=3, target_size=10)]
    assert list(map(len, batches)) == lengths
    assert [index for batch in batches for index in batch] == list(range(len(sizes)))


@pytest.mark.parametrize(("seconds", "should_proceed"), [(60, False), (0.001, True)])
def test_a_time_slice_blocks_other_threads_until_its_deadline(monkeypatch, seconds, should_proceed):
    monkeypatch.setattr("scubm_cli.compute.parallel._TIME_SLICE_SECONDS", seconds)
    monkeypatch.setattr("scubm_cli.compute.parallel._time_slice_deadline", 0.0)
    entered = threading.Event()
    thread = threading.Thread(target=acquire_time_slice()(entered.set))
    with acquire_time_slice():
        thread.start()
        assert entered.wait(30 if should_proceed else 0.1) == should_proceed
    thread.join()
    assert entered.is_set()
