import tracemalloc

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal

from scubm_cli.embeddings.ivector import IvectorExtractor
from scubm_cli.embeddings.ivector_training import accumulate_sums, init_subspace, update_subspace
from scubm_cli.errors import InputError


def simulate_stats(recording_count, shape=(8, 5, 3), mean_count=10.0):
    """Return a planted subspace of `shape`, and counts and offsets sampled from its model."""
    rng = np.random.default_rng(0)
    subspace = 0.4 * rng.standard_normal(shape)
    counts = rng.exponential(mean_count, (recording_count, shape[0]))
    shifts = np.einsum("cdr,nr->ncd", subspace, rng.standard_normal((recording_count, shape[2])))
    offsets = counts[:, :, None] * shifts + np.sqrt(counts[:, :, None]) * rng.standard_normal(shifts.shape)
    return subspace, counts, offsets


def compute_reference_posteriors(subspace, counts, offsets):
    covariances = np.linalg.inv(
        np.eye(subspace.shape[2]) + np.einsum("nc,crs->nrs", counts, subspace.transpose(0, 2, 1) @ subspace)
    )
    return np.einsum("nrs,ns->nr", covariances, np.tensordot(offsets, subspace)), covariances


def train_subspace(counts, offsets, rank, pass_count):
    """Return the subspace, and the log-likelihood before each pass."""
    subspace = init_subspace(*offsets.shape[1:], rank, np.random.default_rng(1))
    log_likelihoods = []
    for _ in range(pass_count):
        sums = accumulate_sums(IvectorExtractor(subspace), [(counts, offsets)])
        log_likelihoods.append(sums.log_likelihood)
        subspace = update_subspace(sums)
    return subspace, log_likelihoods


# Odd and even ranks are packed differently, and the last shape spans several blocks of each product.
@pytest.mark.parametrize("shape", [(8, 5, 1), (8, 5, 3), (8, 5, 4), (110, 40, 95)])
def test_extraction_and_one_pass_match_the_reference(shape):
    subspace, counts, offsets = simulate_stats(120, shape, mean_count=1.0)
    extractor = IvectorExtractor(subspace, posterior_scale=0.5)
    means, covariances = compute_reference_posteriors(subspace, counts / 2, offsets / 2)
    np.testing.assert_allclose(extractor.extract_ivectors(counts, offsets), means, atol=1e-4)

    moments = covariances + means[:, :, None] * means[:, None]
    loadings = np.tensordot(offsets, means, (0, 0)) @ np.linalg.inv(np.tensordot(counts, moments, (0, 0)))
    expected = loadings @ np.linalg.cholesky(moments.mean(axis=0))
    batches = [(counts[:50], offsets[:50]), (counts[50:], offsets[50:])]
    actual = update_subspace(accumulate_sums(extractor, batches))
    assert np.linalg.norm(actual - expected) < 5e-3 * np.linalg.norm(expected)
    np.testing.assert_array_equal(update_subspace(accumulate_sums(extractor, batches, threads=3), threads=3), actual)


def test_log_likelihood_is_the_gain_of_the_marginal_over_the_ubm():
    subspace, counts, offsets = simulate_stats(1)
    loadings = subspace.reshape(40, 3)
    noise_covariance = np.diag(1 / np.repeat(counts[0], 5))
    sample_means = noise_covariance @ offsets.ravel()
    marginal = multivariate_normal.logpdf(sample_means, cov=noise_covariance + loadings @ loadings.T)
    expected = marginal - multivariate_normal.logpdf(sample_means, cov=noise_covariance)
    actual = accumulate_sums(IvectorExtractor(subspace), [(counts, offsets)]).log_likelihood
    assert actual == pytest.approx(expected, rel=1e-5)


def test_training_recovers_a_planted_subspace_and_its_scale():
    planted, counts, offsets = simulate_stats(2000)
    actual = train_subspace(counts, offsets, rank=3, pass_count=6)[0].reshape(40, 3)
    expected = planted.reshape(40, 3)
    assert np.degrees(subspace_angles(actual, expected)).max() < 2
    assert np.linalg.norm(actual @ actual.T - expected @ expected.T) < 0.08 * np.linalg.norm(expected @ expected.T)


def test_likelihood_rises_at_every_pass_and_exceeds_the_planted_models():
    planted, counts, offsets = simulate_stats(200, shape=(16, 5, 8), mean_count=2.0)
    _, log_likelihoods = train_subspace(counts, offsets, rank=8, pass_count=8)
    assert (np.diff(log_likelihoods) > 0).all()
    assert log_likelihoods[-1] > accumulate_sums(IvectorExtractor(planted), [(counts, offsets)]).log_likelihood


def test_recordings_without_frames_get_zeros_and_do_not_affect_training():
    _, counts, offsets = simulate_stats(50)
    counts[40:] = 0
    offsets[40:] = 0
    subspace, _ = train_subspace(counts, offsets, 3, 2)
    np.testing.assert_allclose(subspace, train_subspace(counts[:40], offsets[:40], 3, 2)[0], atol=1e-4)
    assert not IvectorExtractor(subspace).extract_ivectors(counts[40:], offsets[40:]).any()


def test_few_very_long_recordings_and_an_unused_component_train():
    _, counts, offsets = simulate_stats(2, mean_count=2e6)
    counts[:, 0] = 0
    offsets[:, 0] = 0
    subspace, _ = train_subspace(counts, offsets, rank=20, pass_count=10)
    assert not subspace[0].any()
    shifts = np.einsum("cdr,nr->ncd", subspace, IvectorExtractor(subspace).extract_ivectors(counts, offsets))
    np.testing.assert_allclose(shifts[:, 1:], offsets[:, 1:] / counts[:, 1:, None], atol=0.02)


def test_invalid_arguments_are_named():
    subspace, counts, offsets = simulate_stats(2)
    extractor = IvectorExtractor(subspace)
    with pytest.raises(InputError, match=r"offsets must have shape \(2, 8, 5\), got \(2, 8, 4\)"):
        extractor.extract_ivectors(counts, offsets[:, :, :4])
    with pytest.raises(InputError, match="counts must be non-negative"):
        extractor.extract_ivectors(-counts, offsets)
    with pytest.raises(InputError, match="offsets must be finite"):
        extractor.extract_ivectors(counts, offsets * np.nan)
    with pytest.raises(InputError, match="posterior_scale must be"):
        IvectorExtractor(subspace, 0)
    with pytest.raises(InputError, match="at least 1 recording"):
        update_subspace(accumulate_sums(extractor, []))


def test_memory_does_not_grow_with_the_batch_count():
    def measure_peak_bytes(batch_count):
        tracemalloc.start()
        accumulate_sums(extractor, ((counts.copy(), offsets.copy()) for _ in range(batch_count)))
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    subspace, counts, offsets = simulate_stats(20, shape=(64, 20, 40))
    extractor = IvectorExtractor(subspace)
    assert measure_peak_bytes(30) < 1.1 * measure_peak_bytes(3)
