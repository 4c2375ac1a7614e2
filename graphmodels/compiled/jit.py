"""The decorators for compiled code.

A `kernel` does not allocate: callers hand it its outputs and scratch space. That lets it run without
numba's reference counting, which shortens both the hot loops and the compilation.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

from graphmodels.compiled.cache import KernelCache

if numba.config.DISABLE_JIT:
    raise RuntimeError(
        "graphmodels cannot run with NUMBA_DISABLE_JIT=1: its kernels use SIMD instructions that have no Python form. "
        "Unset it. To find a bad index in a kernel, set NUMBA_BOUNDSCHECK=1."
    )

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first call from Python, and keep the result on disk."""
    compiled = numba.njit(function, **_OPTIONS)
    compiled._cache = KernelCache(function)
    return compiled


def allocating_kernel(function: Function) -> Function:
    """As `kernel`, but it may make arrays. Only for work so small that a return to Python would outweigh it."""
    compiled = numba.njit(function, **(_OPTIONS | {"_nrt": True}))
    compiled._cache = KernelCache(function)
    return compiled


def allocator(function: Function) -> Function:
    """A function that makes arrays for kernels. It stays plain Python, and an `allocating_kernel` can call it too."""
    return register_jitable(_nrt=True, error_model="numpy")(function)


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it. Python cannot call it."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def subroutine(function: Function) -> Function:
    """As `inline`, for a helper that is too long, or too rarely run, to copy into a hot loop."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)
