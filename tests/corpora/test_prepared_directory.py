"""The overwrite rule in the output directory of prepare-data."""

import os
from pathlib import Path

import pytest

from tests.helpers import invoke_scubm, make_data_directory, run_expecting_error, run_scubm

PREPARE_ARGV = "prepare-data", "--corpus", "corpus", "custom", "data"
REVERSED_TRIALS = "s1 u1 nontarget\ns2 u1 target\n"


@pytest.fixture(autouse=True)
def prepare_corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_data_directory(Path("corpus/background"), {"r1": "r1.wav"}, segments="b1 r1 0 1\n")
    make_data_directory(Path("corpus/enroll"), {"s1": "s1.wav", "s2": "s2.wav"}, spk2language="s1 en\ns2 ru\n")
    make_data_directory(Path("corpus/test"), {"u1": "u1.wav"})
    Path("corpus/trials").write_text("s1 u1 target\ns2 u1 nontarget\n")
    Path("corpus/people").write_text("s1 ann\ns2 bob\nu1 ann\n")
    run_scubm(*PREPARE_ARGV)
    for path in Path("data").rglob("*"):
        os.utime(path, ns=(0, 0))


def snapshot_files(pattern="[!.]*"):
    paths = [path for path in Path("data").rglob(pattern) if path.is_file()]
    return {str(path): (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def convert_to_release_0_3_0():
    for path in list(Path("data").rglob(".scubm-outputs")):
        path.unlink()


@pytest.mark.parametrize(
    "name", ["trials", "people", "enroll/spk2language", "enroll/spk2gender", "background/segments", "test/segments"]
)
def test_edited_or_added_list_stops_the_rerun_before_any_write(name):
    Path("data", name).write_text("my edit\n")
    Path("corpus/background/wav.scp").write_text("r1 moved.wav\n")
    expected = snapshot_files()
    assert f"Refusing to overwrite data/{name}: " in run_expecting_error(*PREPARE_ARGV)
    assert snapshot_files() == expected
    Path("data", name).unlink()
    run_scubm(*PREPARE_ARGV)
    assert "moved.wav" in Path("data/background/wav.scp").read_text()


def test_edited_list_stops_the_demo_before_it_synthesizes_audio():
    Path("data/trials").write_text(REVERSED_TRIALS)
    assert "Refusing to overwrite data/trials" in run_expecting_error("prepare-data", "demo", "data")
    assert not Path("data/audio").exists()


def test_rerun_rewrites_only_the_changed_lists():
    before = snapshot_files("*")
    run_scubm(*PREPARE_ARGV)
    assert snapshot_files("*") == before
    Path("corpus/trials").write_text(REVERSED_TRIALS)
    run_scubm(*PREPARE_ARGV)
    assert [name for name, state in snapshot_files().items() if state != before[name]] == ["data/trials"]


def test_rerun_deletes_obsolete_lists_and_keeps_added_labels():
    Path("data/enroll/spk2age").write_text("s1 30\n")
    obsolete_names = "people", "enroll/spk2language", "background/segments"
    for name in obsolete_names:
        Path("corpus", name).unlink()
    run_scubm(*PREPARE_ARGV)
    assert [name for name in obsolete_names if Path("data", name).exists()] == []
    assert Path("data/enroll/spk2age").read_text() == "s1 30\n"


def test_unchanged_directory_of_release_0_3_0_is_adopted_and_then_protected():
    convert_to_release_0_3_0()
    expected = snapshot_files()
    assert "backups" not in invoke_scubm(*PREPARE_ARGV)[2]
    assert snapshot_files() == expected
    assert not list(Path("data").glob("backup-*"))
    Path("data/trials").write_text(REVERSED_TRIALS)
    assert "modified since scubm wrote it" in run_expecting_error(*PREPARE_ARGV)


def test_changed_lists_of_release_0_3_0_are_backed_up():
    convert_to_release_0_3_0()
    Path("data/trials").write_text(REVERSED_TRIALS)
    Path("data/test/segments").write_text("u1 u1 0 1\n")
    Path("data/enroll/spk2age").write_text("s1 30\n")
    status, _, stderr = invoke_scubm(*PREPARE_ARGV)
    assert status == 0
    assert "test/segments, trials. Their backups are in" in stderr
    backups = {path.name: path.read_text() for path in Path("data").glob("backup-*/*")}
    assert backups == {"trials": REVERSED_TRIALS, "test-segments": "u1 u1 0 1\n"}
    assert Path("data/trials").read_text() == Path("corpus/trials").read_text()
    assert Path("data/enroll/spk2age").exists()


def test_directory_of_another_origin_is_rejected():
    Path("other/enroll").mkdir(parents=True)
    assert "did not make it" in run_expecting_error("prepare-data", "demo", "other")
