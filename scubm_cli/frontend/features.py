"""Feature extraction: cepstra, deltas, voice activity detection and normalisation."""

from functools import lru_cache

import numpy as np
import python_speech_features

from scubm_cli.compute.simd import LANES
from scubm_cli.errors import InputError
from scubm_cli.frontend.cepstrum_kernels import compute_cepstra
from scubm_cli.frontend.normalise import normalise_in_window
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.spectra import compute_band_energies
from scubm_cli.frontend.vad import Activity, find_activity

_LIFTER = 22
_MIN_PEAK = 4  # Lossy codecs overshoot ±1 a little.
_MAX_PEAK = 1 << 20


@lru_cache(maxsize=16)
def _build_dct_and_widths(front_end: FrontEnd) -> tuple[np.ndarray, np.ndarray]:
    """Return the liftered DCT, with columns padded to the SIMD width, and each derivative order's width."""
    # The orthonormal DCT-II in closed form, because scipy's starts a thread pool whatever --threads is.
    angles = np.outer(np.arange(front_end.filters) + 0.5, np.arange(front_end.filters)) * np.pi / front_end.filters
    transform = np.sqrt(2 / front_end.filters) * np.cos(angles[:, : front_end.ceps + 1])
    transform[:, 0] /= np.sqrt(2)
    liftered = python_speech_features.lifter(transform, _LIFTER)[:, 0 if front_end.c0 else 1 :]
    padded = np.pad(liftered, [(0, 0), (0, -liftered.shape[1] % LANES)])
    return padded.astype(np.float32, order="C"), np.array(front_end.widths)


def compute_feature_stack(bands: np.ndarray, front_end: FrontEnd, activity: Activity) -> np.ndarray:
    """Return normalised features, (banks, speech frames, dim), from the energies `bands`, (banks, frames, filters)."""
    norm = front_end.norm
    # `activity` excludes digital silence before the deltas, which would otherwise be extreme next to it.
    stack = compute_cepstra(
        bands, *activity, *_build_dct_and_widths(front_end), norm in ("cmvn", "cms"), norm == "cmvn"
    )
    if norm in ("sliding", "warp"):
        for features in stack:
            for frames in np.split(features, np.cumsum(activity.lengths)[:-1]):
                frames[:] = normalise_in_window(frames, norm, round(front_end.norm_window_ms / front_end.step_ms))
    return stack


def compute_features(
    bands: np.ndarray, front_end: FrontEnd, bounds: np.ndarray | None = None
) -> tuple[np.ndarray, list[int]]:
    """Return the utterances' concatenated features, (speech frames, dim), and each utterance's frame count.

    `bands` is (frames, filters). `bounds`, (utterances, 2), gives their start and stop frames; the default is one
    utterance.
    """
    activity = find_activity(bands, front_end, bounds)
    return compute_feature_stack(bands[None], front_end, activity)[0], activity.lengths.tolist()


def _check_samples(samples: np.ndarray) -> None:
    if samples.ndim != 1 or samples.dtype.kind not in "if":
        raise InputError(
            f"samples must be one channel of signed numbers, shape (N,), got {samples.dtype} of shape {samples.shape}."
        )
    peak = max(float(samples.max(initial=0)), -float(samples.min(initial=0)))
    is_unit_scale = peak < _MIN_PEAK and (samples != np.rint(samples)).any()
    if is_unit_scale or not peak < _MAX_PEAK:
        raise InputError(
            f"samples must be finite and on the 16-bit scale, ±32768, but their peak is {peak:.3g}. "
            'Multiply samples in ±1 by 32768, or read them with dtype="int16".'
        )


def extract(samples: np.ndarray, front_end: FrontEnd, warp: float = 1.0) -> np.ndarray:
    """Return one utterance's features, (speech frames, dimensions).

    `samples` is one channel on the 16-bit scale, at `front_end.sample_rate`. `warp` is the VTLN factor.
    """
    samples = np.asarray(samples)
    _check_samples(samples)
    return compute_features(compute_band_energies([samples], front_end, warp), front_end)[0]
