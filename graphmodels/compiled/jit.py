"""The decorators for compiled code.

Kernels never allocate: callers hand them their outputs and scratch space. That lets them run without
numba's reference counting, which shortens both the hot loops and the compilation.
"""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_PACKAGES = ("graphmodels.", "pyramids.")


def kernel(function: Function) -> Function:
    """Compile on first call from Python, and keep the result on disk."""
    # numba names its cache files after the function and checks only that function's own source file.
    function.__qualname__ += "_" + _digest(function.__module__)
    compiled = numba.njit(function, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # no writable folder anywhere: compile in each process
        compiled.enable_caching()
    return compiled


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it. Python cannot call it."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def subroutine(function: Function) -> Function:
    """As `inline`, for a helper that is too long, or too rarely run, to copy into a hot loop."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


@functools.cache
def _digest(module_name: str) -> str:
    """A hash of a module's source and of every module whose code its kernels can embed."""
    module = sys.modules[module_name]
    sources = {_origin(value) for value in vars(module).values()} - {module_name}
    embedded = [_digest(name) for name in sorted(sources) if name.startswith(_PACKAGES)]
    settings = repr((embedded, numba.config.BOUNDSCHECK)).encode()
    return hashlib.sha256(Path(str(module.__file__)).read_bytes() + settings).hexdigest()[:10]


def _origin(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    is_record = isinstance(value, type) and issubclass(value, tuple)
    return value.__module__ if is_record or is_jitted(value) else ""
