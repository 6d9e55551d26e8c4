"""The arguments, options and stamp of the validate command."""

from pathlib import Path

import pytest

from scubm_cli.pipeline import validation
from tests.helpers import invoke_scubm, make_data_directory, run_expecting_error, run_scubm, synthesize_speech


@pytest.fixture
def corpus(tmp_path):
    for seed, set_name in enumerate(["background", "enroll", "test"]):
        make_data_directory(tmp_path / "corpus" / set_name, {set_name[0]: synthesize_speech(seed, 1)})
    (tmp_path / "corpus/pairs").write_text("e t\n")
    return tmp_path / "corpus"


def test_trials_take_precedence_over_pairs(corpus):
    run_scubm("validate", corpus)
    (corpus / "trials").write_text("nobody t target\n")
    assert "not speakers of enroll: nobody" in run_expecting_error("validate", corpus)


def test_two_directories_are_enroll_and_test(corpus):
    argv = "validate", "--trials", corpus / "pairs"
    run_scubm(*argv, corpus / "enroll", corpus / "test")
    assert "not utterances of test: t" in run_expecting_error(*argv, corpus / "test", corpus / "enroll")
    assert "--trials needs" in run_expecting_error(*argv, corpus / "enroll")
    assert "at most 3 directories" in run_expecting_error("validate", *[corpus / "test"] * 4)


@pytest.mark.parametrize(("set_name", "expected_status"), [("background", 0), ("enroll", 1), ("test", 1)])
def test_skip_bad_applies_only_to_the_background(corpus, set_name, expected_status):
    (corpus / set_name / "0.wav").write_text("not audio")
    status, _, stderr = invoke_scubm("validate", "--skip-bad", corpus)
    assert status == expected_status
    assert f"{set_name}/0.wav" in stderr


def test_commands_are_reported_and_not_run():
    make_data_directory(Path("data"), {"u": "touch ran |"})
    assert "--allow-pipes" in run_expecting_error("validate", "data")
    assert not Path("ran").exists()


def test_stamp_skips_unchanged_audio_and_repeats_the_overlap_warning(corpus, monkeypatch):
    (corpus / "background/0.wav").write_bytes((corpus / "test/0.wav").read_bytes())
    assert "share 1 recording: b = t" in run_expecting_error("validate", corpus)
    argv = "validate", "--allow-overlap", "--stamp", "stamp", corpus
    run_scubm(*argv)
    checked_recordings = []
    monkeypatch.setattr(validation, "check_recording", lambda recording, options: checked_recordings.append(recording))
    assert "share 1 recording: b = t" in invoke_scubm(*argv)[2]
    assert not checked_recordings
    (corpus / "enroll/0.wav").write_text("changed")
    run_scubm(*argv)
    assert len(checked_recordings) == 3
