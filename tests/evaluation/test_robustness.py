"""Calibration and intervals on simulated scores with outliers, short lists and invalid arguments."""

import numpy as np
import pytest

from scubm_cli.errors import InputError
from scubm_cli.evaluation import calibration
from scubm_cli.evaluation.costs import Costs
from scubm_cli.evaluation.metrics import measure
from scubm_cli.evaluation.results import evaluate

IS_TARGET = np.arange(5000) % 10 == 0
SCORES = np.random.default_rng(0).normal(size=(5000, 2)) + IS_TARGET[:, None] * [3, 2]


@pytest.mark.parametrize("system_count", [1, 2])
@pytest.mark.parametrize("sentinel", [-99999, 99999, -1e30, 300])
@pytest.mark.parametrize("trials", [[0], [1], list(range(250))])
def test_sentinel_scores_of_either_class_and_sign_do_not_change_the_fit(system_count, sentinel, trials):
    scores = SCORES[:, :system_count].copy()
    expected = calibration.fit_calibration(np.delete(scores, trials, axis=0), np.delete(IS_TARGET, trials))
    scores[trials, -1] = sentinel
    np.testing.assert_allclose(np.append(*calibration.fit_calibration(scores, IS_TARGET)), np.append(*expected))


def test_heavy_tails_and_well_separated_classes_are_not_outliers():
    noise = np.random.default_rng(1).laplace(size=(5000, 2))
    assert not calibration.find_outliers(noise + IS_TARGET[:, None] * [3, 1000], IS_TARGET).any()


def test_the_fit_is_independent_of_the_score_units():
    expected, _ = calibration.fit_calibration(SCORES, IS_TARGET)
    np.testing.assert_allclose(calibration.fit_calibration(SCORES * 1e-15, IS_TARGET)[0] * 1e-15, expected)


def test_intervals_of_short_lists_stay_within_the_possible_range():
    people = tuple(side.ravel() for side in np.indices((4, 4)))
    is_target = people[0] == people[1]
    for seed in range(20):
        noise = np.random.default_rng(seed).normal(size=16)
        perfect, weak = evaluate(["a", "b"], [is_target * 1.0, noise + is_target], is_target, Costs(), people, 100)
        for metric, maximum in (("eer", 0.5), ("min_dcf", 0.1)):
            low, high = weak[f"{metric}_interval"]
            assert 0 <= low <= high <= maximum
            low, high = weak["differences"][0][f"{metric}_interval"]
            assert -maximum <= low <= high <= maximum
            assert perfect[f"{metric}_interval"] == [0, 0]


def test_integer_labels_and_lists_equal_boolean_arrays():
    labels = IS_TARGET.astype(int).tolist()
    assert measure(SCORES[:, 0].tolist(), labels, Costs()) == measure(SCORES[:, 0], IS_TARGET, Costs())
    assert calibration.fit_calibration(SCORES.tolist(), labels)[1] == calibration.fit_calibration(SCORES, IS_TARGET)[1]
    actual = evaluate(["a", "b"], iter(SCORES.T.tolist()), labels, Costs(), groups={"all": [1] * 5000})
    assert actual == evaluate(["a", "b"], SCORES.T, IS_TARGET, Costs(), groups={"all": np.ones(5000, bool)})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Costs(p_target=1), r"p_target must be a number in \(0, 1\), got 1"),
        (lambda: Costs(c_fa=np.nan), "c_fa .* got nan"),
        (lambda: measure([0, np.nan], [0, 1], Costs()), r"scores must be finite, got nan at index \[1\]"),
        (lambda: measure([0, 1], [-1, 1], Costs()), "is_target must hold booleans, or 0 and 1, got -1"),
        (lambda: measure([0, 1], ["target", "nontarget"], Costs()), "is_target must be an array of numbers"),
        (lambda: measure([0, 1, 2], [0, 1], Costs()), r"is_target must have shape \(3,\), got \(2,\)"),
        (lambda: calibration.fit_calibration(SCORES[:, 0], IS_TARGET), r"scores must have shape \(trials, systems\)"),
        (lambda: calibration.fit_calibration(SCORES, IS_TARGET, 0), "prior"),
        (
            lambda: calibration.calibrate_by_cross_validation(SCORES, IS_TARGET, ([0], [0]), 5),
            r"people\[0\] must have shape",
        ),
        (lambda: evaluate(["a"], SCORES.T, IS_TARGET, Costs()), "names must have length 2"),
        (lambda: evaluate(["a", "b"], SCORES.T, IS_TARGET, Costs(), references=[2]), "references .* got 2"),
    ],
)
def test_invalid_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
