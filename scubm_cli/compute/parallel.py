"""A thread pool whose results do not depend on the thread count."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial

from threadpoolctl import ThreadpoolController

_EXTRA_QUEUED_TASKS = 8  # So that one long item does not leave the other threads idle.
_TIME_SLICE_SECONDS = 0.004
_get_blas_controller = cache(ThreadpoolController)
_time_slice_lock = threading.Lock()
_time_slice_deadline = 0.0


def count_available_cores() -> int:
    """Return the number of cores that this process may use, capped by OpenMP and scheduler variables."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS"))
    return max(1, min([cores, *(int(value) for value in limits if value.isdecimal())]))


@contextmanager
def acquire_time_slice() -> Iterator[None]:
    """Serialize bursts of short calls that release the GIL, since concurrent bursts spend their time contending for it.

    The lock protects no data. A holder that exceeds `_TIME_SLICE_SECONDS` is decoding or blocked on input, so other
    threads then proceed without the lock.
    """
    global _time_slice_deadline
    if is_acquired := _time_slice_lock.acquire(timeout=max(0, _time_slice_deadline - time.monotonic())):
        _time_slice_deadline = time.monotonic() + _TIME_SLICE_SECONDS
    try:
        yield
    finally:
        if is_acquired:
            _time_slice_lock.release()


class _Task[Result]:
    def __init__(self, pool: ThreadPoolExecutor, function: Callable[[], Result]) -> None:
        self._function = function
        self.future = pool.submit(function)

    def run_if_pending(self) -> None:
        """Run the task on this thread, unless the pool has started it. An exception is stored in `future`."""
        if self.future.cancel():
            self.future = Future()
            try:
                self.future.set_result(self._function())
            except Exception as error:
                self.future.set_exception(error)


def _pop_oldest_result[Result](tasks: deque[_Task[Result]]) -> Result:
    # The caller works instead of waiting. As an extra thread, it would contend with the pool for cores and the GIL.
    for task in tasks:
        if tasks[0].future.done():
            break
        task.run_if_pending()
    return tasks.popleft().future.result()


def split_batches(sizes: Iterable[float], max_count: int, target_size: float) -> Iterator[slice]:
    """Yield consecutive slices of `sizes`. Each ends at `max_count` items, or once its sum reaches `target_size`."""
    start = stop = 0
    batch_size = 0.0
    for stop, size in enumerate(sizes, 1):
        batch_size += size
        if stop == start + max_count or batch_size >= target_size:
            yield slice(start, stop)
            start = stop
            batch_size = 0.0
    if stop > start:
        yield slice(start, stop)


def map_ordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Yield `function(item)` in the order of `items`, on `threads` threads, with bounded read-ahead.

    BLAS is limited to one thread meanwhile, because its thread count changes its rounding.
    """
    with _get_blas_controller().limit(limits=1):
        if threads == 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(threads - 1)
        tasks = deque[_Task[Result]]()
        try:
            for item in items:
                tasks.append(_Task(pool, partial(function, item)))
                if len(tasks) > 2 * threads + _EXTRA_QUEUED_TASKS:
                    yield _pop_oldest_result(tasks)
            while tasks:
                yield _pop_oldest_result(tasks)
        finally:
            pool.shutdown(cancel_futures=True)
