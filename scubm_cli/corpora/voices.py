"""Source-filter speech synthesis with a known vocal-tract scale and a random channel per recording."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

RATE = 8000  # The sample rate, in Hz.
_FRAME_SHIFT = 80  # Samples.
_FFT_SIZE = 256
_PEAK_AMPLITUDE = 20_000
_BIN_FREQUENCIES = np.fft.rfftfreq(_FFT_SIZE, 1 / RATE)  # Hz.
_FORMANT_BANDWIDTHS = np.array([90.0, 120.0, 160.0, 220.0, 280.0])  # Hz.
_UPPER_FORMANTS = 3500.0, 4400.0  # The fourth and fifth formants of every vowel, in Hz.
# The first three formants, in Hz, of eight artificial vowels that span the usual vowel space.
_VOWEL_FORMANTS = np.array(
    [
        [310, 2350, 3000],
        [430, 2100, 2750],
        [580, 1900, 2650],
        [760, 1700, 2550],
        [760, 1200, 2600],
        [560, 920, 2550],
        [350, 900, 2400],
        [520, 1450, 2350],
    ],
    float,
)


@dataclass(frozen=True, eq=False)
class Voice:
    """The parameters of a synthetic speaker."""

    scale: float  # Vocal-tract length relative to the average. `formants` are already divided by it.
    pitch: float  # Mean fundamental frequency, in Hz.
    formants: np.ndarray  # (vowel_count, formant_count), in Hz.


def random_voice(gender: str, rng: np.random.Generator) -> Voice:
    """Sample a speaker of `gender`, which is "m" or "f"."""
    scale = rng.uniform(1.0, 1.13) if gender == "m" else rng.uniform(0.87, 1.0)
    pitch = (115 if gender == "m" else 200) * rng.lognormal(0, 0.1)
    mean_formants = np.column_stack([_VOWEL_FORMANTS, np.tile(_UPPER_FORMANTS, (len(_VOWEL_FORMANTS), 1))])
    formants = mean_formants * rng.lognormal(0, 0.055, mean_formants.shape) / scale
    return Voice(scale, pitch, formants)


def _compute_moving_average(values: np.ndarray, window_frames: int) -> np.ndarray:
    """Average over a centred window along the first axis. An odd `window_frames` preserves the shape."""
    padding = [(window_frames // 2, window_frames // 2)] + [(0, 0)] * (values.ndim - 1)
    return sliding_window_view(np.pad(values, padding, "edge"), window_frames, axis=0).mean(axis=-1)


def _sample_frequency_response(deviation_db: float, rng: np.random.Generator) -> np.ndarray:
    """Return (bin_count,) smooth linear gains: five cosines in dB, with random amplitudes of `deviation_db`."""
    cosine_basis = np.cos(np.pi * np.outer(_BIN_FREQUENCIES / _BIN_FREQUENCIES[-1], np.arange(1, 6)))
    return 10 ** (cosine_basis @ rng.normal(0, deviation_db, 5) / 20)


def _apply_filter(samples: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Filter `samples` by overlap-add, with linear `gains` of shape (bin_count,) or (frame_count, bin_count)."""
    window = np.hanning(_FFT_SIZE)
    padded_samples = np.pad(samples, (0, _FFT_SIZE - _FRAME_SHIFT))
    frames = sliding_window_view(padded_samples, _FFT_SIZE)[::_FRAME_SHIFT] * window
    filtered_frames = np.fft.irfft(np.fft.rfft(frames) * gains) * window
    sample_indices = np.arange(len(frames))[:, None] * _FRAME_SHIFT + np.arange(_FFT_SIZE)
    return np.bincount(sample_indices.ravel(), filtered_frames.ravel())[: len(samples)]


def _sample_filter_gains(voice: Voice, phone_indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the (frame_count, bin_count) gains of the vocal tract and channel, given each frame's phone index."""
    phone_count = phone_indices[-1] + 1
    session_formants = voice.formants * rng.lognormal(0, 0.012, voice.formants.shape)
    vowel_indices = rng.integers(len(session_formants), size=phone_count)
    phone_formants = session_formants[vowel_indices] * rng.lognormal(0, 0.04, (phone_count, len(_FORMANT_BANDWIDTHS)))
    formants = _compute_moving_average(phone_formants[phone_indices], 5)[:, :, None]  # (frame_count, formant_count, 1)

    # A cascade of second-order resonators, then the channel and the glottal roll-off.
    damping = _FORMANT_BANDWIDTHS[:, None] * _BIN_FREQUENCIES
    gains = (formants**2 / np.hypot(formants**2 - _BIN_FREQUENCIES**2, damping)).prod(axis=1)
    gains *= _sample_frequency_response(2, rng) / np.hypot(1, _BIN_FREQUENCIES / 300)

    phone_amplitudes = rng.lognormal(0, 0.3, phone_count)
    is_speech = rng.random(phone_count) > 0.2
    frame_amplitudes = _compute_moving_average((phone_amplitudes * is_speech)[phone_indices], 3)
    gains *= (frame_amplitudes / np.linalg.norm(gains, axis=1))[:, None]
    return gains


def _sample_excitation(voice: Voice, phone_indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a (sample_count,) pulse train with aspiration noise, given each frame's phone index."""
    session_pitch = voice.pitch * rng.lognormal(0, 0.05)
    phone_pitch_factors = rng.lognormal(0, 0.12, phone_indices[-1] + 1)
    frame_pitch = session_pitch * _compute_moving_average(phone_pitch_factors[phone_indices], 11)
    elapsed_periods = np.cumsum(np.repeat(frame_pitch, _FRAME_SHIFT)) / RATE
    pulses = np.diff(np.floor(elapsed_periods), prepend=0)
    return pulses + rng.normal(0, 0.04, len(pulses))


def record(voice: Voice, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Synthesize one session of `voice`: random vowels and pauses, with a random channel and additive noise.

    Return (sample_count,) int16 samples at `RATE` Hz, with a duration of `seconds` rounded down to whole frames.
    """
    frame_count = int(seconds * RATE / _FRAME_SHIFT)
    phone_frame_counts = rng.integers(6, 16, frame_count)
    phone_indices = np.repeat(np.arange(frame_count), phone_frame_counts)[:frame_count]
    gains = _sample_filter_gains(voice, phone_indices, rng)
    speech = _apply_filter(_sample_excitation(voice, phone_indices, rng), gains)

    white_noise = rng.standard_normal(len(speech))
    noise = _apply_filter(white_noise, _sample_frequency_response(3, rng) / np.hypot(1, _BIN_FREQUENCIES / 800))
    snr_db = rng.uniform(14, 30)
    mixture = speech / speech.std() + noise / noise.std() * 10 ** (-snr_db / 20)
    return (mixture * _PEAK_AMPLITUDE / np.abs(mixture).max()).astype(np.int16)
