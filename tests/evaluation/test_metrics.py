import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from scubm_cli.evaluation import calibration
from scubm_cli.evaluation.bootstrap import bootstrap_metrics, infer_people
from scubm_cli.evaluation.costs import Costs
from scubm_cli.evaluation.metrics import measure
from scubm_cli.evaluation.results import evaluate
from tests.helpers import get_shared_path, run_scubm


@pytest.mark.parametrize(
    ("prior", "min_dcf", "act_dcf"), [(0.01, 0.034593062385, 0.035877871755), (0.5, 0.218430246853, 0.230949424666)]
)
def test_metrics_equal_the_published_values(prior, min_dcf, act_dcf):
    score_directory = get_shared_path("formats/scores")
    (actual,) = json.loads(
        run_scubm(
            "eval-det",
            "--json",
            "--resamples",
            0,
            "--p-target",
            prior,
            score_directory / "trials",
            score_directory / "scores",
        )
    )
    assert [actual["min_dcf"], actual["act_dcf"]] == pytest.approx([min_dcf, act_dcf], abs=1e-11)
    assert [actual["eer"], actual["cllr"], actual["min_cllr"]] == pytest.approx(
        [0.07738509, 0.28985285, 0.27132292], abs=1e-8
    )
    assert actual["min_dcf_norm"] == pytest.approx(min_dcf / min(10 * prior, 1 - prior))
    assert actual["targets"] + actual["nontargets"] == 24_852


@given(st.integers(0, 999), st.sampled_from([0, 1, 6]))
def test_metrics_equal_llreval_with_ties_and_in_any_order(seed, digits):
    rng = np.random.default_rng(seed)
    is_target = np.arange(80) < rng.integers(3, 60)
    scores = (rng.normal(size=80) + 1.5 * is_target).round(digits)
    order = rng.permutation(80)
    actual = measure(scores[order], is_target[order], Costs())
    expected = scoreslabels_2_eer_cllr_mincllr(scores, is_target.astype(int))
    assert [actual["eer"], actual["cllr"], actual["min_cllr"]] == pytest.approx(expected, abs=1e-6)
    costs = [
        Costs().compute_dcf((scores[is_target] < threshold).mean(), (scores[~is_target] >= threshold).mean())
        for threshold in [*scores, np.inf]
    ]
    assert actual["min_dcf"] == pytest.approx(min(costs))


def test_eer_is_zero_for_perfect_scores_and_half_for_constant_scores():
    is_target = np.arange(10) < 4
    assert measure(is_target * 1.0, is_target, Costs())["eer"] == 0
    assert measure(np.zeros(10), is_target, Costs())["eer"] == 0.5


def simulate_trials(rng, person_count=30, tests_per_person=8):
    """Return (scores, is_target, people), with random effects of each person and each pair.

    Both classes are Gaussian with variance 1, and their means are 0 and 2.
    """
    person_indices = np.arange(person_count)
    grids = np.meshgrid(person_indices, np.repeat(person_indices, tests_per_person))
    model_people, test_people = (grid.ravel() for grid in grids)
    is_target = model_people == test_people
    person_effects = rng.normal(size=person_count)
    pair_effects = rng.normal(size=(person_count, person_count))
    shared_effects = (
        person_effects[model_people] + person_effects[test_people] + pair_effects[model_people, test_people]
    )
    nontarget_scores = 0.4 * shared_effects + 0.52**0.5 * rng.normal(size=len(is_target))
    target_effects = rng.normal(size=person_count)[model_people]
    target_scores = 2 + 0.7 * target_effects + 0.51**0.5 * rng.normal(size=len(is_target))
    return np.where(is_target, target_scores, nontarget_scores), is_target, (model_people, test_people)


def test_intervals_cover_the_true_eer_only_when_people_are_resampled():
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(120):
        scores, is_target, people = simulate_trials(rng)
        one_person_per_trial = (np.arange(len(scores)),) * 2
        intervals = [
            evaluate(["a"], [scores], is_target, Costs(), resampling_units, 150)[0]["eer_interval"]
            for resampling_units in (people, one_person_per_trial)
        ]
        is_covered.append([low <= norm.cdf(-1) <= high for low, high in intervals])
    person_coverage, trial_coverage = np.mean(is_covered, axis=0)
    assert 0.9 <= person_coverage < 1
    assert trial_coverage < 0.75


def test_differences_are_paired():
    scores, is_target, people = simulate_trials(np.random.default_rng(1))
    replicates = bootstrap_metrics([scores, 3 * scores, scores + 0.2 * is_target], is_target, people, Costs(), 100)
    assert np.array_equal(replicates[0], replicates[1])
    baseline, improved = evaluate(["a", "b"], [scores, scores + 0.2 * is_target], is_target, Costs(), people, 100)
    assert improved["differences"][0]["eer_interval"][1] < 0
    assert improved["eer_interval"][1] > baseline["eer_interval"][0]  # The unpaired intervals overlap.


def test_target_trials_join_models_and_tests_into_people():
    models, tests = infer_people(np.array([0, 1, 2, 2]), np.array([0, 0, 0, 1]), np.array([True, True, False, False]))
    assert models[0] == models[1] == tests[0]
    assert len({models[0], models[2], tests[3]}) == 3


@pytest.mark.parametrize("prior", [0.5, 0.1])
def test_fusion_equals_scikit_learns_weighted_regression(prior):
    rng = np.random.default_rng(2)
    is_target = np.arange(30_000) < 6000
    scores = rng.normal(size=(30_000, 2)) * [1, 5] + is_target[:, None] * [1.5, 4] + 10
    weights = np.where(is_target, prior / 6000, (1 - prior) / 24_000)
    oracle = LogisticRegression(alpha=1e-12, tol=1e-10, max_iter=1000).fit(scores, is_target, weights)
    coefficients, offset = calibration.fit_calibration(scores, is_target, prior)
    np.testing.assert_allclose(
        [*coefficients, offset], [*oracle.coef_[0], oracle.intercept_[0] - np.log(prior / (1 - prior))], rtol=1e-3
    )


def test_separable_classes_give_bounded_llrs():
    is_target = np.arange(40) < 10
    weights, offset = calibration.fit_calibration(is_target[:, None] * 1.0, is_target)
    assert 1 < weights[0] + offset < 8


def test_cross_validation_excludes_trials_that_share_a_person():
    scores, is_target, people = simulate_trials(np.random.default_rng(3))
    involves_person = (people[0] == 4) | (people[1] == 4)
    original_llrs = calibration.calibrate_by_cross_validation(scores[:, None], is_target, people, 5)
    relabelled_llrs = calibration.calibrate_by_cross_validation(scores[:, None], is_target | involves_person, people, 5)
    np.testing.assert_array_equal(original_llrs[involves_person], relabelled_llrs[involves_person])
    assert not np.allclose(original_llrs, relabelled_llrs)
