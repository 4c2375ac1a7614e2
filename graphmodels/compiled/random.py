"""Random numbers as a function of a counter, so that they do not depend on which thread asks."""

import numpy as np

from graphmodels.compiled.jit import inline


@inline
def uniform(seed: int, counter: int) -> float:
    """A number in [0, 1), by the SplitMix64 mixing function."""
    z = np.uint64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53  # type: ignore[return-value]
