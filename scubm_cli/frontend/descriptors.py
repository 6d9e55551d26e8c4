"""Summaries of a recording's channel and of its dynamics, which depend little on the speaker and not on the gain."""

from functools import cache

import numpy as np
import scipy.fft

from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.vad import Activity

STEP_MS = 10.0
_FILTER_COUNT = 63
_RELATIVE_ENERGY_FLOOR = 1e-7
# The first filter of each group. The lowest quarter of the band is left out, since it follows the speaker's pitch.
_SPECTRUM_GROUPS = np.array([16, 22, 28, 34, 40, 46, 51, 55, 58, 61])
_CONTRAST_GROUPS = np.array([8, 16, 28, 40, 51, 58])
_CEPSTRUM_GROUPS = np.array([0, 1, 4, 10, 20, 40])  # The energy, three scales of the envelope, and two of harmonics.
_OVERLAP = 4  # The frames that one window spans.
_LAGS = 1, 3, 8  # Frames.
CHANNEL_DIM = len(_SPECTRUM_GROUPS) + len(_CONTRAST_GROUPS) + 2
DYNAMICS_DIM = len(_CEPSTRUM_GROUPS) * (len(_LAGS) + 2)


def build_descriptor_front_end(sample_rate: int) -> FrontEnd:
    """Return the settings of the filter bank and voice activity that descriptors use, at `sample_rate` Hz."""
    return FrontEnd(
        sample_rate, window_ms=32, step_ms=STEP_MS, scale="linear", filters=_FILTER_COUNT, low_freq=0, high_freq=0
    )


def select_speech_bands(bands: np.ndarray, activity: Activity) -> np.ndarray:
    """Return the speech frames of one recording's filter-bank energies `bands`, (frames, filters)."""
    # A window that overlaps digital silence is an outlier, so frames next to a gap in `frame_indices` are omitted.
    padded_indices = np.concatenate([np.arange(-_OVERLAP, 0), activity.frame_indices, len(bands) + np.arange(_OVERLAP)])
    has_no_gap = padded_indices[2 * _OVERLAP :] - padded_indices[: -2 * _OVERLAP] == 2 * _OVERLAP
    return bands[activity.frame_indices[activity.is_speech & has_no_gap]]


@cache
def _build_dct() -> np.ndarray:
    return scipy.fft.dct(np.eye(_FILTER_COUNT, dtype=np.float32), norm="ortho")


def _average_groups(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, starts, axis=-1) / np.diff(starts, append=_FILTER_COUNT)


def _compute_column_medians(values: np.ndarray) -> np.ndarray:
    columns = np.sort(np.ascontiguousarray(values.T))  # Several times faster than np.median.
    return (columns[:, (len(values) - 1) // 2] + columns[:, len(values) // 2]) / 2


def compute_descriptors(speech_bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the descriptors, (CHANNEL_DIM,) and (DYNAMICS_DIM,), of a result of `select_speech_bands`.

    The channel's are the long-term spectrum, which shows the bandwidth and the codec, and the spread of the log
    energies, which noise and reverberation reduce. The dynamics are how far each scale of the cepstrum moves within
    10 to 80 ms: speech moves continuously, notes jump and then hold, and noise is uncorrelated.
    """
    log_bands = np.log(speech_bands / speech_bands.mean() + np.float32(_RELATIVE_ENERGY_FLOOR))
    cepstra = log_bands @ _build_dct()
    squared_changes = [np.square(cepstra[lag:] - cepstra[:-lag]) for lag in _LAGS]
    variances = [cepstra.var(axis=0), *(change.mean(axis=0) for change in squared_changes)]
    variances.append(_compute_column_medians(squared_changes[1]))
    overall, short, medium, long, typical = np.log(_average_groups(np.array(variances), _CEPSTRUM_GROUPS) + 1e-6) / 2
    # Ratios are less correlated than levels, so fewer recordings suffice to model them.
    dynamics = np.concatenate([overall - long, long - medium, medium - short, medium - typical, medium])

    spectrum = _average_groups(log_bands.mean(axis=0), _SPECTRUM_GROUPS) - log_bands.mean()
    contrast = np.log(_average_groups(log_bands.std(axis=0), _CONTRAST_GROUPS) + 1e-3)
    return np.concatenate([spectrum, contrast, [overall[0], short[0]]]), dynamics


def compute_continuity(dynamics: np.ndarray) -> np.ndarray:
    """Return how much further the spectral envelope moves in 80 ms than in 10 ms, from `dynamics`, (..., DYNAMICS_DIM).

    Articulation is slow, so speech has more continuity than noise and percussion.
    """
    ratios = dynamics.reshape(*dynamics.shape[:-1], -1, len(_CEPSTRUM_GROUPS))
    return ratios[..., 1:3, 2:4].sum(axis=(-2, -1))
