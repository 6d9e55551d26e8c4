"""An exported system gives the scores of its experiment's trials, from their simulated audio."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from scubm_cli import load_system
from scubm_cli.io.data_directory import read_data_directory
from scubm_cli.system.node import concatenate_tables
from scubm_cli.system.recording import open_utterance
from tests.conftest import SYSTEMS
from tests.helpers import read_trial_scores, run_expecting_error, run_scubm

TOLERANCE = 2e-3  # Relative to the scores' standard deviation. Models are stored as float16.


def assert_reproduces_scores(system, data, scores_path):
    expected = read_trial_scores(scores_path)
    enroll = read_data_directory(data / "enroll")
    genders = dict(sorted({utterance.speaker: utterance.gender for utterance in enroll}.items())[::5])
    tables = []
    for speaker, gender in genders.items():
        recordings = [open_utterance(utterance, None) for utterance in enroll if utterance.speaker == speaker]
        tables.append(system.root.enrol_speaker(system.create_speech(recordings, "enroll", speaker, gender)))
    score_test = system.root.create_scorer(concatenate_tables(tables))
    actual = {}
    for utterance in read_data_directory(data / "test")[::20]:
        scores = score_test(system.create_speech([open_utterance(utterance, None)], "test"))
        actual |= {(speaker, utterance.id): score for speaker, score in zip(genders, scores, strict=True)}
    errors = [actual[trial] - expected[trial] for trial in actual.keys() & expected.keys()]
    assert len(errors) >= 8
    assert np.abs(errors).max() < TOLERANCE * np.std(list(expected.values()))


@pytest.mark.parametrize("name", SYSTEMS.split())
def test_shipped_system_reproduces_its_scores(demo, export_system, name):
    assert_reproduces_scores(load_system(export_system(name)), demo.data, demo.exp / f"scores/{name}.h5")


@pytest.mark.parametrize("name", ["best", "baseline-3", "sd-si"])
def test_verify_gives_the_experiments_bounded_ratio(demo, export_system, audio, name):
    calibration = demo.exp / f"calibration/{name}.h5"
    run_scubm("apply-calibration", "--bounded", calibration, demo.exp / f"scores/{name}.h5", "llr.h5")
    expected = read_trial_scores("llr.h5")
    ranked_trials = sorted((trial for trial in expected if trial[0] == "voice32"), key=lambda t: abs(expected[t]))
    for source, (_, test) in zip([demo.exp, export_system(name)], ranked_trials, strict=False):
        arguments = ["--system", name, "--gender", "f", source, audio["voice32-enroll0"], audio[test]]
        result = json.loads(run_scubm("verify", "--json", *arguments))
        assert result["llr"] == pytest.approx(expected["voice32", test], abs=1e-3)
        assert result["decision"] == ("accept" if result["llr"] > np.log(9.9) else "reject")


def score_with_cohort(demo, ubm, enrolment, scoring, normalisation, output):
    """Run a system by hand. The three lists hold the options of each step."""
    directory = Path(output.stem)
    cohort = Path("cohort.h5")
    run_scubm("select-cohort", "--size", 32, "--max-frames", 400, demo.background, cohort)
    run_scubm(*enrolment, ubm, demo.enroll, directory / "models.h5")
    run_scubm(*enrolment, "--as-cohort", ubm, cohort, directory / "impostors.h5")
    run_scubm("score", *scoring, ubm, directory / "models.h5", demo.test, demo.trials, directory / "raw.h5")
    matrices = []
    for name, models, tests in [("z", "models", cohort), ("t", "impostors", demo.test), ("zt", "impostors", cohort)]:
        run_scubm("score-all", *scoring, ubm, directory / f"{models}.h5", tests, directory / f"{name}.h5")
        matrices += [f"--{name}", directory / f"{name}.h5"]
    run_scubm("normalise-scores", *normalisation, *matrices, directory / "raw.h5", output)


def assert_custom_system_is_reproduced(demo):
    run_scubm("train-calibration", demo.trials, "exp/scores/own.h5", "exp/calibration/own.h5")
    shutil.copytree(demo.exp / "calibration/audio", "exp/calibration/audio")
    run_scubm("export-system", "--system", "own", "exp", "own.h5")
    assert_reproduces_scores(load_system("own.h5"), demo.data, "exp/scores/own.h5")


@pytest.mark.parametrize(
    ("ubm", "enrolment", "scoring", "normalisation"),
    [
        ("ubm", "map-adapt --relevance 4", "--top 5", "--method z"),
        ("by_gender", "map-adapt --passes 1", "--method linear", "--method zt"),
        ("by_gender", "map-adapt", "--top 0", "--method t"),
        ("scubm", "map-adapt", "--method cosine", "--method as --top 10"),
        ("ubm", "train-sd --form paper --components 2 --passes 2 --seed 3", "", "--method s --any-gender"),
        ("by_gender", "train-sd --components 4", "--top 6", "--method zt"),
    ],
)
def test_own_normalised_system_reproduces_its_scores(demo, ubm, enrolment, scoring, normalisation):
    options = (text.split() for text in (enrolment, scoring, normalisation))
    score_with_cohort(demo, getattr(demo, ubm), *options, Path("exp/scores/own.h5"))
    assert_custom_system_is_reproduced(demo)


def test_own_system_with_a_domain_and_nested_fusions_reproduces_its_scores(demo):
    run_scubm("select-cohort", "--size", 32, "--max-frames", 400, demo.background, "cohort.h5")
    run_scubm("estimate-domain", demo.by_gender, "cohort.h5", demo.enroll, "domain.h5")
    enrolment = ["map-adapt", "--passes=1", "--domain=domain.h5"]
    score_with_cohort(demo, demo.by_gender, enrolment, ["--method=cosine", "--domain=domain.h5"], [], Path("zt.h5"))
    run_scubm("train-calibration", demo.trials, "zt.h5", demo.scores, "fusion.h5")
    run_scubm("apply-calibration", "fusion.h5", "zt.h5", demo.scores, "trained.h5")
    run_scubm("fuse-scores", "--weight=0.3", "--weight=2", "trained.h5", "zt.h5", "exp/scores/own.h5")
    assert_custom_system_is_reproduced(demo)


def test_system_with_outside_scores_is_not_exported(demo):
    Path("outside.txt").write_text(run_scubm("export", demo.scores))
    run_scubm("fuse-scores", "outside.txt", demo.scores, "exp/scores/own.h5")
    run_scubm("train-calibration", demo.trials, "exp/scores/own.h5", "exp/calibration/own.h5")
    message = run_expecting_error("export-system", "--system", "own", "exp", "own.h5")
    assert "outside.txt, which scubm did not score from audio" in message
