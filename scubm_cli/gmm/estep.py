"""The E-step: statistics, log-likelihoods and Gaussian selection for frames under a mixture."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NoReturn

import numpy as np

from scubm_cli.compute.parallel import map_ordered
from scubm_cli.compute.simd import LANES, allocate_aligned, allocate_aligned_zeros, round_up
from scubm_cli.errors import InputError
from scubm_cli.gmm import BEAM, MIN_WEIGHT, TASK_FRAMES, kernels
from scubm_cli.gmm.model import Gmm, Stats
from scubm_cli.gmm.quantized import LoglikBounds
from scubm_cli.gmm.selection_kernels import select_top_components
from scubm_cli.validation import as_array, as_indices, check_finite, check_integer, check_positive

_PRODUCT_BYTES = 1 << 22  # Log-likelihoods are used while they are still in cache.
SHORTLIST_SIZE = 32  # Components that hold nearly all of a frame's likelihood, even after adaptation.
MIN_SHORTLIST_COMPONENTS = 1024  # With fewer components, the full product costs no more than a shortlist's.
_MIN_VALUES_TO_BOUND = 6000  # Components × dimensions. Below this, recomputing costs more than the 8-bit product saves.
_MAX_ESTIMATE_ERROR = 1.0  # Nats. Only a mixture with very narrow components exceeds it.
NO_PRESELECTION = np.empty((0, 0), np.int32)


def iter_chunks(frames: np.ndarray, size: int = TASK_FRAMES) -> Iterator[np.ndarray]:
    """Yield consecutive views of `frames` with at most `size` rows."""
    return (frames[start : start + size] for start in range(0, len(frames), size))


def raise_invalid_frames(frames: np.ndarray) -> NoReturn:
    """Diagnose a log-likelihood that is not finite. Checking the result spares valid frames a scan."""
    check_finite("frames", frames)
    raise InputError(
        f"frames must be on the scale of the mixture, got a magnitude of {np.abs(frames).max():g}, "
        "whose log-likelihood overflows."
    )


class Aligner:
    """A mixture packed so that its log-likelihoods are one matrix product with [1, x, x²].

    With a finite `beam`, in nats, statistics and `approximate` log-likelihoods are pruned.
    `preselect`, (T, n), restricts each frame to a shortlist of n distinct components, such as a similar
    mixture's Gaussian selection.

    An 8-bit product may find the components within the beam, whose log-likelihoods are then recomputed in float32.
    Without `recompute` its estimates are used. Their errors cancel only where a posterior covers hundreds of Gaussians.
    """

    def __init__(self, gmm: Gmm, beam: float = BEAM, recompute: bool = True) -> None:
        check_positive("beam", beam, include_limit=True)
        self.gmm = gmm
        self.beam = float(beam)
        self._recompute = recompute
        self._pack_parameters()
        # Any invalid parameter reaches its component's constant term, so valid mixtures need no full scan.
        if not (gmm.has_unit_weight_sum and np.isfinite(self.packed[:, 0]).all()):
            gmm.check_values()

    @np.errstate(divide="ignore", invalid="ignore")
    def _pack_parameters(self) -> None:
        gmm = self.gmm
        # Centring keeps float32 accurate for features that lie far from zero.
        self._centre = (gmm.weights @ gmm.means).astype(np.float32)
        means = gmm.means - self._centre
        precisions = 1 / gmm.variances
        linear = means * precisions
        log_scales = np.log(2 * np.pi * gmm.variances, dtype=np.float32).sum(axis=1, dtype=np.float64)
        packed = allocate_aligned_zeros(round_up(gmm.size, kernels.STRIDE), round_up(1 + 2 * gmm.dim))
        packed[:, 0] = kernels.LOG_ZERO
        packed[: gmm.size, 0] = (
            np.log(np.where(gmm.weights == 0, MIN_WEIGHT, gmm.weights))
            - (log_scales + np.einsum("cd,cd->c", means, linear)) / 2
        )
        packed[: gmm.size, 1 : 1 + gmm.dim] = linear
        packed[: gmm.size, 1 + gmm.dim : 1 + 2 * gmm.dim] = -0.5 * precisions
        self.packed = packed

    @cached_property
    def _bounds(self) -> LoglikBounds | None:
        gmm = self.gmm
        is_too_small = self._recompute and gmm.means.size < _MIN_VALUES_TO_BOUND
        if self.beam == np.inf or is_too_small or not LoglikBounds.is_applicable(gmm.dim):
            return None
        bounds = LoglikBounds(self.packed, gmm.weights, gmm.merge_components().variances[0], has_margin=self._recompute)
        return bounds if self._recompute or bounds.max_error < _MAX_ESTIMATE_ERROR else None

    def _check_inputs(self, frames: np.ndarray, preselect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `frames` and `preselect` as arrays that the kernels can index without bounds checks."""
        frames = as_array("frames", frames, ("frames", self.gmm.dim))
        if not len(preselect):
            return frames, NO_PRESELECTION
        preselect = as_indices("preselect", preselect, (len(frames), "shortlist"), self.gmm.size)
        check_integer("The length of each shortlist in preselect", preselect.shape[1], 1)
        return frames, np.ascontiguousarray(preselect, np.int32)

    def _iter_loglik_blocks(
        self,
        frames: np.ndarray,
        approximate: bool,
        preselect: np.ndarray = NO_PRESELECTION,
        padding: int = kernels.STRIDE,
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
        """Yield each block's slice, and the kernels' `logliks`, `expanded` and `packed`, in buffers that are reused."""
        bounds = self._bounds if approximate and not len(preselect) else None
        packed = self.packed if bounds and self._recompute else self.packed[:0]
        frames = np.ascontiguousarray(frames, np.float32)
        column_count = round_up(preselect.shape[1] if len(preselect) else self.gmm.size, padding)
        max_rows = min(1024, max(128, _PRODUCT_BYTES // (4 * column_count)))
        row_count = round_up(max(1, min(len(frames), max_rows)))
        expanded = allocate_aligned_zeros(row_count, self.packed.shape[1])
        logliks = allocate_aligned(row_count, column_count)
        for start in range(0, len(frames), row_count):
            frame_count = min(row_count, len(frames) - start)
            block_slice = slice(start, start + frame_count)
            kernels.expand_frames(frames[block_slice], self._centre, expanded)
            if len(preselect):
                kernels.multiply_preselected(expanded, self.packed, preselect[block_slice], logliks)
            elif bounds:
                bounds(expanded[: round_up(frame_count)], logliks)
            else:
                np.matmul(expanded[:frame_count], self.packed[:column_count].T, out=logliks[:frame_count])
            yield block_slice, logliks[:frame_count], expanded, packed

    def iter_logliks(self, frames: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block's slice of `frames`, (T, D), and its (rows, padded components) values, in one buffer."""
        frames = as_array("frames", frames, ("frames", self.gmm.dim))
        blocks = self._iter_loglik_blocks(frames, approximate=not self._recompute)
        return ((rows, logliks) for rows, logliks, *_ in blocks)

    def stats(self, frames: np.ndarray, squares: bool = False, preselect: np.ndarray = NO_PRESELECTION) -> Stats:
        """Return the Baum-Welch statistics of `frames`, (T, D), with second-order ones if `squares`."""
        frames, preselect = self._check_inputs(frames, preselect)
        # A float32 sum loses small posteriors once it holds many frames, so chunks are added in float64.
        chunk_size = min(max(1024, 16 * self.gmm.size), TASK_FRAMES)
        chunks = (slice(start, start + chunk_size) for start in range(0, max(len(frames), 1), chunk_size))
        parts = (self._accumulate_chunk(frames[chunk], squares, preselect[chunk]) for chunk in chunks)
        stats = sum(parts, next(parts))
        if not math.isfinite(stats.log_likelihood):
            raise_invalid_frames(frames)
        return stats

    def _accumulate_chunk(self, frames: np.ndarray, squares: bool, preselect: np.ndarray) -> Stats:
        size, dim = self.gmm.means.shape
        column_count = 1 + dim * (2 if squares else 1)
        totals = allocate_aligned_zeros(len(self.packed), round_up(column_count))
        log_likelihood = 0.0
        if self.beam == np.inf and not len(preselect):  # With no pruning, the sums are a second matrix product.
            for _, logliks, expanded, _ in self._iter_loglik_blocks(frames, False, preselect, padding=LANES):
                log_likelihood += kernels.convert_to_posteriors(logliks)
                totals[:size] += logliks[:, :size].T @ expanded[: len(logliks), : totals.shape[1]]
        else:
            for rows, logliks, expanded, packed in self._iter_loglik_blocks(frames, True, preselect):
                log_likelihood += kernels.accumulate_stats(
                    logliks, preselect[rows], expanded, packed, self.beam, totals
                )
        counts = totals[:size, 0].astype(np.float64)
        second_order = totals[:size, 1 + dim : column_count].astype(np.float64)
        centre = self._centre.astype(np.float64)
        centred_sums = totals[:size, 1 : 1 + dim]
        sums = centred_sums + counts[:, None] * centre
        if squares:
            second_order += centre * (centred_sums + sums)
        return Stats(counts, sums, second_order, log_likelihood, len(frames))

    def accumulate_stats(self, blocks: Iterable[np.ndarray], squares: bool = False, threads: int = 1) -> Stats:
        """Return the sum of `stats` over `blocks`, each (T, D)."""
        check_integer("threads", threads, 1)
        zeros = Stats.create_zeros(self.gmm, squares)
        return sum(map_ordered(lambda block: self.stats(block, squares), blocks, threads), zeros)

    def compute_log_likelihoods(
        self, frames: np.ndarray, approximate: bool = False, preselect: np.ndarray = NO_PRESELECTION
    ) -> np.ndarray:
        """Return the log-likelihood of each of `frames`, (T,), in nats."""
        frames, preselect = self._check_inputs(frames, preselect)
        frame_logliks = np.empty(len(frames), np.float64)
        beam = self.beam if approximate else np.inf
        for rows, logliks, expanded, packed in self._iter_loglik_blocks(frames, approximate, preselect):
            kernels.reduce_logsumexp(logliks, expanded, packed, beam, frame_logliks[rows])
        if not frame_logliks.min(initial=0) > kernels.LOG_ZERO / 2:
            raise_invalid_frames(frames)
        return frame_logliks

    def select_gaussians(
        self, frames: np.ndarray, top: int, preselect: np.ndarray = NO_PRESELECTION
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each frame's `top` components and their weighted log-likelihoods, both (T, top) and unsorted."""
        frames, preselect = self._check_inputs(frames, preselect)
        check_integer("top", top, 1)
        if len(preselect) and min(top, self.gmm.size) > preselect.shape[1]:
            raise InputError(f"top must be at most the shortlist length {preselect.shape[1]}, got {top}.")
        return self._select_top(frames, top, preselect, recompute=not len(preselect))

    def find_shortlists(self, frames: np.ndarray, length: int = SHORTLIST_SIZE) -> np.ndarray:
        """Return a `preselect`, (T, `length`), of each frame's best components. Near-ties for the last may be wrong."""
        check_integer("length", length, 1)
        frames, preselect = self._check_inputs(frames, NO_PRESELECTION)
        has_loose_bounds = self._bounds is not None and self._bounds.max_error >= _MAX_ESTIMATE_ERROR
        return self._select_top(frames, length, preselect, recompute=has_loose_bounds)[0]

    def _select_top(
        self, frames: np.ndarray, top: int, preselect: np.ndarray, recompute: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = len(frames), min(top, self.gmm.size)
        gselect = np.empty(shape, np.int32)
        gselect_logliks = np.empty(shape, np.float32)
        packed = self.packed[: self.gmm.size if recompute else 0]
        for rows, logliks, expanded, _ in self._iter_loglik_blocks(frames, approximate=True, preselect=preselect):
            if not select_top_components(
                logliks, preselect[rows], expanded, packed, gselect[rows], gselect_logliks[rows]
            ):
                raise_invalid_frames(frames)
        return gselect, gselect_logliks
