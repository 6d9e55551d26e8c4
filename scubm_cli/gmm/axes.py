"""The first principal axis of each component's frames, along which a diagonal Gaussian fits worst.

Every step is continuous in the log-likelihoods. With hard assignments, rounding error would change the mixture.
"""

import numpy as np

from scubm_cli.compute.parallel import map_ordered
from scubm_cli.gmm.estep import Aligner, iter_chunks

_TOP_COUNT = 3  # Components that each frame is assigned to.
_POWER_ITERATIONS = 6  # More gain little, and amplify rounding error for nearly equal eigenvalues.
_TASK_COMPONENTS = 32


def _assign_frames(aligner: Aligner, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's top components and their weights. A weight is 0 where its component leaves the top."""
    gselect, logliks = aligner.select_gaussians(frames, _TOP_COUNT + 1)
    order = np.argsort(-logliks, axis=1, kind="stable")
    gselect = np.take_along_axis(gselect, order, 1)
    logliks = np.take_along_axis(logliks, order, 1)
    odds = np.exp(logliks - logliks[:, :1])
    excluded_odds = odds[:, _TOP_COUNT:].sum(axis=1, keepdims=True)
    weights = (odds[:, :_TOP_COUNT] - excluded_odds) / odds.sum(axis=1, keepdims=True)
    index_type = np.min_scalar_type(aligner.gmm.size)  # Small integers sort fastest.
    return gselect[:, :_TOP_COUNT].astype(index_type), weights


def compute_principal_axes(
    aligner: Aligner, frames: np.ndarray, rng: np.random.Generator, threads: int = 1
) -> np.ndarray:
    """Return each component's axis, scaled to one standard deviation, (C, D), from `frames`, (T, D).

    After a split in a random direction, EM needs several iterations to find this axis.
    """
    gmm = aligner.gmm
    blocks = map_ordered(lambda block: _assign_frames(aligner, block), iter_chunks(frames), threads)
    gselect, weights = map(np.concatenate, zip(*blocks, strict=True))
    ends = np.cumsum(np.bincount(gselect.ravel(), minlength=gmm.size))
    pair_indices = np.split(np.argsort(gselect, axis=None, kind="stable"), ends[:-1])
    means = gmm.means.astype(np.float32)
    initial_axes = rng.standard_normal((*gmm.means.shape, 1))

    def compute_covariance(component: int) -> np.ndarray:
        frame_weights = weights.take(pair_indices[component])
        residuals = frames.take(pair_indices[component] // gselect.shape[1], axis=0) - means[component]
        scatter = (residuals.T * frame_weights) @ residuals
        return (scatter + np.diag(gmm.variances[component])) / (frame_weights.sum() + 1)  # With a one-frame prior.

    def compute_axes(components: np.ndarray) -> np.ndarray:
        std = np.sqrt(gmm.variances[components, :, None])
        axis = initial_axes[components]
        correlations = np.array(list(map(compute_covariance, components))) / (std * std.swapaxes(1, 2))
        for _ in range(_POWER_ITERATIONS):
            axis = correlations @ axis
            axis /= np.linalg.norm(axis, axis=1, keepdims=True)
        return (axis * np.sqrt(axis.swapaxes(1, 2) @ correlations @ axis) * std)[:, :, 0]

    component_chunks = iter_chunks(np.arange(gmm.size), _TASK_COMPONENTS)
    return np.concatenate(list(map_ordered(compute_axes, component_chunks, threads)))
