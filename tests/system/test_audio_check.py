"""The check for audio that is not speech or is unlike the calibration's, on synthetic audio."""

from pathlib import Path

import numpy as np
import pytest
from scipy import signal

from scripts.synthetic_sounds import SYNTHESIZERS, synthesize_sound
from scubm_cli.errors import InputError
from scubm_cli.system.audio_check import find_audio_problem, load_audio_model
from tests.helpers import invoke_scubm, make_data_directory, run_expecting_error, run_scubm, synthesize_speech


def write_corpus(directory, person_count, test_count):
    """Return the arguments of train-audio-model for a new corpus in `directory`."""
    enroll = {f"m{person}": synthesize_speech(0, 6, person) for person in range(person_count)}
    tests = {(person, seed) for person in range(person_count) for seed in range(1, test_count + 1)}
    make_data_directory(directory / "enroll", enroll)
    make_data_directory(
        directory / "test", {f"t{p}-{seed}": synthesize_speech(seed, 4, p) for p, seed in sorted(tests)}
    )
    lines = (f"m{model} t{p}-{seed} {int(model == p)}\n" for model in range(person_count) for p, seed in tests)
    (directory / "trials").write_text("".join(lines))
    return [directory / name for name in ("trials", "enroll", "test", "calibration/audio/model.h5")]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audio-check")
    run_scubm("train-audio-model", *write_corpus(directory, 24, 4))
    return load_audio_model(directory)


@pytest.mark.parametrize("seconds", [1.5, 4, 15])
def test_new_speakers_pass_at_any_duration(model, seconds):
    problems = [find_audio_problem(model, synthesize_speech(9, seconds, speaker), "a") for speaker in range(100, 120)]
    assert problems.count(None) >= 19


def test_gain_and_pauses_do_not_matter(model):
    samples = synthesize_speech(9, 4, 100)
    assert find_audio_problem(model, samples / 30, "a") is None
    assert find_audio_problem(model, np.pad(samples, 80_000), "a") is None


@pytest.mark.parametrize("kind", SYNTHESIZERS)
def test_other_sounds_are_not_speech(model, kind):
    for seed, seconds in enumerate((2, 2, 8, 8)):
        problem = find_audio_problem(model, synthesize_sound(kind, seconds, seed), "sound.wav")
        assert problem.startswith(("sound.wav is not speech", "Found no speech"))


def test_speech_over_another_channel_gets_a_reason_and_a_remedy(model):
    samples = signal.lfilter(*signal.butter(8, 2800, fs=8000), synthesize_speech(9, 4, 100))
    problem = find_audio_problem(model, samples, "narrow.wav")
    assert "unlike the" in problem
    assert "run a recipe on a corpus" in problem


def test_a_corpus_of_four_recordings_gives_a_warning_and_checks_only_the_duration():
    assert "cannot be checked" in invoke_scubm("train-audio-model", *write_corpus(Path(), 2, 1))[2]
    model = load_audio_model(Path())
    assert find_audio_problem(model, synthesize_speech(), "a") is None
    assert "no speech" in find_audio_problem(model, np.zeros(8000), "a")


def test_bad_input_is_an_error():
    trials, enroll, test, output = write_corpus(Path(), 3, 2)
    assert "Check the order" in run_expecting_error("train-audio-model", trials, test, enroll, output)
    (test / "0.wav").write_text("not audio")
    assert "t0-1" in run_expecting_error("train-audio-model", trials, enroll, test, output)
    with pytest.raises(InputError, match="Run the recipe again"):
        load_audio_model(Path())
    run_scubm("train-audio-model", "--skip-bad", trials, enroll, test, output)
    assert load_audio_model(Path()).range_count
