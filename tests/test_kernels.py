import importlib
import os
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest

from graphmodels.compiled import in_threads, kernel, lanes


@kernel
def exp_and_log(values, exponentials, logarithms):
    for at in range(0, len(values), lanes.WIDTH):
        lanes.store(exponentials, at, lanes.exp(lanes.load(values, at)))
        lanes.store(logarithms, at, lanes.log(lanes.load(exponentials, at)))


def test_lanes_exp_and_log_match_numpy():
    values = np.concatenate([np.linspace(-700, 700, 4000), np.linspace(-1, 1, 4000), [-np.inf, -800] * 4])
    exponentials, logarithms = np.empty((2, len(values)))
    exp_and_log(values, exponentials, logarithms)
    np.testing.assert_allclose(exponentials, np.exp(values), rtol=2e-14)
    np.testing.assert_allclose(logarithms[:-8], np.log(exponentials[:-8]), rtol=1e-14, atol=2e-15)
    assert np.isfinite(logarithms).all()


HELPERS = """
from typing import NamedTuple
import numpy as np
from graphmodels.compiled import inline

IMPORTED = 1
ATTRIBUTE = 10
IN_HELPER = 100
TABLE = np.array([1000])
Pair = NamedTuple("Pair", [("a", int), ("b", int)])

@inline
def helper():
    return IN_HELPER + 10000
"""
KERNELS = """
import users_package
from graphmodels.compiled import kernel
from users_package import helper
from users_package.helpers import IMPORTED, TABLE

@kernel
def total(pair):
    return IMPORTED + users_package.helpers.ATTRIBUTE + helper() + TABLE[0] + DEFINED_LATER + pair.a

DEFINED_LATER = 2 * IMPORTED
"""


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("IMPORTED = 1", "IMPORTED = 2", 3),
        ("ATTRIBUTE = 10", "ATTRIBUTE = 20", 10),
        ("IN_HELPER = 100", "IN_HELPER = 200", 100),
        ("[1000]", "[2000]", 1000),
        ("+ 10000", "+ 20000", 10000),
        ('("a", int), ("b", int)', '("b", int), ("a", int)', 7),
    ],
)
def test_a_cached_kernel_follows_what_it_imports(old, new, change, tmp_path, monkeypatch):
    package = tmp_path / "users_package"
    package.mkdir()
    (package / "__init__.py").write_text("from users_package.helpers import helper")
    (package / "kernels.py").write_text(KERNELS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def result_and_cache_hits(helpers):
        (package / "helpers.py").write_text(helpers)
        importlib.invalidate_caches()
        try:
            total = importlib.import_module("users_package.kernels").total
            return total(sys.modules["users_package.helpers"].Pair(0, 7)), len(total.stats.cache_hits)
        finally:
            for name in ("users_package", "users_package.helpers", "users_package.kernels"):
                sys.modules.pop(name, None)

    assert result_and_cache_hits(HELPERS) == (11113, 0)
    assert result_and_cache_hits(HELPERS) == (11113, 1)
    assert result_and_cache_hits(HELPERS.replace(old, new)) == (11113 + change, 0)


def test_disabling_the_jit_fails_at_once_and_says_why():
    done = subprocess.run(
        [sys.executable, "-c", "from graphmodels import FactorGraph"],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    assert "cannot run with NUMBA_DISABLE_JIT=1: its kernels use SIMD" in done.stderr


def test_helpers_share_the_caller_s_thread_count_and_stop_after_an_error(monkeypatch):
    from graphmodels.compiled import threads

    barrier, started = threading.Barrier(3, timeout=10), []
    monkeypatch.setattr(threads._helper, "thread_count", 3, raising=False)
    assert threads.in_threads(lambda _: (barrier.wait(), threads.thread_count())[1], range(3)) == [3] * 3

    def fail_in_a_helper(item):
        started.append(item)
        if threading.current_thread().name.startswith("graphmodels"):
            raise KeyError(item)
        time.sleep(0.05)

    with pytest.raises(KeyError):
        threads.in_threads(fail_in_a_helper, range(200))
    assert len(started) < 100


def test_nested_work_is_freed_while_the_pool_is_busy(monkeypatch):
    monkeypatch.setattr("graphmodels.compiled.threads.thread_count", lambda: 2)
    both_running = threading.Barrier(2)

    def outer(_):
        both_running.wait(30)
        result = weakref.ref(in_threads(np.zeros, [1, 2])[0])
        is_freed = result() is None
        both_running.wait(30)
        return is_freed

    assert in_threads(outer, [0, 1]) == [True, True]
