"""i-vector extraction: Dehak et al., "Front-end factor analysis for speaker verification", IEEE TASLP 2011.

A recording's means are the UBM's plus T w, in units of the UBM's standard deviations, with the prior w ~ N(0, I).
Given counts N and offsets F, w has precision L = I + Σ N_c T_c' T_c and mean L⁻¹ T' F, which is the i-vector.

Symmetric matrices are in LAPACK's rectangular full packed format, which halves their memory and the cost of the
matrix products over a batch of recordings.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from scubm_cli.compute.parallel import map_ordered
from scubm_cli.errors import InputError
from scubm_cli.validation import as_finite_array, check_integer, check_positive

# Longer recordings are scaled down to this count. The prior is negligible by then, and float32 would round it away.
MAX_FRAMES = 100_000
_BLOCK_SIZE = 4096  # A product is split along its longest axis, so that no result depends on the thread count.


class Posteriors(NamedTuple):
    """The posteriors of w for n recordings.

    Attributes:
        means: The i-vectors, (n, rank).
        cholesky_factors: The packed Cholesky factors of the precisions, (n, rank (rank + 1) / 2).
        log_likelihoods: Each recording's log-likelihood minus that under the UBM, in nats, (n,).
    """

    means: np.ndarray
    cholesky_factors: np.ndarray
    log_likelihoods: np.ndarray


def count_packed_values(rank: int) -> int:
    """Return the length of a packed symmetric matrix of order `rank`."""
    return rank * (rank + 1) // 2


@cache
def find_packed_diagonal(rank: int) -> np.ndarray:
    """Return the indices, (rank,), of the diagonal in a packed matrix of order `rank`."""
    packed_identity, _ = lapack.strttf(np.eye(rank, dtype=np.float32))
    return np.flatnonzero(packed_identity)


def factorize_in_place(packed: np.ndarray, rank: int) -> None:
    """Replace the contiguous float32 matrix `packed`, of order `rank`, by its Cholesky factor."""
    _, status = lapack.spftrf(rank, packed, overwrite_a=True)
    if status:
        raise InputError(
            "The i-vector statistics are too ill-conditioned to solve. Check that the features are scaled like the "
            "UBM's, or lower --rank."
        )


def run_blocks(function: Callable[[slice], None], length: int, threads: int, block_size: int = _BLOCK_SIZE) -> None:
    """Call `function` on `threads` threads, with consecutive slices that cover range(`length`)."""
    blocks = (slice(start, start + block_size) for start in range(0, length, block_size))
    for _ in map_ordered(function, blocks, threads):
        pass


class IvectorExtractor:
    """Computes i-vectors with the total variability matrix `subspace`, (C, D, rank).

    The statistics are multiplied by `posterior_scale`, which is below 1 because adjacent frames are correlated.
    The extractor holds C rank (D + rank / 2) float32 values.
    """

    def __init__(self, subspace: np.ndarray, posterior_scale: float = 1.0) -> None:
        subspace = as_finite_array("subspace", subspace, ("components", "dim", "rank"))
        component_count, dim, self.rank = subspace.shape
        check_integer("The rank of subspace", self.rank, 1)
        check_positive("posterior_scale", posterior_scale, 1, include_limit=True)
        self.subspace = np.ascontiguousarray(subspace, np.float32)
        self.posterior_scale = posterior_scale
        self._gram_matrices = np.zeros((component_count, count_packed_values(self.rank)), np.float32)
        for loadings, gram_matrix in zip(self.subspace, self._gram_matrices, strict=True):
            lapack.ssfrk(self.rank, dim, 1, loadings.T, 0, gram_matrix, overwrite_c=True)

    def extract_ivectors(self, counts: np.ndarray, offsets: np.ndarray, threads: int = 1) -> np.ndarray:
        """Return the float32 i-vectors, (n, rank), from `counts`, (n, C), and sums of (x − μ) / σ, (n, C, D).

        A recording with no frames gets zeros.
        """
        return self.compute_posteriors(*self.scale_stats(counts, offsets), threads).means

    def scale_stats(self, counts: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Validate the arguments of `extract_ivectors`, and return them scaled, as float32 (n, C) and (n, C × D)."""
        component_count, dim, _ = self.subspace.shape
        counts = as_finite_array("counts", counts, ("recordings", component_count))
        offsets = as_finite_array("offsets", offsets, (len(counts), component_count, dim))
        if counts.min(initial=0) < 0:
            raise InputError(f"counts must be non-negative, got {counts.min():g}.")
        scales = self.posterior_scale * MAX_FRAMES / np.maximum(counts.sum(axis=1, keepdims=True), MAX_FRAMES)
        flat_offsets = offsets.reshape(len(counts), component_count * dim)
        return np.multiply(counts, scales, dtype=np.float32), np.multiply(flat_offsets, scales, dtype=np.float32)

    def compute_posteriors(self, counts: np.ndarray, offsets: np.ndarray, threads: int = 1) -> Posteriors:
        """Return the posteriors of w, given the result of `scale_stats`."""
        flat_subspace = self.subspace.reshape(-1, self.rank)
        precisions = np.empty((len(counts), self._gram_matrices.shape[1]), np.float32)
        partial_terms = np.empty((-(-len(flat_subspace) // _BLOCK_SIZE), len(counts), self.rank), np.float32)
        means = np.empty((len(counts), self.rank), np.float32)
        diagonal = find_packed_diagonal(self.rank)

        def compute_precisions(block: slice) -> None:
            np.matmul(counts, self._gram_matrices[:, block], out=precisions[:, block])

        def project_offsets(block: slice) -> None:
            np.matmul(offsets[:, block], flat_subspace[block], out=partial_terms[block.start // _BLOCK_SIZE])

        def solve_recordings(block: slice) -> None:
            for precision, linear_term, mean in zip(precisions[block], linear_terms[block], means[block], strict=True):
                factorize_in_place(precision, self.rank)
                mean[:] = lapack.spftrs(self.rank, precision, linear_term[:, None])[0][:, 0]

        run_blocks(compute_precisions, precisions.shape[1], threads)
        precisions[:, diagonal] += 1
        run_blocks(project_offsets, len(flat_subspace), threads)
        linear_terms = partial_terms.sum(axis=0)
        run_blocks(solve_recordings, len(counts), threads, block_size=16)
        half_log_determinants = np.log(precisions[:, diagonal]).sum(axis=1, dtype=np.float64)
        log_likelihoods = (means * linear_terms).sum(axis=1, dtype=np.float64) / 2 - half_log_determinants
        return Posteriors(means, precisions, log_likelihoods)
