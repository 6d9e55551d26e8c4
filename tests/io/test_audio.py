"""Reading audio through `extract-feats`: formats, channels, segments, pipes and bad files."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from scubm_cli.io.archive import Archive
from scubm_cli.io.audio import AudioOptions, read_utterances
from scubm_cli.io.audio.stream import BLOCK_SAMPLES
from scubm_cli.io.data_directory import Utterance
from tests.helpers import (
    get_shared_path,
    invoke_scubm,
    make_data_directory,
    read_dataset,
    run_expecting_error,
    run_scubm,
    synthesize_speech,
)

EXTRACT_WITHOUT_VAD = "extract-feats", "--vad", 0


def extract_frames(data_directory, *options):
    run_scubm(*EXTRACT_WITHOUT_VAD, *options, data_directory, data_directory / "feats.h5")
    return read_dataset(data_directory / "feats.h5", "frames")


@pytest.mark.parametrize(
    "name",
    [
        "alaw_allcodes",
        "ulaw_allcodes",
        "pcm16be_mono",
        "pcm16be_stereo",
        "pcm16le_mono",
        "pcm16le_stereo",
        "qlpc_ar2",
        "qlpc_ar2_stereo",
        "qlpc_hi",
        "ulaw_bitshift",
    ],
)
def test_sphere_with_any_extension_gives_exact_samples(name):
    sphere_directory = get_shared_path("formats/sphere")
    content = (sphere_directory / f"{name}.sph").read_bytes()
    Path("x.wav").write_bytes(content)
    sample_rate = int(content.split(b"sample_rate -i ")[1].split()[0])
    channel_count = 2 if name.endswith("stereo") else 1
    expected = np.fromfile(sphere_directory / f"{name}.s16le", "<i2").reshape(-1, channel_count)
    for channel in range(channel_count):
        ((_, blocks),) = read_utterances([Utterance("x", "x", "", "x.wav")], AudioOptions(sample_rate, channel))
        np.testing.assert_array_equal(np.concatenate(list(blocks)), expected[:, channel])


@pytest.mark.parametrize(
    ("file_name", "subtype", "sample_rate"),
    [
        ("a.flac", "PCM_24", 8000),
        ("a.wav", "FLOAT", 44_100),
        ("a.nist", "PCM_16", 16_000),
        ("a.raw.wav", "PCM_32", 48_000),
    ],
)
def test_other_rates_and_containers_give_the_same_features(file_name, subtype, sample_rate, tmp_path):
    samples = synthesize_speech(seconds=20)
    soundfile.write(file_name, soxr.resample(samples / 32768, 8000, sample_rate), sample_rate, subtype)
    actual = extract_frames(make_data_directory(tmp_path / "a", {"u": file_name}))
    expected = extract_frames(make_data_directory(tmp_path / "b", {"u": samples}))
    assert np.abs(actual - expected).mean() < 0.02


def test_sample_rate_below_the_front_end_rate_is_rejected(tmp_path):
    data_directory = make_data_directory(tmp_path, {"u": synthesize_speech()})
    message = run_expecting_error(*EXTRACT_WITHOUT_VAD, "--sample-rate", 16_000, data_directory, "f.h5")
    assert "8000 Hz is below" in message


def test_channel_option_is_required_only_for_different_channels(tmp_path):
    left = synthesize_speech()
    right = synthesize_speech(1)
    stereo = make_data_directory(tmp_path / "stereo", {"u": np.c_[left, right]})
    mono = make_data_directory(tmp_path / "mono", {"u": right})
    duplicated = make_data_directory(tmp_path / "duplicated", {"u": np.c_[right, right]})
    assert "--channel" in run_expecting_error(*EXTRACT_WITHOUT_VAD, stereo, "f.h5")
    expected = extract_frames(mono)
    np.testing.assert_array_equal(extract_frames(stereo, "--channel", "b"), expected)
    np.testing.assert_array_equal(extract_frames(mono, "--channel", "B"), expected)
    np.testing.assert_array_equal(extract_frames(duplicated), expected)


def test_every_bad_file_is_listed_and_skip_bad_records_them(tmp_path):
    Path("empty.wav").touch()
    Path("text.wav").write_text("not audio " * 50)
    soundfile.write("nan.wav", np.r_[np.zeros(900), np.nan], 8000, "FLOAT")
    for name, container_format in (("short.sph", "NIST"), ("short.wav", "WAV"), ("short.flac", "FLAC")):
        soundfile.write(name, synthesize_speech(), 8000, format=container_format)
        Path(name).write_bytes(Path(name).read_bytes()[:20_000])
    causes = {
        "missing.wav": "No such file",
        "empty.wav": "the file is empty",
        "text.wav": "not audio",
        "nan.wav": "it has NaN",
        "short.sph": "truncated",
        "short.wav": "truncated",
        "short.flac": "truncated",
        ".": "Is a directory",
    }
    bad_sources = {f"bad{index}": name for index, name in enumerate(causes)}
    data_directory = make_data_directory(tmp_path / "d", {"good": synthesize_speech(), **bad_sources})
    for argv in (["extract-feats", data_directory, "f.h5"], ["validate", data_directory]):
        message = run_expecting_error(*argv)
        for utterance_id, name in bad_sources.items():
            assert re.search(f"{utterance_id}: .*: {causes[name]}", message)
    run_scubm("extract-feats", "--skip-bad", data_directory, "f.h5")
    assert Archive(Path("f.h5")).read_strings("utterances") == ["good"]
    assert Archive(Path("f.h5")).read_strings("skipped") == list(bad_sources)
    assert run_scubm("info", "f.h5").count("skipped file:") == len(bad_sources)


def test_commands_run_only_when_allowed(tmp_path):
    expected = extract_frames(make_data_directory(tmp_path / "plain", {"u": synthesize_speech()}))
    wav = (tmp_path / "plain/0.wav").read_bytes()
    data_directory = make_data_directory(tmp_path / "d", {"u": "touch ran; cat piped.wav |"})
    assert "--allow-pipes" in run_expecting_error(*EXTRACT_WITHOUT_VAD, "--skip-bad", data_directory, "f.h5")
    assert "--allow-pipes" in run_expecting_error("validate", data_directory)
    assert not Path("ran").exists()
    for length_placeholder in (b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x00\xf0\xff\x7f"):
        Path("piped.wav").write_bytes(wav[:4] + length_placeholder + wav[8:40] + length_placeholder + wav[44:])
        np.testing.assert_array_equal(extract_frames(data_directory, "--allow-pipes"), expected)
    assert Path("ran").exists()
    make_data_directory(data_directory, {"u": "(cat piped.wav; false) | cat |"})
    assert "status 1" in run_expecting_error(*EXTRACT_WITHOUT_VAD, "--allow-pipes", data_directory, "f.h5")


def test_segments_can_overlap_select_a_channel_and_end_slightly_late(tmp_path):
    left = synthesize_speech(seconds=40)
    right = synthesize_speech(1, 40)
    segments = "a r 0.5 20 0\nb r 15 -1 0\nc r 17 18 0\nd r 38 40.4 1\n"
    segmented = make_data_directory(tmp_path / "segmented", {"r": np.c_[left, right]}, segments=segments)
    excerpts = {"a": left[4000:160_000], "b": left[120_000:], "c": left[136_000:144_000], "d": right[304_000:]}
    expected = extract_frames(make_data_directory(tmp_path / "excerpts", excerpts))
    np.testing.assert_allclose(extract_frames(segmented), expected, atol=1e-3)
    (segmented / "segments").write_text("late r 38 41 0\n")
    assert "late: the segment runs past" in run_expecting_error(*EXTRACT_WITHOUT_VAD, segmented, "f.h5")


def test_overlapping_segments_are_exact_across_block_boundaries():
    samples = np.random.default_rng(0).integers(-1000, 1000, 4 * BLOCK_SAMPLES, np.int16)
    soundfile.write("long.wav", samples, 8000)
    time_ranges = [(0, 140), (60, 70), (65, 200), (250, 260)]
    utterances = [Utterance("u", "u", "", "long.wav", start=start, end=end) for start, end in time_ranges]
    for (_, blocks), (start, end) in zip(read_utterances(utterances, AudioOptions(8000)), time_ranges, strict=True):
        np.testing.assert_array_equal(np.concatenate(list(blocks)), samples[8000 * start : 8000 * end])


@pytest.mark.parametrize("copy_count", [0, 1])
def test_batching_recordings_into_one_task_does_not_change_features(copy_count, tmp_path):
    speech = synthesize_speech()
    soundfile.write("wideband.flac", soxr.resample(speech, 8000, 16_000), 16_000)
    # The NaN is in the second block, so decoding fails after it has produced samples.
    soundfile.write("late.wav", np.r_[np.tile(speech / 32768, 23), np.nan], 8000, "FLOAT")
    special_sources = {3: "wideband.flac", 9: "late.wav", 10: "missing.wav", 17: speech[:50], 18: np.zeros(4000)}
    audio = {f"u{index:03}": special_sources.get(index, speech[50 * index :]) for index in range(130)}
    warps = "".join(f"{name} {1.1 if index // 7 % 2 else 1.0}\n" for index, name in enumerate(audio))
    data_directory = make_data_directory(tmp_path / "d", audio, warps=warps)
    options = "--skip-bad", "--copies", copy_count, "--warps", data_directory / "warps"
    for thread_count in (1, 8):  # With 8 threads, each task has one recording.
        run_scubm("extract-feats", "--threads", thread_count, *options, data_directory, f"{thread_count}.h5")
    assert read_dataset("1.h5", "skipped").tolist() == [b"u009", b"u010"]
    for name in ("utterances", "lengths", "frames"):
        np.testing.assert_array_equal(read_dataset("1.h5", name), read_dataset("8.h5", name))


def test_utterances_with_no_speech_are_kept_and_reported(tmp_path):
    audio = {"silent": np.zeros(8000), "tiny": synthesize_speech()[:50], "voice": synthesize_speech()}
    status, _, stderr = invoke_scubm("extract-feats", make_data_directory(tmp_path, audio), "f.h5")
    assert status == 0
    assert "silent, tiny" in stderr
    assert "2 with no speech" in stderr
    assert (read_dataset("f.h5", "lengths") > 0).tolist() == [False, False, True]


def test_peak_memory_for_a_long_file_is_proportional_to_its_features(tmp_path):
    soundfile.write("long.wav", np.repeat(np.tile(synthesize_speech(seconds=10), 180), 2), 16_000)
    extract_frames(make_data_directory(tmp_path / "warm-up", {"u": synthesize_speech()}))  # Loads the kernels.
    tracemalloc.start()
    run_scubm(*EXTRACT_WITHOUT_VAD, make_data_directory(tmp_path / "d", {"u": "long.wav"}), "f.h5")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 3 * read_dataset("f.h5", "frames").nbytes
