"""Data augmentation on filter-bank energies: speed perturbation, and random reverberation, gains and noise."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from scubm_cli.frontend import channel_kernels
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.spectra import apply_filter_banks, compute_band_energies, iter_power_spectra

_REVERBERATION_SECONDS = 0.15, 0.6  # The range of the time to decay by 60 dB.
_REVERBERATION_LEVEL_DB = -12, 0  # Relative to the direct sound.
_TAIL_DOUBLINGS = 6  # The tail lasts 64 frames.
_RIPPLE_ORDERS = np.arange(1, 9)
_RIPPLE_DB = 4  # The standard deviation of the frequency response's first cosine coefficient.
_SNR_DB = 5, 25
_NOISE_FRAMES = 8000


@lru_cache(maxsize=4)
def _compute_noise_fluctuation(front_end: FrontEnd) -> np.ndarray:
    """Return the filter-bank energies of white noise, (frames, filters), scaled to a mean of 1 in each band."""
    bands = compute_band_energies([np.random.default_rng(0).standard_normal(_NOISE_FRAMES * front_end.step)], front_end)
    return bands / bands.mean(axis=0)


@lru_cache(maxsize=4)
def _build_ripple_basis(filter_count: int) -> np.ndarray:
    """Return the cosines, (filter_count, orders), whose weighted sum is a frequency response in dB."""
    return np.cos(np.pi * np.outer(np.linspace(0, 1, filter_count), _RIPPLE_ORDERS))


def _sample_gains(filter_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return random power gains, (filter_count,), that vary smoothly with frequency about 0 dB."""
    coefficients_db = _RIPPLE_DB * rng.standard_normal(len(_RIPPLE_ORDERS)) / _RIPPLE_ORDERS**0.7
    return 10 ** (_build_ripple_basis(filter_count) @ coefficients_db / 10)


def _add_reverberation(bands: np.ndarray, step_ms: float, rng: np.random.Generator) -> None:
    """Add an exponential tail, delayed by two frames, to `bands` in place."""
    decay = 10 ** (-6 * step_ms / 1000 / rng.uniform(*_REVERBERATION_SECONDS))
    gain = np.float32((1 - decay) * 10 ** (rng.uniform(*_REVERBERATION_LEVEL_DB) / 10))
    channel_kernels.add_tail(bands, gain, np.array([decay ** (1 << n) for n in range(_TAIL_DOUBLINGS)], np.float32))


def _add_noise(bands: np.ndarray, front_end: FrontEnd, rng: np.random.Generator) -> None:
    """Add noise to `bands` in place, with a spectrum between white and that of `bands`."""
    mean_energies = channel_kernels.average_frames(bands)
    spectrum = _sample_gains(front_end.filters, rng) * mean_energies ** rng.uniform(0, 1)
    spectrum *= mean_energies.sum() / spectrum.sum() * 10 ** (-rng.uniform(*_SNR_DB) / 10)
    fluctuation = _compute_noise_fluctuation(front_end)
    channel_kernels.add_scaled_frames(bands, spectrum.astype(np.float32), fluctuation, rng.integers(_NOISE_FRAMES))


def simulate_channel(bands: np.ndarray, front_end: FrontEnd, rng: np.random.Generator) -> np.ndarray:
    """Return the energies `bands`, (frames, filters), through a random channel. Half the channels reverberate.

    Frames of digital silence are dropped, and `bands` is not modified.
    """
    augmented = channel_kernels.drop_idle_frames(bands)
    if len(augmented) == 0:
        return augmented
    if rng.random() < 0.5:
        _add_reverberation(augmented, front_end.step_ms, rng)
    augmented *= _sample_gains(front_end.filters, rng).astype(np.float32)
    _add_noise(augmented, front_end, rng)
    return augmented


def perturb_speed(
    blocks: Iterable[np.ndarray], front_end: FrontEnd, speeds: Sequence[float], warp: float = 1.0
) -> np.ndarray:
    """Return the energies, (speeds, frames, filters), of one utterance's sample `blocks` at each of `speeds`.

    A speed multiplies the frequencies of pitch and formants, through the filter bank, so all speeds share one FFT
    and keep the original duration. `warp` is the speaker's VTLN factor.
    """
    warps = tuple(warp * speed for speed in speeds)
    parts = [apply_filter_banks([spectra], front_end, warps) for spectra in iter_power_spectra(blocks, front_end)]
    return np.concatenate([np.empty((len(warps), 0, front_end.filters), np.float32), *parts], axis=1)
