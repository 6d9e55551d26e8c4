"""Speaker clustering. Each method returns one label for each speaker.

Algorithm and section numbers refer to the SC-UBM paper, "Investigation of Speaker-Clustered UBMs based on Vocal Tract
Lengths and MLLR matrices for Speaker Verification", Odyssey 2010.
"""

import numpy as np

from scubm_cli.errors import InputError, format_count
from scubm_cli.validation import as_finite_array, check_integer

_MAX_RESTARTS = 20


def check_speaker_count(speaker_count: int, clusters: int) -> None:
    """Require `speaker_count` to be at least `clusters`."""
    if clusters > speaker_count:
        speakers = format_count(speaker_count, "speaker")
        raise InputError(f"{speakers} cannot fill {format_count(clusters, 'cluster')}. Lower --clusters.")


def _check_sizes(speaker_count: int, clusters: int, min_size: int) -> None:
    check_integer("The speaker count", speaker_count, 1)
    check_integer("clusters", clusters, 1)
    check_integer("min_size", min_size, 1)


def cluster_by_warp(log_likelihoods: np.ndarray, clusters: int | None, min_size: int) -> np.ndarray:
    """Return each speaker's warp index from `log_likelihoods`, (speakers, warps), by Algorithm 1.

    As in Section 7.1, the least used warp is removed until `clusters` and `min_size` are satisfied.
    """
    log_likelihoods = as_finite_array("log_likelihoods", log_likelihoods, ("speakers", "warps"))
    _check_sizes(len(log_likelihoods), 1 if clusters is None else clusters, min_size)
    active_warps = np.unique(log_likelihoods.argmax(axis=1))
    while True:
        assignments = log_likelihoods[:, active_warps].argmax(axis=1)
        sizes = np.bincount(assignments, minlength=len(active_warps))
        is_within_limit = clusters is None or len(active_warps) <= clusters
        if len(active_warps) == 1 or (is_within_limit and sizes.min() >= min_size):
            return active_warps[assignments]
        active_warps = np.delete(active_warps, sizes.argmin())


def _run_lloyd_iterations(vectors: np.ndarray, centroids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the converged labels and centroids (Algorithm 2, steps 2 to 5). Empty clusters are dropped."""
    labels = np.full(len(vectors), -1)
    for _ in range(1000):  # K-means converges; the bound guards against cycles from rounding error.
        nearest = ((centroids**2).sum(axis=1) - 2 * vectors @ centroids.T).argmin(axis=1)
        nearest = np.unique(nearest, return_inverse=True)[1]
        if np.array_equal(nearest, labels):
            break
        labels = nearest
        centroids = np.array([vectors[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    return labels, centroids


def _run_kmeans(vectors: np.ndarray, centroids: np.ndarray, min_size: int) -> np.ndarray:
    """Run k-means, and rerun it without the smallest cluster while that is under `min_size`."""
    while True:
        labels, centroids = _run_lloyd_iterations(vectors, centroids)
        sizes = np.bincount(labels)
        if len(sizes) == 1 or sizes.min() >= min_size:
            return labels
        centroids = np.delete(centroids, sizes.argmin(), axis=0)


def cluster_by_kmeans(vectors: np.ndarray, clusters: int, min_size: int, rng: np.random.Generator) -> np.ndarray:
    """Return labels for `vectors`, (speakers, dim), by Algorithm 2. It restarts while it finds too few clusters."""
    vectors = as_finite_array("vectors", vectors, ("speakers", "dim"))
    _check_sizes(len(vectors), clusters, min_size)
    check_speaker_count(len(vectors), clusters)
    best_labels = np.zeros(len(vectors), np.intp)
    for _ in range(_MAX_RESTARTS):
        labels = _run_kmeans(vectors, vectors[rng.choice(len(vectors), clusters, replace=False)], min_size)
        best_labels = max(best_labels, labels, key=np.max)
        if best_labels.max() + 1 == clusters:
            break
    return best_labels


def cluster_randomly(speaker_count: int, clusters: int, min_size: int, rng: np.random.Generator) -> np.ndarray:
    """Return labels of equally sized random clusters, fewer than `clusters` if `min_size` requires it."""
    _check_sizes(speaker_count, clusters, min_size)
    return rng.permutation(speaker_count) % max(1, min(clusters, speaker_count // min_size))
