"""Two-covariance PLDA: Ioffe, "Probabilistic Linear Discriminant Analysis", ECCV 2006.

A speaker's mean is drawn from N(mean, between), and each of their recordings from N(speaker's mean, within).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

_EM_ITERATIONS = 10
_VARIANCE_FLOOR = 1e-6  # Relative to the mean variance. It makes a rank-deficient covariance invertible.
_MIN_INITIAL_FRACTION = 0.1  # Of the variance of the speakers' means. EM cannot raise a variance of zero.
_ADAPTED_WITHIN_FRACTION = 0.75  # Of the target domain's excess variance, as in Kaldi's SRE 2016 recipe.


def sum_by_label(vectors: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums, (label_count, dim), and counts of `vectors`, (n, dim), by sorted distinct `labels`, (n,)."""
    order = np.argsort(labels, kind="stable")
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    return np.add.reduceat(vectors[order], starts, dtype=np.float64), counts


def shrink_covariance(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    """Move `covariance` the fraction `shrinkage` of the way to the multiple of the identity with the same trace."""
    return (1 - shrinkage) * covariance + shrinkage * np.trace(covariance) / len(covariance) * np.eye(len(covariance))


def diagonalise_jointly(within: np.ndarray, between: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (transform, variances): `x @ transform` has unit `within` and diagonal `between`, in descending order."""
    floor = _VARIANCE_FLOOR * max(np.trace(within + between) / len(within), 1e-100)
    whitener = np.linalg.inv(np.linalg.cholesky(within + floor * np.eye(len(within)))).T
    variances, rotation = np.linalg.eigh(whitener.T @ between @ whitener)
    return whitener @ rotation[:, ::-1], np.maximum(variances[::-1], 0)


@dataclass(frozen=True, eq=False)
class SpeakerStats:
    """Each speaker's mean vector, (speaker_count, dim), and recording count, and the (dim, dim) scatter about them."""

    means: np.ndarray
    counts: np.ndarray
    scatter: np.ndarray

    @staticmethod
    def from_vectors(vectors: np.ndarray, speakers: np.ndarray) -> SpeakerStats:
        """Accumulate `vectors`, (n, dim), whose labels are `speakers`, (n,)."""
        sums, counts = sum_by_label(vectors, speakers)
        means = sums / counts[:, None]
        residuals = vectors - means[np.unique(speakers, return_inverse=True)[1]]
        return SpeakerStats(means, counts, residuals.T @ residuals)

    def estimate_covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sample within-speaker covariance, and the covariance of the speakers' means."""
        offsets = self.means - self.means.mean(axis=0)
        return self.scatter / max((self.counts - 1).sum(), 1), offsets.T @ offsets / len(offsets)


@dataclass(frozen=True, eq=False)
class Plda:
    """A PLDA model with this `mean`, (dim,), and the (dim, dim) covariances `within` and `between` speakers."""

    mean: np.ndarray
    within: np.ndarray
    between: np.ndarray

    @cached_property
    def _diagonal_form(self) -> tuple[np.ndarray, np.ndarray]:
        return diagonalise_jointly(self.within, self.between)

    def shrink(self, shrinkage: float) -> Plda:
        """Return the model with `shrink_covariance` applied to both covariances."""
        return Plda(self.mean, shrink_covariance(self.within, shrinkage), shrink_covariance(self.between, shrinkage))

    def adapt(self, vectors: np.ndarray, speaker_count: int) -> Plda:
        """Add the variance by which unlabelled `vectors`, (n, dim), of `speaker_count` speakers exceed the model's.

        This is Kaldi's `ivector-adapt-plda`, except that an excess must be above the largest that sampling noise
        gives (the Marchenko-Pastur edge), so a small set from the same domain changes nothing.
        """
        offsets = vectors - self.mean
        transform, variances = diagonalise_jointly(self.within + self.between, offsets.T @ offsets / len(offsets))
        noise_edge = (1 + np.sqrt(len(self.mean) / speaker_count)) ** 2
        basis = np.linalg.inv(transform)
        excess = basis.T * np.maximum(variances - noise_edge, 0) @ basis
        return replace(
            self,
            within=self.within + _ADAPTED_WITHIN_FRACTION * excess,
            between=self.between + (1 - _ADAPTED_WITHIN_FRACTION) * excess,
        )

    def expand_models(self, means: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return rows, (n, 2 dim + 1), whose products with those of `expand_tests` are log-likelihood ratios.

        `means`, (n, dim), are the means of each model's `counts`, (n,), recordings.
        """
        transform, between = self._diagonal_form
        posterior_variances = between / (counts[:, None] * between + 1)
        posterior_means = counts[:, None] * posterior_variances * ((means - self.mean) @ transform)
        precisions = 1 / (1 + posterior_variances)  # Of a test of the same speaker.
        constants = (np.log(precisions * (1 + between)) - precisions * posterior_means**2).sum(axis=1) / 2
        return np.column_stack([precisions * posterior_means, (1 / (1 + between) - precisions) / 2, constants])

    def expand_tests(self, vectors: np.ndarray) -> np.ndarray:
        """Return the test rows, (n, 2 dim + 1), of `vectors`, (n, dim)."""
        projected = (vectors - self.mean) @ self._diagonal_form[0]
        return np.column_stack([projected, projected**2, np.ones(len(vectors))])


def _initialise_covariances(stats: SpeakerStats) -> tuple[np.ndarray, np.ndarray]:
    """Return moment estimates of (within, between), from which EM needs few iterations."""
    within, mean_covariance = stats.estimate_covariances()
    transform, variances = diagonalise_jointly(within, mean_covariance)
    basis = np.linalg.inv(transform)
    variances = np.maximum(variances - np.mean(1 / stats.counts), _MIN_INITIAL_FRACTION * variances)
    return within, basis.T * variances @ basis


def train_plda(stats: SpeakerStats, iteration_count: int = _EM_ITERATIONS) -> Plda:
    """Return the maximum-likelihood model, by `iteration_count` EM iterations."""
    mean = stats.means.mean(axis=0)
    counts = stats.counts[:, None]
    within, between = _initialise_covariances(stats)
    for _ in range(iteration_count):
        transform, variances = diagonalise_jointly(within, between)
        basis = np.linalg.inv(transform)
        posterior_variances = variances / (counts * variances + 1)  # (speaker_count, dim)
        posterior_means = (counts * posterior_variances * ((stats.means - mean) @ transform)) @ basis
        residuals = stats.means - mean - posterior_means
        between = posterior_means.T @ posterior_means + basis.T * posterior_variances.sum(axis=0) @ basis
        between /= len(counts)
        within = (counts * residuals).T @ residuals + basis.T * (counts * posterior_variances).sum(axis=0) @ basis
        within = (stats.scatter + within) / counts.sum()
    return Plda(mean, within, between)
