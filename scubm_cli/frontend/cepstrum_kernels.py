"""Kernels from filter-bank energies to cepstra with deltas. Rows of cepstra are padded to the SIMD width."""

import numpy as np

from scubm_cli.compute.jit import inline, kernel
from scubm_cli.compute.simd import LANES, allocate_aligned, allocate_aligned_zeros, load, log, splat, store
from scubm_cli.frontend.normalise import MIN_VARIANCE

_CHUNK_FRAMES = 128  # A chunk fits in the L1 cache.
_DELTA_CONTEXT = 4  # Frames on either side that a double delta depends on.
_ENERGY_FLOOR = 1e-7  # Far below the quantization noise of 16-bit samples.


@inline
def _compute_statics(
    bands: np.ndarray, rows: np.ndarray, transform: np.ndarray, log_energies: np.ndarray, out: np.ndarray
) -> None:
    """Write log(`bands[rows]`) @ `transform` to `out`, two frames at a time. `log_energies` is a work buffer."""
    filter_count, width = transform.shape
    for t in range(len(rows)):
        frame = bands[rows[t]]
        log_row = log_energies[t * filter_count :]
        for band in range(filter_count):
            log_row[band] = frame[band]
    for offset in range(0, len(rows) * filter_count, LANES):
        store(log_energies, offset, log(load(log_energies, offset) + splat(_ENERGY_FLOOR)))
    for t in range(0, len(rows), 2):
        first, second = log_energies[t * filter_count :], log_energies[(t + 1) * filter_count :]
        for d in range(0, width, LANES):
            first_sum = second_sum = splat(0.0)
            for band in range(filter_count):
                cosines = load(transform, band * width + d)
                first_sum = first_sum + cosines * splat(first[band])
                second_sum = second_sum + cosines * splat(second[band])
            store(out, t * width + d, first_sum)
            store(out, (t + 1) * width + d, second_sum)


@inline
def _compute_deltas(values: np.ndarray, out: np.ndarray) -> None:
    """Write the five-frame regression slope of `values` to `out`, replicating the first and last frames."""
    last = len(values) - 1
    width = values.shape[1]
    for t in range(last + 1):
        previous1, next1 = max(t - 1, 0) * width, min(t + 1, last) * width
        previous2, next2 = max(t - 2, 0) * width, min(t + 2, last) * width
        for d in range(0, width, LANES):
            difference1 = load(values, next1 + d) - load(values, previous1 + d)
            difference2 = load(values, next2 + d) - load(values, previous2 + d)
            store(out, t * width + d, difference1 * splat(0.1) + difference2 * splat(0.2))


@inline
def _pack_speech_frames(
    derivatives: np.ndarray, first_frame: int, is_kept: np.ndarray, widths: np.ndarray, out: np.ndarray, offset: int
) -> int:
    """Write the frames that `is_kept` marks, unpadded, to `out` at `offset`, and return the next offset.

    `is_kept[0]` refers to `first_frame` of `derivatives`, (orders, frames, width). `out` needs one vector of padding.
    """
    for t in range(len(is_kept)):
        for order in range(len(widths) if is_kept[t] else 0):
            row = derivatives[order, first_frame + t]
            for d in range(0, widths[order], LANES):
                store(out, offset + d, load(row, d))
            offset += widths[order]
    return offset


@inline
def _apply_cmvn(frames: np.ndarray, scale_variance: bool, moments: np.ndarray, coefficients: np.ndarray) -> None:
    """Subtract each column's mean in place and, with `scale_variance`, divide by its standard deviation.

    `moments` and `coefficients` are work buffers, (2, dim).
    """
    dim = frames.shape[1]
    origin = frames[0]  # Summing differences from one frame avoids cancellation.
    sums, squares = moments[0], moments[1]
    means, factors = coefficients[0], coefficients[1]
    for d in range(dim):
        sums[d] = squares[d] = 0
    for t in range(len(frames)):
        frame = frames[t]
        for d in range(dim):
            value = np.float64(frame[d] - origin[d])
            sums[d] += value
            squares[d] += value * value
    for d in range(dim):
        mean = sums[d] / len(frames)
        means[d] = origin[d] + mean
        factors[d] = 1 / np.sqrt(max(squares[d] / len(frames) - mean**2, MIN_VARIANCE)) if scale_variance else 1
    for t in range(len(frames)):
        frame = frames[t]
        for d in range(dim):
            frame[d] = (frame[d] - means[d]) * factors[d]


@kernel
def compute_cepstra(
    bands: np.ndarray,
    frame_indices: np.ndarray,
    is_speech: np.ndarray,
    utterance_offsets: np.ndarray,
    lengths: np.ndarray,
    transform: np.ndarray,
    widths: np.ndarray,
    subtract_mean: bool,
    scale_variance: bool,
) -> np.ndarray:
    """Return features, (banks, speech frames, dim), from `bands`, (banks, frames, filters).

    `frame_indices` to `lengths` are the fields of an Activity. `transform` is the padded DCT, (filters, width), and
    `widths` the coefficient count of each derivative order. Deltas use all of an utterance's `frame_indices`, and never
    cross into another utterance.
    """
    frame_count = 0
    dim = 0
    max_chunk_frames = _CHUNK_FRAMES + 2 * _DELTA_CONTEXT + 1
    for length in lengths:
        frame_count += length
    for width in widths:
        dim += width
    features = np.empty(len(bands) * frame_count * dim + LANES, np.float32)
    offset = 0
    log_energies = allocate_aligned_zeros(max_chunk_frames * len(transform) + LANES)
    derivatives = allocate_aligned(len(widths), max_chunk_frames, transform.shape[1])
    moments = np.empty((2, dim))
    coefficients = np.empty((2, dim), np.float32)
    for bank in range(len(bands)):
        for utterance, length in enumerate(lengths):
            rows = frame_indices[utterance_offsets[utterance] : utterance_offsets[utterance + 1]]
            is_kept = is_speech[utterance_offsets[utterance] : utterance_offsets[utterance + 1]]
            for start in range(0, len(rows), _CHUNK_FRAMES):
                context_start = max(start - _DELTA_CONTEXT, 0)
                stop = start + _CHUNK_FRAMES
                context_rows = rows[context_start : stop + _DELTA_CONTEXT]
                _compute_statics(bands[bank], context_rows, transform, log_energies, derivatives[0])
                for order in range(1, len(widths)):
                    _compute_deltas(derivatives[order - 1, : len(context_rows)], derivatives[order])
                offset = _pack_speech_frames(
                    derivatives, start - context_start, is_kept[start:stop], widths, features, offset
                )
            if subtract_mean and length:
                frames = features[offset - length * dim : offset].reshape(length, dim)
                _apply_cmvn(frames, scale_variance, moments, coefficients)
    return features[:-LANES].reshape(len(bands), frame_count, dim)
