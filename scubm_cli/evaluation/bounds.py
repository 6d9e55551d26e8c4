"""Empirical lower and upper bounds (ELUB) of likelihood ratios, and the summary of a calibration's validation.

Vergeer, van Es, de Jongh, Alberink and Stoel, "Numerical likelihood ratios outputted by LR systems are often based on
extrapolation: when to stop extrapolating?", Science and Justice 56, 2016.
"""

import math
from dataclasses import dataclass

import numpy as np

from scubm_cli.evaluation.bootstrap import as_people, renumber_people
from scubm_cli.evaluation.metrics import as_labelled_scores

_THRESHOLD_STEP = 0.01 * math.log(10)
_MAX_STORED_RATIOS = 4000  # For each class.


def _weight_by_people(people: tuple[np.ndarray, np.ndarray], is_target: np.ndarray) -> np.ndarray:
    """Return trial weights, (trial_count,), that sum to 1 over each class's trials of the same two people."""
    model_people, test_people, person_count = renumber_people(people)
    pairs = np.minimum(model_people, test_people) * person_count + np.maximum(model_people, test_people)
    _, groups, group_sizes = np.unique(2 * pairs + is_target, return_inverse=True, return_counts=True)
    return 1 / group_sizes[groups]


def _sum_weights_up_to(thresholds: np.ndarray, llrs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the total of the `weights` whose `llrs` are at most each of the ascending `thresholds`."""
    return np.bincount(np.searchsorted(thresholds, llrs), weights, len(thresholds) + 1).cumsum()[:-1]


def compute_bounds(
    llrs: np.ndarray, is_target: np.ndarray, people: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[float, float]:
    """Return the (lower, upper) natural-log ratios between which `llrs` decide better than a ratio of 1 does.

    One misleading trial is added to each class, so N non-targets support a ratio of at most N + 1, and N targets one
    of at least 1 / (N + 1).

    Args:
        llrs: Natural-log likelihood ratios of trials that did not train their calibration, (trial_count,).
        is_target: The trial labels, (trial_count,).
        people: The person of each trial's model and test, both (trial_count,). One person's target trials then count
            as one trial in all, and so do the non-target trials of one pair of people.
    """
    llrs, is_target = as_labelled_scores(llrs, is_target)
    weights = np.ones(len(llrs)) if people is None else _weight_by_people(as_people(people, len(llrs)), is_target)
    target_total = weights[is_target].sum() + 1
    nontarget_total = weights[~is_target].sum() + 1
    lowest = min(0.0, max(llrs.min(), -math.log(target_total)))
    highest = max(0.0, min(llrs.max(), math.log(nontarget_total)))
    steps = np.arange(math.ceil(lowest / _THRESHOLD_STEP), math.floor(highest / _THRESHOLD_STEP) + 1)
    thresholds = steps * _THRESHOLD_STEP

    miss_rates = (_sum_weights_up_to(thresholds, llrs[is_target], weights[is_target]) + 1) / target_total
    false_alarm_rates = 1 - _sum_weights_up_to(thresholds, llrs[~is_target], weights[~is_target]) / nontarget_total
    threshold_ratios = np.exp(thresholds)
    is_harmful = miss_rates + threshold_ratios * false_alarm_rates > np.minimum(threshold_ratios, 1)
    lower = np.max(thresholds[is_harmful & (steps <= 0)] + _THRESHOLD_STEP, initial=thresholds[0])
    upper = np.min(thresholds[is_harmful & (steps >= 0)] - _THRESHOLD_STEP, initial=thresholds[-1])
    return min(float(lower), 0.0), max(float(upper), 0.0)


@dataclass(frozen=True, eq=False)
class Validation:
    """How a calibration performed on labelled trials. Every ratio is a natural logarithm.

    Attributes:
        bounds: The result of `compute_bounds`.
        target_llrs: The target trials' unbounded ratios, ascending. Of a long list, 4,000 evenly spaced quantiles.
        nontarget_llrs: The same for the non-target trials.
        target_count, nontarget_count, person_count: The size of the trial list.
        is_cross_validated: False if there were too few people, so that the calibration was fitted on these trials.
    """

    bounds: tuple[float, float]
    target_llrs: np.ndarray
    nontarget_llrs: np.ndarray
    target_count: int
    nontarget_count: int
    person_count: int
    is_cross_validated: bool

    def get_labelled_llrs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return (unbounded ratios, is_target), as the functions of `evaluation.metrics` take them."""
        llrs = np.concatenate([self.target_llrs, self.nontarget_llrs])
        return llrs, np.arange(len(llrs)) < len(self.target_llrs)


def _select_quantiles(llrs: np.ndarray) -> np.ndarray:
    count = min(len(llrs), _MAX_STORED_RATIOS)
    return np.sort(llrs)[((np.arange(count) + 0.5) * len(llrs) / count).astype(int)]


def summarize_validation(
    llrs: np.ndarray, is_target: np.ndarray, people: tuple[np.ndarray, np.ndarray], is_cross_validated: bool
) -> Validation:
    """Return the bounds and the distribution of `llrs`. The arrays are as in `compute_bounds`."""
    llrs, is_target = as_labelled_scores(llrs, is_target)
    *_, person_count = renumber_people(as_people(people, len(llrs)))
    return Validation(
        bounds=compute_bounds(llrs, is_target, people),
        target_llrs=_select_quantiles(llrs[is_target]),
        nontarget_llrs=_select_quantiles(llrs[~is_target]),
        target_count=int(is_target.sum()),
        nontarget_count=int((~is_target).sum()),
        person_count=person_count,
        is_cross_validated=is_cross_validated,
    )
