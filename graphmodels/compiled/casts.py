"""Scalar casts for kernels, in which they cost nothing. Type checkers see plain numbers.

An unsigned index spares numba's test for negative ones. ``int64`` around a constant or a narrow value keeps
numba from compiling another copy of the helper that receives it. ``float32`` keeps arithmetic in that type.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

int64 = cast(Callable[[Any], int], np.int64)
uint32 = cast(Callable[[Any], int], np.uint32)
uint64 = cast(Callable[[Any], int], np.uint64)
float32 = cast(Callable[[Any], float], np.float32)
