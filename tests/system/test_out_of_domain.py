"""A system must not be confident about audio, or a ratio, that its calibration does not cover. Audio is synthetic."""

import math
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

from scripts.synthetic_sounds import RATE, SYNTHESIZERS, synthesize_sound
from scubm_cli import load_system
from scubm_cli.io.archive import Archive
from scubm_cli.io.calibrations import format_calibration, read_calibration
from scubm_cli.system.results import NoDecisionError
from tests.helpers import run_expecting_error, run_scubm, synthesize_speech


@pytest.fixture(scope="module", params=["best", "baseline-1", "sd-si"])
def system(request, export_system):
    return load_system(export_system(request.param))


def apply_narrow_band(samples):
    return signal.lfilter(*signal.butter(6, [400, 2600], "band", fs=RATE), samples)


def apply_reverberation(samples):
    response = np.random.default_rng(0).normal(size=RATE) * np.exp(-np.arange(RATE) / (0.1 * RATE))
    return signal.fftconvolve(samples, response / np.linalg.norm(response))[: len(samples)]


@pytest.mark.parametrize("apply_channel", [apply_narrow_band, apply_reverberation])
def test_different_people_over_an_unfamiliar_channel_get_no_decision(system, apply_channel):
    recordings = [(apply_channel(synthesize_speech(0, 6, speaker)), RATE) for speaker in (100, 102, 104)]
    for enroll, test in combinations(recordings, 2):
        with pytest.raises(NoDecisionError, match=r"unlike the .* run a recipe on a corpus"):
            system.verify([enroll], test)


@pytest.mark.parametrize("kind", SYNTHESIZERS)
def test_other_sounds_get_no_decision_against_each_other_or_against_speech(system, audio, kind):
    first, second = ((synthesize_sound(kind, 5, seed), RATE) for seed in (10, 11))
    for enroll, test in (first, second), (audio["voice32-enroll0"], first), (second, audio["voice32-test0"]):
        with pytest.raises(NoDecisionError, match=r"is not speech|Found no speech"):
            system.verify([enroll], test)


def test_verify_fails_with_the_name_of_the_music_file(demo, audio):
    soundfile.write("music.wav", synthesize_sound("chords", 5, 0), RATE)
    message = run_expecting_error("verify", "--json", demo.exp, audio["voice32-enroll0"], "music.wav")
    assert "music.wav is not speech" in message


def test_a_calibration_from_six_people_bounds_the_ratio(demo, export_system, audio):
    people = {f"voice{number}" for number in range(32, 44, 2)}
    trials = map(str.split, demo.trials.read_text().splitlines())
    lines = [f"{model} {test} {label}\n" for model, test, label in trials if {model, test.split("-")[0]} <= people]
    Path("trials").write_text("".join(lines))
    run_scubm("train-calibration", "trials", demo.exp / "scores/best.h5", "calibration.h5")
    calibration = read_calibration(Archive(Path("calibration.h5")))
    assert calibration.validation.person_count == 6
    system = replace(load_system(export_system()), calibration_datasets=format_calibration(calibration))
    result = system.verify([audio["voice32-enroll0"]], audio["voice32-test4"])
    assert 0 < result.llr <= math.log(1 + math.comb(6, 2))
    assert result.bound == "upper"
