"""Calibration and fusion by prior-weighted logistic regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from scubm_cli.errors import InputError, format_count
from scubm_cli.evaluation.bootstrap import as_people, renumber_people
from scubm_cli.evaluation.bounds import Validation, summarize_validation
from scubm_cli.evaluation.durations import ALL_EXPONENTS, DurationExponents, DurationModel, as_durations
from scubm_cli.evaluation.metrics import check_both_classes
from scubm_cli.validation import as_finite_array, as_mask, check_integer, check_positive

# The L2 penalty on the standardised weights, relative to the weight of one trial of the rarer class. Without it,
# separable classes would give infinite likelihood ratios.
RIDGE = 0.1
DEFAULT_FOLDS = 5
_MAX_VALIDATION_TRIALS = 100_000  # For each class. It bounds the time of the cross-validation's 15 fits.
_OUTLIER_MARGIN = 10  # In multiples of the range that spans the interquartile ranges of both classes.
_MIN_TRIALS_FOR_OUTLIERS = 20  # With fewer, the quartiles are too uncertain.
_MAX_NEWTON_ITERATIONS = 100
_NEWTON_TOLERANCE = 1e-13  # On the squared Newton decrement.


def _as_training_data(scores: np.ndarray, is_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scores = as_finite_array("scores", scores, ("trials", "systems"))
    is_target = as_mask("is_target", is_target, len(scores))
    check_both_classes(is_target)
    return scores, is_target


def find_outliers(scores: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Return a mask of the trials with a score far outside both classes, such as a sentinel of -99999.

    The logistic loss is unbounded, so one such trial could determine the fit. `scores` is (trial_count, system_count),
    and `is_target` and the mask are (trial_count,).
    """
    scores, is_target = _as_training_data(scores, is_target)
    if len(scores) < _MIN_TRIALS_FOR_OUTLIERS:
        return np.zeros(len(scores), bool)
    # Rounding the ranks inward keeps an outlier out of the quartiles of a small class.
    subsets = scores, scores[is_target], scores[~is_target]
    low = np.min([np.quantile(subset, 0.25, axis=0, method="higher") for subset in subsets], axis=0)
    high = np.max([np.quantile(subset, 0.75, axis=0, method="lower") for subset in subsets], axis=0)
    margin = np.where(high > low, _OUTLIER_MARGIN * (high - low), np.inf)
    is_outlier = ((scores < low - margin) | (scores > high + margin)).any(axis=1)
    removes_class = is_outlier[is_target].all() or is_outlier[~is_target].all()
    return np.zeros(len(scores), bool) if removes_class else is_outlier


def _fit_logistic_regression(
    design: np.ndarray, is_target: np.ndarray, trial_weights: np.ndarray, penalties: np.ndarray, prior_log_odds: float
) -> tuple[np.ndarray, float]:
    """Return the parameters that minimise the weighted logistic loss, and that loss, by damped Newton iterations.

    `design` is (trial_count, parameter_count), and `penalties` holds each parameter's L2 penalty.
    """
    signs = np.where(is_target, 1.0, -1.0)

    def compute_loss(parameters: np.ndarray) -> float:
        margins = signs * (design @ parameters + prior_log_odds)
        return trial_weights @ np.logaddexp(0, -margins) + penalties @ parameters**2 / 2

    parameters = np.zeros(len(penalties))
    loss = compute_loss(parameters)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        posteriors = expit(design @ parameters + prior_log_odds)
        gradient = (trial_weights * (posteriors - is_target)) @ design + penalties * parameters
        hessian = (design.T * (trial_weights * posteriors * (1 - posteriors))) @ design + np.diag(penalties + 1e-12)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < _NEWTON_TOLERANCE:
            break
        while (next_loss := compute_loss(parameters - step)) > loss:
            step /= 2
        parameters = parameters - step
        loss = next_loss
    return parameters, loss


@dataclass(frozen=True, eq=False)
class Calibration:
    """A map from the scores of one or more systems, and the trials' durations, to natural-log likelihood ratios.

    `train-calibration` fits one by `fit_validated_calibration`, and `io.calibrations` reads and writes it.

    Attributes:
        weights, offset: At the median durations of the fit, the ratio is `scores @ weights + offset`.
        nontarget_llr: That ratio at the mean of the non-target scores.
        duration_model: None if durations are ignored, as after a fit on text scores or by release 0.3.0.
        validation: The bounds and the cross-validated ratios. Release 0.3.0 stored none.
    """

    weights: np.ndarray
    offset: float
    nontarget_llr: float = 0.0
    duration_model: DurationModel | None = None
    validation: Validation | None = None

    def compute_llrs(self, scores: np.ndarray, seconds: np.ndarray | None = None) -> np.ndarray:
        """Return unbounded ratios, (trial_count,), of `scores`, (trial_count, system_count).

        `seconds`, (trial_count, 2), is the speech of each trial's enrolment and test: the frame count after voice
        activity detection times the frame shift, and the largest over fused systems. None means the median durations.
        """
        llrs = as_finite_array("scores", scores, ("trials", len(self.weights))) @ self.weights + self.offset
        if self.duration_model is None or seconds is None:
            return llrs
        slope_factors, crossing_factors = self.duration_model.compute_factors(as_durations(seconds, len(llrs)))
        return slope_factors * (llrs + (crossing_factors - 1) * self.nontarget_llr)

    def compute_bounded_llrs(
        self, scores: np.ndarray, seconds: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `compute_llrs` clipped to the validation's bounds, and the mask of the ratios that were clipped.

        Clipped ratios tie, so rank by `compute_llrs`.
        """
        llrs = self.compute_llrs(scores, seconds)
        bounded_llrs = np.clip(llrs, *self.validation.bounds) if self.validation else llrs
        return bounded_llrs, bounded_llrs != llrs


def _fit_weights(
    scores: np.ndarray, is_target: np.ndarray, prior: float, seconds: np.ndarray | None, model: DurationModel | None
) -> tuple[Calibration, float]:
    """Return the calibration with the duration `model`, and its penalised loss."""
    target_count = is_target.sum()
    nontarget_count = (~is_target).sum()
    trial_weights = np.where(is_target, prior / target_count, (1 - prior) / nontarget_count)

    means = scores[~is_target].mean(axis=0)
    scales = np.where(np.ptp(scores, axis=0) > 0, scores.std(axis=0), np.inf)  # A constant system gets weight 0.
    design = np.vstack([((scores - means) / scales).T, np.ones(len(scores))]).T  # Column-major is twice as fast.
    if model and seconds is not None:
        slope_factors, design[:, -1] = model.compute_factors(seconds)
        design *= slope_factors[:, None]
    penalty = RIDGE * min(prior, 1 - prior) / min(target_count, nontarget_count)
    penalties = np.append(np.full(len(means), penalty), 0)  # The intercept is not penalised.
    parameters, loss = _fit_logistic_regression(design, is_target, trial_weights, penalties, logit(prior))
    weights = parameters[:-1] / scales
    nontarget_llr = float(parameters[-1])
    return Calibration(weights, float(nontarget_llr - weights @ means), nontarget_llr, model), loss


def fit_duration_calibration(
    scores: np.ndarray,
    is_target: np.ndarray,
    prior: float = 0.5,
    seconds: np.ndarray | None = None,
    exponents: Sequence[DurationExponents] = ALL_EXPONENTS,
) -> Calibration:
    """Return the calibration of `scores`, with no validation. Trials that `find_outliers` selects are excluded.

    Args:
        scores: (trial_count, system_count).
        is_target: The trial labels, (trial_count,).
        prior: The total weight of the target trials, in (0, 1).
        seconds: As in `Calibration.compute_llrs`, or None to ignore durations.
        exponents: The candidate duration models. The one with the lowest loss is kept.
    """
    check_positive("prior", prior, 1)
    scores, is_target = _as_training_data(scores, is_target)
    is_kept = ~find_outliers(scores, is_target)
    models: Sequence[DurationModel | None] = [None]
    if seconds is not None:
        seconds = as_durations(seconds, len(scores))[is_kept]
        models = [DurationModel.from_seconds(candidate, seconds) for candidate in exponents]
    fits = (_fit_weights(scores[is_kept], is_target[is_kept], prior, seconds, model) for model in models)
    calibration, _ = min(fits, key=lambda fit: fit[1])
    return calibration


def fit_calibration(scores: np.ndarray, is_target: np.ndarray, prior: float = 0.5) -> tuple[np.ndarray, float]:
    """Return (weights, offset) such that `scores @ weights + offset` are natural-log likelihood ratios.

    This is `fit_duration_calibration` with no durations.
    """
    calibration = fit_duration_calibration(scores, is_target, prior)
    return calibration.weights, calibration.offset


class TooFewPeopleError(InputError):
    """The training trials of a cross-validation fold have no target or no non-target."""


def _assign_folds(person_count: int, target_people: np.ndarray, fold_count: int) -> np.ndarray:
    """Return each person's fold. Assignment is round-robin, with `target_people` first to balance them across folds."""
    has_targets = np.isin(np.arange(person_count), target_people)
    fold_by_person = np.empty(person_count, int)
    fold_by_person[np.argsort(~has_targets, kind="stable")] = np.arange(person_count) % fold_count
    return fold_by_person


def iter_folds(
    is_target: np.ndarray, people: tuple[np.ndarray, np.ndarray], folds: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield masks, (trial_count,), of training trials and of held-out trials that share no person with them.

    Every trial is held out once. The parameters are as in `calibrate_by_cross_validation`.
    """
    model_people, test_people, person_count = renumber_people(as_people(people, len(is_target)))
    fold_by_person = _assign_folds(person_count, model_people[is_target], folds)
    low_folds, high_folds = np.sort([fold_by_person[model_people], fold_by_person[test_people]], axis=0)
    fold_pair_keys = low_folds * folds + high_folds
    for key in np.unique(fold_pair_keys):
        held_out_folds = divmod(key, folds)
        is_held_out = fold_pair_keys == key
        is_training = ~(np.isin(low_folds, held_out_folds) | np.isin(high_folds, held_out_folds))
        if is_target[is_training].all() or not is_target[is_training].any():
            subject = format_count(person_count, "person is", "people are")
            raise TooFewPeopleError(f"{subject} too few to calibrate by cross-validation.")
        yield is_training, is_held_out


def _select_rows(seconds: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if seconds is None else np.asarray(seconds)[rows]


def calibrate_by_cross_validation(
    scores: np.ndarray,
    is_target: np.ndarray,
    people: tuple[np.ndarray, np.ndarray],
    folds: int,
    prior: float = 0.5,
    seconds: np.ndarray | None = None,
    exponents: Sequence[DurationExponents] = ALL_EXPONENTS,
) -> np.ndarray:
    """Return natural-log likelihood ratios, (trial_count,), each calibrated on trials that share no person with it.

    Args:
        people: The person of each trial's model and test, both (trial_count,).
        folds: The number of folds that the people are divided into, at least 3.
        scores, is_target, prior, seconds, exponents: As in `fit_duration_calibration`.
    """
    check_integer("folds", folds, 3)
    scores, is_target = _as_training_data(scores, is_target)
    if seconds is not None:
        seconds = as_durations(seconds, len(scores))
    llrs = np.empty(len(scores))
    for is_training, is_held_out in iter_folds(is_target, people, folds):
        calibration = fit_duration_calibration(
            scores[is_training], is_target[is_training], prior, _select_rows(seconds, is_training), exponents
        )
        llrs[is_held_out] = calibration.compute_llrs(scores[is_held_out], _select_rows(seconds, is_held_out))
    return llrs


def _sample_validation_trials(is_target: np.ndarray) -> np.ndarray:
    """Return the indices of at most `_MAX_VALIDATION_TRIALS` trials of each class."""
    rng = np.random.default_rng(0)
    samples = [rng.permutation(np.flatnonzero(mask))[:_MAX_VALIDATION_TRIALS] for mask in (is_target, ~is_target)]
    return np.sort(np.concatenate(samples))


def fit_validated_calibration(
    scores: np.ndarray,
    is_target: np.ndarray,
    people: tuple[np.ndarray, np.ndarray],
    prior: float = 0.5,
    seconds: np.ndarray | None = None,
    exponents: Sequence[DurationExponents] = ALL_EXPONENTS,
) -> Calibration:
    """Return the calibration that all the trials fit, with the bounds that their cross-validated ratios support.

    The parameters are as in `calibrate_by_cross_validation`. If the people are too few for that, the bounds come
    from the fitted ratios.
    """
    scores, is_target = _as_training_data(scores, is_target)
    calibration = fit_duration_calibration(scores, is_target, prior, seconds, exponents)
    model_people, test_people = as_people(people, len(scores))
    rows = _sample_validation_trials(is_target)
    people = model_people[rows], test_people[rows]
    seconds = _select_rows(seconds, rows)
    try:
        llrs = calibrate_by_cross_validation(
            scores[rows], is_target[rows], people, DEFAULT_FOLDS, prior, seconds, exponents
        )
        is_cross_validated = True
    except TooFewPeopleError:
        llrs = calibration.compute_llrs(scores[rows], seconds)
        is_cross_validated = False
    return replace(calibration, validation=summarize_validation(llrs, is_target[rows], people, is_cross_validated))
