"""Speech from outside the corpus, and the label files that prepare-data copies."""

import shutil

import pytest
import soundfile

from scubm_cli.io.text import read_table
from tests.corpora.speaker_directories import write_speakers
from tests.helpers import invoke_scubm, make_data_directory, run_expecting_error, run_scubm, synthesize_speech


def read_speakers(data_directory):
    return set(read_table(data_directory / "utt2spk", str).values())


@pytest.fixture
def speakers(tmp_path):
    return write_speakers(tmp_path / "speakers", ["s1", "s2"])


@pytest.fixture
def background(tmp_path):
    return write_speakers(tmp_path / "other $people", ["b1", "b2"], 10)


@pytest.mark.parametrize("form", ["speakers", "data directory", "corpus"])
def test_every_speaker_is_a_target_with_another_background(tmp_path, speakers, background, form):
    if form != "speakers":
        audio = {name: f"{name}/0.wav" for name in ("b1", "b2")}
        data_directory = make_data_directory(background / "background", audio)
        background = background if form == "corpus" else data_directory
    run_scubm("prepare-data", "--corpus", speakers, "--background", background, "custom", tmp_path / "data")
    run_scubm("validate", tmp_path / "data")
    assert read_speakers(tmp_path / "data/enroll") == {"s1", "s2"}
    assert read_speakers(tmp_path / "data/background") == {"b1", "b2"}


def test_equal_speaker_ids_are_one_person_unless_declared_unrelated(tmp_path, speakers):
    background = write_speakers(tmp_path / "other", ["s1", "b2"], 10)
    argv = "prepare-data", "--corpus", speakers, "--background", background, "custom", tmp_path / "data"
    assert "--unrelated-ids" in invoke_scubm(*argv)[2]
    assert "background and enroll share 1 speaker: s1" in run_expecting_error("validate", tmp_path / "data")
    run_scubm(*argv, "--unrelated-ids")
    run_scubm("validate", tmp_path / "data")
    assert read_speakers(tmp_path / "data/background") == {"background-s1", "b2"}

    shutil.copy(speakers / "s1/0.wav", background / "s1/0.wav")
    run_scubm(*argv, "--unrelated-ids")
    assert "share 1 recording" in run_expecting_error("validate", tmp_path / "data")


def test_adaptation_audio_may_not_include_test_audio(tmp_path, speakers, background):
    data = tmp_path / "data"
    adapt = write_speakers(tmp_path / "adapt", ["a1"], 20)
    soundfile.write(adapt / "loose.wav", synthesize_speech(0, 0.6, 21), 8000)
    argv = "prepare-data", "--corpus", speakers, "--background", background, "custom", data
    run_scubm(*argv, "--adapt", adapt)
    run_scubm("validate", "--adapt", data / "adapt", data)
    assert read_speakers(data / "adapt") == {"a1", "loose.wav"}

    run_scubm(*argv, "--adapt", speakers)
    message = run_expecting_error("validate", "--allow-overlap", "--adapt", data / "adapt", data)
    assert "adapt and test share 2 recordings" in message
    run_scubm(*argv)
    assert not (data / "adapt/wav.scp").exists()


def test_label_files_follow_the_ids_of_utterance_pairs(tmp_path, speakers, background):
    audio = {f"{name}-{take}": speakers / name / f"{take}.wav" for name in ("s1", "s2") for take in range(2)}
    make_data_directory(
        tmp_path / "corpus/test",
        audio,
        utt2spk="".join(f"{name} {name[:2]}\n" for name in audio),
        utt2room="".join(f"{name} room{name[-1]}\n" for name in audio),
        spk2accent="s1 north\ns2 south\n",
    )
    (tmp_path / "corpus/trials").write_text("s1-0 s1-1 target\ns1-0 s2-0 nontarget\n")
    run_scubm("prepare-data", "--corpus", tmp_path / "corpus", "--background", background, "custom", tmp_path / "data")
    assert read_table(tmp_path / "data/test/utt2room", str) == {"s1-1": "room1", "s2-0": "room0"}
    assert read_table(tmp_path / "data/test/spk2accent", str) == {"s1-1": "north", "s2-0": "south"}
    assert (tmp_path / "data/utterance-pairs").exists()


def test_a_development_corpus_shares_no_person_or_recording(tmp_path, speakers, background):
    dev = write_speakers(tmp_path / "dev", ["s1", "d2"], 20)
    argv = "prepare-data", "--corpus", speakers, "--background", background, "--dev", dev, "custom", tmp_path / "data"
    assert "share 1 person: s1" in run_expecting_error(*argv)
    run_scubm(*argv, "--unrelated-ids")
    assert read_speakers(tmp_path / "data/dev/enroll") == {"s1", "d2"}
    assert read_speakers(tmp_path / "data/dev/background") == {"b1", "b2"}
    shutil.copy(speakers / "s2/0.wav", dev / "d2/0.wav")
    assert "share 1 recording" in run_expecting_error(*argv, "--unrelated-ids")
