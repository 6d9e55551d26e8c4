"""Fingerprints that recognise a recording after it was copied, trimmed, amplified or encoded again.

A fingerprint holds the changes in level of a few wide bands, over a short window in the middle of the speech. It is
searched for by normalised cross-correlation. The speech cannot be reconstructed from it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scubm_cli.compute.jit import kernel
from scubm_cli.frontend.vad import IDLE_ENERGY, Activity

_BAND_COUNT = 4
_POINT_COUNT = 96
_STRIDE = 2  # Frames between points. Each point sums two, so a shift of half a frame changes it little.
_WINDOW_FRAMES = (_POINT_COUNT + 1) * _STRIDE
_MAX_CHANGE = 3.0  # Nats.
_MAX_MISMATCH = 0.25  # One minus the lowest correlation of a match, for a recording that fills the window.
_MAX_BLOCK_VALUES = 1 << 22
FINGERPRINT_SIZE = _POINT_COUNT * _BAND_COUNT


@kernel
def _sum_points(bands: np.ndarray, bounds: np.ndarray, starts: np.ndarray, point_count: int, stride: int) -> np.ndarray:
    """Return the energies, (utterances, `point_count`, `_BAND_COUNT`), of points that are `stride` frames apart.

    An utterance's first point is at its frame in `starts`. Frames outside its `bounds` repeat its first or last one.
    """
    filter_count = bands.shape[1]
    points = np.zeros((len(bounds), point_count, _BAND_COUNT), np.float32)
    for utterance in range(len(bounds)):
        first_row, last_row = bounds[utterance, 0], bounds[utterance, 1] - 1
        for point in range(point_count):
            row = starts[utterance] + point * stride
            earlier = bands[min(max(row, first_row), last_row)]
            later = bands[min(max(row + 1, first_row), last_row)]
            stop = 0
            for band in range(_BAND_COUNT):
                start, stop = stop, ((band + 1) * filter_count + _BAND_COUNT - 1) // _BAND_COUNT
                earlier_sum = later_sum = np.float32(0)
                for index in range(np.uint64(start), np.uint64(stop)):
                    earlier_sum += earlier[index]
                    later_sum += later[index]
                points[utterance, point, band] = earlier_sum + later_sum
    return points


def _compute_changes(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Return the log ratios of two arrays of energies, clipped and scaled to ±127."""
    log_ratios = np.log((later + IDLE_ENERGY) / (earlier + IDLE_ENERGY))
    return np.clip(log_ratios * (127 / _MAX_CHANGE), -127, 127)


def compute_fingerprints(bands: np.ndarray, activity: Activity, bounds: np.ndarray | None = None) -> np.ndarray:
    """Return each utterance's fingerprint, (utterances, FINGERPRINT_SIZE) int8. It is zeros if there is no speech.

    `bands`, (frames, filters), and `bounds`, (utterances, 2), are those that `activity` was found in.
    """
    if bounds is None:
        bounds = np.array([[0, len(bands)]])
    has_speech = activity.lengths > 0
    middle_offsets = np.cumsum(activity.lengths) - (activity.lengths + 1) // 2
    middle_frames = activity.frame_indices[activity.is_speech][middle_offsets[has_speech]]
    points = _sum_points(bands, bounds[has_speech], middle_frames - _WINDOW_FRAMES // 2, _POINT_COUNT + 1, _STRIDE)
    fingerprints = np.zeros((len(bounds), FINGERPRINT_SIZE), np.int8)
    fingerprints[has_speech] = _compute_changes(points[:, :-1], points[:, 1:]).reshape(-1, FINGERPRINT_SIZE)
    return fingerprints


def _normalise_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.sqrt(np.einsum("nk,nk->n", rows, rows)), 1)[:, None]


def correlate_fingerprints(fingerprints: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """Return the highest correlation of each of `fingerprints` with any window of `bands`, (frames, filters)."""
    correlations = np.zeros(len(fingerprints), np.float32)
    if not (len(fingerprints) and len(bands)):
        return correlations
    bounds = np.array([[0, len(bands)]])
    (points,) = _sum_points(bands, bounds, np.array([-_WINDOW_FRAMES // 2]), len(bands) + _WINDOW_FRAMES - 1, 1)
    changes = _compute_changes(points[:-_STRIDE], points[_STRIDE:])
    windows = sliding_window_view(changes, _WINDOW_FRAMES - 2 * _STRIDE + 1, axis=0)[:, :, ::_STRIDE].swapaxes(1, 2)
    references = _normalise_rows(fingerprints.astype(np.float32))
    block_size = max(1, _MAX_BLOCK_VALUES // max(len(references), FINGERPRINT_SIZE))
    for start in range(0, len(windows), block_size):
        block = _normalise_rows(windows[start : start + block_size].reshape(-1, FINGERPRINT_SIZE))
        np.maximum(correlations, (block @ references.T).max(axis=0), out=correlations)
    return correlations


def find_fingerprint(fingerprints: np.ndarray, bands: np.ndarray) -> int | None:
    """Return the index of the one of `fingerprints` that occurs in `bands`, from the same front end, or None."""
    filled_fractions = np.count_nonzero(fingerprints, axis=1) / FINGERPRINT_SIZE  # Short words correlate by chance.
    margins = correlate_fingerprints(fingerprints, bands) - (1 - _MAX_MISMATCH * filled_fractions)
    return int(margins.argmax()) if margins.max(initial=0) > 0 else None
