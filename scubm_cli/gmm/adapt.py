"""Mean adaptation to a speaker or a cluster: MAP and MLLR.

The SC-UBM paper is "Investigation of Speaker-Clustered UBMs based on Vocal Tract Lengths and MLLR matrices for Speaker
Verification", Odyssey 2010.
"""

from dataclasses import replace

import numpy as np

from scubm_cli.gmm.model import Gmm, Stats
from scubm_cli.validation import as_finite_array, check_positive

_PRIOR_FRAMES = 1.0  # The weight, in frames, of the MLLR prior centred on the identity transform.
_RELATIVE_RIDGE = 1e-5  # Scales the prior with the data, above the float32 rounding error.


def adapt_means(prior: Gmm, stats: Stats, relevance: float) -> Gmm:
    """Return `prior` with MAP-adapted means.

    A component with occupancy N moves N / (N + `relevance`) of the way to its sample mean.
    """
    check_positive("relevance", relevance)
    stats.check_matches(prior)
    means = (stats.sums + relevance * prior.means) / (stats.counts[:, None] + relevance)
    return replace(prior, means=means)


class Mllr:
    """Estimates [W b] of shape (D, D + 1), for means W μ + b (the SC-UBM paper's equation 4)."""

    def __init__(self, gmm: Gmm) -> None:
        gmm.check_values()
        self.gmm = gmm
        global_gaussian = gmm.merge_components()
        self._centre = global_gaussian.means[0]
        self._std = np.sqrt(global_gaussian.variances[0])
        # Standardised, so that the prior has the same strength whatever the features' units.
        self._extended_means = np.column_stack([(gmm.means - self._centre) / self._std, np.ones(gmm.size)])
        self._upper_indices = np.triu_indices(gmm.dim + 1)
        extended = self._extended_means.astype(np.float32)
        rows, columns = self._upper_indices
        self._outer_products = extended.take(rows, axis=1) * extended.take(columns, axis=1)

    def estimate_transform(self, stats: Stats) -> np.ndarray:
        """Return [W b] for `stats`. Directions that the data do not determine keep the identity transform."""
        gmm = self.gmm
        stats.check_matches(gmm)
        rows, columns = self._upper_indices
        normal_matrices = np.empty((gmm.dim, gmm.dim + 1, gmm.dim + 1))
        weighted_precisions = (stats.counts[:, None] / gmm.variances).astype(np.float32)
        normal_matrices[:, rows, columns] = weighted_precisions.T @ self._outer_products
        normal_matrices[:, columns, rows] = normal_matrices[:, rows, columns]
        prior_precision = _PRIOR_FRAMES / self._std**2 + _RELATIVE_RIDGE * normal_matrices[:, -1, -1]
        normal_matrices += prior_precision[:, None, None] * np.eye(gmm.dim + 1)
        residuals = (stats.sums - stats.counts[:, None] * gmm.means) / gmm.variances
        delta = np.linalg.solve(normal_matrices, (residuals.T @ self._extended_means)[:, :, None])[:, :, 0]
        matrix_delta = delta[:, :-1] / self._std
        return np.column_stack([np.eye(gmm.dim) + matrix_delta, delta[:, -1] - matrix_delta @ self._centre])


def transform_means(gmm: Gmm, transform: np.ndarray) -> Gmm:
    """Return `gmm` with means W μ + b (equations 4 and 5), for `transform` = [W b] of shape (D, D + 1)."""
    transform = as_finite_array("transform", transform, (gmm.dim, gmm.dim + 1))
    return replace(gmm, means=gmm.means @ transform[:, :-1].T + transform[:, -1])


def supervector(transform: np.ndarray) -> np.ndarray:
    """Return the columns of `transform`, (D, D + 1), concatenated into one vector (Section 3.1)."""
    return as_finite_array("transform", transform, ("dim", "dim + 1")).ravel(order="F")
