"""`enroll` and `identify` on simulated speech."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from scubm_cli import load_system
from scubm_cli.system.speaker_set import ATYPICAL_CHANNEL_WARNING
from tests.helpers import invoke_scubm, run_expecting_error, run_scubm


def make_speaker_directory(directory, audio, numbers):
    for number in numbers:
        Path(directory, f"voice{number}").mkdir(parents=True)
        shutil.copy(audio[f"voice{number}-enroll0"], Path(directory, f"voice{number}"))
    return directory


def run_identify(system_path, *tests):
    return json.loads(run_scubm("identify", "--json", "--p-target", 0.5, "--c-miss", 1, system_path, "set.h5", *tests))


def test_identification_is_open_set(export_system, audio):
    system_path = export_system()
    run_scubm("enroll", system_path, make_speaker_directory("known", audio, range(32, 37)), "set.h5")
    soundfile.write("silence.wav", np.zeros(16_000), 8000)
    Path("text.wav").write_text("not audio")
    tests = [audio["voice33-test5"], audio["voice40-test0"], "silence.wav", "text.wav", audio["voice34-enroll0"]]
    known, unknown, *unranked = results = run_identify(system_path, *tests)
    assert [result["test"] for result in results] == list(map(str, tests))
    assert [result["speaker"] for result in results] == ["voice33", None, None, None, None]
    assert known["threshold"] == pytest.approx(math.log(5))
    for result in (known, unknown):
        llrs = [candidate["llr"] for candidate in result["ranking"]]
        assert (len(llrs), llrs, result["reason"]) == (5, sorted(llrs, reverse=True), None)
    for result, cause in zip(unranked, ["no speech", "text.wav", "(speaker voice34)"], strict=True):
        assert cause in result["reason"]
        assert result["ranking"] == []
    system = load_system(system_path)
    for candidate in unknown["ranking"]:
        expected = system.verify([audio[f"{candidate['speaker']}-enroll0"]], tests[1]).llr
        assert candidate["llr"] == pytest.approx(expected, abs=1e-3)
    text = run_scubm("identify", system_path, "set.h5", tests[1], "silence.wav")
    assert text.startswith(f"{tests[1]}: none of the enrolled speakers\n")
    assert f"threshold {math.log(9.9 + 4):.3f}" in text
    assert "\nsilence.wav: no decision. Found no speech" in text


def test_adding_and_removing_speakers_leaves_the_others_unchanged(export_system, audio):
    system_path = export_system()

    def read_llrs():
        (result,) = run_identify(system_path, audio["voice32-test0"])
        return {candidate["speaker"]: candidate["llr"] for candidate in result["ranking"]}

    run_scubm("enroll", system_path, make_speaker_directory("first", audio, [32, 33, 34]), "set.h5")
    expected = read_llrs()
    shutil.rmtree("first")
    run_scubm("enroll", system_path, make_speaker_directory("second", audio, [34, 35]), "set.h5")
    assert run_scubm("export", "set.h5").split() == ["voice32", "voice33", "voice34", "voice35"]
    run_scubm("enroll", "--remove", "voice33", "--remove", "voice35", system_path, "set.h5")
    del expected["voice33"]
    assert read_llrs() == pytest.approx(expected, abs=1e-4)

    content = Path("set.h5").read_bytes()
    assert "lacks: voice33" in run_expecting_error("enroll", "--remove", "voice33", system_path, "set.h5")
    assert "another system" in run_expecting_error("enroll", export_system("baseline-1"), "second", "set.h5")
    assert "another system" in run_expecting_error("identify", export_system("sd-si"), "set.h5", audio["voice32-test0"])
    assert Path("set.h5").read_bytes() == content
    run_scubm("enroll", "--remove", "voice32", "--remove", "voice34", system_path, "set.h5")
    assert "no speakers" in run_expecting_error("identify", system_path, "set.h5", audio["voice32-test0"])


def test_data_directory_gives_genders_and_threads_change_nothing(demo, export_system, audio):
    system_path = export_system("baseline-3")
    results = []
    for threads in (1, 3):
        Path("set.h5").unlink(missing_ok=True)
        run_scubm("enroll", "--threads", threads, system_path, demo.data / "enroll", "set.h5")
        results += run_identify(system_path, audio["voice32-test0"])
    assert results[0] == results[1]
    assert results[0]["ranking"][0]["speaker"] == "voice32"
    directory = make_speaker_directory("known", audio, [32])
    assert "Add voice32 to spk2gender" in run_expecting_error("enroll", system_path, directory, "other.h5")


def test_bad_enrolment_audio_is_listed_or_skipped(export_system, audio):
    make_speaker_directory("known", audio, [32, 33])
    Path("known/voice33/cut.wav").write_bytes(audio["voice33-test0"].read_bytes()[:5000])
    Path("known/silent").mkdir()
    soundfile.write("known/silent/a.wav", np.zeros(16_000), 8000)
    message = run_expecting_error("enroll", export_system(), "known", "set.h5")
    status, _, warnings = invoke_scubm("enroll", "--skip-bad", export_system(), "known", "set.h5")
    assert status == 0
    assert all(name in text for name in ("voice33/cut.wav", "silent/a.wav") for text in (message, warnings))
    assert run_scubm("export", "set.h5").split() == ["voice32", "voice33"]


def test_python_set_is_saved_and_loaded(export_system, audio):
    system = load_system(export_system())
    speakers = system.enroll({"Ann Ö": [audio["voice32-enroll0"]], "b": [soundfile.read(audio["voice33-enroll0"])]})
    speakers.save("set.h5")
    result = system.identify(system.load_speakers("set.h5"), audio["voice32-test4"])
    assert result == system.identify(speakers, audio["voice32-test4"])
    assert result.speaker == "Ann Ö"


@pytest.mark.parametrize(("atypical_count", "is_ranked"), [(1, True), (2, False)])
def test_a_set_with_many_atypical_channels_gets_no_ranking(export_system, audio, atypical_count, is_ranked):
    system = load_system(export_system())
    speakers = system.enroll({f"voice{number}": [audio[f"voice{number}-enroll0"]] for number in range(32, 36)})
    for index, speaker in enumerate(speakers.speakers):
        speaker.warnings[:] = [f"a.wav {ATYPICAL_CHANNEL_WARNING}"] * (index < atypical_count)
    result = system.identify(speakers, audio["voice33-test5"])
    assert bool(result.ranking) == is_ranked
    assert is_ranked or "2 of the 4 speakers" in result.reason
