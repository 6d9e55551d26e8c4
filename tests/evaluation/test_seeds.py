"""Intervals and paired tests over training seeds, on simulated scores."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from scubm_cli.evaluation.bootstrap import compute_seed_margin
from scubm_cli.evaluation.costs import Costs
from scubm_cli.evaluation.results import classify_difference, evaluate

PEOPLE = tuple(np.repeat(side.ravel(), 3) for side in np.indices((20, 20)))
IS_TARGET = np.equal(*PEOPLE)


def count_verdicts(pair_count, seed_counts, seed_deviation, true_gap=0.0):
    """Classify pairs of systems that share their trial noise. A seed shifts the separation and adds noise."""
    rng = np.random.default_rng(0)
    verdicts = Counter()
    for _ in range(pair_count):
        shared = rng.normal(size=IS_TARGET.size) + IS_TARGET * rng.normal(2, 0.3, 20)[PEOPLE[0]]
        systems = [
            shared + IS_TARGET * rng.normal(gap, seed_deviation, (count, 1)) + rng.normal(0, 0.2, (count, shared.size))
            for count, gap in zip(seed_counts, (0, true_gap), strict=True)
        ]
        _, second = evaluate(["a", "b"], systems, IS_TARGET, Costs(), PEOPLE, resamples=50)
        verdicts[classify_difference(second["differences"][0])] += 1
    return verdicts


@pytest.mark.parametrize("seed_counts", [(3, 3), (3, 1)])
def test_one_system_under_other_seeds_is_significant_in_at_most_1_of_15_pairs(seed_counts):
    assert count_verdicts(60, seed_counts, seed_deviation=0.5)["not significant"] >= 56


def test_single_runs_support_no_claim_about_the_systems():
    verdicts = count_verdicts(30, (1, 1), seed_deviation=0.5)
    assert verdicts.keys() == {"not significant", "better in this run", "worse in this run"}


def test_a_real_difference_is_significant():
    assert count_verdicts(10, (3, 3), seed_deviation=0.1, true_gap=1.5)["better"] >= 9


def test_seed_margin_equals_scipy_t_intervals():
    first, second = np.array([0.1, 0.13, 0.12]), np.array([0.2, 0.11, 0.15, 0.18])
    welch_interval = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert compute_seed_margin(first, second) == pytest.approx(np.ptp(welch_interval) / 2)
    assert compute_seed_margin(first) == pytest.approx(np.ptp(stats.ttest_1samp(first, 0).confidence_interval()) / 2)
    assert compute_seed_margin(first, second[:1]) == pytest.approx(2 * compute_seed_margin(first))
