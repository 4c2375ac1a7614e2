"""Which variables can be updated at the same time.

The variables are cut into a few consecutive blocks, and blocks that share no factor form a phase. The cut
depends on the graph alone, so every thread count gives the same answer.
"""

import numpy as np

from graphmodels.arrays import Bools, Ints
from graphmodels.compiled.jit import kernel
from graphmodels.compiled.threads import spans
from graphmodels.packed import Packed

Phases = list[list[tuple[int, int]]]

_SMALLEST_BLOCK = 1 << 15  # in states: below this, handing a block to a thread costs more than it saves


def independent_blocks(packed: Packed) -> Phases:
    """``(begin, end)`` ranges of variables, by phase."""
    n_variables = packed.n_variables
    blocks = spans(n_variables, max(2, _SMALLEST_BLOCK * n_variables // int(packed.first_state[-1])))
    if len(blocks) < 4:
        return [[(0, n_variables)]]
    block_of = np.arange(len(blocks), dtype=np.uint8).repeat([end - begin for begin, end in blocks])
    touching = np.zeros((len(blocks), len(blocks)), bool)
    _mark_touching(packed.first_end, packed.scope, block_of, touching)
    touching |= touching.T
    phases: list[list[int]] = []
    for block in range(len(blocks)):
        phase = next((phase for phase in phases if not touching[block, phase].any()), None)
        if phase is None:
            phases.append([block])
        else:
            phase.append(block)
    return [[blocks[block] for block in phase] for phase in phases]


@kernel
def _mark_touching(first_end: Ints, scope: Ints, block_of: Ints, touching: Bools) -> None:
    for factor in range(len(first_end) - 1):
        for end in range(first_end[factor] + 1, first_end[factor + 1]):
            for other in range(first_end[factor], end):
                touching[block_of[scope[end]], block_of[scope[other]]] = True
