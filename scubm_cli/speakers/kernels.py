"""Scoring many models on each frame's selected components."""

from typing import Any

import numpy as np

from scubm_cli.compute.jit import inline, kernel
from scubm_cli.compute.simd import (
    LANES,
    ROW_GROUP,
    allocate_aligned,
    allocate_aligned_zeros,
    exp,
    load,
    log,
    minimum,
    multiply_rows,
    prefetch,
    splat,
    store,
)
from scubm_cli.gmm.kernels import LOG_ZERO

_PREFETCH_DISTANCE = 3  # In (frame, component) pairs.
_MAX_EXPONENT = 60.0  # `exp` clamps at its negative too.

# The UBM's means and inverse deviations, (components, columns), and the offsets, (components, models, columns).
type _ModelSet = tuple[np.ndarray, np.ndarray, np.ndarray]


@inline
def _sort_by_component(gselect: np.ndarray, starts: np.ndarray, frame_indices: np.ndarray, order: np.ndarray) -> None:
    """Counting sort of the (frame, rank) pairs, so that each model's row is fetched from memory once."""
    frame_count, top = gselect.shape
    for t in range(frame_count):
        for rank in range(top):
            starts[np.uint64(gselect[t, rank] + 2)] += 1
    for c in range(2, len(starts)):
        starts[c] += starts[c - 1]
    for t in range(frame_count):
        for rank in range(top):
            bucket = np.uint64(gselect[t, rank] + 1)
            frame_indices[starts[bucket]] = t
            order[starts[bucket]] = t * top + rank
            starts[bucket] += np.uint64(1)


@inline
def _compute_loglik(
    frame: np.ndarray, gselect: np.ndarray, logliks: np.ndarray, model_set: _ModelSet, model: int
) -> float:
    """Return one frame's log-likelihood under one model, slowly, but at any magnitude."""
    means, scales, offsets = model_set
    total = np.float64(LOG_ZERO)
    for rank, c in enumerate(gselect):
        term = np.float64(logliks[rank])
        for d in range(offsets.shape[2]):
            term += offsets[c, model, d] * (frame[d] - means[c, d]) * scales[c, d]
        total = np.logaddexp(total, term)
    return total


@inline
def _add_likelihoods(
    residual: np.ndarray, loglik: Any, offsets: np.ndarray, models: np.ndarray, terms: np.ndarray, sums: np.ndarray
) -> None:
    """Add one component's likelihood of one frame to `sums`, for each of `models`, which are followed by padding."""
    for m in range(0, len(models), ROW_GROUP):
        multiply_rows(offsets, models, m, residual, terms)
    for m in range(0, len(models), LANES):
        store(sums, m, load(sums, m) + exp(minimum(load(terms, m) + splat(loglik), splat(_MAX_EXPONENT))))


@kernel
def add_offset_logliks(
    frames: np.ndarray,
    frame_tests: np.ndarray,
    gselect: np.ndarray,
    logliks: np.ndarray,
    model_set: _ModelSet,
    models: np.ndarray,
    model_counts: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each frame's log-likelihood under each model of its test to `totals`, (tests, lanes).

    `frame_tests` gives each frame's row of `totals`, `model_counts` and `models`, which is (tests, lanes) too.
    `logliks` are the UBM's for the `gselect` components, shifted so that each frame's best is 0.
    A model that moves a mean by δ standard deviations multiplies that component's likelihood by exp(δ·r − δ·δ/2),
    where r is the frame's distance from the mean in those units. Rows of the offsets are [δ, −δ·δ/2]. Frames and
    scales have a 1 in that column, and means a 0.
    """
    means, scales, offsets = model_set
    width = means.shape[1]
    lane_count = models.shape[1]
    pair_logliks = logliks.ravel()
    starts = np.zeros(len(means) + 2, np.uint64)
    frame_indices = np.zeros(gselect.size + _PREFETCH_DISTANCE, np.uint32)
    order = np.empty(gselect.size, np.uint32)
    _sort_by_component(gselect, starts, frame_indices, order)
    residual = allocate_aligned(width)
    terms = allocate_aligned_zeros(lane_count)
    sums = allocate_aligned_zeros(len(frames), lane_count)

    for c in range(len(means)):
        for pair in range(starts[c], starts[c + 1]):
            t = frame_indices[pair]
            test = frame_tests[t]
            later_frame = frame_indices[pair + np.uint64(_PREFETCH_DISTANCE)]
            for m in range(0, model_counts[test], LANES):
                prefetch(sums, later_frame * lane_count + m)
            for d in range(0, width, LANES):
                prefetch(frames, later_frame * width + d)
                distance = load(frames, t * width + d) - load(means, c * width + d)
                store(residual, d, distance * load(scales, c * width + d))
            test_models = models[test, : model_counts[test]]
            _add_likelihoods(residual, pair_logliks[order[pair]], offsets[c], test_models, terms, sums[t])

    for t, test in enumerate(frame_tests):
        for m in range(0, model_counts[test], LANES):
            store(terms, m, log(load(sums, t * lane_count + m)))
        for m in range(model_counts[test]):
            if abs(terms[m]) < _MAX_EXPONENT / 2:  # No clamp has affected it.
                totals[test, m] += terms[m]
            else:
                totals[test, m] += _compute_loglik(frames[t], gselect[t], logliks[t], model_set, models[test, m])
