"""Detection metrics. Scores are natural-log likelihood ratios wherever calibration matters."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit

from scubm_cli.errors import InputError
from scubm_cli.evaluation.costs import Costs
from scubm_cli.validation import as_finite_array, as_mask


@dataclass(frozen=True, eq=False)
class Roc:
    """A ROC curve, as the (weighted) trial counts of each score bin in ascending order, both (bin_count,)."""

    targets: np.ndarray
    nontargets: np.ndarray

    def compute_rates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the miss and false-alarm rates at each bin boundary, both (bin_count + 1,)."""
        missed = np.concatenate([[0], np.cumsum(self.targets)])
        rejected = np.concatenate([[0], np.cumsum(self.nontargets)])
        return missed / missed[-1], 1 - rejected / rejected[-1]

    def compute_hull(self) -> Roc:
        """Return the ROC convex hull, by pooling adjacent bins until the fraction of targets is increasing (PAV)."""
        bin_sizes = self.targets + self.nontargets
        is_occupied = bin_sizes > 0
        targets = self.targets[is_occupied]
        nontargets = self.nontargets[is_occupied]
        bin_sizes = bin_sizes[is_occupied]
        block_starts = isotonic_regression(targets / bin_sizes, weights=bin_sizes).blocks[:-1]
        return Roc(np.add.reduceat(targets, block_starts), np.add.reduceat(nontargets, block_starts))

    def compute_eer(self) -> float:
        """Return the equal error rate as a fraction, by linear interpolation between the points of this curve."""
        miss_rates, false_alarm_rates = self.compute_rates()
        return float(np.interp(0, miss_rates - false_alarm_rates, miss_rates))

    def compute_min_dcf(self, costs: Costs) -> float:
        """Return the unnormalised detection cost at the threshold that minimises it."""
        return float(np.min(costs.compute_dcf(*self.compute_rates())))

    def compute_min_cllr(self) -> float:
        """Return the Cllr of the best monotonic calibration, in bits. The curve must be a convex hull."""
        return self.compute_min_ece(0.5)

    def compute_min_ece(self, prior: float) -> float:
        """Return the cross-entropy in bits of the best monotonic calibration. The curve must be a convex hull."""
        likelihoods = np.array([self.targets / self.targets.sum(), self.nontargets / self.nontargets.sum()])
        joint_probabilities = likelihoods * [[prior], [1 - prior]]  # (2, bin_count)
        posteriors = joint_probabilities / joint_probabilities.sum(axis=0)
        is_occupied = likelihoods > 0
        return float(joint_probabilities[is_occupied] @ np.log2(1 / posteriors[is_occupied]))


def check_both_classes(is_target: np.ndarray) -> None:
    """Raise InputError unless the labels `is_target`, (trial_count,), include a target and a non-target."""
    target_count = int(is_target.sum())
    if target_count in (0, len(is_target)):
        raise InputError(
            f"The trials have {target_count} targets and {len(is_target) - target_count} non-targets. "
            "Evaluation needs at least one of each."
        )


def as_labelled_scores(scores: np.ndarray, is_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return finite scores and boolean labels, both (trial_count,), with at least one trial of each class."""
    scores = as_finite_array("scores", scores, ("trials",))
    is_target = as_mask("is_target", is_target, len(scores))
    check_both_classes(is_target)
    return scores, is_target


def assign_score_bins(scores: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Return each trial's bin index. All arrays are (trial_count,).

    Odd bins hold the scores equal to one distinct target score, and even bins hold those between two.
    """
    edges = np.unique(scores[is_target])
    lower_edge_counts = np.searchsorted(edges, scores)
    is_on_edge = edges[np.minimum(lower_edge_counts, len(edges) - 1)] == scores
    return 2 * lower_edge_counts + is_on_edge


def compute_roc(scores: np.ndarray, is_target: np.ndarray) -> Roc:
    """Return the ROC curve, with the bins of `assign_score_bins`. Both arguments are (trial_count,)."""
    scores, is_target = as_labelled_scores(scores, is_target)
    target_scores = np.sort(scores[is_target])
    nontarget_scores = np.sort(scores[~is_target])
    edges = np.unique(target_scores)

    def count_per_bin(sorted_scores: np.ndarray) -> np.ndarray:
        bounds = np.column_stack([np.searchsorted(sorted_scores, edges, side) for side in ("left", "right")])
        return np.diff(bounds.ravel(), prepend=0, append=len(sorted_scores)).astype(np.float64)

    return Roc(count_per_bin(target_scores), count_per_bin(nontarget_scores))


def compute_actual_rates(scores: np.ndarray, is_target: np.ndarray, costs: Costs) -> tuple[float, float]:
    """Return the miss and false-alarm rates at the Bayes threshold of `costs`. Arrays are (trial_count,)."""
    scores, is_target = as_labelled_scores(scores, is_target)
    is_accepted = costs.is_accepted(scores)
    return float(np.mean(~is_accepted[is_target])), float(np.mean(is_accepted[~is_target]))


def compute_cllr(scores: np.ndarray, is_target: np.ndarray) -> float:
    """Return the log-likelihood-ratio cost (Cllr), in bits. Both arguments are (trial_count,)."""
    scores, is_target = as_labelled_scores(scores, is_target)
    losses = np.logaddexp(0, -scores[is_target]).mean() + np.logaddexp(0, scores[~is_target]).mean()
    return float(losses / (2 * np.log(2)))


def compute_ece(llrs: np.ndarray, is_target: np.ndarray, prior_log_odds: np.ndarray) -> np.ndarray:
    """Return the empirical cross-entropy in bits at each of the natural-log `prior_log_odds`, (prior_count,).

    `llrs` and `is_target` are (trial_count,). At log odds 0 it equals Cllr.
    """
    llrs, is_target = as_labelled_scores(llrs, is_target)
    target_llrs, nontarget_llrs = llrs[is_target], llrs[~is_target]
    entropies = [
        expit(log_odds) * np.logaddexp(0, -target_llrs - log_odds).mean()
        + expit(-log_odds) * np.logaddexp(0, nontarget_llrs + log_odds).mean()
        for log_odds in prior_log_odds
    ]
    return np.array(entropies) / np.log(2)


def compute_tippett_curve(llrs: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the fraction of `llrs`, (trial_count,), at or above each of `thresholds`, (threshold_count,)."""
    return 1 - np.searchsorted(np.sort(llrs), thresholds) / len(llrs)


def measure(scores: np.ndarray, is_target: np.ndarray, costs: Costs) -> dict[str, float]:
    """Return every metric, keyed as in `eval-det --json`. Arrays are (trial_count,), and rates are fractions."""
    scores, is_target = as_labelled_scores(scores, is_target)
    roc = compute_roc(scores, is_target)
    hull = roc.compute_hull()
    actual_dcf = costs.compute_dcf(*compute_actual_rates(scores, is_target, costs))
    return {
        "eer": hull.compute_eer(),
        "eer_interpolated": roc.compute_eer(),
        "min_dcf": hull.compute_min_dcf(costs),
        "min_dcf_norm": hull.compute_min_dcf(costs) / costs.default_dcf,
        "act_dcf": actual_dcf,
        "act_dcf_norm": actual_dcf / costs.default_dcf,
        "cllr": compute_cllr(scores, is_target),
        "min_cllr": hull.compute_min_cllr(),
        "targets": int(is_target.sum()),
        "nontargets": int((~is_target).sum()),
    }
