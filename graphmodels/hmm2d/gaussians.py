"""One full Gaussian for each state."""

import numpy as np

from graphmodels.arrays import Floats

_RIDGE = 1e-6


def fit_gaussians(points: Floats, weights: Floats, shrinkage: float) -> tuple[Floats, Floats]:
    """Means and covariances from ``(n, d)`` points and their ``(n, K)`` weights.

    Each covariance is pulled towards the pooled one, as if it had seen ``shrinkage`` points of that.
    """
    counts = weights.sum(axis=0)
    means = weights.T @ points / np.maximum(counts, 1e-12)[:, None]
    scatter = np.stack([(w[:, None] * (points - mean)).T @ (points - mean) for w, mean in zip(weights.T, means)])
    variance = points.var(axis=0)
    pooled = scatter.sum(axis=0) / counts.sum()
    prior = 0.99 * pooled + 0.01 * np.diag(variance)  # of full rank even with fewer points than features
    covariances = (scatter + shrinkage * prior) / np.maximum(counts + shrinkage, 1e-12)[:, None, None]
    return means, covariances + np.diag(_RIDGE * np.where(variance > 0, variance, 1.0))


def gaussian_costs(points: Floats, means: Floats, covariances: Floats) -> Floats:
    """``(n, K)`` negative log densities."""
    roots = np.linalg.cholesky(covariances)
    constants = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1) + means.shape[1] * np.log(2 * np.pi) / 2
    whiteners, centre = np.linalg.inv(roots), means.mean(axis=0)  # near the data, so that little cancels
    offsets = np.einsum("kij,kj->ki", whiteners, means - centre)
    stacked, costs = whiteners.reshape(-1, means.shape[1]), np.empty((len(points), len(means)))
    for begin in range(0, len(points), 1024):  # stay within the cache
        whitened = stacked @ (points[begin : begin + 1024] - centre).T
        whitened -= offsets.reshape(-1, 1)
        whitened *= whitened
        costs[begin : begin + 1024] = (whitened.reshape(*means.shape, -1).sum(axis=1) / 2 + constants[:, None]).T
    return costs
