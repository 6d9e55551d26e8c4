"""The custom layout: a directory of speakers, or Kaldi data directories."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path

import soundfile

from tests.corpora.readers import read_results, read_sets
from tests.helpers import invoke_scubm, run_expecting_error, run_recipe, run_scubm, synthesize_speech


def make_speaker_corpus(speaker_count, recording_count):
    for speaker in range(speaker_count):
        Path(f"my voices/Ann $(touch ran) {speaker}").mkdir(parents=True)
        for index in range(recording_count):
            soundfile.write(
                f"my voices/Ann $(touch ran) {speaker}/take {index}.WAV", synthesize_speech(index, 3, speaker), 8000
            )
    return Path("my voices")


def test_speaker_directory_is_split_without_overlap():
    corpus = make_speaker_corpus(10, 3)
    for speaker_directory in corpus.iterdir():
        shutil.copy(speaker_directory / "take 0.WAV", speaker_directory / "copy.wav")
        (speaker_directory / "._take 0.WAV").write_text("metadata")
    (corpus / "spk2gender").write_text(
        "".join(f"Ann $(touch ran) {speaker} {'fm'[speaker % 2]}\n" for speaker in range(10))
    )
    run_scubm("prepare-data", "--corpus", corpus, "custom", "data")
    run_scubm("validate", "data")
    background, enroll, test = read_sets("data")
    assert (len(background), len(enroll), len(test)) == (18, 4, 8)
    assert not {Path(utterance.source).parent for utterance in background} & {
        Path(utterance.source).parent for utterance in enroll + test
    }


def test_every_skipped_file_is_reported():
    corpus = make_speaker_corpus(4, 2)
    argv = "prepare-data", "--corpus", corpus, "custom", "data"
    first, second = sorted(corpus.iterdir())[:2]
    run_scubm(*argv)
    assert not Path("data/skipped").exists()
    extra_files = [corpus / "loose.wav", first / "memo.m4a", first / "two\nlines é.txt", first / ".hidden.wav"]
    for path in extra_files:
        path.write_text("sound")
    extra_files.append(Path(shutil.copy(first / "take 0.WAV", first / "take 0 again.WAV")))
    for seed, name in enumerate(["call.dat", "no-extension", "truncated.raw"], 5):
        soundfile.write(second / name, synthesize_speech(seed), 8000, format="WAV" if seed % 2 else "FLAC")
    os.truncate(second / "truncated.raw", 9000)
    assert re.search(r"4 files: .*memo.m4a \(not audio\).*loose.wav", invoke_scubm(*argv)[2], re.DOTALL)
    assert Path("data/skipped").read_text().splitlines() == [
        f"{first.name}/.hidden.wav: hidden",
        f"{first.name}/memo.m4a: not audio",
        f"{first.name}/take 0 again.WAV: a copy of {first.name}/take 0.WAV",
        f"{first.name}/two\\nlines é.txt: not audio",
        "loose.wav: not in a speaker's directory",
    ]
    assert sum(map(len, read_sets("data"))) == 8 + 3
    assert "truncated.raw: truncated" in run_expecting_error("validate", "data")
    for path in extra_files:
        path.unlink()
    run_scubm(*argv)
    assert not Path("data/skipped").exists()
    assert "prepare-data" in run_expecting_error("validate", corpus)
    shutil.copy(first / "take 0.WAV", second / "misfiled.wav")
    assert "filed under two speakers" in run_expecting_error(*argv)


def test_trials_in_a_directory_of_speakers_are_rejected():
    corpus = make_speaker_corpus(3, 2)
    (corpus / "trials").write_text("a b target\n")
    assert "trials cannot be used" in run_expecting_error("prepare-data", "--corpus", corpus, "custom", "data")


def test_best_runs_on_the_smallest_corpus_and_reports_skipped_steps():
    process = run_recipe(
        "custom", "--corpus", make_speaker_corpus(3, 2), "--exp", "exp", "--components", 8, "--systems", "sc-mllr best"
    )
    assert list(read_results("exp")) == ["sc-mllr", "best", "best-calibrated"]
    assert "Scores are not normalised" in process.stdout
    assert "too few to calibrate by cross-validation" in process.stdout
    assert not Path("ran").exists()


def test_impostors_option_keeps_one_target_and_ten_impostors_per_test(demo):
    run_scubm("prepare-data", "--corpus", demo.data, "--impostors", 10, "custom", "data")
    counts = Counter(tuple(line.split()[1:]) for line in Path("data/trials").read_text().splitlines())
    assert Counter((label, count) for (_, label), count in counts.items()) == {
        ("target", 1): 192,
        ("nontarget", 10): 192,
    }
