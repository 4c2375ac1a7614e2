"""One function over many items: here, in joblib workers, or on a Dask cluster. The results are the same."""

import collections
import contextlib
import contextvars
import functools
import itertools
import logging
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from graphmodels.compiled import in_threads, single_threaded_blas, thread_count
from graphmodels.extras import imported

_TASKS_IN_FLIGHT = 256
_POLL_SECONDS = 0.5

log = logging.getLogger("pyramids")


class _Cluster(NamedTuple):
    client: Any
    wait: float


_cluster: contextvars.ContextVar[_Cluster | None] = contextvars.ContextVar("cluster", default=None)


@contextlib.contextmanager
def cluster(scheduler: Any, *, wait: float = 30) -> Iterator[None]:
    """Within this block, ``fit``, ``predict``, ``score`` and `annotate_files` run on a Dask cluster.

    Args:
        scheduler: A scheduler's address, or a ``distributed.Client``. Its workers need this package, and
            must see any files under the same paths.
        wait: The seconds to wait whenever the cluster has no workers, before raising ``TimeoutError``.

    Examples:
        >>> import pyramids as pyr
        >>> from distributed import Client
        >>> images, masks = pyr.composed_scenes(3, (48, 64))
        >>> model = pyr.SpatialHMMAnnotator(block_size=8).fit(images, masks)
        >>> with Client(processes=False, dashboard_address=None) as client, pyr.cluster(client):
        ...     len(model.predict(images))
        3
    """
    Client = imported("distributed", "dask", "Clusters need").Client
    with contextlib.ExitStack() as stack:
        client = scheduler if isinstance(scheduler, Client) else stack.enter_context(Client(scheduler, timeout=10))
        stack.callback(_cluster.reset, _cluster.set(_Cluster(client, wait)))
        yield


def map_items(
    function: Callable[[Any, Any], Any],
    shared: Any,
    items: Sequence[Any],
    *,
    n_jobs: int | None = None,
    title: str | None = None,
    threads: bool = False,
) -> Iterator[Any]:
    """``function(shared, item)`` for each item, in order, with only a few results held at a time.

    A ``title`` shows a progress bar. ``threads`` lets a serial run work on several small items at once.
    """
    in_worker = functools.partial(_call_in, _current_directory(), function)
    if (active := _cluster.get()) is not None:
        results = _on_cluster(active, in_worker, shared, items)
    elif n_jobs not in (None, 1) and len(items) > 1:
        from joblib import Parallel, delayed

        # joblib caps each worker's numba and BLAS threads. Its read-only memory maps would recompile kernels.
        results = Parallel(n_jobs, return_as="generator", max_nbytes=None)(delayed(in_worker)(shared, i) for i in items)
    elif threads:
        results = _in_batches(function, shared, items)
    else:
        results = (function(shared, item) for item in items)
    if title is None:
        return results
    from tqdm.auto import tqdm

    return iter(tqdm(results, title, len(items), leave=False, disable=None))


def _in_batches(function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> Iterator[Any]:
    size = 16 * thread_count()
    for first in range(0, len(items), size):
        with single_threaded_blas():
            results = in_threads(lambda item: function(shared, item), items[first : first + size])
        yield from results


def _on_cluster(
    active: _Cluster, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]
) -> Iterator[Any]:
    # As a task's result, `shared` reaches each worker once, and is made again if all that held it die.
    held = active.client.submit(pickle.loads, pickle.dumps(shared))
    futures = (active.client.submit(function, held, item, pure=False) for item in items)
    waiting = collections.deque(itertools.islice(futures, _TASKS_IN_FLIGHT))
    try:
        while waiting:
            _wait_for(waiting[0], active)
            yield waiting.popleft().result()
            waiting.extend(itertools.islice(futures, 1))
    finally:
        for future in (*waiting, held):  # or a worker that joins later would run what was given up
            future.release()


def _wait_for(future: Any, active: _Cluster) -> None:
    """Wait as long as it takes while there are workers. Tasks are submitted first, so an adaptive cluster grows."""
    from distributed import wait

    deadline = None
    while not future.done():
        with contextlib.suppress(TimeoutError):
            wait(future, timeout=_POLL_SECONDS)
        if future.done() or active.client.nthreads():
            deadline = None
        elif deadline is None:
            log.warning("The Dask cluster has no workers. Waiting up to %g s for one.", active.wait)
            deadline = time.monotonic() + active.wait
        elif time.monotonic() > deadline:
            raise TimeoutError(
                f"The Dask cluster has had no workers for {active.wait:g} s. Start some, or wait longer with --wait."
            )


def _current_directory() -> Path | None:
    try:
        return Path.cwd()
    except FileNotFoundError:  # it was deleted
        return None


class _WorkingDirectory:
    """A worker's threads share one directory, so tasks from callers in different ones take turns."""

    def __init__(self) -> None:
        self.turn = threading.Condition()
        self.n_tasks = 0
        self.borrowed: Path | None = None
        self.own: Path | None = None

    @contextlib.contextmanager
    def set_to(self, directory: Path | None) -> Iterator[None]:
        with self.turn:
            self.turn.wait_for(lambda: not self.n_tasks or self.borrowed == directory)
            if not self.n_tasks:
                self.own, self.borrowed = _current_directory(), directory
                _change_directory(directory)
            self.n_tasks += 1
        try:
            yield
        finally:
            with self.turn:
                self.n_tasks -= 1
                if not self.n_tasks:
                    _change_directory(self.own)
                    self.turn.notify_all()


def _change_directory(directory: Path | None) -> None:
    if directory is not None:
        with contextlib.suppress(OSError):  # a remote worker may lack it, and needs none for arrays or absolute paths
            os.chdir(directory)


_working_directory = _WorkingDirectory()


def _call_in(directory: Path | None, function: Callable[[Any, Any], Any], shared: Any, item: Any) -> Any:
    """Workers outlive the caller's changes of directory, so each task brings its own."""
    with _working_directory.set_to(directory):
        return function(shared, item)
