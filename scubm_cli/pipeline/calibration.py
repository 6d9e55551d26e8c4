"""Calibration and trained fusion of scores into log-likelihood ratios."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError, format_count
from scubm_cli.evaluation import calibration
from scubm_cli.evaluation.durations import ALL_EXPONENTS, FIXED_SPREAD_EXPONENTS, DurationExponents
from scubm_cli.io.archive import Archive, compute_digest
from scubm_cli.io.calibrations import format_calibration, read_calibration
from scubm_cli.io.scores import add_scores
from scubm_cli.io.system_settings import (
    build_records,
    check_same_systems,
    combine_settings,
    describe_inputs,
    read_frame_shift,
    read_score_meta,
)
from scubm_cli.io.trials import read_trials
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.score_table import ScoreTable, index_people

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CalibrationConfig:
    """The settings of `train-calibration`. `prior` is the total weight of the target trials in the fit."""

    prior: float


@dataclass(frozen=True, kw_only=True)
class CrossCalibrationConfig(CalibrationConfig):
    """The settings of `cross-calibrate`. With `optional`, too few people for `fold_count` folds share one fit."""

    fold_count: int
    optional: bool


def compute_trial_seconds(table: ScoreTable, score_paths: Sequence[Path]) -> np.ndarray | None:
    """Return the seconds of speech of each trial's model and test, (trial_count, 2), or None if they are unknown."""
    layout = table.layout
    if min(layout.models.frames.max(initial=0), layout.tests.frames.max(initial=0)) <= 1:
        return None  # Text files record one frame for every model and test.
    frame_counts = layout.models.frames[layout.trials.model_index], layout.tests.frames[layout.trials.test_index]
    return np.column_stack(frame_counts) * read_frame_shift(score_paths)


class TrainingTrials:
    """The labelled trials that have speech, as the functions of `evaluation.calibration` take them."""

    def __init__(self, trials_path: Path, score_paths: Sequence[Path], people_path: Path | None) -> None:
        trials = read_trials(trials_path, need_labels=True)
        self.table = ScoreTable(score_paths, trials)
        self.has_evidence = has_evidence = self.table.layout.has_evidence
        self.scores = self.table.values[has_evidence]
        self.is_target = np.asarray(trials.values)[has_evidence]
        calibration.check_both_classes(self.is_target)
        model_people, test_people = index_people(trials, people_path)
        self.people = model_people[has_evidence], test_people[has_evidence]

        scales = {read_score_meta(path).get("scale") for path in score_paths}
        seconds = compute_trial_seconds(self.table, score_paths)
        # Calibrated inputs already account for their durations.
        self.seconds = None if seconds is None or scales == {"calibrated"} else seconds[has_evidence]
        has_fixed_spread = scales <= {"normalised", "cosine"}
        self.exponents: Sequence[DurationExponents] = [FIXED_SPREAD_EXPONENTS] if has_fixed_spread else ALL_EXPONENTS


def _write_llrs(
    llrs: np.ndarray,
    table: ScoreTable,
    score_paths: Sequence[Path],
    signatures: Sequence[str | None],
    context: StepContext,
) -> str:
    meta = {
        "system": compute_digest([signatures, "calibrated"]),
        "settings": combine_settings(score_paths, "calibration"),
        "scale": "calibrated",
    }
    with context.create_archive(meta) as writer:
        add_scores(writer, table.layout, llrs)
    return format_count(len(llrs), "trial")


def train_calibration(
    config: CalibrationConfig,
    trials_path: Path,
    score_paths: Sequence[Path],
    people_path: Path | None,
    context: StepContext,
) -> str:
    """Fit, validate and write the calibration of `score_paths`, on the labelled trials that have speech."""
    training = TrainingTrials(trials_path, score_paths, people_path)
    scores = training.scores
    is_target = training.is_target
    fitted = calibration.fit_validated_calibration(
        scores, is_target, training.people, config.prior, training.seconds, training.exponents
    )
    if outlier_count := int(calibration.find_outliers(scores, is_target).sum()):
        context.add_note(
            f"The fit excludes {outlier_count} of {len(is_target)} trials, for scores far outside both classes."
        )
    meta = {
        "systems": training.table.signatures,
        "inputs": describe_inputs(score_paths, scores),
        "targets": int(is_target.sum()),
        "trials": len(is_target),
    }
    with context.create_archive(meta) as writer:
        writer.add("stack", **format_calibration(fitted))
    return f"weights {np.round(fitted.weights, 3).tolist()} and offset {fitted.offset:.3f} from {len(is_target)} trials"


def apply_calibration(
    calibration_archive: Archive, score_paths: Sequence[Path], bounded: bool, context: StepContext
) -> str:
    """Write the log-likelihood ratios of `score_paths`, which must be the calibration's systems in order.

    With `bounded`, they are clipped to the calibration's bounds.
    """
    table = ScoreTable(score_paths)
    table.check_same_trials()
    signatures = calibration_archive.meta["systems"]
    if len(signatures) != len(score_paths):
        raise InputError(
            f"{calibration_archive.path} was fitted on {format_count(len(signatures), 'system')}, "
            f"but got {format_count(len(score_paths), 'score file')}."
        )
    descriptions = describe_inputs(score_paths, table.values[table.layout.has_evidence])
    actual = build_records(context.provenance.inputs, table.signatures, descriptions)
    expected = build_records(calibration_archive.origin.inputs, signatures, calibration_archive.meta.get("inputs"))
    check_same_systems(score_paths, actual, expected, calibration_archive.path)
    fitted = read_calibration(calibration_archive)
    if bounded and not fitted.validation:
        raise InputError(f"{calibration_archive.path} has no bounds, which --bounded needs. Rerun train-calibration.")
    seconds = compute_trial_seconds(table, score_paths)
    if fitted.duration_model and seconds is None:
        context.add_note("The scores have no durations, so each trial is calibrated as one of median duration.")
    llrs, is_clipped = fitted.compute_bounded_llrs(table.values, seconds)
    if not bounded:
        llrs = fitted.compute_llrs(table.values, seconds)
        if clipped_count := int(is_clipped[table.layout.has_evidence].sum()):
            subject = format_count(clipped_count, "ratio is", "ratios are")
            log.info("%s beyond what the calibration's trials support. --bounded clips them.", subject)
    return _write_llrs(llrs, table, score_paths, signatures, context)


def cross_calibrate(
    config: CrossCalibrationConfig,
    trials_path: Path,
    score_paths: Sequence[Path],
    people_path: Path | None,
    context: StepContext,
) -> str:
    """Write each trial's log-likelihood ratio, from a fit on trials that involve neither of its two people."""
    training = TrainingTrials(trials_path, score_paths, people_path)
    scores = training.scores
    is_target = training.is_target
    seconds = training.seconds
    llrs = np.zeros(len(training.has_evidence))
    try:
        llrs[training.has_evidence] = calibration.calibrate_by_cross_validation(
            scores, is_target, training.people, config.fold_count, config.prior, seconds, training.exponents
        )
    except calibration.TooFewPeopleError as error:
        if not config.optional:
            raise
        context.add_note(f"{error} The calibration saw the trials that it is measured on, so its Cllr is optimistic.")
        fitted = calibration.fit_duration_calibration(scores, is_target, config.prior, seconds, training.exponents)
        llrs[training.has_evidence] = fitted.compute_llrs(scores, seconds)
    return _write_llrs(llrs, training.table, score_paths, training.table.signatures, context)
