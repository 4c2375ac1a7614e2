"""The default marginals: exact if affordable, or else a mixture of BP's fixed points.

From uniform messages BP keeps every symmetry of a model. Under strong couplings it then rests at a fixed point
that lies between the model's phases, and whose log Z is far too low. So BP runs again from a labelling of low
energy, and from relabellings of it that are about as good. Each connected component then mixes the distinct
fixed points in proportion to their estimates of its Z.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import kernel
from graphmodels.errors import TooLargeError
from graphmodels.inference.common.constraints import has_hard_factors
from graphmodels.inference.cuts.moves import Expansion
from graphmodels.inference.exact.elimination_order import breadth_first
from graphmodels.inference.exact.solver import exact_within
from graphmodels.inference.local.icm import polish
from graphmodels.inference.local.single_site import sweep_size
from graphmodels.inference.messages.lbp import LBP
from graphmodels.inference.messages.mean_field import MeanField
from graphmodels.inference.messages.symmetries import averaged_over_symmetries
from graphmodels.inference.messages.trws import TRWS
from graphmodels.inference.protocol import Beliefs
from graphmodels.inference.run import Run, check_possible
from graphmodels.model.packed import Packed, entry, weigh

_BP, _DAMPED_BP = LBP(tol=1e-4), LBP(max_iter=500, tol=1e-4, damping=0.5)
_BRIEF_MEAN_FIELD = MeanField(max_iter=8, tol=1e-2)
_LEFT_BY_BRIEF = 0.005  # what more sweeps might add to log Z, for each variable
_LARGEST_FOR_DAMPING = 300_000  # states and ends
_MOST_RELABELLINGS = 15
_ABOUT_AS_GOOD = 15.0  # in energy
_SAME_POINT = 0.05  # the largest difference of a probability


class _FixedPoint(NamedTuple):
    beliefs: Beliefs
    log_z: Floats  # by component; -inf where the point does not count


def best_marginals(run: Run, seconds_for_exact: float) -> Beliefs:
    """Exact marginals if they should take no longer than that, or else BP's."""
    with contextlib.suppress(TooLargeError, TimeoutError):
        return exact_within(seconds_for_exact).marginalise(run.stage("exact"))

    first, parts = _BP.sum_product(run.stage("lbp"))
    check_possible(run, first.probabilities)
    if first.log_z_kind == "exact":
        return first
    if not (first.converged or run.out_of_time or sweep_size(run) > _LARGEST_FOR_DAMPING):
        first, parts = _DAMPED_BP.sum_product(run.stage("damped lbp"))
    _find_low_energy(run, first.probabilities.argmax(axis=1))
    bound = _lower_bound(run, _BRIEF_MEAN_FIELD)

    mixture = _Mixture(run, first, parts)
    if run.energy < math.inf:
        mixture.explore(trust_unconverged=first.log_z < bound)
    mixed = mixture.beliefs()
    if mixed.log_z < bound + _LEFT_BY_BRIEF * run.graph.n_variables:
        bound = max(bound, _lower_bound(run, MeanField()))
    converged = mixed.converged and not run.stopped
    if mixed.log_z >= bound:
        return mixed._replace(converged=converged)
    return mixed._replace(log_z=bound, log_z_kind="lower bound", converged=converged and mixed.log_z > bound - 1)


def _find_low_energy(run: Run, guess: Ints) -> None:
    polish(run, guess.astype(np.int32))
    if not run.out_of_time:
        TRWS(max_iter=10, tol=0.01).minimise(run.stage("trws"))
    if run.packed.is_pairwise and not (run.proved or run.out_of_time):
        Expansion(max_iter=2).minimise(run.stage("expansion"))
    polish(run, run.start)


def _lower_bound(run: Run, mean_field: MeanField) -> float:
    """The highest bound on log Z from the best labelling, and from mean field started there and uniformly."""
    starts = [run.start] if has_hard_factors(run.packed) else [run.start, None]
    bound = -run.energy
    for start in starts:
        if run.energy < math.inf and not run.out_of_time:
            bound = max(bound, mean_field.marginalise(run.stage("mean_field").starting_from(start)).log_z)
    return bound


class _Mixture:
    """The fixed points found so far. The first is the one from uniform messages."""

    def __init__(self, run: Run, first: Beliefs, parts: Floats) -> None:
        self.run, n = run, run.graph.n_variables
        found, numbers = breadth_first(run.packed, np.ones(n, bool), 0)
        self.component = np.empty(n, np.int64)
        self.component[found] = np.unique(numbers, return_inverse=True)[1]
        self.points = [_FixedPoint(first, self._by_component(parts))]

    def explore(self, trust_unconverged: bool) -> None:
        """Run BP from the best labelling. Where that leads somewhere new, try its relabellings too."""
        best = self.run.start
        is_new = self._add_point_near(best, trust_unconverged)
        is_polarised = self._any(self.points[0].beliefs.probabilities.max(axis=1) > 0.5 + _SAME_POINT)
        for labels in self._relabellings(best, (is_new | is_polarised) & self._has_cycle()):
            self._add_point_near(labels, trust_unconverged)

    def _relabellings(self, best: Ints, wanted: Bools) -> Iterator[Ints]:
        """The labels shifted round by 1, 2, ... states, in the wanted components where that costs little."""
        run = self.run
        limit = self._energies(best) + _ABOUT_AS_GOOD
        found = 0
        for shift in range(1, run.graph.variables.most_states):
            if found == _MOST_RELABELLINGS or run.out_of_time:
                return
            shifted = ((best + shift) % run.packed.cardinalities).astype(np.int32)
            promising = wanted & (self._energies(shifted) < limit)
            if promising.any():
                found += 1
                yield np.where(promising[self.component], shifted, best)

    def _add_point_near(self, labels: Ints, trust_unconverged: bool) -> Bools:
        """Run BP from a labelling. Returns the components in which it found a new fixed point."""
        is_new = np.zeros(len(self.points[0].log_z), bool)
        if self.run.out_of_time:
            return is_new
        beliefs, parts = _BP.sum_product(self.run.stage("lbp"), labels)
        if not (beliefs.converged or trust_unconverged):
            return is_new
        log_z = self._by_component(parts)
        is_new = np.isfinite(log_z)
        for known in self.points:
            is_new &= self._any(np.abs(beliefs.probabilities - known.beliefs.probabilities).max(axis=1) > _SAME_POINT)
        if is_new.any():
            self.points.append(_FixedPoint(beliefs, np.where(is_new, log_z, -np.inf)))
        return is_new

    def beliefs(self) -> Beliefs:
        """The mixture's marginals and log Z."""
        first, graph = self.points[0].beliefs, self.run.graph
        if len(self.points) == 1:
            return first
        log_zs = np.array([point.log_z for point in self.points])
        totals = np.logaddexp.reduce(log_zs, axis=0)
        probabilities, converged = np.zeros_like(first.probabilities), True
        factors = {name: np.zeros_like(table) for name, table in (first.factors or {}).items()}
        for (beliefs, _), shares in zip(self.points, np.exp(log_zs - totals)):
            by_variable = shares[self.component]
            probabilities += by_variable[:, None] * beliefs.probabilities
            for name, table in (beliefs.factors or {}).items():
                by_factor = by_variable[graph.groups[name].scopes[:, 0]]
                factors[name] += by_factor.reshape(-1, *[1] * (table.ndim - 1)) * table
            converged &= beliefs.converged or shares.max() < 0.01
        probabilities = averaged_over_symmetries(self.run, self.component, probabilities)
        return Beliefs(probabilities, totals.sum() - self.run.packed.constant, "estimate", converged, factors or None)

    def _has_cycle(self) -> Bools:
        """For each component. A tree has one fixed point."""
        packed, sizes = self.run.packed, np.bincount(self.component)
        of_factor = self.component[packed.scope[packed.first_end[:-1]]]
        return np.bincount(of_factor, np.diff(packed.first_end) - 1, len(sizes)) >= sizes

    def _by_component(self, values: Floats) -> Floats:
        return np.bincount(self.component, values).astype(float)

    def _any(self, flags: Bools) -> Bools:
        return np.bincount(self.component, flags) > 0

    def _energies(self, labels: Ints) -> Floats:
        energies = np.zeros(len(self.points[0].log_z))
        _add_energies(self.run.packed, labels, self.component, energies)
        return energies


@kernel
def _add_energies(packed: Packed, labels: Ints, component: Ints, energies: Floats) -> None:
    for variable in range(len(labels)):
        energies[component[variable]] += packed.unary[packed.first_state[variable] + labels[variable]]
    for factor in range(len(packed.weight)):
        cost = weigh(packed.values[entry(packed, factor, labels)], packed.weight[factor])
        energies[component[packed.scope[packed.first_end[factor]]]] += cost
