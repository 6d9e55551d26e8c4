"""`verify` on simulated speech: its output, and the inputs that must get no decision."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from scubm_cli import load_system
from scubm_cli.errors import InputError
from scubm_cli.io.archive import Archive
from scubm_cli.io.data_directory import read_data_directory
from scubm_cli.system.screening import split_recordings
from tests.helpers import run_expecting_error, run_scubm


@pytest.fixture(scope="module")
def system(export_system):
    return load_system(export_system())


def run_verify(*arguments):
    return json.loads(run_scubm("verify", "--json", *arguments))


def write_copy(source, path, **settings):
    """Write `source` trimmed, quieter and at 16 kHz."""
    samples, sample_rate = soundfile.read(source)
    soundfile.write(path, soxr.resample(samples[1234:] / 2, sample_rate, 16_000), 16_000, **settings)
    return path


def test_output_names_the_system_the_files_and_the_bound(export_system, system, audio):
    enroll = audio["voice32-enroll0"]
    test = audio["voice32-test4"]
    result = run_verify(export_system(), enroll, test)
    assert result["llr"] == system.calibration.validation.bounds[1]
    assert (result["bound"], result["decision"], result["system"]) == ("upper", "accept", "best")
    assert result["log10_lr"] == pytest.approx(math.log10(math.exp(result["llr"])))
    assert [recording["path"] for recording in [*result["enroll"], result["test"]]] == [str(enroll), str(test)]
    assert result["test"]["seconds"] == soundfile.info(test).duration
    assert 1 < result["test"]["speech_seconds"] <= result["test"]["seconds"]
    lines = run_scubm("verify", "--p-target", 1e-6, export_system(), enroll, test).splitlines()
    assert lines[:2] == [f"log-likelihood ratio: {result['llr']:.3f}", "decision: reject (the threshold is 11.513)"]
    assert "upper limit" in lines[3]
    assert lines[-1].startswith("warning: No recording can be accepted")


def test_report_is_written_and_replaces_no_other_file(export_system, audio):
    arguments = export_system(), audio["voice32-enroll0"], audio["voice32-test0"]
    run_verify("--report", "page.html", *arguments)
    assert "voice32-test0.wav" in Path("page.html").read_text()
    Path("page.html").write_text("notes")
    assert "Refusing to overwrite" in run_expecting_error("verify", "--report", "page.html", *arguments)
    assert Path("page.html").read_text() == "notes"


def test_arrays_give_the_result_of_their_files(system, audio):
    paths = audio["voice32-enroll0"], audio["voice34-test1"]
    expected = system.verify(paths[:1], paths[1])
    assert expected.decision == "reject"
    for dtype in ("int16", "int32", "float32", "float64"):
        enroll, test = (soundfile.read(path, dtype=dtype) for path in paths)
        actual = system.verify([enroll], test)
        assert actual.llr == pytest.approx(expected.llr, abs=1e-3)
        assert actual.test.segments == expected.test.segments != []


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (np.zeros(8000), r"a tuple \(samples, sample_rate\), got ndarray"),
        ((np.zeros(8000), 4000), "from 8000 to .* got 4000"),
        ((np.full(8000, np.nan), 8000), "must be finite"),
        ((np.zeros((2, 8000)), 8000), r"got float64 with shape \(2, 8000\)"),
        ("absent.wav", "absent.wav"),
    ],
)
def test_invalid_audio_argument_is_named(system, audio, test, message):
    with pytest.raises(InputError, match=message):
        system.verify([audio["voice32-enroll0"]], test)


def test_same_recording_on_both_sides_is_an_error(system, audio):
    original = audio["voice32-enroll0"]
    for copy in (original, write_copy(original, "copy.mp3"), write_copy(original, "copy.wav", subtype="ULAW")):
        for enroll, test in ([audio["voice32-test0"], original], copy), ([copy], original):
            with pytest.raises(InputError, match="is the same recording as"):
                system.verify(enroll, test)


def test_repeated_enrolment_recording_counts_once(system, audio):
    enroll = audio["voice32-enroll0"]
    speakers = system.enroll({"once": [enroll], "twice": [enroll, shutil.copy(enroll, "copy.wav")]}).speakers
    assert speakers[0].speech_seconds == speakers[1].speech_seconds
    assert speakers[1].warnings == [f"copy.wav was left out: it repeats {enroll}."]


@pytest.mark.parametrize("order", [1, -1])
def test_an_excerpt_of_an_enrolment_recording_is_left_out(system, audio, order):
    enroll = audio["voice32-enroll0"]
    soundfile.write("excerpt.wav", soundfile.read(enroll)[0][:32_000], 8000)
    (speaker,) = system.enroll({"alice": [enroll, "excerpt.wav"][::order]}).speakers
    assert speaker.recordings == [str(enroll)]


def test_enrolment_of_several_people_points_to_identify(export_system, system, audio):
    suspects = [audio[f"voice{number}-enroll0"] for number in range(32, 38)]
    assert "scubm identify" in run_expecting_error("verify", export_system(), *suspects, audio["voice32-test0"])
    speaker_recordings = [audio["voice32-enroll0"], audio["voice32-test1"]]
    assert system.verify(speaker_recordings, audio["voice32-test0"]).decision == "accept"


def test_one_outlying_pair_does_not_split_an_enrolment_but_two_groups_do():
    llrs = np.full((4, 4), 6.0)
    llrs[0, 3] = llrs[3, 0] = -8
    assert split_recordings(llrs)[0] > 0
    llrs[:2, 2:] = llrs[2:, :2] = [[-4, -8], [-8, -4]]
    llr, *pair = split_recordings(llrs)
    assert llr == -6
    assert sorted(pair) in ([0, 3], [1, 2])


def test_background_recording_is_recognised_from_the_system_file(demo, export_system, audio):
    known = read_data_directory(demo.data / "background")[0]
    expected = f"trained the background, as speaker {known.speaker}"
    for name in ("best", "baseline-1"):
        assert expected in run_expecting_error("verify", export_system(name), known.source, audio["voice32-test0"])
    copy = write_copy(known.source, "copy.ogg")
    assert expected in run_expecting_error("verify", export_system(), audio["voice32-enroll0"], copy)


def test_no_decision_without_speech(export_system, audio):
    voice = audio["voice32-enroll0"]
    soundfile.write("hiss.wav", np.random.default_rng(0).normal(0, 0.01, 24_000), 8000)
    for pair in ([voice, "hiss.wav"], ["hiss.wav", voice]):
        assert "no speech, or under 0.8 s, in hiss.wav" in run_expecting_error("verify", export_system(), *pair)


def synthesize_gated_noise():
    return np.random.default_rng(0).normal(0, 0.1, 48_000) * (0.01 + (np.arange(48_000) % 3000 < 1800)), 8000


def test_no_decision_on_a_sound_that_is_not_speech(system, audio):
    voice = audio["voice32-enroll0"]
    noise = synthesize_gated_noise()
    for enroll, test in ([voice], noise), ([noise], voice):
        with pytest.raises(InputError, match=r"array.* is not speech"):
            system.verify(enroll, test)
    with pytest.raises(InputError, match="is not speech"):
        system.enroll({"noise": [noise]})
    result = system.verify([voice, noise], audio["voice32-test0"])
    assert result.llr == system.verify([voice], audio["voice32-test0"]).llr
    assert [recording.path for recording in result.enroll] == [str(voice)]
    assert "left out. enrolment array 2 is not speech" in result.warnings[0]


def test_system_by_gender_asks_for_the_gender(export_system, audio):
    pair = audio["voice32-enroll0"], audio["voice32-test0"]
    assert "--gender" in run_expecting_error("verify", export_system("baseline-3"), *pair)


def test_enrolment_uses_the_selected_channel(export_system, audio):
    system_path = export_system("baseline-1")
    test = audio["voice32-test0"]
    channels = [soundfile.read(audio[name])[0] for name in ("voice32-enroll0", "voice34-enroll0")]
    sample_count = min(map(len, channels))
    channels = [samples[:sample_count] for samples in channels]
    soundfile.write("stereo.wav", np.column_stack(channels), 8000)
    actual = [run_verify("--enroll-channel", channel, system_path, "stereo.wav", test)["llr"] for channel in "AB"]
    assert actual[0] > actual[1]
    for samples, llr in zip(channels, actual, strict=True):
        soundfile.write("mono.wav", samples, 8000)
        assert llr == pytest.approx(run_verify(system_path, "mono.wav", test)["llr"], abs=1e-3)
    assert "--enroll-channel" in run_expecting_error("verify", system_path, "stereo.wav", test)
    assert "--test-channel" in run_expecting_error("verify", system_path, test, "stereo.wav")


def test_experiment_works_without_its_features_and_data(demo, export_system, audio):
    def list_ignored(directory, names):
        paths = (Path(directory, name) for name in names)
        return [path.name for path in paths if path.suffix == ".h5" and Archive(path).kind == "features"] + ["data"]

    shutil.copytree(demo.exp, "moved", ignore=list_ignored)
    pair = audio["voice32-enroll0"], audio["voice34-test0"]
    known = read_data_directory(demo.data / "background")[0].source
    for name in ("best", "baseline-1"):
        assert run_verify("--system", name, "moved", *pair) == run_verify(export_system(name), *pair)
        assert "trained the background" in run_expecting_error("verify", "--system", name, "moved", known, pair[1])


def test_identical_enrolment_and_test_lists(demo, audio):
    speakers = {utterance.id: utterance.speaker for utterance in read_data_directory(demo.data / "test")}
    labels = {True: "target", False: "nontarget"}
    models = sorted(set(speakers.values()))
    lines = (f"{model} {test} {labels[model == speakers[test]]}\n" for model in models for test in speakers)
    Path("trials").write_text("".join(lines))
    run_scubm("map-adapt", demo.ubm, demo.test, "models.h5")
    run_scubm("score", demo.ubm, "models.h5", demo.test, "trials", "exp/scores/own.h5")
    run_scubm("train-calibration", "trials", "exp/scores/own.h5", "exp/calibration/own.h5")
    shutil.copytree(demo.exp / "calibration/audio", "exp/calibration/audio")
    assert "fitted on other trials" in run_expecting_error("export-system", "--system", "own", "exp", "system.h5")
    run_scubm("train-audio-model", "trials", demo.data / "test", demo.data / "test", "exp/calibration/audio/model.h5")
    same, other = (
        run_verify("--system", "own", "exp", audio["voice32-enroll0"], audio[name])["llr"]
        for name in ("voice32-test0", "voice34-test0")
    )
    assert same > other


def test_wrong_system_is_named(demo, export_system, audio):
    pair = audio["voice32-enroll0"], audio["voice32-test0"]
    assert "Choose one of baseline-1" in run_expecting_error("verify", "--system", "absent", demo.exp, *pair)
    assert "holds the system best" in run_expecting_error("verify", "--system", "sd-si", export_system(), *pair)
    assert "expected system" in run_expecting_error("verify", demo.ubm, *pair)
