"""Synthetic tones, music and noise, which must get no decision from a verification system."""

from collections.abc import Callable

import numpy as np
from scipy import signal

RATE = 8000  # Hz.
_NYQUIST = RATE / 2

type Generator = np.random.Generator
type Synthesizer = Callable[[Generator, float], np.ndarray]  # Takes a duration in seconds, and returns samples.


def _concatenate_events(
    rng: Generator, seconds: float, max_event_seconds: float, synthesize_event: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return events of random durations. `synthesize_event` maps times in seconds to samples."""
    sample_count = int(seconds * RATE)
    events: list[np.ndarray] = []
    while sum(map(len, events)) < sample_count:
        events.append(synthesize_event(np.arange(int(rng.uniform(0.08, max_event_seconds) * RATE)) / RATE))
    return np.concatenate(events)[:sample_count]


def _sum_harmonics(frequencies: np.ndarray, roll_off: float) -> np.ndarray:
    """Return a harmonic sound whose fundamental is `frequencies`, in Hz, at each sample."""
    numbers = np.arange(1, min(int(_NYQUIST / frequencies.max()), 20) + 1)
    return numbers**-roll_off @ np.sin(np.outer(numbers, 2 * np.pi * frequencies.cumsum() / RATE))


def _sample_pitch(rng: Generator) -> float:
    return 110 * 2 ** (rng.integers(30) / 12)


def _filter_band(samples: np.ndarray, low_hz: float, high_hz: float, order: int = 1) -> np.ndarray:
    return signal.lfilter(*signal.butter(order, [low_hz, high_hz], "band", fs=RATE), samples)


def synthesize_tones(rng: Generator, seconds: float) -> np.ndarray:
    def synthesize_event(times: np.ndarray) -> np.ndarray:
        frequencies = rng.uniform(200, 3000, rng.integers(1, 3))
        return (rng.random() > 0.3) * np.sin(2 * np.pi * np.outer(frequencies, times)).sum(axis=0)

    return _concatenate_events(rng, seconds, rng.uniform(0.1, 0.6), synthesize_event)


def synthesize_melody(rng: Generator, seconds: float) -> np.ndarray:
    roll_off = rng.uniform(0.5, 2)
    decay_rate = rng.uniform(2, 15)

    def synthesize_event(times: np.ndarray) -> np.ndarray:
        envelope = np.exp(-times * decay_rate) * np.minimum(1, times / 0.01)
        return envelope * _sum_harmonics(np.full(len(times), _sample_pitch(rng)), roll_off)

    return _concatenate_events(rng, seconds, rng.uniform(0.15, 0.5), synthesize_event)


def synthesize_chords(rng: Generator, seconds: float) -> np.ndarray:
    return np.sum([synthesize_melody(rng, seconds) for _ in range(3)], axis=0)


def synthesize_gated_noise(rng: Generator, seconds: float) -> np.ndarray:
    noise = signal.lfilter([1], [1, -rng.uniform(0, 0.98)], rng.normal(size=int(seconds * RATE)))
    return noise * _concatenate_events(
        rng, seconds, 0.4, lambda times: (rng.random() > 0.35) * rng.lognormal(0, 0.5) * np.hanning(len(times)) ** 0.5
    )


def synthesize_noise_bands(rng: Generator, seconds: float) -> np.ndarray:
    def synthesize_event(times: np.ndarray) -> np.ndarray:
        low_hz = rng.uniform(100, 2000)
        noise = _filter_band(rng.normal(size=len(times)), low_hz, low_hz + rng.uniform(200, 1800))
        return (rng.random() > 0.2) * noise * np.hanning(len(times))

    return _concatenate_events(rng, seconds, 0.4, synthesize_event)


def synthesize_vibrato(rng: Generator, seconds: float) -> np.ndarray:
    roll_off = rng.uniform(0.5, 2)

    def synthesize_event(times: np.ndarray) -> np.ndarray:
        frequencies = _sample_pitch(rng) * (1 + 0.02 * np.sin(2 * np.pi * 6 * times))
        return np.hanning(len(times)) * _sum_harmonics(frequencies, roll_off)

    return _concatenate_events(rng, seconds, 0.6, synthesize_event)


def synthesize_sweeps(rng: Generator, seconds: float) -> np.ndarray:
    def synthesize_event(times: np.ndarray) -> np.ndarray:
        frequencies = np.geomspace(_sample_pitch(rng), _sample_pitch(rng), len(times))
        return (rng.random() > 0.2) * np.hanning(len(times)) * _sum_harmonics(frequencies, 1.0)

    return _concatenate_events(rng, seconds, 0.5, synthesize_event)


def synthesize_drums(rng: Generator, seconds: float) -> np.ndarray:
    def synthesize_event(times: np.ndarray) -> np.ndarray:
        membrane = np.sin(2 * np.pi * rng.uniform(60, 300) * np.sqrt(times) / 4)
        return (membrane + rng.random() * rng.normal(size=len(times))) * np.exp(-times * rng.uniform(8, 40))

    return _concatenate_events(rng, seconds, 0.4, synthesize_event)


def synthesize_reverberant_band(rng: Generator, seconds: float) -> np.ndarray:
    parts = [synthesize(rng, seconds) for synthesize in (synthesize_vibrato, synthesize_melody, synthesize_drums)]
    mixture = np.sum([part / part.std() for part in parts], axis=0)
    response = rng.normal(size=RATE // 2) * np.exp(-np.arange(RATE // 2) / (RATE * rng.uniform(0.01, 0.08)))
    return signal.fftconvolve(mixture, response)[: len(mixture)]


# The audio check was designed without the vibrato, the sweeps and the reverberant band.
SYNTHESIZERS: dict[str, Synthesizer] = {
    "tones": synthesize_tones,
    "melody": synthesize_melody,
    "chords": synthesize_chords,
    "gated noise": synthesize_gated_noise,
    "noise bands": synthesize_noise_bands,
    "vibrato": synthesize_vibrato,
    "sweeps": synthesize_sweeps,
    "drums": synthesize_drums,
    "reverberant band": synthesize_reverberant_band,
}


def synthesize_sound(kind: str, seconds: float, seed: int) -> np.ndarray:
    """Return int16 samples of a key of `SYNTHESIZERS` at `RATE` Hz, with noise. Odd seeds get a telephone band."""
    rng = np.random.default_rng([seed, *kind.encode()])
    samples = SYNTHESIZERS[kind](rng, seconds)
    samples = samples / (samples.std() or 1) + rng.normal(size=len(samples)) * 10 ** (-rng.uniform(15, 60) / 20)
    if seed % 2:
        samples = _filter_band(samples, 300, 3400, order=3)
    return (samples * 15_000 / np.abs(samples).max()).astype(np.int16)
