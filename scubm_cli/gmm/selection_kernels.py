"""Gaussian selection: each frame's best components. `gmm.kernels` describes the arrays."""

from typing import Any

import numpy as np

from scubm_cli.compute.jit import inline, kernel
from scubm_cli.compute.simd import (
    LANES,
    compare_greater_equal,
    count_bits,
    count_trailing_zeros,
    load,
    minimum,
    reduce_max,
    splat,
    store,
)
from scubm_cli.gmm.kernels import (
    LOG_ZERO,
    compute_listed_logliks,
    filter_components,
    find_row_max,
    map_shortlist_indices,
)


@inline
def _raise_threshold(values: np.ndarray, count: int, top: int, threshold: Any, span: Any, bisection_count: int) -> Any:
    """Return `threshold` raised by up to `span`, by bisection, while `top` of the padded `values` still reach it."""
    for _ in range(bisection_count):
        span /= np.float32(2)
        above_count = 0
        for k in range(0, count, LANES):
            above_count += count_bits(compare_greater_equal(load(values, k), splat(threshold + span)))
        threshold += span * np.float32(above_count >= top)
    return threshold


@inline
def _drop_below(indices: np.ndarray, values: np.ndarray, count: int, threshold: Any) -> Any:
    """Keep the entries whose value reaches `threshold`, pad the values, and return their count."""
    kept_count = np.uint64(0)
    for k in range(count):
        value = values[k]
        indices[kept_count], values[kept_count] = indices[k], value
        kept_count += np.uint64(value >= threshold)
    store(values, kept_count, splat(LOG_ZERO))
    return np.int64(kept_count)


@inline
def _find_candidates(row: np.ndarray, top: int, indices: np.ndarray, values: np.ndarray) -> tuple[int, Any]:
    """List the best `top` components and few others. Return their count, and a threshold that no other reaches."""
    max_loglik = find_row_max(row)
    beam = np.float32(10)
    count = filter_components(row, max(max_loglik - beam, LOG_ZERO / 2), indices, values)
    while count < top and beam < np.inf:
        beam *= np.float32(1.5)
        count = filter_components(row, max(max_loglik - beam, LOG_ZERO / 2), indices, values)
    threshold = _raise_threshold(values, count, top, max_loglik - beam, beam, 5)
    return _drop_below(indices, values, count, threshold), threshold


@inline
def _find_min(values: np.ndarray, count: int) -> Any:
    """Return the smallest of the first `count` values, and overwrite their padding."""
    store(values, count, splat(-LOG_ZERO))
    minima = splat(-LOG_ZERO)
    for k in range(0, count, LANES):
        minima = minimum(minima, load(values, k))
    return -reduce_max(splat(0.0) - minima)


@inline
def _select_top_values(indices: np.ndarray, values: np.ndarray, count: int, top: int) -> None:
    """Move the best `top` to the front. Sorting would cost more than the product where `top` is in the hundreds."""
    if count > top + LANES:  # Too many to remove by linear search.
        low, high = values[0], values[0]
        for k in range(count):
            low, high = min(low, values[k]), max(high, values[k])
        count = _drop_below(indices, values, count, _raise_threshold(values, count, top, low, high - low, 10))
    for last in range(count - 1, top - 1, -1):
        min_values = splat(_find_min(values, last + 1))
        min_index = last
        for k in range(0, last + 1, LANES):
            bits = compare_greater_equal(min_values, load(values, k))
            min_index = k + count_trailing_zeros(bits) if bits else min_index
        indices[min_index], values[min_index] = indices[last], values[last]


@kernel
def select_top_components(
    logliks: np.ndarray,
    preselect: np.ndarray,
    expanded: np.ndarray,
    packed: np.ndarray,
    gselect: np.ndarray,
    gselect_logliks: np.ndarray,
) -> bool:
    """Write each frame's best components, unsorted, to the columns of `gselect`.

    Return False if a frame has too few finite log-likelihoods.
    """
    indices = np.empty(logliks.shape[1] + LANES, np.uint32)
    values = np.empty(logliks.shape[1] + LANES, np.float32)
    top = gselect.shape[1]
    candidate_count = min(top + top // 4 + 3, len(packed)) if len(packed) else top
    for t in range(len(logliks)):
        row = logliks[t]
        count, threshold = _find_candidates(row, candidate_count, indices, values)
        if count < top:
            return False
        map_shortlist_indices(preselect, t, indices, count)
        if len(packed):
            compute_listed_logliks(expanded[t], packed, indices, values, count)
        _select_top_values(indices, values, count, top)
        last_loglik = _find_min(values, top)
        if last_loglik < threshold:  # A component whose bound lies between the two may be better.
            count = filter_components(row, max(last_loglik, LOG_ZERO / 2), indices, values)
            compute_listed_logliks(expanded[t], packed, indices, values, count)
            _select_top_values(indices, values, count, top)
        for k in range(top):
            gselect[t, k], gselect_logliks[t, k] = indices[k], values[k]
    return True
