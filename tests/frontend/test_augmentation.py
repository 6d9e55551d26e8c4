"""Simulated channels, on synthetic filter-bank energies."""

import numpy as np
import pytest
from scipy.signal import lfilter

from scubm_cli.frontend import augmentation, channel_kernels
from scubm_cli.frontend.augmentation import simulate_channel
from scubm_cli.frontend.settings import FrontEnd

FRONT_END = FrontEnd()
BANDS = np.random.default_rng(0).uniform(1e3, 1e5, (2000, FRONT_END.filters)).astype(np.float32)


def simulate_channels(bands, count=200):
    return np.array([simulate_channel(bands, FRONT_END, np.random.default_rng(seed)) for seed in range(count)])


def disable_stages(monkeypatch, *stages):
    replacements = {
        "reverberation": ("_add_reverberation", lambda *_: None),
        "gain": ("_sample_gains", lambda filter_count, _: np.ones(filter_count)),
        "noise": ("_add_noise", lambda *_: None),
    }
    for stage in stages:
        monkeypatch.setattr(augmentation, *replacements[stage])


def assert_spans_range(values, low, high):
    """Require the extremes of `values` to be at most 1% of the range outside it, and at most 10% inside."""
    fractions = (np.asarray(values) - low) / (high - low)
    assert -0.01 < fractions.min() < 0.1
    assert 0.9 < fractions.max() < 1.01


def test_the_seed_determines_the_channel_and_the_input_is_unchanged():
    bands = BANDS.copy()
    first, repeated, other = (simulate_channel(bands, FRONT_END, np.random.default_rng(seed)) for seed in (2, 2, 3))
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, other, rtol=0.1)
    assert (first.shape, first.dtype) == (BANDS.shape, np.float32)
    np.testing.assert_array_equal(bands, BANDS)


def test_the_snr_is_from_5_to_25_db(monkeypatch):
    disable_stages(monkeypatch, "reverberation", "gain")
    noise = simulate_channels(BANDS) - BANDS
    assert noise.min() > 0
    assert_spans_range(10 * np.log10(BANDS.sum() / noise.sum(axis=(1, 2))), 5, 25)
    assert (noise.std(axis=1) > 0.3 * noise.mean(axis=1)).all()  # It fluctuates between frames, as real noise does.


def test_half_the_channels_reverberate_within_the_decay_and_level_ranges(monkeypatch):
    disable_stages(monkeypatch, "gain", "noise")
    impulse = np.ones((80, FRONT_END.filters), np.float32)  # Above digital silence.
    impulse[0] = 1e20
    responses = simulate_channels(impulse)[:, :, 0] / 1e20
    np.testing.assert_allclose(responses[:, :2], np.tile([1, 0], (200, 1)), atol=1e-6)
    tails = responses[responses[:, 2] > 1e-6, 2:]
    assert 80 < len(tails) < 120
    decay_db = 10 * np.log10(tails[:, :10] / tails[:, 1:11])
    assert np.ptp(decay_db, axis=1).max() < 1e-3
    assert_spans_range(60 / decay_db[:, 0] * FRONT_END.step_ms / 1000, 0.15, 0.6)
    assert_spans_range(10 * np.log10(tails.sum(axis=1)), -12, 0)


def test_gains_are_constant_in_time_and_smooth_in_frequency_with_a_4_db_ripple(monkeypatch):
    disable_stages(monkeypatch, "reverberation", "noise")
    gains_db = 10 * np.log10(simulate_channels(BANDS[:5], 1000) / BANDS[:5])
    assert np.ptp(gains_db, axis=1).max() < 1e-4
    orders = np.arange(1, 9)
    cosines = np.cos(np.pi * np.outer(np.linspace(0, 1, FRONT_END.filters), orders))
    coefficients, squared_errors, *_ = np.linalg.lstsq(cosines, gains_db[:, 0].T)
    assert squared_errors.max() < 1e-6
    np.testing.assert_allclose(coefficients.std(axis=1), 4 / orders**0.7, rtol=0.1)
    assert np.abs(coefficients.mean(axis=1)).max() < 0.4


@pytest.mark.parametrize("frame_count", [3, 40, 300])
def test_the_kernels_equal_reference_implementations(frame_count):
    expected = BANDS[:frame_count].astype(float)
    actual = BANDS[:frame_count].copy()
    np.testing.assert_allclose(channel_kernels.average_frames(actual), expected.mean(axis=0))

    channel_kernels.add_tail(actual, np.float32(0.3), np.float32(0.9**2.0 ** np.arange(6)))
    expected = lfilter(np.r_[1, 0, 0.3 * 0.9 ** np.arange(64)], 1, expected, axis=0)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)

    gains = np.linspace(0, 2, FRONT_END.filters, dtype=np.float32)
    channel_kernels.add_scaled_frames(actual, gains, BANDS[:50], 48)
    expected += gains * BANDS[(48 + np.arange(frame_count)) % 50]
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_idle_frames_are_dropped_without_changing_the_others():
    with_idle = np.insert(BANDS, [0, 700, 700, 2000], np.float32([[0], [0], [0.03], [0]]), axis=0)
    np.testing.assert_array_equal(simulate_channels(with_idle, 6), simulate_channels(BANDS, 6))


@pytest.mark.parametrize("frame_count", [0, 1, 2, 3])
def test_very_short_input_gives_positive_finite_energies(frame_count):
    bands = np.r_[np.zeros((5, FRONT_END.filters), np.float32), BANDS[:frame_count]]
    augmented = simulate_channels(bands, 6)
    assert augmented.shape == (6, frame_count, FRONT_END.filters)
    assert (np.isfinite(augmented) & (augmented > 0)).all()
