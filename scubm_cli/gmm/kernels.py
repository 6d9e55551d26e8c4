"""Kernels before and after the matrix product that gives every component's log-likelihood.

`logliks` is (frames, components), with the components padded to a multiple of `STRIDE`. If `preselect` is
not empty, it holds the component index of each entry of `logliks`. If `packed` is not empty, `logliks` may be upper
bounds, and the components that can matter are recomputed from it. No kernel checks its indices.
"""

from typing import Any

import numpy as np

from scubm_cli.compute.jit import inline, kernel
from scubm_cli.compute.simd import (
    LANES,
    ROW_GROUP,
    compare_greater_equal,
    count_bits,
    count_trailing_zeros,
    exp,
    load,
    maximum,
    multiply_rows,
    reduce_add,
    reduce_max,
    splat,
    store,
)

STRIDE = 4 * LANES
LOG_ZERO = np.float32(-1e30)  # The log-likelihood of a padding component.
_MAX_BOUND_EXCESS = 1  # Nats. A looser best bound would narrow the beam, so such a frame takes a second scan.


@kernel
def expand_frames(frames: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    """Fill each row of `out` with [1, x, x²] of the centred frame."""
    dim = frames.shape[1]
    for t in range(len(frames)):
        frame = frames[t]
        linear = out[t, 1:]
        square = out[t, 1 + dim :]
        out[t, 0] = 1
        for d in range(dim):
            linear[d] = frame[d] - centre[d]
        for d in range(dim):
            square[d] = linear[d] * linear[d]


@inline
def find_row_max(row: np.ndarray) -> Any:
    """Return the maximum of `row`, whose length is a multiple of `STRIDE`."""
    a = b = splat(LOG_ZERO)
    for c in range(0, len(row), STRIDE):
        a = maximum(a, maximum(load(row, c), load(row, c + LANES)))
        b = maximum(b, maximum(load(row, c + 2 * LANES), load(row, c + 3 * LANES)))
    return reduce_max(maximum(a, b))


@inline
def find_range_max(values: np.ndarray, start: int, stop: int) -> Any:
    """Like `find_row_max`, for a range of flat indices that is padded only to a multiple of `LANES`."""
    maxima = splat(LOG_ZERO)
    for offset in range(start, stop, 2 * LANES):
        next_offset = offset + LANES if offset + LANES < stop else offset
        maxima = maximum(maxima, maximum(load(values, offset), load(values, next_offset)))
    return reduce_max(maxima)


@inline
def filter_components(row: np.ndarray, min_value: Any, indices: np.ndarray, values: np.ndarray) -> int:
    """Write the indices and values that reach `min_value`, pad the values, and return their count."""
    thresholds = splat(min_value)
    count = 0
    for c in range(0, len(row), STRIDE):
        bits = 0
        for lane_offset in range(0, STRIDE, LANES):
            bits |= compare_greater_equal(load(row, c + lane_offset), thresholds) << lane_offset
        end = count + count_bits(bits)
        # Writing six indices unconditionally avoids a mispredicted branch for each component.
        while True:
            for step in range(6):
                indices[np.uint64(count + step)] = c + count_trailing_zeros(bits)
                bits &= bits - 1
            count += 6
            if bits == 0:
                break
        count = end
    for k in range(count):
        values[k] = row[indices[k]]
    store(values, count, splat(LOG_ZERO))
    return count


@inline
def _exponentiate_and_sum(values: np.ndarray, count: int, max_loglik: Any) -> Any:
    """Replace the first `count` values with exp(value − `max_loglik`), and return their sum."""
    sum_exp = splat(0.0)
    for k in range(0, count, LANES):
        terms = exp(load(values, k) - splat(max_loglik))
        store(values, k, terms)
        sum_exp += terms
    return reduce_add(sum_exp)


@inline
def map_shortlist_indices(preselect: np.ndarray, t: int, indices: np.ndarray, count: int) -> None:
    """Replace `indices` into frame `t`'s shortlist with component indices, unless `preselect` is empty."""
    for k in range(count if len(preselect) else 0):
        indices[k] = preselect[t, indices[k]]


@inline
def compute_listed_logliks(
    frame: np.ndarray, packed: np.ndarray, indices: np.ndarray, values: np.ndarray, count: int
) -> None:
    """Compute `values` for the first `count` of `indices`, and pad them."""
    for k in range(ROW_GROUP):
        indices[count + k] = 0
    for k in range(0, count, ROW_GROUP):
        multiply_rows(packed, indices, k, frame, values)
    store(values, count, splat(LOG_ZERO))


@inline
def _prune_components(
    row: np.ndarray, frame: np.ndarray, packed: np.ndarray, beam: float, indices: np.ndarray, values: np.ndarray
) -> tuple[int, Any]:
    """List the components within `beam` of the best one. Return their count, and the best log-likelihood."""
    max_loglik = find_row_max(row)
    for _ in range(2):
        max_bound = max_loglik
        count = filter_components(row, max(max_bound - beam, LOG_ZERO / 2), indices, values)
        if not len(packed):
            break
        compute_listed_logliks(frame, packed, indices, values, count)
        max_loglik = find_range_max(values, 0, count)
        if max_loglik >= max_bound - _MAX_BOUND_EXCESS:
            break
    return count, max_loglik


@kernel
def accumulate_stats(
    logliks: np.ndarray,
    preselect: np.ndarray,
    expanded: np.ndarray,
    packed: np.ndarray,
    beam: float,
    totals: np.ndarray,
) -> float:
    """Accumulate each frame into the components within `beam` of its best one. Return the total log-likelihood.

    The width of `totals` determines how many columns of `expanded` are accumulated.
    """
    indices = np.empty(logliks.shape[1] + LANES, np.uint32)
    values = np.empty(logliks.shape[1] + LANES, np.float32)
    width = totals.shape[1]
    log_likelihood = 0.0
    for t in range(len(logliks)):
        frame = expanded[t]
        count, max_loglik = _prune_components(logliks[t], frame, packed, beam, indices, values)
        map_shortlist_indices(preselect, t, indices, count)
        sum_exp = _exponentiate_and_sum(values, count, max_loglik)
        log_likelihood += max_loglik + np.log(sum_exp)
        for d in range(0, width, LANES):
            scaled_frame = load(frame, d) * splat(1 / sum_exp)
            for k in range(count):
                offset = indices[k] * width + d
                store(totals, offset, load(totals, offset) + splat(values[k]) * scaled_frame)
    return log_likelihood


@kernel
def convert_to_posteriors(logliks: np.ndarray) -> float:
    """Normalise `logliks` in place, and return the total log-likelihood. Padding to a multiple of `LANES` suffices."""
    log_likelihood = 0.0
    for t in range(len(logliks)):
        row = logliks[t]
        max_loglik = find_range_max(row, 0, len(row))
        if not max_loglik > LOG_ZERO / 2:
            return -np.inf
        sum_exp = _exponentiate_and_sum(row, len(row), max_loglik)
        log_likelihood += max_loglik + np.log(sum_exp)
        for c in range(0, len(row), LANES):
            store(row, c, load(row, c) * splat(1 / sum_exp))
    return log_likelihood


@kernel
def reduce_logsumexp(
    logliks: np.ndarray, expanded: np.ndarray, packed: np.ndarray, beam: float, out: np.ndarray
) -> None:
    """Write each frame's log-likelihood, over the components within `beam` of its best one, to `out`."""
    indices = np.empty(logliks.shape[1] + LANES, np.uint32)
    values = np.empty(logliks.shape[1] + LANES, np.float32)
    for t in range(len(logliks)):
        row = logliks[t]
        if beam < np.inf:
            count, max_loglik = _prune_components(row, expanded[t], packed, beam, indices, values)
            sum_exp = _exponentiate_and_sum(values, count, max_loglik)
        else:
            max_loglik = find_row_max(row)
            sum_exp = _exponentiate_and_sum(row, len(row), max_loglik)
        out[t] = max_loglik + np.log(sum_exp)


@kernel
def multiply_preselected(expanded: np.ndarray, packed: np.ndarray, preselect: np.ndarray, logliks: np.ndarray) -> None:
    """Fill `logliks` for only the components in `preselect`, followed by padding."""
    count = preselect.shape[1]
    indices = np.zeros(count + ROW_GROUP, np.uint32)
    for t in range(len(preselect)):
        row = logliks[t]
        for k in range(count):
            indices[k] = preselect[t, k]
        for k in range(0, count, ROW_GROUP):
            multiply_rows(packed, indices, k, expanded[t], row)
        row[count:] = LOG_ZERO
