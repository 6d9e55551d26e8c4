"""Detection of signalling tones, beeps and hum from filter-bank energies.

Speech keeps neither one spectrum nor one narrow band for long. Three tests cover the kinds of tone:

- STEADY: the spectrum repeats after 20 ms, as in keypad tones and short beeps.
- SUSTAINED: the spectrum, averaged over 50 ms, repeats after 100 ms, as in ringback, whose two tones beat.
- NARROW: three adjacent filters hold nearly all the energy for 150 ms, as in sweeps and modulated tones.
"""

import numpy as np

from scubm_cli.compute.jit import inline
from scubm_cli.compute.simd import LANES, load, maximum, reduce_add, splat

_STEADY, _SUSTAINED, _NARROW = range(3)
# `bands` is C-contiguous float32, with at least `LANES` filters.
# Distances are sum(|a - b|) / sum(a + b) over the filters' energies, from 0 to 1.
_MAX_STEADY_DISTANCE = 0.035
_MAX_DUAL_TONE_DISTANCE = 0.08  # Allows for a codec, where four filters hold `_MIN_DUAL_TONE_RATIO` of the energy.
_MIN_DUAL_TONE_RATIO = 0.97
_MAX_SUSTAINED_DISTANCE = 0.12
_MIN_NARROW_RATIO = 0.95
_LANE_MASKS = np.repeat(np.array([0, 1], np.float32), LANES)


@inline
def count_frames(milliseconds: float, step_ms: float) -> int:
    """Return the number of frames, at least 1, nearest to a duration."""
    return max(1, round(milliseconds / step_ms))


@inline
def _compute_distance(bands: np.ndarray, rows: np.ndarray, start: int, lag: int, span: int) -> np.float32:
    """Return the distance between the sums of `span` frames from `start` and from `start + lag`."""
    filter_count = bands.shape[1]
    difference = total = splat(0.0)
    for band in range(0, filter_count, LANES):
        # The last vector ends with the row, so its lanes that repeat the previous vector's are masked.
        offset = min(band, filter_count - LANES)
        first = second = splat(0.0)
        for index in range(start, start + span):
            first += load(bands, rows[index] * filter_count + offset)
            second += load(bands, rows[index + lag] * filter_count + offset)
        mask = load(_LANE_MASKS, LANES - (band - offset))
        difference += maximum(first - second, second - first) * mask
        total += (first + second) * mask
    return reduce_add(difference) / reduce_add(total)


@inline
def _sum_four_largest(frame: np.ndarray) -> np.float32:
    first = second = third = fourth = np.float32(0)
    for energy in frame:
        fourth = max(fourth, min(third, energy))
        third = max(third, min(second, energy))
        second = max(second, min(first, energy))
        first = max(first, energy)
    return first + second + third + fourth


@inline
def _is_tonal(test: int, bands: np.ndarray, rows: np.ndarray, energies: np.ndarray, index: int, lag: int) -> bool:
    """Return whether frame `index` passes `test`, which is `_STEADY`, `_SUSTAINED` or `_NARROW`."""
    frame = bands[rows[index]]
    if test == _NARROW:
        peak = np.float32(0)
        for band in range(2, len(frame)):
            peak = max(peak, frame[band - 2] + frame[band - 1] + frame[band])
        return peak > _MIN_NARROW_RATIO * energies[index]
    if test == _SUSTAINED:
        return bool(_compute_distance(bands, rows, index, lag, (lag + 1) // 2) < _MAX_SUSTAINED_DISTANCE)
    distance = _compute_distance(bands, rows, index, lag, 1)
    if distance >= _MAX_DUAL_TONE_DISTANCE:
        return False
    return bool(distance < _MAX_STEADY_DISTANCE or _sum_four_largest(frame) > _MIN_DUAL_TONE_RATIO * energies[index])


@inline
def mark_tones(bands: np.ndarray, rows: np.ndarray, energies: np.ndarray, step_ms: float, is_tone: np.ndarray) -> None:
    """Set `is_tone` (T,) for the frames `bands[rows]` that hold a tone or its edges. `energies` (T,) are their sums."""
    edge_frames = count_frames(20, step_ms)
    steady_lag = count_frames(20, step_ms)
    for index in range(len(rows) - steady_lag):
        first, second = energies[index], energies[index + steady_lag]
        # The distance is at least that of the total energies, which rules out most frames cheaply.
        is_candidate = abs(first - second) < _MAX_DUAL_TONE_DISTANCE * (first + second)
        if is_candidate and _is_tonal(_STEADY, bands, rows, energies, index, steady_lag):
            is_tone[max(index - edge_frames, 0) : index + steady_lag + edge_frames + 1] = True

    for test, lag_ms, run_ms in ((_SUSTAINED, 100, 80), (_NARROW, 0, 150)):
        lag = count_frames(lag_ms, step_ms) if lag_ms else 0
        lookahead = lag + (lag + 1) // 2  # Frames after `index` that the test reads.
        min_run = count_frames(run_ms, step_ms)
        # Every run of `min_run` frames contains a probed frame, so the others are tested only beside a hit.
        probe = min_run - 1
        while probe < len(rows) - lookahead:
            start = stop = probe
            while stop < len(rows) - lookahead and _is_tonal(test, bands, rows, energies, stop, lag):
                stop += 1
            while stop > probe and start > 0 and _is_tonal(test, bands, rows, energies, start - 1, lag):
                start -= 1
            if stop - start >= min_run:
                is_tone[max(start - edge_frames - 1, 0) : stop + lookahead + edge_frames + 1] = True
            probe = stop + min_run
