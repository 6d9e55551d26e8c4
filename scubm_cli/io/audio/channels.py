"""Selects the channel of a multi-channel recording that holds one voice.

The channel with the most energy is selected if no other channel has a signal that it lacks. Magnitude spectra are
compared, not waveforms, so that dither, lossy coding, panning and a delay between microphones do not matter.
"""

from collections.abc import Iterable

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.io.audio.stream import FULL_SCALE, Block

_FRAME_SECONDS = 0.064
_BAND_HZ = 100, 3800
_MIN_EVENT_FRAMES = 4  # A shorter event is a click, not speech.
_SILENCE_DB = 12  # Relative to one 16-bit step. Above dither.
_NEGLIGIBLE_DB = 50  # A channel whose peak is this far below the selected channel's is silent.
_NOISE_MARGIN_DB = 20  # Likewise for a channel of stationary noise.
_ACTIVITY_DB = 10  # Above the noise floor.
_DYNAMIC_RANGE_DB = 25  # Below the peak. Lossy codecs do not preserve weaker frames.
_LEVEL_TOLERANCE_DB = 8
_MIN_SIMILARITY = 0.7  # Cosine between magnitude spectra.


def _compute_gram_matrices(block: Block) -> np.ndarray:
    """Return (frame_count, channel_count, channel_count) inner products of magnitude spectra, as 16-bit power."""
    frame_length = 1 << round(np.log2(_FRAME_SECONDS * block.sample_rate))
    samples = block.samples.T * np.float32(1 if block.samples.dtype == np.int16 else FULL_SCALE)
    frames = np.pad(samples, [(0, 0), (0, -samples.shape[1] % frame_length)], "edge")
    frames = frames.reshape(len(samples), -1, frame_length).swapaxes(0, 1)
    window = np.hanning(frame_length).astype(np.float32)
    low, high = (round(hertz * frame_length / block.sample_rate) for hertz in _BAND_HZ)
    # With the default `norm`, numpy converts to float64 and is several times slower.
    magnitudes = np.abs(np.fft.rfft(frames * window, norm="forward")[..., low:high])
    return np.einsum("fib,fjb->fij", magnitudes, magnitudes) * (2 * frame_length / (window @ window))


def _compute_peak(levels: np.ndarray) -> float:
    return float(np.sort(levels)[-_MIN_EVENT_FRAMES:][0])


def _has_distinct_signal(gram_matrices: np.ndarray, channel: int, selected: int) -> bool:
    levels, selected_levels = (10 * np.log10(gram_matrices[:, index, index] + 1e-3) for index in (channel, selected))
    peak = _compute_peak(levels)
    noise_floor = np.percentile(levels, 10)
    margin = _NOISE_MARGIN_DB if peak < noise_floor + _ACTIVITY_DB else _NEGLIGIBLE_DB
    if peak < max(_SILENCE_DB, _compute_peak(selected_levels) - margin):
        return False
    is_active = levels >= min(peak, max(noise_floor + _ACTIVITY_DB, peak - _DYNAMIC_RANGE_DB))
    gains = (selected_levels - levels)[is_active]
    similarities = (gram_matrices[:, channel, selected] / 10 ** ((levels + selected_levels) / 20))[is_active]
    # Crosstalk has a similar spectrum in both channels, but the gain between them depends on who speaks.
    differs = (gains < max(np.median(gains), 0) - _LEVEL_TOLERANCE_DB) | (similarities < _MIN_SIMILARITY)
    return bool(differs.sum() >= min(_MIN_EVENT_FRAMES, len(differs)))


def select_channel(blocks: Iterable[Block]) -> int:
    """Return the index of the channel with the complete signal in `blocks`. Raises InputError if there is none."""
    matrices = [_compute_gram_matrices(block) for block in blocks if block.samples.shape[1] > 1 and len(block.samples)]
    if len({matrix.shape[1] for matrix in matrices}) == 1:
        gram_matrices = np.concatenate(matrices)
        selected = int(gram_matrices.sum(axis=0, dtype=float).diagonal().argmax())
        others = (channel for channel in range(gram_matrices.shape[1]) if channel != selected)
        if not any(_has_distinct_signal(gram_matrices, channel, selected) for channel in others):
            return selected
    raise InputError("its channels hold different signals, such as two talkers. Choose one with --channel A or B")
