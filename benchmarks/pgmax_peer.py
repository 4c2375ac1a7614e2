"""Print PGMax's seconds for one max-product and one sum-product iteration. `grids.py` runs this."""

import jax
import numpy as np
from common import timed
from pgmax import fgraph, fgroup, infer, vgroup

SIDE, LABELS, ITERATIONS = 128, 8, 10

variables = vgroup.NDVarArray(num_states=LABELS, shape=(SIDE, SIDE))
graph = fgraph.FactorGraph(variable_groups=variables)
pairs = [[variables[r, c], variables[r, c + 1]] for r in range(SIDE) for c in range(SIDE - 1)]
pairs += [[variables[r, c], variables[r + 1, c]] for r in range(SIDE - 1) for c in range(SIDE)]
graph.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=pairs, log_potential_matrix=0.5 * np.eye(LABELS)))
bp = infer.build_inferer(graph.bp_state, backend="bp")
arrays = bp.init(evidence_updates={variables: -np.random.default_rng(0).random((SIDE, SIDE, LABELS))})
for temperature in (0.0, 1.0):
    run = jax.jit(lambda start, t=temperature: bp.run(start, num_iters=ITERATIONS, damping=0.0, temperature=t))
    print(timed(lambda run=run: run(arrays).ftov_msgs.block_until_ready(), 1)[0] / ITERATIONS)
