"""Data augmentation on waveforms: random reverberation, frequency response and additive noise."""

import numpy as np
import scipy.fft

_REVERBERATION_SECONDS = 0.15, 0.6  # The range of the time to decay by 60 dB.
_REVERBERATION_LEVEL_DB = -15, -3  # Relative to the direct sound.
_RIPPLE_DB = 4  # The standard deviation of the frequency response's first cosine coefficient.
_SNR_DB = 10, 30
_NOISE_CORNER_HZ = 100  # The noise spectrum is flat below this frequency.


def _sample_response(frequencies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return random amplitude gains at `frequencies`, in Hz, that vary smoothly on the mel scale."""
    mels = np.log1p(frequencies / 700)
    orders = np.arange(1, 9)
    coefficients_db = _RIPPLE_DB * rng.standard_normal(len(orders)) / orders**0.7
    grid = np.linspace(0, 1, 256)
    return np.interp(mels / mels[-1], grid, 10 ** (np.cos(np.pi * np.outer(grid, orders)) @ coefficients_db / 20))


def _sample_impulse_response(sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    """Return a unit impulse followed by exponentially decaying noise."""
    length = round(rng.uniform(*_REVERBERATION_SECONDS) * sample_rate)
    tail = rng.standard_normal(length) * np.logspace(0, -3, length)
    return np.append(1, tail * 10 ** (rng.uniform(*_REVERBERATION_LEVEL_DB) / 20) / np.linalg.norm(tail))


def simulate_waveform_channel(samples: np.ndarray, sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    """Return `samples`, (sample_count,), through a random channel of unit gain. Half the channels reverberate."""
    fft_size = scipy.fft.next_fast_len(len(samples) + sample_rate, real=True)
    frequencies = scipy.fft.rfftfreq(fft_size, 1 / sample_rate)
    spectrum = scipy.fft.rfft(samples, fft_size) * _sample_response(frequencies, rng)
    if rng.random() < 0.5:
        spectrum *= scipy.fft.rfft(_sample_impulse_response(sample_rate, rng), fft_size)
    tilt = np.maximum(frequencies, _NOISE_CORNER_HZ) ** -rng.uniform(0, 1)  # From white to brown noise.
    noise_spectrum = scipy.fft.rfft(rng.standard_normal(fft_size)) * tilt * _sample_response(frequencies, rng)
    speech, noise = scipy.fft.irfft([spectrum, noise_spectrum], fft_size)[:, : len(samples)]
    mixture = speech + noise * speech.std() / noise.std() * 10 ** (-rng.uniform(*_SNR_DB) / 20)
    return (mixture * samples.std() / mixture.std()).astype(np.float32)
