"""Writing numba kernels, and running them in threads, for solvers and for packages that build on the engine."""

from graphmodels.compiled import lanes
from graphmodels.compiled.casts import float32, int64, uint32, uint64
from graphmodels.compiled.jit import allocating_kernel, allocator, inline, kernel, subroutine
from graphmodels.compiled.threads import (
    copy_in_threads,
    in_spans,
    in_threads,
    single_threaded_blas,
    spans,
    thread_count,
)

__all__ = [
    "allocating_kernel",
    "allocator",
    "copy_in_threads",
    "float32",
    "in_spans",
    "in_threads",
    "inline",
    "int64",
    "kernel",
    "lanes",
    "single_threaded_blas",
    "spans",
    "subroutine",
    "thread_count",
    "uint32",
    "uint64",
]
