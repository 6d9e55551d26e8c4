import hashlib
import os
from pathlib import Path

import pytest

from scubm_cli.errors import InputError
from scubm_cli.io.data_directory import Utterance, compute_data_id, read_data_directory
from scubm_cli.io.pipes import find_input_files
from tests.helpers import make_data_directory, read_dataset, run_expecting_error, run_scubm, synthesize_speech
from tests.io.list_samples import DATA_LISTS, add_formatting_noise, write_list


def test_spk2utt_gives_the_speakers_without_utt2spk(tmp_path):
    make_data_directory(tmp_path, dict.fromkeys("abc", "x.wav"), spk2utt="s1 a c\ns2 b\n", spk2gender="s1 f\ns2 m\n")
    actual = [(utterance.speaker, utterance.gender) for utterance in read_data_directory(tmp_path)]
    assert actual == [("s1", "f"), ("s2", "m"), ("s1", "f")]
    for text, expected in [("s1 a c\ns2 b a\n", "line 2: a is already on line 1"), ("s1 a b\n", "spk2utt lacks")]:
        (tmp_path / "spk2utt").write_text(text)
        assert expected in run_expecting_error("validate", tmp_path)


def test_spk2gender_that_matches_no_speaker_is_an_error(tmp_path):
    make_data_directory(tmp_path, {"u": synthesize_speech()}, utt2spk="u s1\n", spk2gender="S1 f\n")
    assert "matches no speaker: it lists S1, but the speakers are s1" in run_expecting_error("validate", tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "cat 'my a.wav' |",
        'sox "my a.wav" -t wav -|',
        "cat my\\ a.wav|cat|",
        "(cat <'my a.wav')|",
        "dd if='my a.wav' |",
        "cat my*.wav |",
        'cat "$AUDIO" |',
        "sh -c \"cat 'my a.wav'\" |",
    ],
)
def test_pipe_identity_changes_with_its_input_file(command, monkeypatch):
    monkeypatch.setenv("AUDIO", "my a.wav")
    identities = set()
    for content in ("old", "newer"):
        Path("my a.wav").write_text(content)
        identities.add(compute_data_id([Utterance("u", "u", "", command)]))
    assert len(identities) == 2


def test_pipe_identity_ignores_descriptors_directories_and_outputs():
    Path("a.wav").touch()
    os.mkfifo("fifo")
    with Path("log").open("w") as log:
        command = f"convert . fifo a.wav /dev/stdout /dev/fd/{log.fileno()} 2>> log |"
        assert find_input_files(command) == ["a.wav"]


def test_formatting_does_not_change_a_data_directory():
    for name, text in DATA_LISTS.items():
        write_list(text, name)
    expected = read_data_directory(Path())
    for name, text in DATA_LISTS.items():
        write_list(add_formatting_noise(text.replace("s1 m", "s1 Male").replace("s2 f", "s2 F")), name)
    assert read_data_directory(Path()) == expected
    assert (expected[0].source, expected[0].gender, expected[1].channel) == (
        str(Path("my audio/é.wav").absolute()),
        "m",
        1,
    )


def test_every_invalid_line_of_a_data_directory_is_listed():
    for name, text in {
        **DATA_LISTS,
        "wav.scp": "r1 a\nr2 b\nr1 c\n",
        "spk2gender": "s1 x\n",
        "segments": "u1 r1 2 1\n",
    }.items():
        write_list(text, name)
    with pytest.raises(InputError, match=r"(?s)line 3: r1 is already on line 1.*from 2 s to 1 s.*gender 'x'"):
        read_data_directory(Path())


def test_without_speakers_or_genders_only_the_steps_that_need_them_fail(demo, tmp_path):
    run_scubm(
        "extract-feats",
        make_data_directory(tmp_path / "d", {"a": synthesize_speech(), "b": synthesize_speech(1)}),
        "f.h5",
    )
    run_scubm("map-adapt", demo.scubm, "f.h5", "m.h5")
    assert read_dataset("m.h5", "models").tolist() == [b"a", b"b"]
    for argv in (["map-adapt", demo.by_gender], ["cluster", "--by", "gender"], ["train-ubm", "--per-gender"]):
        assert "spk2gender" in run_expecting_error(*argv, "f.h5", "out.h5")


def test_data_id_serialization_is_stable():
    Path("é.wav").write_text("12345")
    os.utime("é.wav", ns=(0, 7_000_000_000))
    utterances = [Utterance("u1", "zoë", "f", "é.wav"), Utterance("it's", "s", "", "no-such-command |", 0.5, 2.0, 1)]
    serialized = (
        rb"(Utterance(id='u1', speaker='zo\xeb', gender='f', source='\xe9.wav', start=0.0, end=inf, channel=None), "
        rb"[(5, 7000000000)])"
        rb"""(Utterance(id="it's", speaker='s', gender='', source='no-such-command |', start=0.5, end=2.0, """
        rb"channel=1), [])"
    )
    assert compute_data_id(utterances) == hashlib.sha256(serialized).hexdigest()[:16]
