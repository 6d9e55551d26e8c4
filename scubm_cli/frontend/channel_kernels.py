"""Kernels of simulated channels. `bands` is C-contiguous float32, (frames, filters).

They replace numpy expressions, which are several times slower on such short rows.
"""

import numpy as np

from scubm_cli.compute.jit import kernel
from scubm_cli.frontend.vad import IDLE_ENERGY


@kernel
def drop_idle_frames(bands: np.ndarray) -> np.ndarray:
    """Return a copy of `bands` without its frames of digital silence."""
    kept = np.empty_like(bands)
    count = 0
    for row in range(len(bands)):
        energy = np.float32(0)
        for band in range(bands.shape[1]):
            kept[count, band] = bands[row, band]
            energy += bands[row, band]
        count += bool(energy > IDLE_ENERGY)
    return kept[:count]


@kernel
def add_tail(bands: np.ndarray, gain: np.float32, decays: np.ndarray) -> None:
    """Add `gain` × a decaying sum of earlier frames, delayed by two. `decays[n]` is the decay over 2ⁿ frames."""
    values = bands.reshape(-1)
    tail = values * gain
    longer_tail = np.empty_like(tail)
    lag = bands.shape[1]
    for decay in decays:  # Each step doubles the length of the tail.
        for index in range(min(lag, len(tail))):
            longer_tail[index] = tail[index]
        later, out = tail[lag:], longer_tail[lag:]
        for index in range(len(out)):
            out[index] = later[index] + decay * tail[index]
        tail, longer_tail = longer_tail, tail
        lag *= 2
    delayed = values[2 * bands.shape[1] :]
    for index in range(len(delayed)):
        delayed[index] += tail[index]


@kernel
def average_frames(bands: np.ndarray) -> np.ndarray:
    """Return the mean frame, (filters,), in float64."""
    sums = np.zeros(bands.shape[1])
    for row in range(len(bands)):
        for band in range(bands.shape[1]):
            sums[band] += bands[row, band]
    return sums / len(bands)


@kernel
def add_scaled_frames(bands: np.ndarray, gains: np.ndarray, frames: np.ndarray, start: int) -> None:
    """Add `gains`, (filters,), × `frames` to `bands` in place. `frames` is read cyclically from row `start`."""
    for row in range(len(bands)):
        frame = frames[(start + row) % len(frames)]
        for band in range(bands.shape[1]):
            bands[row, band] += gains[band] * frame[band]
