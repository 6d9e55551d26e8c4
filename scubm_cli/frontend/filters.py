"""Triangular filter banks, with the frequency warping of VTLN."""

import numpy as np
import python_speech_features

from scubm_cli.errors import InputError
from scubm_cli.frontend.settings import FrontEnd


def _compute_bin_frequencies(front_end: FrontEnd) -> np.ndarray:
    return np.linspace(0, front_end.sample_rate / 2, front_end.fft_size // 2 + 1)


def _build_unwarped_bank(front_end: FrontEnd) -> np.ndarray:
    low, high = front_end.low_freq, front_end.top_freq
    if front_end.scale == "mel":
        bank = python_speech_features.get_filterbanks(
            front_end.filters, front_end.fft_size, front_end.sample_rate, low, high
        )
    else:
        corners, spacing = np.linspace(low, high, front_end.filters + 2, retstep=True)
        bank = np.maximum(0, 1 - np.abs(_compute_bin_frequencies(front_end) - corners[1:-1, None]) / spacing)
    if not bank.any(axis=1).all():
        raise InputError(f"Some of {front_end.filters} filters fall between FFT bins. Lower --filters.")
    return bank


def warp_frequencies(frequencies: np.ndarray, warp: float, low: float, high: float) -> np.ndarray:
    """Return `frequencies`, in Hz, scaled by `warp`: equation 2 of the SC-UBM paper (see `speakers.vtln`).

    The map is piecewise linear, so that `low` and `high` are fixed points.
    """
    upper_knee = (high - 0.125 * (high - low)) * min(1, 1 / warp)
    lower_knee = min((low + 0.025 * (high - low)) * max(1, 1 / warp), upper_knee)
    warped = np.interp(
        frequencies, [low, lower_knee, upper_knee, high], [low, warp * lower_knee, warp * upper_knee, high]
    )
    return np.where((low < frequencies) & (frequencies < high) & (warp != 1), warped, frequencies)


def build_filter_bank(front_end: FrontEnd, warp: float = 1.0) -> np.ndarray:
    """Return the filter weights, (bins, filters). A `warp` above 1 lowers each filter, for a long vocal tract.

    The weights are interpolated, because python_speech_features rounds filter corners to FFT bins, which would cancel a
    small warp at low frequencies.
    """
    if not 0.5 <= warp <= 2:
        raise InputError(f"warp must be from 0.5 to 2, got {warp}.")
    frequencies = _compute_bin_frequencies(front_end)
    warped = warp_frequencies(frequencies, warp, front_end.low_freq, front_end.top_freq)
    weights = [np.interp(warped, frequencies, row) for row in _build_unwarped_bank(front_end)]
    return np.column_stack(weights).astype(np.float32)
