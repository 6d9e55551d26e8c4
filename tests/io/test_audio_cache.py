"""The cache of decoded audio: equal samples and errors, one decoding in a run, and nothing left afterwards."""

import errno
import os
import shutil
from collections import Counter
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
import soundfile
import soxr

from scubm_cli.errors import InputError
from scubm_cli.io.audio import AudioOptions, read_utterances, spool, utterances
from scubm_cli.io.audio.stream import BLOCK_SAMPLES, regroup_blocks
from scubm_cli.io.audio_cache import AudioCache, create_audio_cache
from scubm_cli.io.data_directory import Utterance
from tests.helpers import invoke_scubm, make_data_directory, run_recipe, synthesize_speech

CACHE_DIRECTORY = Path("cache")


@pytest.fixture
def options():
    with create_audio_cache(CACHE_DIRECTORY):
        yield AudioOptions(8000, cache=AudioCache(CACHE_DIRECTORY))


@pytest.fixture
def decoded_streams(monkeypatch):
    """A list that gains an entry for each pass over a recording."""
    streams = []
    iter_blocks = utterances._iter_checked_blocks
    monkeypatch.setattr(
        utterances, "_iter_checked_blocks", lambda stream, rate: streams.append(stream) or iter_blocks(stream, rate)
    )
    return streams


def write_audio(name, subtype, sample_rate=8000, channel_count=1, seed=0, seconds=3):
    samples = soxr.resample(synthesize_speech(seed, seconds) / 32768, 8000, sample_rate)
    soundfile.write(name, np.outer(samples, [1, 0.5][:channel_count]), sample_rate, subtype)


def read_samples(source, options, *segment):
    ((_, blocks),) = read_utterances([Utterance("u", "s", "", source, *segment)], options)
    return np.concatenate(list(blocks))


def count_entries():
    return len(list(CACHE_DIRECTORY.glob("*.samples")))


@pytest.mark.parametrize(
    ("name", "subtype", "sample_rate", "channel_count"),
    [
        ("a.ogg", "OPUS", 16_000, 1),
        ("a.mp3", "MPEG_LAYER_III", 44_100, 2),
        ("a.flac", "PCM_16", 8000, 1),
        ("a.wav", "GSM610", 8000, 1),
        ("a.wav", "PCM_16", 16_000, 1),
    ],
)
def test_a_recording_is_decoded_once_into_the_same_samples(
    name, subtype, sample_rate, channel_count, options, decoded_streams
):
    write_audio(name, subtype, sample_rate, channel_count)
    segment = read_samples(name, options, 1, 2)
    recording = read_samples(name, options)
    assert len(decoded_streams) == 1
    expected = read_samples(name, AudioOptions(8000))
    np.testing.assert_array_equal(recording, expected, strict=True)
    np.testing.assert_array_equal(segment, expected[8000:16_000], strict=True)


@pytest.mark.parametrize(("limit", "pass_count"), [("_MAX_MEMORY_BYTES", 1), ("_MAX_FILE_BYTES", 2)])
def test_channel_selection_decodes_again_only_past_the_spools_limit(limit, pass_count, monkeypatch, decoded_streams):
    write_audio("a.flac", "PCM_16", channel_count=2, seconds=80)
    expected = read_samples("a.flac", AudioOptions(8000, channel=0))
    monkeypatch.setattr(spool, limit, 1000)
    decoded_streams.clear()
    np.testing.assert_array_equal(read_samples("a.flac", AudioOptions(8000)), expected)
    assert len(decoded_streams) == pass_count


def test_pcm_at_the_output_rate_is_not_copied(options):
    write_audio("a.wav", "PCM_16")
    read_samples("a.wav", options)
    assert count_entries() == 0


def test_another_channel_rate_or_content_is_another_entry(options):
    for seed in (0, 1):
        write_audio("a.flac", "PCM_16", 16_000, channel_count=2, seed=seed)
        for channel, sample_rate in ((0, 8000), (1, 8000), (1, 16_000)):
            actual = read_samples("a.flac", replace(options, channel=channel, sample_rate=sample_rate))
            np.testing.assert_array_equal(actual, read_samples("a.flac", AudioOptions(sample_rate, channel)))
    assert count_entries() == 6


def test_a_truncated_file_is_not_stored_and_its_start_is_readable(options):
    write_audio("a.flac", "PCM_16", 48_000, seconds=40)
    content = Path("a.flac").read_bytes()
    Path("a.flac").write_bytes(content[: len(content) * 9 // 10])
    assert len(read_samples("a.flac", options, 0, 1)) == 8000
    with pytest.raises(InputError, match="truncated"):
        read_samples("a.flac", options)
    assert count_entries() == 0


def test_a_cached_command_still_needs_allow_pipes(options):
    write_audio("a.wav", "PCM_16")
    read_samples("cat a.wav |", replace(options, allow_pipes=True))
    assert count_entries() == 1
    with pytest.raises(InputError, match="--allow-pipes"):
        read_samples("cat a.wav |", options)


def test_the_cache_leaves_half_the_free_space(options, monkeypatch):
    write_audio("a.flac", "PCM_16")
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=usage.free // 3))
    assert len(read_samples("a.flac", options)) == soundfile.info("a.flac").frames
    assert count_entries() == 0


def test_a_write_error_frees_the_space_and_fails_no_read(options, monkeypatch):
    def exceed_quota(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    for name in ("a.flac", "b.flac"):
        write_audio(name, "PCM_16")
    expected = read_samples("a.flac", options)
    monkeypatch.setattr(Path, "replace", exceed_quota)
    np.testing.assert_array_equal(read_samples("b.flac", options), expected)
    assert not CACHE_DIRECTORY.exists()


@pytest.mark.parametrize(("error_number", "status"), [(errno.EDQUOT, 0), (errno.EIO, 1)])
def test_a_step_that_lacks_space_is_repeated_without_the_cache(error_number, status, options, monkeypatch, tmp_path):
    def fail_while_cached(_):
        if count_entries():
            raise OSError(error_number, "")

    write_audio("a.flac", "PCM_16")
    monkeypatch.setenv("SCUBM_AUDIO_CACHE", str(CACHE_DIRECTORY))
    monkeypatch.setattr(os, "fsync", fail_while_cached)
    assert invoke_scubm("extract-feats", make_data_directory(tmp_path / "a", {"u": "a.flac"}), "a.h5")[0] == status
    assert Path("a.h5").exists() != CACHE_DIRECTORY.exists()


def test_a_command_is_another_entry_in_another_directory(options, tmp_path):
    options = replace(options, allow_pipes=True, cache=AudioCache(CACHE_DIRECTORY.absolute()))
    for value in (1, 2):
        with chdir(mkdtemp(dir=tmp_path)):
            soundfile.write("a.wav", np.full(100, value, np.int16), 8000)
            os.utime("a.wav", (0, 0))
            assert read_samples("cat a.wav |", options)[0] == value


def test_regrouped_blocks_have_one_size():
    samples = np.arange(3 * BLOCK_SAMPLES + 5)
    blocks = list(regroup_blocks(np.split(samples, [7, 7, 2 * BLOCK_SAMPLES + 9])))
    assert list(map(len, blocks)) == [BLOCK_SAMPLES] * 3 + [5]
    np.testing.assert_array_equal(np.concatenate(blocks), samples)


def test_the_cache_is_private_and_deletes_only_its_own_files():
    with create_audio_cache(CACHE_DIRECTORY):
        assert CACHE_DIRECTORY.stat().st_mode & 0o077 == 0
        AudioCache(CACHE_DIRECTORY).write_entry("key", [np.ones(3, np.int16)])
        (CACHE_DIRECTORY / "notes.txt").touch()
    assert [path.name for path in CACHE_DIRECTORY.iterdir()] == ["notes.txt"]


def test_a_recipe_decodes_each_recording_once_even_if_its_jobs_inherit_no_environment(tmp_path):
    for seed, name in enumerate(("background", "enroll", "test")):
        commands = {}
        for speaker in range(2):
            utterance_id = f"{name}{speaker}"
            soundfile.write(f"{utterance_id}.wav", synthesize_speech(seed, speaker=speaker), 8000)
            commands[utterance_id] = f"echo {utterance_id} >&3; cat {utterance_id}.wav"
        pipes = {key: f"({command}) 3>>$PWD/decoded.txt |" for key, command in commands.items()}
        make_data_directory(tmp_path / "corpus" / name, pipes)
    Path("corpus/trials").write_text("enroll0 test0 target\nenroll0 test1 nontarget\n")
    launcher = "env -u SCUBM_AUDIO_CACHE scubm launch-local"
    recipe_options = "--systems", "baseline-1", "--stop-stage", 1, "--nj", 2, "--cmd", launcher, "--allow-pipes"
    run_recipe("custom", "--corpus", "corpus", "--exp", "exp", *recipe_options)
    assert list(Counter(Path("decoded.txt").read_text().split()).values()) == [1] * 6
    assert Path("exp/features/sc-ubm/test.h5").exists()
    assert not Path("exp/.audio-cache").exists()
