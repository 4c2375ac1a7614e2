"""One function over many items: here, in joblib workers, or on a Dask cluster. The results are the same."""

import collections
import contextlib
import contextvars
import itertools
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from graphmodels.compiled.threads import in_threads, single_threaded_blas, thread_count

_client: contextvars.ContextVar[Any] = contextvars.ContextVar("client", default=None)
_TASKS_IN_FLIGHT = 256


@contextlib.contextmanager
def cluster(scheduler: Any) -> Iterator[None]:
    """Within this block, ``fit``, ``predict``, ``score`` and `annotate_files` run on a Dask cluster.

    Args:
        scheduler: A scheduler's address, or a ``distributed.Client``. Its workers need this package, and
            must see any files under the same paths.
    """
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ModuleNotFoundError("Clusters need the dask extra: pip install '.[dask]' in the checkout.") from None
    with contextlib.ExitStack() as stack:
        client = scheduler if isinstance(scheduler, Client) else stack.enter_context(Client(scheduler, timeout=10))
        stack.callback(_client.reset, _client.set(client))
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
    if _client.get() is not None:
        results = _on_cluster(_client.get(), function, shared, items)
    elif n_jobs not in (None, 1) and len(items) > 1:
        from joblib import Parallel, delayed

        # joblib caps each worker's numba and BLAS threads. Its read-only memory maps would recompile kernels.
        results = Parallel(n_jobs, return_as="generator", max_nbytes=None)(delayed(function)(shared, i) for i in items)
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


def _on_cluster(client: Any, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> Iterator[Any]:
    # As a task's result, `shared` reaches each worker once, and is made again if all that held it die.
    held = client.submit(pickle.loads, pickle.dumps(shared))
    futures = (client.submit(function, held, item, pure=False) for item in items)
    waiting = collections.deque(itertools.islice(futures, _TASKS_IN_FLIGHT))
    while waiting:
        yield waiting.popleft().result()
        waiting.extend(itertools.islice(futures, 1))
