"""Diagonal Gaussian mixtures and their Baum-Welch statistics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.validation import as_array, as_float_array, check_finite, check_integer

_WEIGHT_SUM_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Gmm:
    """A diagonal mixture: weights (C,), means (C, D) and variances (C, D)."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def __post_init__(self) -> None:
        # Only the shapes: `check_values` scans the arrays, and runs where a mixture is first used.
        weights = as_float_array("weights", self.weights, ("components",))
        means = as_float_array("means", self.means, (len(weights), "dim"))
        variances = as_float_array("variances", self.variances, means.shape)
        if not means.size:
            raise InputError(f"means must have at least one component and one dimension, got shape {means.shape}.")
        vars(self).update(weights=weights, means=means, variances=variances)

    def check_values(self) -> None:
        """Require finite parameters, positive variances and weights that are a probability distribution."""
        for name in ("weights", "means", "variances"):
            check_finite(name, getattr(self, name))
        if self.variances.min() <= 0:
            raise InputError(f"variances must be positive, got {self.variances.min():g}.")
        if self.weights.min() < 0 or not self.has_unit_weight_sum:
            raise InputError(
                f"weights must be non-negative and sum to 1, got a minimum of {self.weights.min():g} "
                f"and a sum of {self.weights.sum():g}."
            )

    @property
    def has_unit_weight_sum(self) -> bool:
        return bool(abs(self.weights.sum() - 1) < _WEIGHT_SUM_TOLERANCE)

    @property
    def size(self) -> int:
        """The component count, C."""
        return len(self.weights)

    @property
    def dim(self) -> int:
        """The feature dimension, D."""
        return self.means.shape[1]

    def split_parts(self, count: int) -> list[Gmm]:
        """Split into `count` mixtures of equal size. This is the inverse of `pool_gmms`."""
        check_integer("count", count, 1)
        if self.size % count:
            raise InputError(f"count must divide the component count {self.size}, got {count}.")
        splits = (np.split(values, count) for values in (self.weights, self.means, self.variances))
        return [
            Gmm(weights / weights.sum(), means, variances) for weights, means, variances in zip(*splits, strict=True)
        ]

    def merge_components(self) -> Gmm:
        """Return the single Gaussian with this mixture's global mean and variance."""
        mean = self.weights @ self.means
        variance = self.weights @ (self.variances + (self.means - mean) ** 2)
        return Gmm(np.ones(1), mean[None], variance[None])

    def sample_frames(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` random frames, (count, D)."""
        check_integer("count", count, 0)
        components = rng.choice(self.size, count, p=self.weights / self.weights.sum())
        noise = rng.standard_normal((count, self.dim))
        return (self.means[components] + np.sqrt(self.variances[components]) * noise).astype(np.float32)


def pool_gmms(gmms: Sequence[Gmm]) -> Gmm:
    """Return one mixture of all the components, with the weights renormalised.

    This is Baseline-II in Section 6 of the SC-UBM paper (see `gmm.adapt`).
    """
    gmms = list(gmms)
    if len(dims := sorted({gmm.dim for gmm in gmms})) != 1:
        raise InputError(f"gmms must be one or more mixtures of equal dimension, got dimensions {dims}.")
    return Gmm(
        np.concatenate([gmm.weights for gmm in gmms]) / len(gmms),
        np.concatenate([gmm.means for gmm in gmms]),
        np.concatenate([gmm.variances for gmm in gmms]),
    )


def add_parts(first: Gmm, second: Gmm) -> Gmm:
    """Return the distribution of the sum of two independent variables. Component (i, j) has index i × J + j."""
    as_array("second.means", second.means, ("components", first.dim))
    return Gmm(
        np.outer(first.weights, second.weights).ravel(),
        (first.means[:, None] + second.means).reshape(-1, first.dim),
        (first.variances[:, None] + second.variances).reshape(-1, first.dim),
    )


@dataclass(frozen=True, eq=False)
class Stats:
    """Posterior-weighted counts (C,), sums (C, D) and squares (C, D), or (C, 0) without second order."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    log_likelihood: float
    frames: int

    def __post_init__(self) -> None:
        counts = as_float_array("counts", self.counts, ("components",))
        sums = as_float_array("sums", self.sums, (len(counts), "dim"))
        squares = as_float_array("squares", self.squares, (len(counts), "dim"))
        vars(self).update(counts=counts, sums=sums, squares=squares)

    def check_matches(self, gmm: Gmm, squares: bool = False) -> None:
        """Require the shape of `gmm` and, with `squares`, second-order statistics of at least one frame."""
        as_array("stats.sums", self.sums, gmm.means.shape)
        check_finite("stats.counts", self.counts)
        if squares and self.squares.shape != self.sums.shape:
            raise InputError(
                f"stats.squares must have shape {self.sums.shape}, got {self.squares.shape}. "
                "Accumulate the statistics with squares=True."
            )
        if squares and not self.counts.any():
            raise InputError("stats must cover at least one frame, got a total count of 0.")

    @staticmethod
    def create_zeros(gmm: Gmm, squares: bool = False) -> Stats:
        """Return zero statistics with the shape of `gmm`."""
        return Stats(np.zeros(gmm.size), np.zeros(gmm.means.shape), np.zeros((gmm.size, gmm.dim * squares)), 0.0, 0)

    def __add__(self, other: Stats) -> Stats:
        if (other.sums.shape, other.squares.shape) != (self.sums.shape, self.squares.shape):
            raise InputError(
                f"The added Stats must have sums of shape {self.sums.shape} and squares of shape "
                f"{self.squares.shape}, got {other.sums.shape} and {other.squares.shape}."
            )
        return Stats(
            self.counts + other.counts,
            self.sums + other.sums,
            self.squares + other.squares,
            self.log_likelihood + other.log_likelihood,
            self.frames + other.frames,
        )

    @property
    def mean_log_likelihood(self) -> float:
        """The log-likelihood per frame, in nats."""
        return self.log_likelihood / max(self.frames, 1)
