"""Duration-dependent calibration and its bounds, on simulated scores."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from scubm_cli.errors import InputError
from scubm_cli.evaluation.bounds import compute_bounds
from scubm_cli.evaluation.calibration import fit_duration_calibration, fit_validated_calibration
from scubm_cli.evaluation.durations import FIXED_MEAN_EXPONENTS, FIXED_SPREAD_EXPONENTS
from scubm_cli.evaluation.metrics import compute_cllr, compute_roc
from scubm_cli.io.archive import Archive, Provenance, create_archive
from scubm_cli.io.calibrations import format_calibration, parse_calibration, read_calibration
from scubm_cli.io.scores import Scores, add_scores, build_segment_metadata
from scubm_cli.io.trials import read_trials
from tests.helpers import ROOT, invoke_scubm, read_dataset, read_trial_scores, run_expecting_error, run_scubm


def simulate_trials(test_seconds, is_normalised, seed=0):
    """Return (scores, is_target, seconds) of Gaussian classes whose distance grows with the duration."""
    rng = np.random.default_rng(seed)
    is_target = np.arange(len(test_seconds)) % 4 == 0
    distances = 4.5 * (test_seconds / (test_seconds + 8)) ** (0.5 if is_normalised else 0.25)  # As on real speech.
    scores = rng.normal(distances * is_target) / (1 if is_normalised else distances)
    return scores[:, None], is_target, np.column_stack([np.full(len(scores), 30), test_seconds])


def compute_calibration_loss(llrs, is_target):
    return compute_cllr(llrs, is_target) - compute_roc(llrs, is_target).compute_hull().compute_min_cllr()


@pytest.mark.parametrize(("is_normalised", "expected"), [(True, FIXED_SPREAD_EXPONENTS), (False, FIXED_MEAN_EXPONENTS)])
def test_a_fit_on_long_tests_calibrates_short_ones(is_normalised, expected):
    scores, is_target, seconds = simulate_trials(np.linspace(5, 30, 20_000), is_normalised)
    calibration = fit_duration_calibration(scores, is_target, seconds=seconds)
    fixed_calibration = fit_duration_calibration(scores, is_target)
    assert calibration.duration_model.exponents == expected
    scores, is_target, seconds = simulate_trials(np.full(20_000, 2.0), is_normalised, seed=1)
    loss = compute_calibration_loss(calibration.compute_llrs(scores, seconds), is_target)
    assert loss < 0.04
    assert loss < compute_calibration_loss(fixed_calibration.compute_llrs(scores, seconds), is_target) / 3


@pytest.mark.parametrize("is_normalised", [True, False])
@pytest.mark.parametrize("side", [0, 1])
def test_evidence_vanishes_without_speech_and_is_constant_beyond_the_fitted_durations(is_normalised, side):
    scores, is_target, seconds = simulate_trials(np.linspace(5, 30, 4000), is_normalised)
    calibration = fit_duration_calibration(scores, is_target, seconds=seconds)
    seconds = np.full((5, 2), 30.0)
    seconds[:, side] = 0, 0.1, 2, 30, 3000
    llrs = calibration.compute_llrs(np.full((5, 1), scores[~is_target].mean()), seconds)
    assert 0 == llrs[0] > llrs[1] > llrs[2] > llrs[3] == llrs[4]


@pytest.mark.parametrize("seconds", [np.full((8, 2), -1.0), np.zeros((8, 2)), np.ones(8), np.full((8, 2), np.nan)])
def test_invalid_durations_are_rejected(seconds):
    scores, is_target, _ = simulate_trials(np.ones(8), True)
    with pytest.raises(InputError, match="seconds"):
        fit_duration_calibration(scores, is_target, seconds=seconds)


@pytest.mark.parametrize(("trial_count", "distance", "scale"), [(76, 4, 1), (3000, 2, 1), (3000, 2, 3), (500, 0, 1)])
def test_bounds_match_lir(trial_count, distance, scale):
    bayeserror = pytest.importorskip("lir.algorithms.bayeserror")
    is_target = np.arange(trial_count) % 5 == 0
    llrs = scale * max(distance, 1) * np.random.default_rng(0).normal(distance * (is_target - 0.5))
    expected = bayeserror.elub(bayeserror.LLRData(features=llrs / math.log(10), hypothesis=is_target.astype(int)))
    assert np.array(compute_bounds(llrs, is_target)) / math.log(10) == pytest.approx(expected, abs=0.0101)


def simulate_people(person_count, repeat_count):
    model_people, test_people, _ = np.indices((person_count, person_count, repeat_count)).reshape(3, -1)
    is_target = model_people == test_people
    return np.random.default_rng(0).normal(8 * is_target)[:, None], is_target, (model_people, test_people)


@pytest.mark.parametrize("repeat_count", [2, 50])
def test_bounds_count_people_and_not_trials(repeat_count):
    calibration = fit_validated_calibration(*simulate_people(6, repeat_count))
    llrs, is_bounded = calibration.compute_bounded_llrs(np.array([[-5], [4.0], [20]]))
    assert 1 / 7 <= math.exp(llrs[0]) < 1 / 5  # Six people.
    assert 12 < math.exp(llrs[2]) <= 16  # Fifteen pairs.
    assert is_bounded.tolist() == [True, False, True]
    assert calibration.validation.is_cross_validated


def test_two_people_are_validated_on_the_fitted_ratios():
    validation = fit_validated_calibration(*simulate_people(2, 20)).validation
    assert not validation.is_cross_validated
    assert validation.bounds[1] <= math.log(2)


def test_stored_quantiles_keep_the_error_rates():
    scores, is_target, people = simulate_people(40, 10)
    scores = scores + np.random.default_rng(1).normal(0, 3, scores.shape)
    calibration = parse_calibration(format_calibration(fit_validated_calibration(scores, is_target, people)))
    validation = calibration.validation
    assert (validation.target_count, validation.nontarget_count, validation.person_count) == (400, 15_600, 40)
    assert len(validation.nontarget_llrs) == 4000
    expected = compute_cllr(calibration.compute_llrs(scores), is_target)
    assert compute_cllr(*validation.get_labelled_llrs()) == pytest.approx(expected, abs=0.01)


def write_score_archive(path, step_ms):
    """Write `trials` and their scores. Test i of 12 has i + 1 seconds of speech."""
    Path("trials").write_text("".join(f"m{m:02} t{t:02} {int(m == t)}\n" for m in range(12) for t in range(12)))
    trials = read_trials(Path("trials"))
    models = build_segment_metadata(trials.models, [""] * 12, np.full(12, 20_000 // step_ms))
    tests = build_segment_metadata(trials.tests, [""] * 12, np.arange(1, 13) * 1000 // step_ms)
    values = np.random.default_rng(0).normal(4 * np.asarray(trials.values, float))
    meta = {"system": "a", "scale": "normalised", "settings": {"extract-feats --step-ms": str(step_ms)}}
    with create_archive(Path(path), "scores", Provenance("score"), meta) as writer:
        add_scores(writer, Scores(replace(trials, values=None), values, models, tests, None), values)


@pytest.mark.parametrize("step_ms", [10, 20])
def test_commands_use_the_durations_of_archives(step_ms):
    write_score_archive("scores.h5", step_ms)
    run_scubm("train-calibration", "trials", "scores.h5", "calibration.h5")
    calibration = read_calibration(Archive(Path("calibration.h5")))
    np.testing.assert_allclose(calibration.duration_model.quantiles, [[20, 1], [20, 6.5], [20, 12]])
    run_scubm("apply-calibration", "calibration.h5", "scores.h5", "llrs.h5")
    score = read_trial_scores("scores.h5")["m03", "t01"]
    expected = calibration.compute_llrs([[score]], [[20, 2]])[0]
    assert read_trial_scores("llrs.h5")["m03", "t01"] == pytest.approx(expected, abs=1e-4)

    run_scubm("cross-calibrate", "trials", "scores.h5", "crossed.h5")
    stored_llrs, _ = calibration.validation.get_labelled_llrs()
    np.testing.assert_allclose(np.sort(read_dataset("crossed.h5", "scores")), np.sort(stored_llrs), atol=1e-6)

    run_scubm("apply-calibration", "--bounded", "calibration.h5", "scores.h5", "bounded.h5")
    expected = np.clip(read_dataset("llrs.h5", "scores"), *calibration.validation.bounds)
    assert (expected != read_dataset("llrs.h5", "scores")).any()
    np.testing.assert_allclose(read_dataset("bounded.h5", "scores"), expected)


def test_text_scores_are_calibrated_without_durations():
    write_score_archive("scores.h5", 10)
    Path("scores.txt").write_text(run_scubm("export", "scores.h5"))
    for source, has_durations in (("scores.h5", True), ("scores.txt", False)):
        run_scubm("train-calibration", "trials", source, "calibration.h5")
        messages = invoke_scubm("apply-calibration", "calibration.h5", "scores.txt", "llrs.h5")[2]
        assert ("median duration" in messages) == has_durations
        weight, offset = (read_dataset("calibration.h5", name)[0] for name in ("weights", "offset"))
        expected = {trial: weight * score + offset for trial, score in read_trial_scores("scores.h5").items()}
        assert read_trial_scores("llrs.h5") == pytest.approx(expected, abs=1e-3)


def test_bounded_needs_a_calibration_with_bounds():
    directory = ROOT / "tests/fixtures/format-1"
    arguments = directory / "calibration.h5", directory / "scores.h5", "llrs.h5"
    assert "has no bounds" in run_expecting_error("apply-calibration", "--bounded", *arguments)
