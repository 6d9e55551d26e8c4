"""The SD+SI E-step and scorer that select speaker components, against float64 sums over every Gaussian."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from scubm_cli.errors import InputError
from scubm_cli.gmm.estep import Aligner
from scubm_cli.gmm.model import Gmm, add_parts
from scubm_cli.speakers import sd_si, sd_si_scoring
from scubm_cli.speakers.model_set import ADAPTED_SD_SI_FORM, PAPER_SD_SI_FORM, ModelSet
from scubm_cli.speakers.recordings import InMemoryRecordings
from scubm_cli.speakers.scorers import ScorerFactory, ScoringConfig
from scubm_cli.speakers.scoring import ExactScorer, TopScorer
from scubm_cli.speakers.sd_si_scoring import FactoredScorer, PrunedScorer
from scubm_cli.speakers.sd_si_selection import BLOCK_FRAMES, ComponentSelector, SharedPart, coarsen_gmm
from scubm_cli.speakers.ubm_set import UbmSet


def disable_quantization(monkeypatch):
    monkeypatch.setattr(Aligner, "_bounds", None)


def make_parts(shared_size=150, dim=5, variance_range=(0.1, 0.3)):
    """Return an average voice of 12 components, and a shared part that is far from the origin."""
    rng = np.random.default_rng(0)
    average = Gmm(rng.dirichlet(np.full(12, 5)), rng.normal(0, 0.8, (12, dim)), rng.uniform(0.4, 0.9, (12, dim)))
    shape = shared_size, dim
    weights = rng.dirichlet(np.full(shared_size, 5))
    return average, Gmm(weights, rng.normal(30, 0.4, shape), rng.uniform(*variance_range, shape))


def make_models_and_tests(average, shared, model_count, lengths):
    rng = np.random.default_rng(1)
    shifts = rng.normal(0, average.dim**-0.5, (model_count, *average.means.shape))
    models = [replace(average, means=average.means + shift) for shift in shifts]
    return models, [add_parts(models[0], shared).sample_frames(length, rng) for length in lengths]


def compute_reference_terms(speaker, shared, frames):
    """Return the log-likelihoods, (T, I, J), the precisions, (I, J, D), and the gradients, (T, I, J, D)."""
    precisions = 1 / (speaker.variances[:, None] + shared.variances)
    residuals = frames[:, None, None] - (speaker.means[:, None] + shared.means)
    log_densities = (np.log(precisions / (2 * np.pi)) - residuals**2 * precisions).sum(axis=3) / 2
    return np.log(np.outer(speaker.weights, shared.weights)) + log_densities, precisions, residuals * precisions


def compute_reference_scores(average, shared, models, frames):
    *model_logliks, average_loglik = (
        logsumexp(compute_reference_terms(speaker, shared, frames)[0], axis=(1, 2)).mean()
        for speaker in (*models, average)
    )
    return np.array(model_logliks) - average_loglik


def compute_reference_expansion(average, shared, model, frames):
    """Return the mean log-likelihood under `model`, by the formula of `add_model_likelihoods`."""
    logliks, precisions, _ = compute_reference_terms(average, shared, frames)
    centre = shared.weights @ shared.means
    means = shared.means - centre
    residuals = frames[:, None] - average.means - centre
    shifts = model.means - average.means
    posteriors = softmax(logliks, axis=2)[..., None]
    mean_precisions = (posteriors * precisions).sum(axis=2)
    deviations = precisions - mean_precisions[:, :, None]
    covariances = (posteriors * deviations * precisions * (residuals[:, :, None] / 2 - means)).sum(axis=2)
    frame_terms = (residuals * (shifts * mean_precisions + shifts**2 * covariances)).sum(axis=2)
    log_factors = -(shifts[:, None] * precisions * (means + shifts[:, None] / 2)).sum(axis=2)
    return logsumexp(logliks + frame_terms[..., None] + log_factors, axis=(1, 2)).mean()


def compute_rms(values):
    return np.sqrt(np.mean(values**2))


def compute_reference_stats(speaker, shared, frames):
    logliks, precisions, gradients = compute_reference_terms(speaker, shared, frames)
    posteriors = softmax(logliks, axis=(1, 2))[..., None]
    return [(posteriors * term).sum(axis=(0, 2)) for term in (1, precisions, gradients, gradients**2)]


@pytest.mark.parametrize(("shared_size", "dim"), [(64, 16), (70, 19), (150, 5)])
@pytest.mark.parametrize(("beam", "tolerance"), [(200, 1e-4), (10, 0.02)])
def test_the_statistics_match_the_reference(shared_size, dim, beam, tolerance, monkeypatch):
    if beam > 10:
        disable_quantization(monkeypatch)
    average, shared = make_parts(shared_size, dim)
    (model,), (frames,) = make_models_and_tests(average, shared, 1, [400])
    actual = ComponentSelector(average, SharedPart(shared)).accumulate_stats(model, [frames, frames[:0]], beam)
    expected = compute_reference_stats(model, shared, frames)
    for actual_sums, expected_sums in zip(astuple(actual), expected, strict=True):
        assert compute_rms((actual_sums - expected_sums) / expected[0]) < tolerance


def test_quantized_log_likelihoods_are_unbiased():
    average, shared = make_parts(dim=19)
    gmm = replace(shared, variances=shared.variances + average.variances[0])
    frames = gmm.sample_frames(300, np.random.default_rng(0))
    ((_, actual),) = Aligner(gmm, recompute=False).iter_logliks(frames)
    speaker = Gmm(np.ones(1), np.zeros((1, 19)), average.variances[:1])
    errors = actual[:, : gmm.size] - compute_reference_terms(speaker, shared, frames)[0][:, 0]
    assert abs(errors.mean()) < 0.005
    assert errors.std() < 0.05


def test_sampling_outside_a_narrow_beam_is_unbiased_and_independent_of_threads():
    average, shared = make_parts()
    frame = np.full((1, 5), 30, np.float32)
    frame_count = BLOCK_FRAMES + 500
    selector = ComponentSelector(average, SharedPart(shared))
    actual, threaded = (
        selector.accumulate_stats(average, [frame.repeat(frame_count, axis=0)], 2.8, threads) for threads in (1, 3)
    )
    counts, _, gradients, _ = compute_reference_stats(average, shared, frame)
    assert counts[selector.estimate_differences(average, frame) > 1].sum() > 0.1  # The mass outside the beam of 1 nat.
    np.testing.assert_allclose(actual.counts / frame_count, counts, atol=0.015)
    np.testing.assert_allclose(actual.gradients / frame_count, gradients, atol=0.02)
    np.testing.assert_equal(astuple(threaded), astuple(actual))


def test_the_average_voice_and_adaptation_are_close_to_the_exact_ones():
    _, ubm = make_parts(128, variance_range=(0.3, 0.6))
    shared = sd_si.scale_ubm(ubm, 0.25)
    frames = ubm.sample_frames(2000, np.random.default_rng(2)) + 0.3
    means = []
    for beam in (10, np.inf):
        average = sd_si.train_average_voice(ubm, 0.25, 4, np.full(5, 1e-3), np.random.default_rng(0), beam, 1)
        model = sd_si.SpeakerPartAdapter(average, shared, beam).adapt_means([frames], 2, 16)
        means.append([average.means, average.variances, model.means])
    assert 1e-4 < np.abs(np.subtract(*means)).max() < 0.01


@pytest.mark.parametrize(("shared_size", "dim", "model_count"), [(64, 16, 16), (70, 19, 3), (150, 5, 21)])
def test_the_scores_match_the_reference(shared_size, dim, model_count, monkeypatch):
    average, shared = make_parts(shared_size, dim)
    models, (frames,) = make_models_and_tests(average, shared, model_count, [60])
    indices = np.arange(model_count)[::-1]
    (pruned,) = FactoredScorer(average, shared, models, model_count, 8.6).score_batch([frames], [indices])
    exact = compute_reference_scores(average, shared, models, frames)[indices]
    assert compute_rms(pruned - exact) < 0.02 * compute_rms(exact) + 0.002

    disable_quantization(monkeypatch)
    monkeypatch.setattr(sd_si_scoring, "_SAMPLING_BEAM", 200.0)
    (unpruned,) = FactoredScorer(average, shared, models, model_count, 200).score_batch([frames], [indices])
    logliks = np.array([compute_reference_expansion(average, shared, model, frames) for model in (*models, average)])
    np.testing.assert_allclose(unpruned, logliks[indices] - logliks[-1], atol=1e-4)


def test_a_score_does_not_depend_on_the_other_tests_or_models():
    average, shared = make_parts(dim=15)
    models, tests = make_models_and_tests(average, shared, 20, [1, 0, BLOCK_FRAMES + 7, 90, 5])
    index_lists = [np.array(indices, int) for indices in ([3], [1, 2], [19, 0, 0], range(20), [])]
    actual = FactoredScorer(average, shared, models, 20, 8.6).score_batch(tests, index_lists)
    assert actual[1].tolist() == [0, 0]
    for scores, frames, indices in zip(actual, tests, index_lists, strict=True):
        scorer = FactoredScorer(average, shared, [models[index] for index in indices], len(indices), 8.6)
        np.testing.assert_array_equal(scores, scorer.score_batch([frames], [np.arange(len(indices))])[0])


def create_scorer(average, shared, models, top=15, exact_top=False, form=ADAPTED_SD_SI_FORM):
    rows = np.arange(len(models))
    model_set = ModelSet(form, average.size * shared.size, rows * 0, lambda _: models, [shared], [average])
    config = ScoringConfig(method="frames", top=top, exact_top=exact_top)
    ((_, scorer),) = ScorerFactory(config, UbmSet([shared], ["ubm"], [""], "all", {}), model_set).iter_scorers(rows)
    return scorer


@pytest.mark.parametrize(("options", "tolerance"), [({}, 0.01), ({"exact_top": True}, 1e-4), ({"top": 0}, 1e-4)])
def test_the_factory_factors_unless_an_exact_score_is_requested(options, tolerance):
    average, shared = make_parts()
    models, (frames,) = make_models_and_tests(average, shared, 3, [60])
    scorer = create_scorer(average, shared, models, **options)
    assert isinstance(scorer.scorer, FactoredScorer) == (not options)
    (actual,) = scorer.score_tests(InMemoryRecordings([frames]), [np.arange(3)])
    np.testing.assert_allclose(actual, compute_reference_scores(average, shared, models, frames), 0, tolerance)


def test_the_factory_does_not_factor_where_the_shared_variances_differ_widely():
    average, shared = make_parts(variance_range=(0.01, 0.8))
    assert isinstance(create_scorer(average, shared, [average]).scorer, TopScorer)


def test_the_paper_form_is_pruned_unless_an_exact_score_is_requested():
    speaker, ubm = make_parts(dim=15)
    models, (frames,) = make_models_and_tests(speaker, ubm, 3, [60])
    origin = Gmm(np.ones(1), np.zeros((1, 15)), np.zeros((1, 15)))
    expected = compute_reference_scores(origin, ubm, models, frames)[[2, 0]]
    for exact_top, scorer_type, tolerance in ((False, PrunedScorer, 5e-3), (True, ExactScorer, 1e-4)):
        scorer = create_scorer(speaker, ubm, models, exact_top=exact_top, form=PAPER_SD_SI_FORM)
        assert isinstance(scorer.scorer, scorer_type)
        actual = scorer.score_tests(InMemoryRecordings([frames, frames[:0]]), [np.array([2, 0])] * 2)
        np.testing.assert_allclose(actual, [expected, [0, 0]], 0, tolerance)


def test_a_maximum_likelihood_fit_from_quantized_log_likelihoods_is_close_to_the_exact_one():
    initial, ubm = make_parts(200, 15)
    _, (frames,) = make_models_and_tests(initial, ubm, 1, [1500])
    actual, expected = (sd_si.fit_speaker_part(initial, ubm, [frames], 3, 1e-3, beam) for beam in (10, np.inf))
    for actual_values, expected_values in zip(astuple(actual), astuple(expected), strict=True):
        np.testing.assert_allclose(actual_values, expected_values, atol=0.01)


def test_coarsening_keeps_the_moments_and_a_rare_distant_component():
    _, shared = make_parts()
    shared.means[7] += 5
    shared.weights[7] = 1e-5
    shared.weights[:] /= shared.weights.sum()
    coarse = coarsen_gmm(shared, 16)
    assert np.abs(coarse.means - shared.means[7]).max(axis=1).min() < 1e-4
    np.testing.assert_allclose(coarse.merge_components().means, shared.merge_components().means)
    np.testing.assert_allclose(coarse.merge_components().variances, shared.merge_components().variances)


def test_identical_shared_components_and_zero_weights_are_scored():
    average, shared = make_parts(64, variance_range=(0.2, 0.2))
    shared.means[:] = 30
    average = replace(average, weights=np.append(np.full(11, 1 / 11), 0))
    models, (frames,) = make_models_and_tests(average, shared, 2, [30])
    (actual,) = FactoredScorer(average, shared, models, 2, 50).score_batch([frames], [np.arange(2)])
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(actual, compute_reference_scores(average, shared, models, frames), atol=1e-4)


@pytest.mark.parametrize("dim", [5, 15])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "frames must be finite"), (1e25, "scale of the mixture")])
def test_invalid_frames_are_rejected(value, message, dim):
    average, shared = make_parts(dim=dim)
    models, (frames,) = make_models_and_tests(average, shared, 1, [20])
    frames[11, 2] = value
    with pytest.raises(InputError, match=message):
        FactoredScorer(average, shared, models, 1, 8.6).score_batch([frames], [np.arange(1)])
    with pytest.raises(InputError, match=message):
        sd_si.SpeakerPartAdapter(average, shared).adapt_means([frames], 1, 16)
