from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD

from scubm_cli.speakers.channel import BaumWelchStats
from scubm_cli.speakers.domain import estimate_domain
from scubm_cli.speakers.linear import LinearScorer
from tests.helpers import make_random_gmm, read_dataset, read_trial_scores, run_expecting_error, run_scubm

SHAPE = 64, 20
UBM = make_random_gmm(np.random.default_rng(0), *SHAPE)
RELEVANCE = 4


def simulate_stats(voices, rng, shift=0.0):
    """Return one simulated recording of each of `voices`, (n, C, D), in a domain that adds `shift`."""
    counts = rng.poisson(1000 * UBM.weights, (len(voices), UBM.size))
    noise = np.sqrt(counts)[:, :, None] * rng.normal(size=voices.shape)
    return BaumWelchStats(np.float32(counts), np.float32(counts[:, :, None] * (voices + shift) + noise))


def split_recordings(stats):
    return [
        BaumWelchStats(counts[None], offsets[None]) for counts, offsets in zip(stats.counts, stats.offsets, strict=True)
    ]


def simulate_domain(speaker_count, shift_size, seed=0):
    """Return the cohort, the true shift, and an enrolment and a test of each target speaker."""
    rng = np.random.default_rng(seed)
    cohort = simulate_stats(rng.normal(0, 0.2, (90, *SHAPE)), rng)
    shift = rng.normal(0, shift_size, SHAPE)
    voices = rng.normal(0, 0.2, (speaker_count, *SHAPE))
    return cohort, shift, split_recordings(simulate_stats(voices, rng, shift)), simulate_stats(voices, rng, shift)


def fit_domain(cohort, target_speakers):
    return estimate_domain(UBM, cohort, np.arange(len(cohort.counts)), target_speakers, RELEVANCE)


def score_in_domain(domain, enrolments, tests):
    models = [domain.enrol_speaker(UBM, [stats], RELEVANCE) for stats in enrolments]
    return LinearScorer(UBM, models, len(models), cosine=True, domain=domain)(tests)


def test_a_planted_shift_is_recovered_and_leaves_impostor_scores_near_zero():
    cohort, shift, enrolments, tests = simulate_domain(60, 0.3)
    domain = fit_domain(cohort, enrolments)
    assert np.linalg.norm(domain.shift - shift) < 0.25 * np.linalg.norm(shift)
    is_impostor = ~np.eye(60, dtype=bool)
    assert score_in_domain(domain.drop_shift(), enrolments, tests)[is_impostor].mean() > 0.3
    assert abs(score_in_domain(domain, enrolments, tests)[is_impostor].mean()) < 0.02


@pytest.mark.parametrize("speaker_count", [0, 1, 3, 5, 10])
def test_a_few_speakers_of_the_cohorts_own_domain_shift_nothing(speaker_count):
    cohort, _, enrolments, _ = simulate_domain(speaker_count, 0)
    assert not fit_domain(cohort, enrolments).shift.any()


@pytest.mark.parametrize("speaker_count", [3, 5, 10])
def test_a_models_t_normalised_score_does_not_depend_on_whether_it_was_in_the_target_set(speaker_count):
    cohort, _, enrolments, tests = simulate_domain(speaker_count + 1, 0.3)

    def compute_target_score(domain):
        cohort_models = [domain.drop_shift().enrol_speaker(UBM, [row], RELEVANCE) for row in split_recordings(cohort)]
        cohort_scores = LinearScorer(UBM, cohort_models, len(cohort_models), cosine=True, domain=domain)(tests)[0]
        return (score_in_domain(domain, enrolments[:1], tests)[0, 0] - cohort_scores.mean()) / cohort_scores.std()

    with_model = fit_domain(cohort, enrolments)
    expected = compute_target_score(replace(fit_domain(cohort, enrolments[1:]), shrinkage=with_model.shrinkage))
    unrecognised = replace(with_model, counts=with_model.counts[:, ::-1], scales=with_model.scales[:, ::-1])
    assert compute_target_score(with_model) == pytest.approx(expected, rel=0.07)
    assert compute_target_score(unrecognised) < 0.95 * expected


def test_the_directions_are_scikit_learns_first_singular_vectors():
    rng = np.random.default_rng(1)
    voices = np.tensordot(rng.normal(size=(9, 3)) * [4, 2, 1], rng.normal(0, 0.1, (3, *SHAPE)), 1)
    cohort = simulate_stats(voices, rng)
    vectors = (cohort.offsets * UBM.weights[:, None] ** 0.35 / (cohort.counts[:, :, None] + RELEVANCE)).reshape(9, -1)
    oracle = TruncatedSVD(3, algorithm="arpack").fit(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    np.testing.assert_allclose(np.abs(fit_domain(cohort, []).directions @ oracle.components_.T), np.eye(3), atol=1e-3)


@pytest.fixture
def domain_options(demo):
    run_scubm("select-cohort", demo.background, "cohort.h5")
    run_scubm("estimate-domain", demo.by_gender, "cohort.h5", demo.enroll, "domain.h5")
    run_scubm("map-adapt", "--passes", 1, "--domain", "domain.h5", demo.by_gender, demo.enroll, "models.h5")
    return "--method", "cosine", "--domain", "domain.h5", demo.by_gender, "models.h5"


def test_a_trials_score_does_not_depend_on_the_other_tests(demo, domain_options):
    run_scubm("select-cohort", "--size", 3, demo.test, "few.h5")
    run_scubm("score-all", *domain_options, demo.test, "all-scores.h5")
    run_scubm("score-all", *domain_options, "few.h5", "few-scores.h5")
    expected = read_trial_scores("all-scores.h5")
    actual = read_trial_scores("few-scores.h5")
    assert len(actual) == 3 * 32
    assert actual == pytest.approx({trial: expected[trial] for trial in actual}, abs=1e-6)
    assert read_dataset("domain.h5", "counts").shape == (32, 2, 64)


def test_a_domain_must_reach_enrolment_and_cosine_scoring_alike(demo, domain_options):
    inputs = *domain_options[-2:], demo.test, "out.h5"
    assert "other --domain" in run_expecting_error("score-all", "--method", "cosine", *inputs)
    assert "--method cosine" in run_expecting_error("score-all", "--domain", "domain.h5", *inputs)
    assert "--passes 1" in run_expecting_error(
        "map-adapt", "--domain", "domain.h5", demo.by_gender, demo.enroll, "m.h5"
    )
    assert "another UBM" in run_expecting_error("map-adapt", "--domain", "domain.h5", demo.ubm, demo.enroll, "m.h5")


def test_a_recording_that_is_listed_twice_is_left_out_of_the_shift_once_for_each_listing():
    cohort, _, (first, *others), _ = simulate_domain(6, 0.3)
    repeated = BaumWelchStats(np.repeat(first.counts, 2, axis=0), np.repeat(first.offsets, 2, axis=0))
    with_model = fit_domain(cohort, [repeated, *others])
    without_model = replace(fit_domain(cohort, others), shrinkage=with_model.shrinkage)
    actual, expected = (domain.enrol_speaker(UBM, [repeated], RELEVANCE) for domain in (with_model, without_model))
    np.testing.assert_allclose(actual.means, expected.means, atol=1e-4)
