"""EM for the total variability matrix T, with the minimum-divergence step.

See Glembek et al., "Simplification and optimization of i-vector extraction", ICASSP 2011, section 2.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from scubm_cli.embeddings.ivector import (
    IvectorExtractor,
    count_packed_values,
    factorize_in_place,
    find_packed_diagonal,
    run_blocks,
)
from scubm_cli.errors import InputError
from scubm_cli.validation import as_array, check_integer

_INITIAL_DEVIATION = 0.1  # Of a mean under the initial T, in units of the UBM's standard deviation.
# Added to each component's moments, in frames, so that a component with no frames gets zero loadings.
_RIDGE = 1e-3


@dataclass(eq=False)
class IvectorSums:
    """The float32 sums of one E-step, which add across shards. P is the packed length, rank (rank + 1) / 2.

    Attributes:
        component_moments: Σ N_c E[w w'] over recordings, (C, P).
        cross_moments: Σ F_c E[w]', (C, D, rank).
        prior_moments: Σ E[w w'], (P,), in float64.
        log_likelihood: The total log-likelihood of the scaled statistics minus that under the UBM, in nats.
        recording_count: The number of recordings with frames.
    """

    component_moments: np.ndarray
    cross_moments: np.ndarray
    prior_moments: np.ndarray
    log_likelihood: float = 0.0
    recording_count: int = 0


def init_subspace(component_count: int, dim: int, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random total variability matrix, (component_count, dim, rank)."""
    check_integer("rank", rank, 1, component_count * dim)
    subspace = rng.standard_normal((component_count, dim, rank), np.float32)
    subspace *= _INITIAL_DEVIATION / rank**0.5
    return subspace


def _add_batch(
    sums: IvectorSums, extractor: IvectorExtractor, counts: np.ndarray, offsets: np.ndarray, threads: int
) -> None:
    """Add recordings to `sums`, given the result of `extractor.scale_stats`."""
    rank = extractor.rank
    means, moments, log_likelihoods = extractor.compute_posteriors(counts, offsets, threads)
    cross_moments = sums.cross_moments.reshape(-1, rank)

    def convert_factors_to_moments(block: slice) -> None:
        for mean, moment in zip(means[block], moments[block], strict=True):
            lapack.spftri(rank, moment, overwrite_a=True)
            lapack.ssfrk(rank, 1, 1, mean[:, None], 1, moment, overwrite_c=True)

    def add_component_moments(block: slice) -> None:
        sums.component_moments[:, block] += counts.T @ moments[:, block]

    def add_cross_moments(block: slice) -> None:
        cross_moments[block] += offsets[:, block].T @ means

    run_blocks(convert_factors_to_moments, len(means), threads, block_size=16)
    run_blocks(add_component_moments, moments.shape[1], threads)
    run_blocks(add_cross_moments, len(cross_moments), threads)
    has_frames = counts.any(axis=1)
    sums.prior_moments += has_frames.astype(np.float32) @ moments
    sums.log_likelihood += float(log_likelihoods.sum())
    sums.recording_count += int(has_frames.sum())


def accumulate_sums(
    extractor: IvectorExtractor, batches: Iterable[tuple[np.ndarray, np.ndarray]], threads: int = 1
) -> IvectorSums:
    """Run the E-step over `batches` of counts, (n, C), and sums of (x − μ) / σ, (n, C, D).

    Memory depends on the size of a batch, and not on the number of batches.
    """
    packed_length = count_packed_values(extractor.rank)
    sums = IvectorSums(
        component_moments=np.zeros((len(extractor.subspace), packed_length), np.float32),
        cross_moments=np.zeros_like(extractor.subspace),
        prior_moments=np.zeros(packed_length),
    )
    for counts, offsets in batches:
        _add_batch(sums, extractor, *extractor.scale_stats(counts, offsets), threads)
    return sums


def update_subspace(sums: IvectorSums, threads: int = 1) -> np.ndarray:
    """Return the total variability matrix, (C, D, rank), that maximises the EM objective of `sums`.

    The minimum-divergence step also estimates the prior covariance of w, and absorbs it into the matrix so that the
    prior stays N(0, I). That makes EM converge in a few passes.
    """
    component_count, _, rank = as_array("sums.cross_moments", sums.cross_moments, ("components", "dim", "rank")).shape
    as_array("sums.component_moments", sums.component_moments, (component_count, count_packed_values(rank)))
    if not sums.recording_count:
        raise InputError("sums must cover at least 1 recording with frames, got 0.")
    upper_triangle, _ = lapack.dtfttr(rank, sums.prior_moments / sums.recording_count)
    prior_factor = np.linalg.cholesky(upper_triangle.T).astype(np.float32)
    diagonal = find_packed_diagonal(rank)
    subspace = np.empty(sums.cross_moments.shape, np.float32)

    def update_components(block: slice) -> None:
        for component in range(component_count)[block]:
            moments = sums.component_moments[component].astype(np.float32)
            # The relative term covers the rounding error of the float32 sums.
            moments[diagonal] += _RIDGE + 1e-6 * moments[diagonal].max()
            factorize_in_place(moments, rank)
            loadings, _ = lapack.spftrs(rank, moments, sums.cross_moments[component].T)
            subspace[component] = loadings.T @ prior_factor

    run_blocks(update_components, component_count, threads, block_size=16)
    return subspace
