from dataclasses import replace

import numpy as np
import pytest
import python_speech_features as reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import norm

from scubm_cli.errors import InputError
from scubm_cli.frontend.features import compute_features, extract
from scubm_cli.frontend.filters import build_filter_bank, warp_frequencies
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.spectra import (
    apply_filter_banks,
    compute_band_energies,
    compute_batch_band_energies,
    iter_power_spectra,
)
from tests.helpers import synthesize_speech

UNNORMALISED = FrontEnd(vad=0, norm="none")
SPEECH = synthesize_speech()


@pytest.mark.parametrize(
    "front_end",
    [
        UNNORMALISED,
        replace(UNNORMALISED, window_ms=32, step_ms=16, ceps=15),
        replace(UNNORMALISED, sample_rate=16000, filters=40, c0=True, ceps=25),
    ],
)
def test_cepstra_and_deltas_equal_python_speech_features(front_end):
    samples = np.tile(synthesize_speech(), 15)  # Long enough to span several chunks.
    actual = extract(samples, front_end)
    expected = reference.mfcc(
        samples.astype(float),
        front_end.sample_rate,
        front_end.window_ms / 1000,
        front_end.step_ms / 1000,
        front_end.ceps + 1,
        front_end.filters,
        front_end.fft_size,
        100,
        front_end.top_freq,
        appendEnergy=False,
        winfunc=np.hamming,
    )[: len(actual), 0 if front_end.c0 else 1 :]
    deltas = reference.delta(expected, 2)
    assert len(actual) == 1 + (len(samples) - front_end.window) // front_end.step
    np.testing.assert_allclose(actual, np.hstack([expected, deltas, reference.delta(deltas, 2)]), atol=2e-3)


@pytest.mark.parametrize("window_ms", [5, 8, 16, 20, 40, 100])  # FFTs with odd and even stage counts.
def test_power_spectra_equal_numpys(window_ms):
    front_end = FrontEnd(sample_rate=2000, window_ms=window_ms, step_ms=5)
    samples = np.random.default_rng(0).normal(0, 1000, 700)
    (spectra,) = iter_power_spectra([samples], front_end)
    actual = np.concatenate(spectra.tiles.swapaxes(1, 2))[: spectra.frames]
    frames = sliding_window_view(reference.sigproc.preemphasis(samples, 0.97), front_end.window)[:: front_end.step]
    expected = reference.sigproc.powspec(frames * np.hamming(front_end.window), front_end.fft_size)
    np.testing.assert_allclose(actual, expected, atol=1e-6 * expected.max())


@given(st.lists(st.integers(0, 4000), max_size=6))
def test_blocks_of_any_size_give_the_same_frames(split_points):
    samples = np.random.default_rng(0).normal(0, 1000, 4000)
    np.testing.assert_allclose(
        compute_band_energies(np.split(samples, sorted(split_points)), UNNORMALISED),
        compute_band_energies([samples], UNNORMALISED),
        1e-4,
    )


@given(st.lists(st.integers(0, 4000), max_size=6))
def test_stored_spectra_give_each_warps_energies(split_points):
    samples, warps = np.random.default_rng(0).normal(0, 1000, 4000), (0.9, 1.0, 1.14)
    stack = apply_filter_banks(
        list(iter_power_spectra(np.split(samples, sorted(split_points)), UNNORMALISED)), UNNORMALISED, warps
    )
    np.testing.assert_allclose(stack, [compute_band_energies([samples], UNNORMALISED, warp) for warp in warps], 1e-4)


@pytest.mark.parametrize(
    "front_end", [FrontEnd(), UNNORMALISED, FrontEnd(vad=3, vad_margin_ms=90, norm="warp", step_ms=20)]
)
@given(st.lists(st.tuples(st.integers(0, 15_000), st.sampled_from([0, 1, 159, 160, 240, 3333, 8000])), max_size=5))
def test_batched_utterances_have_the_same_features_as_single_ones(front_end, segments):
    utterances = [SPEECH, *(SPEECH[start : start + length] for start, length in segments), SPEECH * np.float32(0.3)]
    bands, bounds = compute_batch_band_energies([np.array_split(samples, 3) for samples in utterances], front_end, 1.1)
    frames, lengths = compute_features(bands, front_end, bounds)
    expected = [extract(samples, front_end, 1.1) for samples in utterances]
    assert lengths == list(map(len, expected))
    np.testing.assert_array_equal(frames, np.concatenate(expected))


def test_the_unwarped_bank_is_the_librarys_and_every_step_moves_its_low_filters():
    np.testing.assert_array_equal(
        build_filter_bank(UNNORMALISED).T, reference.get_filterbanks(26, 256, 8000, 100, 3800).astype("f4")
    )
    centres = [
        np.arange(129) @ (bank := build_filter_bank(UNNORMALISED, warp)) / bank.sum(axis=0)
        for warp in (0.98, 1.0, 1.02)
    ]
    assert (np.diff(centres, axis=0)[:, 3:] < 0).all()


@given(st.floats(0.8, 1.2))
def test_warping_is_monotonic_and_fixes_the_band_edges(warp):
    warped = warp_frequencies(np.linspace(100, 3800, 371), warp, 100, 3800)
    assert (np.diff(warped) > 0).all()
    np.testing.assert_allclose(warped[[0, 90, -1]], [100, 1000 * warp, 3800])


@pytest.mark.parametrize("method", ["cmvn", "cms", "sliding", "warp"])
def test_normalisation_equals_its_definition(method):
    samples = np.random.default_rng(0).normal(0, 1000, 4301 * 80)
    frames, normalised = (
        extract(samples, replace(UNNORMALISED, norm=name, norm_window_ms=1010)) for name in ("none", method)
    )
    for frame_index in (0, 20, 4095, 4096, 4299):
        window = frames[max(frame_index - 50, 0) : frame_index + 51] if method in ("sliding", "warp") else frames
        expected = (frames[frame_index] - window.mean(axis=0)) / (1 if method == "cms" else window.std(axis=0))
        if method == "warp":
            expected = norm.ppf(((window < frames[frame_index]).sum(axis=0) + 0.5) / len(window))
        np.testing.assert_allclose(normalised[frame_index], expected, atol=1e-4)


def test_a_linear_bank_is_evenly_spaced():
    bank = build_filter_bank(FrontEnd(scale="linear"))
    np.testing.assert_allclose(
        np.linspace(0, 4000, 129) @ bank / bank.sum(axis=0), np.linspace(100, 3800, 28)[1:-1], atol=2
    )


@pytest.mark.parametrize(
    "settings", [{"norm": "CMVN"}, {"scale": "Mel"}, {"vad": 1}, {"ceps": 2.5}, {"step_ms": np.nan}, {"c0": "no"}]
)
def test_an_invalid_setting_is_rejected_by_name(settings):
    with pytest.raises(InputError, match=f"FrontEnd {next(iter(settings))} must be"):
        FrontEnd(**settings)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (SPEECH / 32768, "16-bit scale"),
        (SPEECH.astype(np.int32) << 16, "16-bit scale"),
        (np.r_[SPEECH, np.nan], "finite"),
        (np.c_[SPEECH, SPEECH], "one channel"),
    ],
    ids=["unit", "int32", "nan", "stereo"],
)
def test_samples_of_another_scale_or_shape_are_rejected(samples, message):
    with pytest.raises(InputError, match=message):
        extract(samples, FrontEnd())
