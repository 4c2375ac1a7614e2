"""Run kernels side by side.

Kernels release the GIL, so plain threads do. Unlike numba's own thread pools, these are safe to use from
several threads at once and after a fork, and they cost no compile time.
"""

import collections
import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
import numpy as np

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_SMALLEST_COPY = 1 << 17  # entries

_helper = threading.local()
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


def thread_count() -> int:
    """What ``numba.set_num_threads`` chose, or else ``NUMBA_NUM_THREADS``, or else the number of cores."""
    if hasattr(_helper, "thread_count"):  # numba's setting belongs to the thread that made it
        return _helper.thread_count
    try:
        numba.threading_layer()
    except ValueError:  # nothing was chosen, and asking would start numba's own threads
        return numba.config.NUMBA_NUM_THREADS
    return numba.get_num_threads()


def in_threads(function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """``[function(item) for item in items]``, shared between the caller and the pool."""
    if len(items) == 1:
        return [function(items[0])]
    n_threads = thread_count()
    n_helpers = min(n_threads, len(items)) - 1
    if n_helpers <= 0:
        return [function(item) for item in items]
    outcomes: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def drain() -> None:
        try:
            for index in waiting:
                outcomes[index] = function(items[index])
        finally:
            collections.deque(waiting, 0)  # after an error or Ctrl-C, leave the others nothing more to start

    # A call that is cancelled stays in a busy pool's queue. It must not keep the work's arrays alive from there.
    helpers = [_pool(n_threads - 1).submit(_help, weakref.ref(drain), n_threads) for _ in range(n_helpers)]
    drain()
    for helper in helpers:
        if not helper.cancel():  # one that never started has nothing left to do, so nesting cannot hang
            helper.result()
    return outcomes


def _help(work: Callable[[], Callable[[], None] | None], n_threads: int) -> None:
    _helper.thread_count = n_threads
    if drain := work():
        drain()


def spans(total: int, smallest: int, most: int = 16) -> list[tuple[int, int]]:
    """Split ``range(total)`` into a power of two of equal spans. The thread count plays no part."""
    if total < 2 * smallest:
        return [(0, total)]
    count = 1 << (max(1, min(most, total // max(smallest, 1))).bit_length() - 1)
    return [(total * part // count, total * (part + 1) // count) for part in range(count)]


def in_spans(function: Callable[[slice], Outcome], total: int, smallest: int) -> list[Outcome]:
    """`in_threads` over the `spans` of ``range(total)``, each as a slice."""
    return in_threads(function, [slice(*span) for span in spans(total, smallest)])


def copy_in_threads(target: Any, source: Any) -> Any:
    """``target[...] = source``, for a scalar or an array of the same shape. Returns the target.

    Much of the time for a large new array goes on the first touch of its pages, which threads can share.
    """
    if target.size < 2 * _SMALLEST_COPY:
        target[...] = source
        return target
    source = np.broadcast_to(source, target.shape)
    rows = _SMALLEST_COPY * len(target) // target.size
    in_spans(lambda part: np.copyto(target[part], source[part], "unsafe"), len(target), rows)
    return target


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS threads keep spinning after each product, which starves ours. The last caller out restores them."""
    with _blas_lock:
        _blas_limits.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _pool(n_helpers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_helpers, thread_name_prefix="graphmodels")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(
        before=_blas_lock.acquire, after_in_parent=_blas_lock.release, after_in_child=_blas_lock.release
    )
