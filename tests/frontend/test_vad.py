import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from scubm_cli.frontend.features import extract
from scubm_cli.frontend.levels import build_histogram, fit_gaussians, track_noise_floor
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.spectra import compute_band_energies
from scubm_cli.frontend.vad import find_activity
from tests.helpers import get_shared_path, synthesize_speech

RATE = 8000


def detect_speech(samples, front_end):
    """Return the indices of the speech frames."""
    activity = find_activity(compute_band_energies([samples], front_end), front_end)
    return activity.frame_indices[activity.is_speech]


def detect_from_energies(energies, gaussian_count, margin=0):
    front_end = FrontEnd(vad=gaussian_count, vad_margin_ms=10 * margin, filters=2, ceps=1)
    return find_activity(np.float32(energies)[:, None], front_end).is_speech


def synthesize_tone(frequencies, on_seconds, off_seconds=0.0, repeats=1):
    times = np.arange(round(on_seconds * RATE)) / RATE
    burst = np.sin(2 * np.pi * np.outer(times, frequencies)).sum(axis=1)
    return np.tile(np.r_[burst, np.zeros(round(off_seconds * RATE))], repeats)


def apply_gsm(samples):
    encoded = io.BytesIO()
    soundfile.write(encoded, samples / 32768, RATE, "GSM610", format="WAV")
    encoded.seek(0)
    with soundfile.SoundFile(encoded) as sound:
        return sound.read(len(samples), "int16")


def synthesize_non_speech(speech):
    """Return signals that hold no speech, at levels that follow those of `speech`."""
    rng = np.random.default_rng(0)
    noise_level = np.percentile(speech[: len(speech) // 160 * 160].reshape(-1, 160).std(axis=1), 5)
    level = speech.std()
    times = np.arange(2 * RATE) / RATE
    tones = {
        "pause": np.zeros(30 * RATE),
        "hold": 4 * synthesize_tone([425], 30),
        "ringback": synthesize_tone([440, 480], 2, 4, 2),
        "double ring": synthesize_tone([400, 450], 0.4, 0.2, 4),
        "beeps": synthesize_tone([1000], 0.1, 0.4, 8),
        "keypad": synthesize_tone([770, 1336], 0.08, 0.08, 12),
        "buzzer": synthesize_tone([300, 900, 1500, 2100], 0.3, 0.3, 5),
        "sweep": np.sin(2 * np.pi * (500 * times + 500 * times**2)),
        "hum": 0.3 * synthesize_tone(50 * np.arange(1, 12), 10),
    }
    signals = {name: level * tone + rng.normal(0, noise_level / 2, len(tone)) for name, tone in tones.items()}
    return signals | {
        "zeros": np.zeros(10 * RATE),
        "idle A-law": np.full(10 * RATE, 8.0),
        "dither": np.rint(rng.random(30 * RATE) - rng.random(30 * RATE)),
        "GSM silence": apply_gsm(np.zeros(30 * RATE)),
        "GSM ringback": apply_gsm(level * tones["ringback"]),
        "loud hiss": rng.normal(0, level, 10 * RATE),
    }


@pytest.fixture(params=["synthetic", "real"])
def speech(request):
    if request.param == "synthetic":
        return synthesize_speech(seconds=9)
    with soundfile.SoundFile(get_shared_path("corpora/libri-phone") / "audio/test/x0031.wav") as sound:
        return sound.read(sound.frames, "int16")


@pytest.mark.parametrize(
    "front_end",
    [
        FrontEnd(),
        FrontEnd(vad=3),
        FrontEnd(window_ms=40, filters=30),
        FrontEnd(window_ms=32, step_ms=16, scale="linear"),
    ],
    ids=["default", "three", "long", "linear"],
)
def test_pauses_tones_and_coded_silence_leave_nearly_the_same_frames(speech, front_end):
    expected = detect_speech(speech, front_end)
    assert len(expected) > 0.3 * len(speech) / front_end.step
    changed_fractions = {}
    for name, signal in synthesize_non_speech(speech).items():
        frame_count = len(signal) // front_end.step
        signal = signal[: frame_count * front_end.step]
        actual = detect_speech(np.r_[signal, speech, signal], front_end) - frame_count
        changed_fractions[name] = len(np.setxor1d(actual, expected)) / len(expected)
    assert {name: fraction for name, fraction in changed_fractions.items() if fraction > 0.05} == {}


def test_a_signal_with_no_speech_gives_no_frames():
    click = np.random.default_rng(0).normal(0, 50, 40_000)
    click[20_000] = 20_000
    signals = synthesize_non_speech(synthesize_speech()) | {"click": click, "short": synthesize_speech()[:100]}
    assert [name for name, signal in signals.items() if len(extract(signal, FrontEnd()))] == []


@pytest.mark.parametrize("idle_value", [0, 8])  # An idle A-law line decodes to 8.
def test_an_idle_line_inside_speech_changes_almost_nothing(idle_value):
    samples = synthesize_speech(seconds=6)
    gap = np.full(16_000, idle_value, np.int16)
    expected = extract(samples, FrontEnd())
    actual = extract(np.r_[gap, samples[:24_000], gap, samples[24_000:]], FrontEnd())
    assert abs(len(actual) - len(expected)) < 0.03 * len(expected)
    assert np.abs(actual).max() < 8


@pytest.mark.parametrize("gaussian_count", [2, 3])
@pytest.mark.parametrize("speech_fraction", [0.05, 0.5, 0.85])
def test_loud_frames_are_separated_from_quiet_ones(gaussian_count, speech_fraction):
    rng = np.random.default_rng(0)
    is_speech = np.repeat(rng.random(300) < speech_fraction, 20)
    levels = np.where(is_speech, rng.normal(70, 5, 6000), rng.normal(40, 1.5, 6000))
    detected = detect_from_energies(10 ** (levels / 10), gaussian_count)
    assert detected[is_speech].mean() > 0.8
    assert detected[~is_speech].mean() < 0.05


def test_a_margin_widens_speech_by_that_many_frames():
    energies = np.r_[np.full(100, 1e2), np.full(50, 1e7), np.full(100, 1e2)]
    assert np.flatnonzero(detect_from_energies(energies, 2, margin=7)).tolist() == list(range(93, 157))


@pytest.mark.parametrize("means", [(40, 70), (35, 55, 75)])
def test_the_energy_mixture_equals_scikit_learns(means):
    rng = np.random.default_rng(0)
    levels = rng.normal(rng.choice(means, 6000), 3)
    reference = GaussianMixture(len(means), means_init=np.array(means)[:, None], random_state=0).fit(levels[:, None])
    actual = fit_gaussians(*build_histogram(levels, np.ones(len(levels), bool), 0.0), len(means))
    np.testing.assert_allclose(actual, [reference.means_.ravel(), np.sqrt(reference.covariances_.ravel())], atol=0.05)


@pytest.mark.parametrize("gaussian_count", [2, 3])
@pytest.mark.parametrize("deviation", [0, 0.1, 3, 20])  # The smallest ones make distant bins' densities underflow.
def test_the_energy_mixture_equals_a_reference_implementation(gaussian_count, deviation):
    rng = np.random.default_rng(0)
    levels = rng.normal(rng.choice([40, 52, 70], 207), deviation)
    centres, counts = build_histogram(levels, np.ones(len(levels), bool), 0.0)
    width = centres[1] - centres[0]
    low, high = centres[np.searchsorted(np.cumsum(counts), [0.05 * len(levels), 0.99 * len(levels)])]
    weights = 1
    means = low + (high - low) * (np.arange(gaussian_count) + 0.5) / gaussian_count
    deviations = (high - low + width) / gaussian_count / 2
    for _ in range(10):
        likelihoods = weights * norm.pdf(centres[:, None], means, deviations) * np.sqrt(2 * np.pi) + 1e-30
        occupancies = counts[:, None] * likelihoods / likelihoods.sum(axis=1, keepdims=True)
        weights = occupancies.sum(axis=0)
        means = centres @ occupancies / weights
        deviations = np.sqrt(np.maximum(centres**2 @ occupancies / weights - means**2, width**2))
    np.testing.assert_allclose(fit_gaussians(centres, counts, gaussian_count), [means, deviations], rtol=1e-8)


@given(st.integers(1, 300), st.integers(1, 200), st.integers(0, 99))
def test_the_noise_floor_equals_its_definition(count, width, seed):
    levels = np.random.default_rng(seed).normal(50, 10, count).astype(np.float32)
    window = min(width, count)
    minima = sliding_window_view(levels, window).min(axis=1)
    expected = [minima[max(index - window + 1, 0) : index + 1].max() for index in range(count)]
    np.testing.assert_array_equal(track_noise_floor(levels, width), expected)
