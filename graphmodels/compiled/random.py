"""Random numbers as a function of a counter, so that they do not depend on which thread asks."""

from graphmodels.compiled.casts import int64, uint64
from graphmodels.compiled.jit import inline


@inline
def uniform(seed: int, counter: int) -> float:
    """A number in [0, 1), by the SplitMix64 mixing function."""
    z = uint64(seed) + uint64(counter + 1) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64((z ^ (z >> uint64(31))) >> uint64(11)) * 2.0**-53
