"""Eigenchannels: the directions in which one speaker's means vary between recordings.

All values are in units of the UBM's standard deviations, so one subspace, (rank, C, D), serves every UBM of a set.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from scubm_cli.gmm.model import Gmm, Stats
from scubm_cli.validation import as_array, as_finite_array, as_float_array, as_reiterable, check_integer, check_positive

RELEVANCE = 16.0  # The speaker offset has the prior variance that MAP with this relevance factor implies.


@dataclass(frozen=True, eq=False)
class BaumWelchStats:
    """Several recordings' counts (n, C) and sums of (x − μ) / σ (n, C, D)."""

    counts: np.ndarray
    offsets: np.ndarray

    def __post_init__(self) -> None:
        counts = as_finite_array("counts", self.counts, ("recordings", "components"))
        vars(self).update(counts=counts, offsets=as_float_array("offsets", self.offsets, (*counts.shape, "dim")))

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Require statistics under a mixture whose means have `shape`, (C, D)."""
        as_array("stats.offsets", self.offsets, ("recordings", *shape))

    @staticmethod
    def from_stats(stats: Iterable[Stats], gmm: Gmm) -> BaumWelchStats:
        """Return the normalised form of one or more recordings' `stats` under `gmm`."""
        stats = list(stats)
        check_integer("The length of stats", len(stats), 1)
        for recording in stats:
            as_array("stats.sums", recording.sums, gmm.means.shape)
        counts = np.array([recording.counts for recording in stats])
        sums = np.array([recording.sums for recording in stats])
        offsets = (sums - counts[:, :, None] * gmm.means) / np.sqrt(gmm.variances)
        return BaumWelchStats(counts.astype(np.float32), offsets.astype(np.float32))


class EigenchannelCompensator:
    """Estimates and removes channel shifts in `subspace`, (rank, C, D)."""

    def __init__(self, subspace: np.ndarray) -> None:
        subspace = as_finite_array("subspace", subspace, ("rank", "components", "dim"))
        check_integer("The rank of subspace", len(subspace), 1)
        self._means_shape = subspace.shape[1:]
        self._rank = len(subspace)
        self._flat_subspace = subspace.reshape(self._rank, -1)
        self._gram_matrices = (subspace.transpose(1, 0, 2) @ subspace.transpose(1, 2, 0)).reshape(-1, self._rank**2)

    def estimate_shifts(self, stats: BaumWelchStats) -> np.ndarray:
        """Return each recording's channel shift of the means, (n, C, D).

        The speaker offset is marginalised, which scales each component's statistics by r / (N + r).
        """
        stats.check_shape(self._means_shape)
        shrinkage = RELEVANCE / (stats.counts + RELEVANCE)
        precisions = ((stats.counts * shrinkage) @ self._gram_matrices).reshape(-1, self._rank, self._rank)
        linear_term = (stats.offsets * shrinkage[:, :, None]).reshape(len(shrinkage), -1) @ self._flat_subspace.T
        factors = np.linalg.solve(precisions + np.eye(self._rank), linear_term[:, :, None])[:, :, 0]
        return (factors.astype(np.float32) @ self._flat_subspace).reshape(stats.offsets.shape)

    def compensate_stats(self, stats: BaumWelchStats) -> BaumWelchStats:
        """Return `stats` with each recording's channel shift subtracted."""
        shifts = self.estimate_shifts(stats)
        return BaumWelchStats(stats.counts, stats.offsets - stats.counts[:, :, None] * shifts)


class ChannelTrainer:
    """One pass of subspace iteration toward the principal directions of within-speaker variation.

    A pass holds one (rank, C × D) sum, however many recordings there are.
    """

    def __init__(self, subspace: np.ndarray, weights: np.ndarray) -> None:
        subspace = as_finite_array("subspace", subspace, ("rank", "components", "dim"))
        weights = as_finite_array("weights", weights, subspace.shape[1:2])
        check_positive("The smallest of weights", weights.min())
        self._shape = subspace.shape
        self._scales = np.sqrt(weights, dtype=np.float32)[:, None]
        rows = (subspace * self._scales).reshape(len(subspace), -1)
        self._directions = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20)

    def iter_deviations(self, speaker_stats: Iterable[BaumWelchStats]) -> Iterable[np.ndarray]:
        """Yield each recording's MAP offset from the speaker's mean, (n, C × D). It reads `speaker_stats` twice."""
        speaker_stats = as_reiterable(speaker_stats)
        counts = np.zeros(self._shape[1], np.float32)
        offsets = np.zeros(self._shape[1:], np.float32)
        for stats in speaker_stats:
            stats.check_shape(self._shape[1:])
            counts = counts + stats.counts.sum(axis=0)
            offsets = offsets + stats.offsets.sum(axis=0)
        mean = offsets / (counts[:, None] + 1e-3)
        for stats in speaker_stats:
            occupancy = stats.counts[:, :, None]
            deviations = (stats.offsets - occupancy * mean) * (self._scales / (occupancy + RELEVANCE))
            yield deviations.reshape(len(occupancy), -1)

    def create_accumulator(self) -> np.ndarray:
        """Return zeros with the shape of the sum that `update` takes, (rank, C × D)."""
        return np.zeros(self._directions.shape)

    def accumulate_deviations(self, deviations: np.ndarray) -> np.ndarray:
        """Return the contribution of `deviations`, (n, C × D), to the sum that `update` takes."""
        deviations = as_array("deviations", deviations, ("recordings", self._directions.shape[1]))
        return (self._directions @ deviations.T) @ deviations

    def update(self, total: np.ndarray, recordings: int) -> np.ndarray:
        """Return orthogonal directions, (rank, C, D), each scaled to the standard deviation along it."""
        check_integer("recordings", recordings, 0)
        mean = as_finite_array("total", total, self._directions.shape) / max(recordings, 1)
        eigenvalues, eigenvectors = np.linalg.eigh(mean @ mean.T)
        # Directions beyond the rank of the data hold only rounding error, and are set to zero.
        is_significant = eigenvalues > max(1e-10 * eigenvalues.max(), 1e-30)
        rows = (eigenvectors * np.where(is_significant, eigenvalues, np.inf) ** -0.25).T[::-1] @ mean
        return (rows.reshape(self._shape) / self._scales).astype(np.float32)


def init_subspace(rank: int, gmm: Gmm, rng: np.random.Generator) -> np.ndarray:
    """Return an initial subspace, (rank, C, D)."""
    check_integer("rank", rank, 1)
    return rng.standard_normal((rank, *gmm.means.shape), np.float32)
