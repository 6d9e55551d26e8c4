"""How often the 95% intervals contain the true value, on simulated trials of 30 people."""

import numpy as np
from scipy.stats import norm

from scubm_cli.evaluation.costs import Costs
from scubm_cli.evaluation.results import evaluate
from tests.evaluation.test_metrics import simulate_trials

THRESHOLDS = np.linspace(0, 5, 5000)
TRUE_VALUES = {"eer": norm.cdf(-1), "min_dcf": (0.1 * norm.cdf(THRESHOLDS - 2) + 0.99 * norm.sf(THRESHOLDS)).min()}


def test_intervals_have_near_nominal_coverage():
    rng = np.random.default_rng(2)
    is_covered = []
    for _ in range(500):
        scores, is_target, people = simulate_trials(rng)
        (result,) = evaluate(["a"], [scores], is_target, Costs(), people)
        is_covered.append(
            [np.searchsorted(result[f"{metric}_interval"], value) == 1 for metric, value in TRUE_VALUES.items()]
        )
    eer_coverage, min_dcf_coverage = np.mean(is_covered, axis=0)
    print(f"\nCoverage: {eer_coverage:.1%} for the EER, {min_dcf_coverage:.1%} for minDCF")
    assert 0.9 < eer_coverage < 0.99
    assert 0.85 < min_dcf_coverage < 0.99
