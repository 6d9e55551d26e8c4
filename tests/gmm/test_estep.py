from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from scubm_cli.compute.simd import allocate_aligned_zeros, round_up
from scubm_cli.gmm import kernels
from scubm_cli.gmm.estep import Aligner, iter_chunks
from scubm_cli.gmm.model import Gmm
from scubm_cli.gmm.quantized import LoglikBounds
from tests.helpers import compute_reference_logliks, make_random_gmm

given_random_sizes = given(st.integers(1, 500), st.integers(1, 40), st.integers(1, 300), st.integers(0, 99))


def make_gmm_and_frames(size, dim, count, seed):
    rng = np.random.default_rng(seed)
    gmm = make_random_gmm(rng, size, dim, spread=rng.choice([0.3, 2]))
    return gmm, gmm.sample_frames(count, rng)


@given_random_sizes
def test_statistics_equal_the_reference(size, dim, count, seed):
    gmm, frames = make_gmm_and_frames(size, dim, count, seed)
    logliks = compute_reference_logliks(gmm, frames)
    posteriors = softmax(logliks, axis=1)
    stats = Aligner(gmm, np.inf).stats(frames, squares=True)
    for actual, power in ((stats.counts[:, None], 0), (stats.sums, 1), (stats.squares, 2)):
        np.testing.assert_allclose(actual, (posteriors.T @ frames**power)[:, : actual.shape[1]], rtol=1e-3, atol=2e-3)
    np.testing.assert_allclose(stats.log_likelihood, logsumexp(logliks, axis=1).sum(), 1e-5)
    np.testing.assert_allclose(Aligner(gmm).stats(frames).sums, stats.sums, rtol=0.01, atol=0.05)


@given_random_sizes
def test_likelihoods_and_best_components_equal_the_reference(size, dim, count, seed):
    gmm, frames = make_gmm_and_frames(size, dim, count, seed)
    logliks = compute_reference_logliks(gmm, frames)
    top = 1 + seed
    np.testing.assert_allclose(Aligner(gmm).compute_log_likelihoods(frames), logsumexp(logliks, axis=1), atol=2e-4)
    gselect, top_logliks = Aligner(gmm).select_gaussians(frames, top)
    np.testing.assert_allclose(np.sort(top_logliks), np.sort(logliks)[:, -top:], rtol=1e-5, atol=2e-4)
    np.testing.assert_allclose(np.take_along_axis(logliks, gselect, 1), top_logliks, rtol=1e-5, atol=2e-4)


@given_random_sizes
def test_a_shortlist_equals_the_reference_without_the_other_components(size, dim, count, seed):
    gmm, frames = make_gmm_and_frames(size, dim, count, seed)
    preselect = np.random.default_rng(seed).random((count, size)).argsort()[:, : 1 + seed].astype(np.int32)
    logliks = np.full((count, size), -np.inf)
    aligner = Aligner(gmm, np.inf)
    np.put_along_axis(logliks, preselect, np.take_along_axis(compute_reference_logliks(gmm, frames), preselect, 1), 1)
    expected = softmax(logliks, axis=1).T @ frames
    np.testing.assert_allclose(aligner.stats(frames, preselect=preselect).sums, expected, rtol=1e-3, atol=2e-3)
    gselect, top_logliks = aligner.select_gaussians(frames, top := (1 + preselect.shape[1]) // 2, preselect)
    np.testing.assert_allclose(np.sort(top_logliks), np.sort(logliks)[:, -top:], rtol=1e-5, atol=2e-4)
    np.testing.assert_allclose(np.take_along_axis(logliks, gselect, 1), top_logliks, rtol=1e-5, atol=2e-4)


def compute_bounds(gmm, frames):
    packed = Aligner(gmm).packed
    expanded = allocate_aligned_zeros(round_up(len(frames)), packed.shape[1])
    bounds = allocate_aligned_zeros(len(expanded), len(packed))
    kernels.expand_frames(frames.astype(np.float32), (gmm.weights @ gmm.means).astype(np.float32), expanded)
    LoglikBounds(packed, gmm.weights, gmm.merge_components().variances[0])(expanded, bounds)
    return bounds[: len(frames), : gmm.size]


@given(st.integers(128, 300), st.integers(10, 120), st.integers(0, 99))
def test_the_bounds_are_four_deviations_above_the_reference(size, dim, seed):
    gmm, frames = make_gmm_and_frames(size, dim, 50, seed)
    logliks = compute_reference_logliks(gmm, frames)
    excess = compute_bounds(gmm, frames) - logliks
    assert (excess < 0).mean() < 1e-3
    assert excess.max() < 0.4 * logliks.std()


def test_no_sum_overflows_for_operands_that_are_parallel_or_have_one_large_term():
    rng = np.random.default_rng(0)
    directions = np.concatenate([np.eye(40), rng.choice([-1, 1], (40, 40)) / 40**0.5])
    gmm = Gmm(np.full(160, 1 / 160), 3 * np.concatenate([directions, -directions]), np.ones((160, 40)))
    frames = np.concatenate([scale * gmm.means for scale in (0.01, 1, 30)])
    logliks = compute_reference_logliks(gmm, frames)
    # An overflow would be an error of the order of the whole range.
    assert (np.abs(compute_bounds(gmm, frames) - logliks) < 0.1 + 0.2 * np.ptp(logliks, axis=1, keepdims=True)).all()


@pytest.mark.parametrize("case", ["typical", "narrow components", "outlying frames", "unequal scales", "tied"])
def test_a_large_mixture_gives_the_reference_however_loose_its_bounds(case):
    gmm, frames = make_gmm_and_frames(400, 20, 300, 2)
    rng = np.random.default_rng(0)
    if case == "narrow components":
        gmm.variances[:30] = 1e-2
        frames[:150] = gmm.means[rng.integers(30, size=150)] + rng.normal(0, 0.2, (150, 20))
    elif case == "outlying frames":
        frames[:150] *= 8
    elif case == "unequal scales":
        scales = np.geomspace(1e-3, 1e3, 20)
        gmm, frames = Gmm(gmm.weights, gmm.means * scales, gmm.variances * scales**2), frames * scales
    elif case == "tied":
        gmm.means[:] = gmm.means[0]
        gmm.variances[:] = gmm.variances[0]
    aligner = Aligner(gmm)
    logliks = compute_reference_logliks(gmm, frames)
    tolerances = {"rtol": 1e-5, "atol": 5e-3}
    np.testing.assert_allclose(aligner.compute_log_likelihoods(frames, True), logsumexp(logliks, axis=1), **tolerances)
    np.testing.assert_allclose(
        np.sort(aligner.select_gaussians(frames, 15)[1]), np.sort(logliks)[:, -15:], **tolerances
    )
    np.testing.assert_allclose(aligner.stats(frames).counts, softmax(logliks, axis=1).sum(axis=0), rtol=2e-3, atol=5e-3)


def test_shortlists_hold_each_frames_best_components():
    gmm, frames = make_gmm_and_frames(1024, 39, 200, 0)
    best_components = np.argsort(-compute_reference_logliks(gmm, frames))[:, :20]
    for shortlist, expected in zip(Aligner(gmm).find_shortlists(frames, 32), best_components, strict=True):
        assert len(set(shortlist)) == 32
        assert set(shortlist) > set(expected)


def test_estimates_are_not_used_where_narrow_components_make_them_wrong():
    gmm, _ = make_gmm_and_frames(1024, 39, 1, 0)
    rng = np.random.default_rng(0)
    gmm.means[:128] = gmm.means[0] + rng.normal(0, 0.03, (128, 39))
    gmm.variances[:128] = 1e-3
    frames = gmm.means[:100] + rng.normal(0, 0.03, (100, 39))
    logliks = compute_reference_logliks(gmm, frames)
    assert (Aligner(gmm).find_shortlists(frames) == logliks.argmax(axis=1)[:, None]).any(axis=1).all()
    actual = Aligner(gmm, recompute=False).compute_log_likelihoods(frames, approximate=True)
    np.testing.assert_allclose(actual, logsumexp(logliks, axis=1), atol=0.1)


def test_a_narrow_component_keeps_its_accuracy():
    gmm, _ = make_gmm_and_frames(400, 20, 1, 0)
    gmm.variances[0] = 1e-3
    frames = gmm.means[:1] + 0.03 * np.random.default_rng(0).standard_normal((50, 20))
    actual = Aligner(gmm).compute_log_likelihoods(frames, approximate=True)
    np.testing.assert_allclose(actual, logsumexp(compute_reference_logliks(gmm, frames), axis=1), atol=0.05)


def test_hundreds_of_overlapping_components_are_selected_as_by_the_reference():
    rng = np.random.default_rng(0)
    gmm = Gmm(np.full(3000, 1 / 3000), rng.normal(0, 0.1, (3000, 10)), np.ones((3000, 10)))
    frames = gmm.sample_frames(50, rng)
    gselect, top_logliks = Aligner(gmm).select_gaussians(frames, 700)
    logliks = compute_reference_logliks(gmm, frames)
    np.testing.assert_allclose(np.sort(top_logliks), np.sort(logliks)[:, -700:], rtol=1e-5, atol=2e-4)
    np.testing.assert_allclose(np.take_along_axis(logliks, gselect, 1), top_logliks, rtol=1e-5, atol=2e-4)


def test_tied_components_are_each_selected_once():
    gselect, _ = Aligner(Gmm(np.full(70, 1 / 70), np.zeros((70, 2)), np.ones((70, 2)))).select_gaussians(
        np.ones((3, 2)), 15
    )
    assert [len(set(row)) for row in gselect] == [15] * 3


def test_a_large_offset_costs_no_accuracy():
    gmm, frames = make_gmm_and_frames(16, 5, 500, 1)
    shifted = Aligner(replace(gmm, means=gmm.means + 5000)).compute_log_likelihoods(frames + 5000)
    np.testing.assert_allclose(shifted, Aligner(gmm).compute_log_likelihoods(frames), atol=0.01)


def test_results_are_bit_identical_for_any_thread_count():
    gmm, frames = make_gmm_and_frames(32, 6, 9000, 2)
    serial, parallel = (Aligner(gmm).accumulate_stats(iter_chunks(frames, 500), True, threads) for threads in (1, 3))
    assert serial.frames == 9000
    np.testing.assert_equal(vars(serial), vars(parallel))
