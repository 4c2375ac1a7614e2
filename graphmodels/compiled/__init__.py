"""What every numba kernel stands on: the decorator, SIMD lanes and threads."""
