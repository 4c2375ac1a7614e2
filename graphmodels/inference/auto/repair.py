"""Finding an allowed labelling by annealing the number of broken constraints.

Backtracking is quicker on small tight problems, and only it can prove that there is none. This scales to large ones.
"""

import numpy as np

from graphmodels.arrays import Floats
from graphmodels.inference.common.constraints import table_sizes
from graphmodels.inference.common.hidden import dependants_of
from graphmodels.inference.local.incremental import sweeper
from graphmodels.inference.local.single_site import sweep_size
from graphmodels.inference.run import Run
from graphmodels.model.packed import Packed

_WORK, _MOST_SWEEPS = 500_000_000, 20_000
_HOTTEST, _COLDEST = 0.3, 0.1  # in broken constraints


def repair(run: Run) -> None:
    """Offer a labelling that breaks nothing, if one turns up."""
    counting, labels = run.with_packed(_counting_breaks(run)), run.start
    sweep, batch = sweeper(counting, labels, _COLDEST)
    temperatures = np.geomspace(_HOTTEST, _COLDEST, min(_WORK // sweep_size(run), _MOST_SWEEPS))
    batch *= 4
    for iteration in run.iterations(len(temperatures) // batch):
        sweep(temperatures[iteration * batch : (iteration + 1) * batch])
        if run.offer(labels) < np.inf:
            return


def _counting_breaks(run: Run) -> Packed:
    """A broken constraint costs 1, and nothing else costs anything. Evidence and hidden variables' rules stay hard."""
    packed = run.graph.packed
    values, unary = _forbidding(packed.values, 1), _forbidding(run.packed.unary, np.inf)
    if (dependants := dependants_of(run.graph)) is not None:
        factors = dependants.defined_by[dependants.defined_by >= 0]
        for first, size in set(zip(packed.offset[factors].tolist(), table_sizes(packed)[factors].tolist())):
            values[first : first + size] = packed.values[first : first + size]
        first_hidden = packed.first_state[run.asked.n_variables]
        unary[first_hidden:] = _forbidding(packed.unary[first_hidden:], 1)
    return packed._replace(values=values, unary=unary, weight=np.ones_like(packed.weight))


def _forbidding(costs: Floats, price: float) -> Floats:
    return np.where(costs == np.inf, price, 0.0)
