"""The M-step, and component splitting."""

from collections.abc import Sequence

import numpy as np

from scubm_cli.gmm.model import Gmm, Stats, pool_gmms

_FLOOR_FRACTION = 0.01  # Of each dimension's global variance.
_CONSTANT_FLOOR_FRACTION = 1e-6  # Of the largest global variance, for a constant dimension.
_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
_MIN_VARIANCE_RATIO = 1e-20  # To the largest global variance. Anything smaller is rounding error.
_MIN_VARIANCE = 1e-30  # Keeps the precisions finite in float32.
_MIN_OCCUPANCY = 2.0
_SPLIT_STEP = 0.2  # In standard deviations, in every dimension.


def compute_variance_floor(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return the floor, (D,), for data of this global `mean` and `variance`. It scales with the data's units."""
    resolution = (_FLOAT32_EPSILON * mean) ** 2
    is_varying = variance > np.maximum(resolution, max(_MIN_VARIANCE_RATIO * variance.max(), _MIN_VARIANCE))
    reference = variance[is_varying].max() if is_varying.any() else 1.0
    constant_floor = np.maximum(_CONSTANT_FLOOR_FRACTION * reference, resolution)
    return np.where(is_varying, _FLOOR_FRACTION * variance, constant_floor)


def split_heaviest(gmm: Gmm, size: int, steps: np.ndarray) -> Gmm:
    """Split the highest-weight components, once each, up to `size` in total. Means move by ±`steps`, (C, D)."""
    # Sorted by index, so that rounding error in nearly equal weights does not reorder the components.
    heaviest = np.sort(np.argsort(-gmm.weights, kind="stable")[: size - gmm.size])
    weights = gmm.weights.copy()
    means = gmm.means.copy()
    weights[heaviest] /= 2
    means[heaviest] -= steps[heaviest]
    return Gmm(
        np.concatenate([weights, weights[heaviest]]),
        np.concatenate([means, (gmm.means + steps)[heaviest]]),
        np.concatenate([gmm.variances, gmm.variances[heaviest]]),
    )


def update(gmm: Gmm, stats: Stats) -> Gmm:
    """Return the maximum-likelihood mixture for `stats`. Splits replace components of low occupancy."""
    stats.check_matches(gmm, squares=True)
    is_occupied = stats.counts >= min(_MIN_OCCUPANCY, stats.counts.max())
    counts = stats.counts[is_occupied, None]
    means = stats.sums[is_occupied] / counts
    fitted = Gmm(counts[:, 0] / counts.sum(), means, stats.squares[is_occupied] / counts - means**2)
    global_gaussian = fitted.merge_components()
    floor = compute_variance_floor(global_gaussian.means[0], global_gaussian.variances[0])
    floored = Gmm(fitted.weights, means, np.maximum(fitted.variances, floor))
    rng = np.random.default_rng(0)
    while floored.size < gmm.size:
        steps = _SPLIT_STEP * np.sqrt(floored.variances) * rng.choice([-1.0, 1.0], floored.means.shape)
        floored = split_heaviest(floored, gmm.size, steps)
    return floored


def update_pooled(gmm: Gmm, stats: Sequence[Stats]) -> Gmm:
    """Update each equal part of a pooled mixture from its own statistics."""
    return pool_gmms(
        [update(part, part_stats) for part, part_stats in zip(gmm.split_parts(len(stats)), stats, strict=True)]
    )
