"""Statistics of an utterance's frame levels, in dB: the noise floor, a percentile and a Gaussian mixture."""

import numpy as np

from scubm_cli.compute.jit import helper, inline

_BIN_COUNT = 64
_EM_ITERATIONS = 10


@helper
def _compute_sliding_minimum(values: np.ndarray, width: int) -> np.ndarray:
    """Return the minimum of every window of `width` values, in linear time (van Herk's algorithm)."""
    prefix = np.empty_like(values)
    suffix = np.empty_like(values)
    for start in range(0, len(values), width):
        stop = min(start + width, len(values))
        forward = backward = np.float32(np.inf)
        for offset in range(stop - start):
            forward = prefix[start + offset] = min(forward, values[start + offset])
            backward = suffix[stop - 1 - offset] = min(backward, values[stop - 1 - offset])
    minima = suffix[: len(values) - width + 1]
    for index in range(len(minima)):
        minima[index] = min(minima[index], prefix[index + width - 1])
    return minima


@helper
def track_noise_floor(levels: np.ndarray, width: int) -> np.ndarray:
    """Return, for each frame, the highest level that some `width` frames around it never fall below.

    This morphological opening removes syllables, but follows every step between steady sounds exactly. So a pause,
    however long or loud, changes no other frame's floor.
    """
    width = min(width, len(levels))
    minima = _compute_sliding_minimum(levels, width)
    negated = np.full(len(levels) + width - 1, np.inf, np.float32)
    for index in range(len(minima)):
        negated[width - 1 + index] = -minima[index]
    floor = _compute_sliding_minimum(negated, width)
    for index in range(len(floor)):
        floor[index] = -floor[index]
    return floor


@helper
def smooth_levels(levels: np.ndarray, radius: int) -> np.ndarray:
    """Return the mean over `radius` frames on either side of each frame, as far as they exist."""
    sums = np.zeros(len(levels) + 1)
    for index in range(len(levels)):
        sums[index + 1] = sums[index] + levels[index]
    means = np.empty_like(levels)
    for index in range(len(levels)):
        start, stop = max(index - radius, 0), min(index + radius + 1, len(levels))
        means[index] = (sums[stop] - sums[start]) / (stop - start)
    return means


@helper
def build_histogram(levels: np.ndarray, mask: np.ndarray, min_level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the bin centres and counts of `levels[mask]`, which must not be empty, clipped at `min_level`."""
    low, high = np.inf, -np.inf
    for index in range(len(levels)):
        if mask[index]:
            low, high = min(low, levels[index]), max(high, levels[index])
    low = max(low, min_level)
    width = max(high - low, 1e-3) / _BIN_COUNT
    counts = np.zeros(_BIN_COUNT + 1)
    for index in range(len(levels)):
        counts[min(int(max(levels[index] - low, 0) * (1 / width)), _BIN_COUNT)] += mask[index]
    centres = np.empty(_BIN_COUNT + 1)
    for index in range(len(centres)):
        centres[index] = low + width * (index + 0.5)
    return centres, counts


@inline
def find_quantile(centres: np.ndarray, counts: np.ndarray, fraction: float) -> float:
    """Return the centre of the histogram's bin that holds the quantile `fraction`."""
    remaining = 0.0
    for count in counts:
        remaining += fraction * count
    for index in range(len(counts)):
        remaining -= counts[index]
        if remaining <= 0:
            return centres[index]
    return centres[-1]


@inline
def _compute_densities(centres: np.ndarray, weight: float, mean: float, variance: float, out: np.ndarray) -> None:
    """Write `weight` × √(2π) × a Gaussian's density at the evenly spaced `centres` to `out`.

    The ratios of adjacent densities form a geometric sequence, which replaces an exponential for each bin. It starts
    beside the mean, where nothing underflows.
    """
    width = (centres[-1] - centres[0]) / _BIN_COUNT
    start = min(max(int((mean - centres[0]) / width), 0), _BIN_COUNT)
    offset = centres[start] - mean
    common_ratio = np.exp(-width * width / variance)
    out[start] = weight * np.exp(offset * offset / (-2 * variance)) / np.sqrt(variance)
    for direction, stop in ((1, _BIN_COUNT + 1), (-1, -1)):
        density = out[start]
        ratio = np.exp((2 * direction * offset + width) * width / (-2 * variance))
        for index in range(start + direction, stop, direction):
            density = out[index] = density * ratio
            ratio *= common_ratio


@inline
def _run_em_iteration(centres: np.ndarray, counts: np.ndarray, mixture: np.ndarray, scratch: np.ndarray) -> None:
    """Update `mixture`, whose rows are weights, means and variances. `scratch` is (Gaussians + 1, bins)."""
    weights, means, variances = mixture[0], mixture[1], mixture[2]
    scales = scratch[-1]  # Each bin's count over its total likelihood.
    scales[:] = 0
    for gaussian in range(len(means)):
        likelihoods = scratch[gaussian]
        _compute_densities(centres, weights[gaussian], means[gaussian], variances[gaussian], likelihoods)
        for index in range(len(centres)):
            likelihoods[index] += 1e-30
            scales[index] += likelihoods[index]
    for index in range(len(centres)):
        scales[index] = counts[index] / scales[index]
    for gaussian in range(len(means)):
        weight = level_sum = square_sum = 0.0
        for index, level in enumerate(centres):
            occupancy = scratch[gaussian, index] * scales[index]
            weight += occupancy
            level_sum += occupancy * level
            square_sum += occupancy * level * level
        weights[gaussian] = weight
        means[gaussian] = level_sum / weight
        variances[gaussian] = max(square_sum / weight - means[gaussian] ** 2, (centres[1] - centres[0]) ** 2)


@helper
def fit_gaussians(centres: np.ndarray, counts: np.ndarray, gaussian_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Fit `gaussian_count` Gaussians to a histogram. Return their means, ascending, and standard deviations."""
    low = find_quantile(centres, counts, 0.05)
    span = find_quantile(centres, counts, 0.99) - low
    mixture = np.empty((3, gaussian_count))
    for gaussian in range(gaussian_count):
        mixture[0, gaussian] = 1
        mixture[1, gaussian] = low + span * (gaussian + 0.5) / gaussian_count
        mixture[2, gaussian] = ((span + centres[1] - centres[0]) / gaussian_count / 2) ** 2
    scratch = np.empty((gaussian_count + 1, len(centres)))
    for _ in range(_EM_ITERATIONS):
        _run_em_iteration(centres, counts, mixture, scratch)
    means = np.empty(gaussian_count)
    deviations = np.empty(gaussian_count)
    for gaussian in range(gaussian_count):
        rank = 0
        for other in range(gaussian_count):
            is_earlier_tie = mixture[1, other] == mixture[1, gaussian] and other < gaussian
            rank += mixture[1, other] < mixture[1, gaussian] or is_earlier_tie
        means[rank] = mixture[1, gaussian]
        deviations[rank] = np.sqrt(mixture[2, gaussian])
    return means, deviations
