"""The spatial HMM (Yu and Ip): a state for each cell, which depends on the states to its left and above."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from graphmodels.arrays import Floats, Ints, as_integers, check_counts, negative_log
from graphmodels.display import estimator_view
from graphmodels.hmm2d.gaussians import fit_gaussians, gaussian_costs
from graphmodels.inference.driver import marginal_solver, marginals, solve
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.raster.solver import HMM2D
from graphmodels.inference.run import Run
from graphmodels.model.factors import Table, Unary
from graphmodels.model.graph import FactorGraph
from graphmodels.model.groups import Group
from graphmodels.model.variables import grid_edges

FORMS = ("product", "normalised")


class SpatialHMM(BaseEstimator):
    """A hidden Markov model over ``(rows, columns, features)`` grids, with Gaussian emissions.

    ``score(q, o) = startprob[q_00] * prod horizontal[left, q] * prod vertical[above, q] * prod b_q(o)``.

    Args:
        n_states: The number of states, N.
        form: "product" is Yu and Ip's score above, which is not a probability. "normalised" divides each inner
            cell's two transitions by their sum over its states, which makes it one.
        solver: For `decode`, `predict` and `predict_proba`.
        shrinkage: The weight, in observations, of the pooled covariance in each state's covariance.
        smoothing: Added to each count of starts and transitions.
        n_iter: The most EM iterations, when there are no labels.
        tol: EM stops when the log score of a cell changes by less than this.
        random_state: Seeds the clustering that EM starts from.

    Attributes:
        startprob_: ``(N,)``, over the top left state. Set this and the next four to use a model without fitting.
        horizontal_: ``(N, N)``; each row is a distribution over the state to the right.
        vertical_: ``(N, N)``, over the state below.
        means_: ``(N, features)``.
        covars_: ``(N, features, features)``.
        converged_: False if EM ran out of iterations.
        history_: The mean log score of a cell before each EM iteration.

    References:
        F. Yu and H. H. S. Ip, "Automatic semantic annotation of images using spatial hidden Markov model", IEEE
            International Conference on Multimedia and Expo, 2006.

    Examples:
        >>> import numpy as np
        >>> import graphmodels as gm
        >>> states = np.array([[0, 0, 0], [1, 1, 1]])
        >>> grid = np.array([[0.1, 0.0, 0.2], [0.9, 1.1, 1.0]])[..., None]
        >>> gm.SpatialHMM(2).fit([grid], [states]).predict(grid).tolist()
        [[0, 0, 0], [1, 1, 1]]
    """

    startprob_: Floats
    horizontal_: Floats
    vertical_: Floats
    means_: Floats
    covars_: Floats

    def __init__(
        self,
        n_states: int = 8,
        *,
        form: str = "product",
        solver: SolverLike = "hmm2d",
        shrinkage: float = 20.0,
        smoothing: float = 1.0,
        n_iter: int = 10,
        tol: float = 1e-2,
        random_state: int | None = 0,
    ) -> None:
        self.n_states, self.form, self.solver = n_states, form, solver
        self.shrinkage, self.smoothing = shrinkage, smoothing
        self.n_iter, self.tol, self.random_state = n_iter, tol, random_state

    def fit(self, grids: Iterable[ArrayLike], labels: Iterable[ArrayLike] | None = None) -> Self:
        """Estimate the parameters: by counting if there are labels, or else by EM from a k-means clustering.

        Args:
            grids: A list of ``(rows, columns, features)`` observations, which may differ in rows and columns.
            labels: ``(rows, columns)`` states for each grid, negative where unknown. A state that no label names is
                never predicted.

        Returns:
            The model itself.
        """
        check_counts(n_states=self.n_states)
        if isinstance(grids, np.ndarray) and grids.ndim < 4:
            raise ValueError("Expected a list of (rows, columns, features) grids, but got one array.")
        checked = [_checked(grid) for grid in grids]
        if len({grid.shape[2] for grid in checked}) != 1:
            raise ValueError("Expected at least one grid, and the same number of features in all.")
        points = np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in checked])
        self.history_: list[float] = []
        self.converged_ = labels is not None
        if labels is None:
            self._count(points, self._cluster(points, checked))
            self._run_em(points, checked)
        else:
            self._count(points, self._checked_labels(labels, checked))
        return self

    def factor_graph(self, grid: ArrayLike) -> FactorGraph:
        """The model of one grid as a factor graph, whose energy is minus the log score.

        Args:
            grid: ``(rows, columns, features)`` observations.

        Returns:
            A graph of shape ``(rows, columns)``, with the groups ``emission``, ``initial``, ``horizontal``,
            ``vertical`` and, in the normalised form, ``normaliser``.
        """
        costs = self.emission_costs(grid)
        rows, columns, n_states = costs.shape
        return FactorGraph(np.full((rows, columns), n_states), {"emission": Unary(costs)} | self.prior((rows, columns)))

    def emission_costs(self, grid: ArrayLike) -> Floats:
        """Minus the log density of each cell's observation under each state.

        Args:
            grid: ``(rows, columns, features)`` observations.

        Returns:
            ``(rows, columns, N)`` costs, which are +inf for a state that training never saw.
        """
        if not hasattr(self, "means_"):
            raise NotFittedError("This SpatialHMM has no parameters yet. Call fit first.")
        cells = _checked(grid)
        if cells.shape[2] != self.means_.shape[1]:
            raise ValueError(f"The model has {self.means_.shape[1]} features, but the grid has {cells.shape[2]}.")
        costs = gaussian_costs(cells.reshape(-1, cells.shape[2]), self.means_, self.covars_)
        costs[:, self._absent()] = np.inf
        return costs.reshape(*cells.shape[:2], -1)

    def prior(self, shape: tuple[int, ...], first: int = 0) -> dict[str, Group]:
        """The factors that do not depend on the observations, for use in a larger graph.

        Args:
            shape: The grid's rows and columns.
            first: The flat index, in that graph, of the top left cell. The others follow row by row.

        Returns:
            ``{name: group}``: the groups of `factor_graph`, less ``emission``.
        """
        if self.form not in FORMS:
            raise ValueError(f"Unknown form {self.form!r}. Choose from {FORMS}.")
        across, down = np.split(first + grid_edges(shape), [shape[0] * (shape[1] - 1)])
        absent = self._absent()  # the emissions forbid these, which spares the solvers hard constraints
        groups: dict[str, Group] = {
            "initial": Unary.from_probabilities(self.startprob_, np.array([first])),
            "horizontal": Table.from_probabilities(across, np.where(absent, 1, self.horizontal_)),
            "vertical": Table.from_probabilities(down, np.where(absent, 1, self.vertical_)),
        }
        if self.form == "normalised":
            cells = first + np.arange(shape[0] * shape[1]).reshape(shape)
            sums = self.horizontal_ @ self.vertical_.T  # by the state to the left, then the state above
            corners = np.column_stack([cells[1:, :-1].ravel(), cells[:-1, 1:].ravel()])
            groups["normaliser"] = Table(corners, -negative_log(np.where(sums > 0, sums, 1)))
        return groups

    def score(self, grids: Any, y: None = None) -> float:
        """The log score of observations, summed over states by the forward recursion of `HMM2D`.

        Args:
            grids: One ``(rows, columns, features)`` grid, or a list of them.
            y: Unused; scikit-learn passes it.

        Returns:
            The sum of the grids' log scores. Higher is better.
        """
        several = len(grids) > 0 and np.ndim(grids[0]) == 3
        return sum(HMM2D().log_z(Run(self.factor_graph(grid))) for grid in (grids if several else [grids]))

    def decode(self, grid: ArrayLike) -> tuple[float, Ints]:
        """Search for the most probable states, with ``solver``.

        Args:
            grid: ``(rows, columns, features)`` observations.

        Returns:
            The log score of the best states found, and those ``(rows, columns)`` states.
        """
        best = solve(self.factor_graph(grid), self.solver)
        return -best.energy, best.labels

    def predict(self, grid: ArrayLike) -> Ints:
        """Label each cell, as `decode` does.

        Args:
            grid: ``(rows, columns, features)`` observations.

        Returns:
            ``(rows, columns)`` states.
        """
        return self.decode(grid)[1]

    def predict_proba(self, grid: ArrayLike) -> Floats:
        """The posterior of each cell's state: by ``solver`` if it gives marginals, or else by "auto".

        Args:
            grid: ``(rows, columns, features)`` observations.

        Returns:
            ``(rows, columns, N)`` probabilities.
        """
        return marginals(self.factor_graph(grid), marginal_solver(self.solver)).probabilities

    def sample(self, shape: tuple[int, int], random_state: int | None = None) -> tuple[Floats, Ints]:
        """Draw one grid from the normalised form of the model.

        Args:
            shape: Its rows and columns.
            random_state: A seed. By default, each call differs.

        Returns:
            ``(rows, columns, features)`` observations, and their ``(rows, columns)`` states.
        """
        rng, (rows, columns) = np.random.default_rng(random_state), shape
        states = np.zeros(shape, np.int64)
        for diagonal in range(rows + columns - 1):  # the cells of an anti-diagonal are independent
            row = np.arange(max(0, diagonal - columns + 1), min(rows, diagonal + 1))
            column = diagonal - row
            odds = np.where(column[:, None] > 0, self.horizontal_[states[row, column - 1]], 1)
            odds = odds * np.where(row[:, None] > 0, self.vertical_[states[row - 1, column]], 1)
            odds = odds if diagonal else self.startprob_[None]
            if not odds.sum(axis=1).all():
                raise ValueError("Some left and upper states allow no state between them. Add smoothing.")
            states[row, column] = rng.multinomial(1, odds / odds.sum(axis=1, keepdims=True)).argmax(axis=1)
        noise = rng.standard_normal((*shape, self.means_.shape[1]))
        for state, root in enumerate(np.linalg.cholesky(self.covars_)):
            noise[states == state] = noise[states == state] @ root.T
        return self.means_[states] + noise, states

    def _absent(self) -> np.ndarray:
        return self.startprob_ + self.horizontal_.sum(axis=0) + self.vertical_.sum(axis=0) == 0

    def _checked_labels(self, labels: Iterable[ArrayLike], grids: list[Floats]) -> list[Ints]:
        states = [as_integers(each, "Labels") for each in labels]
        if [each.shape for each in states] != [grid.shape[:2] for grid in grids]:
            raise ValueError("Expected one (rows, columns) array of labels for each grid.")
        if not 0 <= (highest := max(int(each.max()) for each in states)) < self.n_states:
            raise ValueError(f"Labels must run from 0 to {self.n_states - 1}, but the highest is {highest}.")
        return states

    def _cluster(self, points: Floats, grids: list[Floats]) -> list[Ints]:
        from sklearn.cluster import KMeans
        from sklearn.preprocessing import scale

        n_clusters = min(self.n_states, len(np.unique(points, axis=0)))
        clusters = KMeans(n_clusters, n_init=1, random_state=self.random_state).fit_predict(scale(points))
        parts = np.split(clusters, np.cumsum([grid[..., 0].size for grid in grids])[:-1])
        return [part.reshape(grid.shape[:2]) for part, grid in zip(parts, grids)]

    def _count(self, points: Floats, labels: list[Ints]) -> None:
        hot = [(each[..., None] == np.arange(self.n_states)).astype(float) for each in labels]
        across = sum(np.einsum("rci,rcj->ij", each[:, :-1], each[:, 1:]) for each in hot)
        down = sum(np.einsum("rci,rcj->ij", each[:-1], each[1:]) for each in hot)
        self._maximise(points, hot, across, down)

    def _run_em(self, points: Floats, grids: list[Floats]) -> None:
        for _ in range(self.n_iter):
            found = [HMM2D().marginalise(Run(self.factor_graph(grid), wants_factors=True)) for grid in grids]
            self.history_.append(sum(beliefs.log_z for beliefs in found) / len(points))
            if len(self.history_) > 1 and abs(self.history_[-1] - self.history_[-2]) < self.tol:
                self.converged_ = True
                return
            across, down = (
                sum((b.factors or {})[name].sum(axis=0) for b in found) for name in ("horizontal", "vertical")
            )
            self._maximise(points, [beliefs.probabilities for beliefs in found], across, down)

    def _maximise(self, points: Floats, posteriors: list[Floats], across: Any, down: Any) -> None:
        rows = [each.reshape(-1, self.n_states) for each in posteriors]
        weights = np.concatenate(rows)
        present, known = weights.sum(axis=0) > 1e-6, weights.any(axis=1)
        self.means_, self.covars_ = fit_gaussians(points[known], weights[known], self.shrinkage)
        starts = sum(each[0] for each in rows)
        self.startprob_, self.horizontal_, self.vertical_ = (
            conditional((counts + self.smoothing) * present, present) for counts in (starts, across, down)
        )

    def _repr_html_(self) -> str:
        facts = {"features": self.means_.shape[1]} if hasattr(self, "means_") else None
        return estimator_view(self, facts)


def conditional(counts: Floats, allowed: np.ndarray) -> Floats:
    """Rows of counts as distributions. An empty row is spread over the ``allowed`` columns."""
    counts = np.where(counts.sum(axis=-1, keepdims=True) > 0, counts, allowed)
    return counts / counts.sum(axis=-1, keepdims=True)


def _checked(grid: ArrayLike) -> Floats:
    cells = np.asarray(grid, np.float64)
    if cells.ndim != 3 or cells.size == 0:
        raise ValueError(f"Expected a grid of shape (rows, columns, features), but got {cells.shape}.")
    if not np.isfinite(cells).all():
        raise ValueError("The observations hold NaN or infinity.")
    return cells
