"""Kernels for SD+SI mixtures, each of which handles one speaker component i with every shared component j.

A row of `logliks`, (rows, J), holds log uⱼ N(y; nⱼ, aᵢ + bⱼ) for the `residuals` row y = x − mᵢ of one frame.
`precisions`, (J, D), is pⱼ = 1 / (aᵢ + bⱼ). J is padded to a multiple of `STRIDE`, and D to one of `LANES`.
No kernel checks bounds.
"""

from typing import Any

import numpy as np

from scubm_cli.compute.jit import inline, kernel
from scubm_cli.compute.simd import (
    LANES,
    allocate_aligned,
    allocate_aligned_zeros,
    compare_greater_equal,
    count_trailing_zeros,
    exp,
    load,
    log,
    maximum,
    reduce_add,
    splat,
    store,
)
from scubm_cli.gmm.kernels import STRIDE, find_range_max

MOMENT_COUNT = 3
_TILE_MODELS = 4  # Their accumulators hide the latency of a multiply-add.


@kernel
def compute_group_logsumexp(logliks: np.ndarray, group_size: int, out: np.ndarray) -> None:
    """Write the log-sum-exp of each run of `group_size` columns, a multiple of `LANES`, to `out`, (rows, groups)."""
    for row in range(len(logliks)):
        for group in range(out.shape[1]):
            start = row * logliks.shape[1] + group * group_size
            max_loglik = find_range_max(logliks, start, start + group_size)
            sum_exp = splat(0.0)
            for offset in range(start, start + group_size, LANES):
                sum_exp += exp(load(logliks, offset) - splat(max_loglik))
            out[row, group] = max_loglik + np.log(reduce_add(sum_exp))


@inline
def _sample_components(
    row: np.ndarray, max_loglik: Any, beam: Any, dither: np.ndarray, indices: np.ndarray, weights: np.ndarray
) -> tuple[int, Any]:
    """List a weighted sample of the components, and return its size and total weight, relative to `max_loglik`.

    A component within `beam` keeps its likelihood as its weight. One that is d nats outside it is listed if its
    exponentially distributed `dither` exceeds d, and takes the weight of the beam's edge. So sums are unbiased
    over the dither.
    """
    threshold = splat(max_loglik - beam)
    count = 0
    for start in range(0, len(row), STRIDE):
        bits = 0
        for lane_offset in range(0, STRIDE, LANES):
            dithered = load(row, start + lane_offset) + load(dither, start + lane_offset)
            bits |= compare_greater_equal(dithered, threshold) << lane_offset
        while bits:
            index = start + count_trailing_zeros(bits)
            indices[np.uint64(count)] = index
            weights[np.uint64(count)] = row[np.uint64(index)]
            bits &= bits - 1
            count += 1
    for k in range(0, count, LANES):
        store(weights, k, exp(maximum(load(weights, k), threshold) - splat(max_loglik)))
    store(weights, count, splat(0.0))
    total = splat(0.0)
    for k in range(0, count, LANES):
        total += load(weights, k)
    return count, reduce_add(total)


@kernel
def estimate_moments(
    logliks: np.ndarray,
    residuals: np.ndarray,
    beams: np.ndarray,
    frame_indices: np.ndarray,
    dither: np.ndarray,
    shared_means: np.ndarray,
    precisions: np.ndarray,
    log_totals: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Write each row's log-sum-exp to `log_totals`, and its posterior means of p, g and g² to `moments`, (rows, 3, D).

    gⱼ = pⱼ (y − nⱼ). The sums are over a sample of j, for which `dither` is read from the row's frame index.
    """
    width = precisions.shape[1]
    indices = np.empty(logliks.shape[1], np.uint32)
    weights = allocate_aligned_zeros(logliks.shape[1] + LANES)
    for row in range(len(logliks)):
        max_loglik = find_range_max(logliks[row], 0, logliks.shape[1])
        row_dither = dither[frame_indices[row] :]
        count, total = _sample_components(logliks[row], max_loglik, beams[row], row_dither, indices, weights)
        log_totals[row] = max_loglik + np.log(total)
        for d in range(0, width, LANES):
            residual = load(residuals, row * width + d)
            precision_sum = gradient_sum = square_sum = splat(0.0)
            for k in range(count):
                precision = load(precisions, indices[k] * width + d)
                gradient = (residual - load(shared_means, indices[k] * width + d)) * precision
                weighted_gradient = gradient * splat(weights[k])
                precision_sum += precision * splat(weights[k])
                gradient_sum += weighted_gradient
                square_sum += weighted_gradient * gradient
            offset = row * MOMENT_COUNT * width + d
            store(moments, offset, precision_sum * splat(1 / total))
            store(moments, offset + width, gradient_sum * splat(1 / total))
            store(moments, offset + 2 * width, square_sum * splat(1 / total))


@inline
def _multiply_rows(vector: np.ndarray, matrix: np.ndarray, rows: np.ndarray, count: int, out: np.ndarray) -> None:
    """Write the products of `vector` with the first `count` of `rows` of `matrix`. Both are padded to a whole tile."""
    width = matrix.shape[1]
    for k in range(0, count, _TILE_MODELS):
        start0, start1, start2, start3 = rows[k] * width, rows[k + 1] * width, rows[k + 2] * width, rows[k + 3] * width
        sum0 = sum1 = sum2 = sum3 = splat(0.0)
        for column in range(0, width, LANES):
            values = load(vector, column)
            sum0, sum1 = sum0 + values * load(matrix, start0 + column), sum1 + values * load(matrix, start1 + column)
            sum2, sum3 = sum2 + values * load(matrix, start2 + column), sum3 + values * load(matrix, start3 + column)
        out[k], out[k + 1] = reduce_add(sum0), reduce_add(sum1)
        out[k + 2], out[k + 3] = reduce_add(sum2), reduce_add(sum3)


@kernel
def add_model_likelihoods(
    logliks: np.ndarray,
    residuals: np.ndarray,
    beams: np.ndarray,
    frame_indices: np.ndarray,
    dither: np.ndarray,
    shared_means: np.ndarray,
    precisions: np.ndarray,
    log_weight: float,
    shifts: np.ndarray,
    factors: np.ndarray,
    log_scales: np.ndarray,
    frame_tests: np.ndarray,
    test_models: np.ndarray,
    test_model_counts: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each row's likelihood under its test's models to the log-likelihoods `totals`, (frames, models of a test).

    A model that shifts the mean by δ has the likelihood wᵢ exp(δ·α + δ²·β) Σⱼ exp(loglikⱼ) fⱼ. Its row of `shifts` is
    [δ, δ²], and f is its row of `factors` times the exponential of its `log_scales`. α = y E[p] and
    β = y Cov(p, p (y / 2 − n)) are the first two cumulant terms of exp(δ·(y ∘ pⱼ)), without products of different
    dimensions, over a sample of j. `frame_tests` gives each frame's row of `test_models` and `test_model_counts`.
    """
    width = precisions.shape[1]
    indices = np.empty(logliks.shape[1], np.uint32)
    weights = allocate_aligned_zeros(logliks.shape[1] + LANES)
    coefficients = allocate_aligned(2 * width)
    linear_terms = allocate_aligned_zeros(totals.shape[1])
    sums = allocate_aligned(totals.shape[1])
    sums[:] = 1
    for row in range(len(logliks)):
        max_loglik = find_range_max(logliks[row], 0, logliks.shape[1])
        count, total = _sample_components(logliks[row], max_loglik, beams[row], dither, indices, weights)
        for d in range(0, width, LANES):
            residual = load(residuals, row * width + d)
            half_residual = residual * splat(0.5)
            precision_sum = gradient_sum = product_sum = splat(0.0)
            for k in range(count):
                precision = load(precisions, indices[k] * width + d)
                weighted_precision = precision * splat(weights[k])
                gradient = (half_residual - load(shared_means, indices[k] * width + d)) * precision
                precision_sum += weighted_precision
                gradient_sum += gradient * splat(weights[k])
                product_sum += gradient * weighted_precision
            scale = splat(1 / total)
            store(coefficients, d, residual * precision_sum * scale)
            store(coefficients, width + d, residual * (product_sum - precision_sum * gradient_sum * scale) * scale)
        for j in range(0, logliks.shape[1], LANES):
            store(weights, j, exp(load(logliks[row], j) - splat(max_loglik)))
        frame_index = frame_indices[row]
        models = test_models[frame_tests[frame_index]]
        model_count = test_model_counts[frame_tests[frame_index]]
        _multiply_rows(weights, factors, models, model_count, sums)
        _multiply_rows(coefficients, shifts, models, model_count, linear_terms)
        for m in range(model_count):
            linear_terms[m] += log_scales[models[m]]
        for m in range(0, model_count, LANES):
            term = load(linear_terms, m) + splat(max_loglik + log_weight)
            previous = load(totals[frame_index], m)
            larger = maximum(term, previous)
            sum_exp = exp(term - larger) * load(sums, m) + exp(previous - larger)
            store(totals[frame_index], m, larger + log(sum_exp))
