"""Utterance-pair protocols, in the custom layout and on a mock VoxCeleb tree."""

from itertools import combinations
from pathlib import Path

import av
import pytest
import soundfile

from scubm_cli.corpora.caveats import find_overlap
from scubm_cli.io.text import read_table
from scubm_cli.io.trials import read_trials
from tests.corpora.readers import read_results, read_sets
from tests.helpers import (
    invoke_scubm,
    make_data_directory,
    run_expecting_error,
    run_recipe,
    run_scubm,
    synthesize_speech,
)

PAIRS = "1 s1/v/1.wav s1/v/2.wav\n0 s1/v/2.wav s2/v/1.wav\n"


def make_pair_corpus(utterance_ids=("s1/v/1.wav", "s1/v/2.wav", "s2/v/1.wav")):
    make_data_directory(Path("corpus/background"), {"b": synthesize_speech(9, 1)})
    audio = {name: synthesize_speech(seed, 1) for seed, name in enumerate(utterance_ids)}
    utt2spk = "".join(f"{name} {name[:2]}\n" for name in utterance_ids)
    make_data_directory(Path("corpus/test"), audio, utt2spk=utt2spk, spk2accent="s1 north\ns2 south\n")
    Path("corpus/trials").write_text(PAIRS)


@pytest.mark.parametrize("has_enroll", [False, True])
@pytest.mark.parametrize("utterance_ids", [("s1/v/1.wav", "s1/v/2.wav", "s2/v/1.wav"), ("s1-v-1", "s1-v-2", "s2-v-1")])
def test_pairs_need_no_allow_overlap_and_take_people_from_utt2spk(utterance_ids, has_enroll):
    make_pair_corpus(utterance_ids)
    if has_enroll:
        Path("corpus/enroll").symlink_to("test")
    run_scubm("validate", "corpus")
    run_scubm("prepare-data", "--corpus", "corpus", "custom", "exp/data")
    run_scubm("validate", "exp/data")
    assert not find_overlap(Path("exp"))
    _, enroll, test = read_sets("exp/data")
    assert [utterance.speaker for utterance in enroll] == ["s1/v/1.wav", "s1/v/2.wav"]
    assert [utterance.speaker for utterance in test] == ["s1/v/2.wav", "s2/v/1.wav"]
    assert read_table(Path("exp/data/people"), str) == {"s1/v/1.wav": "s1", "s1/v/2.wav": "s1", "s2/v/1.wav": "s2"}
    assert Path("exp/data/enroll/spk2accent").read_text() == "s1/v/1.wav north\ns1/v/2.wav north\n"


def test_one_recording_on_both_sides_is_an_error_despite_a_stamp():
    make_pair_corpus()
    Path("corpus/trials").write_text(PAIRS + "0 s1/v/1.wav s2/v/1.wav\n")
    run_scubm("validate", "--stamp", "stamp", "corpus")
    Path("corpus/trials").write_text(PAIRS + "1 s1/v/2.wav s1/v/2.wav\n")
    assert "both sides of 1 trial: s1/v/2.wav s1/v/2.wav" in run_expecting_error(
        "validate", "--stamp", "stamp", "corpus"
    )


def test_background_speaker_in_the_pairs_is_an_error():
    make_pair_corpus()
    Path("corpus/background/utt2spk").write_text("b s2\n")
    assert "background and test share 1 speaker: s2" in run_expecting_error("validate", "corpus")


def test_conditions_survive_sampling_and_spoofed_trials_are_counted():
    make_pair_corpus()
    rows = "s1/v/1.wav,s1/v/2.wav,target,near\ns2/v/1.wav,s1/v/2.wav,nontarget,far\ns1/v/1.wav,fake,spoof,far\n"
    Path("corpus/trials").write_text("model,test,label,room\n" + rows)
    assert (
        "1 spoofed trial" in invoke_scubm("prepare-data", "--impostors", 1, "--corpus", "corpus", "custom", "data")[2]
    )
    assert read_trials(Path("data/trials")).conditions["room"].tolist() == ["near", "far"]
    assert Path("data/pairs").read_text() == "s1/v/1.wav s1/v/2.wav\ns2/v/1.wav s1/v/2.wav\n"


def write_m4a(path, samples):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode(None))


def make_voxceleb():
    """Write six speakers, of whom four are in the trials. The odd ones have M4A files."""
    trial_names = []
    for speaker in range(6):
        for video in range(3):
            name = f"id1000{speaker}/video-{video}/00001.wav"
            path = Path("vox/wav", name)
            path.parent.mkdir(parents=True)
            samples = synthesize_speech(video, 4, speaker)
            if speaker % 2:
                write_m4a(path.with_suffix(".m4a"), samples)
            else:
                soundfile.write(path, samples, 8000)
            trial_names += [name] * (speaker < 4)
    lines = [f"{int(first[:7] == second[:7])} {first} {second}\n" for first, second in combinations(trial_names, 2)]
    Path("vox/veri_test2.txt").write_text("".join(lines))
    rows = [f"id1000{speaker}\tA_Name\t{'fm'[speaker % 2]}\tNew Zealand\tdev\n" for speaker in range(6)]
    Path("vox/vox1_meta.csv").write_text("VoxCeleb1 ID\tVGGFace1 ID\tGender\tNationality\tSet\n" + "".join(rows))


def test_voxceleb_recipe_runs_on_a_mock_tree():
    make_voxceleb()
    run_recipe(
        "voxceleb", "--corpus", "vox", "--exp", "exp", "--components", 8, "--systems", "baseline-1", "--wideband=false"
    )
    result = read_results("exp")["baseline-1"]
    assert (result["targets"], result["nontargets"]) == (12, 54)
    assert result["eer"] < 0.35
    assert {(utterance.speaker, utterance.gender) for utterance in read_sets("exp/data")[0]} == {
        ("id10004", "f"),
        ("id10005", "m"),
    }
    assert "00001.wav New Zealand\n" in Path("exp/data/enroll/spk2nationality").read_text()


def test_voxceleb_lists_must_match_the_audio_and_leave_a_background():
    make_voxceleb()
    argv = "prepare-data", "--corpus", "vox", "--trials", "list", "voxceleb", "data"
    Path("list").write_text("0 id10000/video-0/00001.wav id10009/video-0/00001.wav\n")
    assert "no unique match in the corpus: id10009" in run_expecting_error(*argv)
    Path("list").write_text(
        "".join(f"0 id1000{n}/video-0/00001.wav id1000{n + 3}/video-0/00001.wav\n" for n in range(3))
    )
    assert "no background speech" in run_expecting_error(*argv)


def test_directory_of_speakers_uses_its_pairs():
    make_voxceleb()
    Path("vox/veri_test2.txt").rename("vox/wav/trials")
    run_scubm("prepare-data", "--corpus", "vox/wav", "custom", "data")
    assert len(read_trials(Path("data/trials"))) == 66
    assert {utterance.speaker for utterance in read_sets("data")[0]} == {"id10004", "id10005"}
