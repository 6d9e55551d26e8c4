"""Decoding of every supported container and codec, including truncated, concatenated and stereo files."""

import io
import struct
import sys
import tracemalloc
from pathlib import Path
from unittest.mock import Mock

import av
import desphere_native
import numpy as np
import pytest
import soundfile
import soxr

from scubm_cli.errors import InputError
from scubm_cli.io.audio import AudioOptions, check_recording, is_audio_file, read_utterances
from scubm_cli.io.audio.decoding import open_audio
from scubm_cli.io.data_directory import Utterance
from tests.helpers import get_shared_path, make_data_directory, run_process, synthesize_speech

RATE = 8000
SPEECH = synthesize_speech(seconds=6)
OTHER_SPEECH = synthesize_speech(1, 6, 1)
ID3V1_TAG = b"TAG" + b"title".ljust(125)
# Container, codec, sample rate and muxer options.
ENCODINGS = {
    "m4a": ("ipod", "aac", 44_100, {}),
    "m4a-faststart": ("ipod", "aac", 16_000, {"movflags": "faststart"}),
    "mp4-fragmented": ("mp4", "aac", 16_000, {"movflags": "empty_moov", "frag_duration": "1000000"}),
    "alac": ("ipod", "alac", 8000, {}),
    "webm": ("webm", "libopus", 48_000, {}),
    "webm-live": ("webm", "libopus", 48_000, {"live": "1"}),
    "opus": ("ogg", "libopus", 16_000, {}),
    "mp3": ("mp3", "libmp3lame", 22_050, {}),
    "mp3-no-length": ("mp3", "libmp3lame", 44_100, {"write_xing": "0"}),
    "wma": ("asf", "wmav2", 16_000, {}),
    "adts": ("adts", "aac", 16_000, {}),
    "flac": ("flac", "flac", 8000, {}),
    "wavpack": ("wv", "wavpack", 8000, {}),
    "caf": ("caf", "alac", 8000, {}),
    "mp3-in-wav": ("wav", "libmp3lame", 16_000, {}),
    "matroska-u8": ("matroska", "pcm_u8", 8000, {}),
    "matroska-s32": ("matroska", "pcm_s32le", 8000, {}),
}


class UnseekableOutput(io.BytesIO):
    def seekable(self):
        return False


def encode_audio(samples, container_format, codec, rate, options=None, *, seekable=True, video=False):
    output = "encoded" if seekable else UnseekableOutput()
    layout = "mono" if samples.ndim == 1 else "stereo"
    with av.open(output, "w", container_format, options=options) as container:
        video_track = container.add_stream("mpeg4", rate=1, width=32, height=32) if video else None
        track = container.add_stream(codec, rate=rate, layout=layout, bit_rate=48_000)
        frame = av.AudioFrame.from_ndarray(samples.astype(np.int16).reshape(1, -1), format="s16", layout=layout)
        frame.sample_rate = RATE
        for _ in range(9 if video else 0):
            container.mux(video_track.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        container.mux([*track.encode(frame), *track.encode(None)])
    return Path(output).read_bytes() if seekable else output.getvalue()


def encode_with_soundfile(samples, container_format, subtype=None, rate=RATE):
    output = io.BytesIO()
    soundfile.write(output, samples.astype(np.int16), rate, subtype, format=container_format)
    return output.getvalue()


def read_samples(utterance, options):
    ((_, blocks),) = read_utterances([utterance], options)
    return np.concatenate(list(blocks))


def decode_audio(content, channel=None):
    """Return the samples of a file with `content`, and check that validation has the same outcome."""
    Path("audio.raw").write_bytes(content)
    utterance = Utterance("u", "u", "", "audio.raw")
    options = AudioOptions(RATE, channel)
    try:
        check_recording([utterance], options)
    except InputError:
        with pytest.raises(InputError):
            read_samples(utterance, options)
        raise
    try:
        return read_samples(utterance, options)
    except InputError as error:
        pytest.fail(f"only decoding rejects the file: {error}")


def assert_same_signal(actual, expected):
    """Allow for a codec's delay, padding and noise."""
    assert abs(len(actual) - len(expected)) < 0.3 * RATE
    fft_size = len(actual) + len(expected)
    correlation = np.fft.irfft(np.fft.rfft(actual, fft_size) * np.fft.rfft(expected, fft_size).conj()).max()
    assert correlation / np.square(expected, dtype=float).sum() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("name", ENCODINGS)
def test_compressed_formats_are_decoded_completely(name):
    assert_same_signal(decode_audio(encode_audio(SPEECH, *ENCODINGS[name])), SPEECH)


@pytest.mark.parametrize("name", sorted(ENCODINGS.keys() - {"mp3-no-length"}))
def test_truncated_compressed_formats_are_rejected(name):
    content = encode_audio(SPEECH, *ENCODINGS[name])
    with pytest.raises(InputError, match="truncated"):
        decode_audio(content[: len(content) * 2 // 3])


@pytest.mark.parametrize("container_format", ["WAV", "WAVEX", "AIFF", "AU", "W64", "RF64", "CAF", "NIST", "OGG", "MP3"])
def test_truncation_error_gives_both_lengths(container_format):
    content = encode_with_soundfile(SPEECH, container_format)
    assert_same_signal(decode_audio(content), SPEECH)
    with pytest.raises(InputError, match=r"with \d+ .* where the header says \d+"):
        decode_audio(content[: len(content) * 2 // 3])


@pytest.mark.parametrize("declared_bytes", [0, 32_000])
@pytest.mark.parametrize(
    ("container_format", "marker", "size_offset", "size_format"),
    [
        ("WAV", b"data", 4, "<I"),
        ("AIFF", b"SSND", 4, ">I"),
        ("AU", b".snd", 8, ">I"),
        ("W64", b"data", 16, "<Q"),
        ("RF64", b"ds64", 16, "<Q"),
        ("CAF", b"data", 4, ">Q"),
    ],
)
def test_too_small_data_length_is_ignored(container_format, marker, size_offset, size_format, declared_bytes):
    content = bytearray(encode_with_soundfile(SPEECH, container_format))
    struct.pack_into(size_format, content, content.index(marker) + size_offset, declared_bytes)
    np.testing.assert_array_equal(decode_audio(content), SPEECH)


@pytest.mark.parametrize(
    ("container_format", "codec"),
    [("wav", "pcm_s16le"), ("w64", "pcm_s16le"), ("flac", "flac")]
    + [(name, "pcm_s16be") for name in ("aiff", "au", "caf")],
)
def test_streamed_file_with_no_length_is_read_completely(container_format, codec):
    content = encode_audio(SPEECH, container_format, codec, RATE, seekable=False)
    np.testing.assert_array_equal(decode_audio(content), SPEECH)


def test_too_small_sample_count_is_ignored():
    flac = bytearray(encode_with_soundfile(SPEECH, "FLAC"))
    flac[22:26] = (10_000).to_bytes(4)
    sphere = encode_with_soundfile(SPEECH, "NIST").replace(b"sample_count -i 48000", b"sample_count -i 10000")
    for content in (flac, sphere):
        np.testing.assert_array_equal(decode_audio(content), SPEECH)


def test_variable_bit_rate_mp3_with_no_length_frame_is_read_completely():
    samples = np.r_[SPEECH, np.zeros(10 * RATE), OTHER_SPEECH]
    content = encode_with_soundfile(samples, "MP3")
    assert_same_signal(decode_audio(content.replace(b"Xing", bytes(4))), samples)


@pytest.mark.parametrize(
    "trailer",
    [b"LIST\xc8\0\0\0" + bytes(range(200)), b"_PMX\xc8\0\0\0" + bytes(range(200)), ID3V1_TAG, bytes(512)],
    ids=["list", "xmp", "id3v1", "padding"],
)
def test_metadata_after_wav_data_is_not_audio(trailer):
    np.testing.assert_array_equal(decode_audio(encode_with_soundfile(SPEECH, "WAV") + trailer), SPEECH)


@pytest.mark.parametrize("container_format", ["FLAC", "MP3", "OGG"])
def test_id3_tags_are_not_audio(container_format):
    content = encode_with_soundfile(SPEECH, container_format)
    prefix = b"" if container_format == "OGG" else b"ID3\3\0\0\0\0\1\0" + bytes(128)
    np.testing.assert_array_equal(decode_audio(prefix + content + ID3V1_TAG), decode_audio(content))


def test_concatenated_wav_files_are_rejected():
    with pytest.raises(InputError, match="a second recording"):
        decode_audio(2 * encode_with_soundfile(SPEECH, "WAV"))


@pytest.mark.parametrize("name", ["mp3", "m4a", "webm-live", "flac"])
def test_concatenated_compressed_files_are_read_completely(name):
    content = b"".join(encode_audio(samples, *ENCODINGS[name]) for samples in (SPEECH, OTHER_SPEECH))
    actual = decode_audio(content)
    assert_same_signal(actual[: len(SPEECH)], SPEECH)
    assert_same_signal(actual[len(SPEECH) :], OTHER_SPEECH)


def test_padding_after_mp3_frames_is_not_audio():
    content = encode_with_soundfile(SPEECH, "MP3")
    actual = decode_audio(content + bytes(3000))
    np.testing.assert_array_equal(actual[: len(SPEECH)], decode_audio(content))
    assert len(actual) < len(SPEECH) + 576  # FFmpeg then keeps the encoder's padding in the last frame.


def test_chained_ogg_is_read_completely_across_rates_and_channel_counts():
    stereo = encode_audio(np.c_[0 * SPEECH, OTHER_SPEECH], "ogg", "libopus", 48_000)
    content = encode_with_soundfile(SPEECH, "OGG") + stereo
    assert_same_signal(decode_audio(content), np.r_[SPEECH, OTHER_SPEECH])


def test_missing_last_ogg_page_is_an_error_for_vorbis_and_a_warning_for_opus(caplog):
    vorbis = encode_with_soundfile(SPEECH, "OGG")
    with pytest.raises(InputError, match="no end-of-stream page"):
        decode_audio(vorbis[: vorbis.rindex(b"OggS")])
    opus = encode_audio(SPEECH, *ENCODINGS["opus"])
    assert len(decode_audio(opus[: opus.rindex(b"OggS")])) > 4 * RATE
    assert "may be truncated" in caplog.text


@pytest.mark.parametrize("name", ["flac", "opus"])
def test_corrupt_frame_is_not_skipped(name):
    content = bytearray(encode_audio(SPEECH, *ENCODINGS[name]))
    content[len(content) // 2] ^= 1
    with pytest.raises(InputError, match="corrupt"):
        decode_audio(content)


@pytest.mark.parametrize("container_format", ["mp4", "matroska", "avi", "mpegts"])
def test_audio_track_of_a_video_is_read(container_format):
    assert_same_signal(decode_audio(encode_audio(SPEECH, container_format, "aac", 48_000, video=True)), SPEECH)


def test_amr_is_decoded():
    rng = np.random.default_rng(0)
    content = b"#!AMR\n" + b"".join(b"\x3c" + rng.bytes(31) for _ in range(100))
    assert len(decode_audio(content)) == 100 * 160
    with pytest.raises(InputError, match="truncated"):
        decode_audio(content[:-9])


@pytest.mark.parametrize("block_count", [149, 150, 1701])
def test_gsm_matches_libsndfile_with_no_extra_block(block_count):
    content = encode_with_soundfile(np.resize(SPEECH, 320 * block_count), "WAV", "GSM610")
    expected = soundfile.read(io.BytesIO(content), dtype="int16")[0][: 320 * block_count]
    np.testing.assert_array_equal(decode_audio(content), expected)


def test_opus_from_a_lower_rate_is_rejected():
    Path("a.opus").write_bytes(encode_with_soundfile(SPEECH, "OGG", "OPUS"))
    with pytest.raises(InputError, match="8000 Hz is below"):
        read_samples(Utterance("u", "u", "", "a.opus"), AudioOptions(16_000))


@pytest.mark.parametrize(
    "playlist",
    ["ffconcat version 1.0\nfile a.mp3\n", "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\na.mp3\n#EXT-X-ENDLIST\n"],
)
def test_playlists_do_not_open_other_files(playlist):
    Path("a.mp3").write_bytes(encode_with_soundfile(SPEECH, "MP3"))
    Path("list.m3u8").write_text(playlist)
    with av.open("list.m3u8") as unrestricted:
        assert unrestricted.streams.audio
    with pytest.raises(InputError, match="not audio"):
        read_samples(Utterance("u", "u", "", "list.m3u8"), AudioOptions(RATE))


def test_one_byte_sphere_needs_sample_coding():
    content = encode_with_soundfile(SPEECH, "NIST", "ULAW")
    assert_same_signal(decode_audio(content), SPEECH)
    with pytest.raises(InputError, match="no sample_coding"):
        decode_audio(content.replace(b"sample_coding", b"unknown_field"))


def test_sigpipe_in_an_earlier_stage_is_not_an_error():
    content = encode_with_soundfile(SPEECH, "WAV")
    Path("a.wav").write_bytes(content)
    utterance = Utterance("u", "u", "", f"cat a.wav /dev/zero | head -c {len(content)} |")
    np.testing.assert_array_equal(read_samples(utterance, AudioOptions(RATE, allow_pipes=True)), SPEECH)


def test_error_on_resampled_audio_is_printed_alone_and_wav_needs_no_ffmpeg(tmp_path):
    soundfile.write("nan.wav", np.r_[np.zeros(600_000), np.nan], 16_000, "FLOAT")
    soundfile.write("short.wav", soxr.resample(SPEECH, RATE, 16_000), 16_000)
    make_data_directory(tmp_path / "d", {"a": "nan.wav", "b": "short.wav"}, segments="a a 0 -1\nb b 0 1\nc b 1 9\n")
    argv = sys.executable, "-X", "importtime", "-m", "scubm_cli", "extract-feats", "d", "f.h5"
    stderr = run_process(*argv, check=False).stderr
    assert "2 problems" in stderr
    assert "nanobind" not in stderr
    assert "soundfile" in stderr
    assert "av.container" not in stderr


def test_long_compressed_stereo_takes_bounded_memory():
    samples = np.tile(SPEECH, 200)
    Path("long.flac").write_bytes(encode_with_soundfile(np.c_[samples, samples], "FLAC"))
    tracemalloc.start()
    ((_, blocks),) = read_utterances([Utterance("u", "u", "", "long.flac")], AudioOptions(RATE))
    sample_count = sum(map(len, blocks))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sample_count == len(samples)
    assert peak_bytes < 2 * samples.nbytes


def mute_outside_interval(samples, start_seconds, end_seconds):
    times = np.arange(len(samples)) / RATE
    return samples * ((start_seconds <= times) & (times < end_seconds))


def encode_stereo(left, right, encoding):
    samples = np.c_[left, right]
    return encode_with_soundfile(samples, "WAV") if encoding == "wav" else encode_audio(samples, *ENCODINGS[encoding])


NOISE = np.random.default_rng(0).normal(size=len(SPEECH))
FIRST_TURN = mute_outside_interval(SPEECH, 0, 3)
SECOND_TURN = mute_outside_interval(OTHER_SPEECH, 3, 6)
ONE_VOICE = {
    "dithered": (SPEECH, SPEECH + np.rint(NOISE)),
    "panned": (0.3 * SPEECH, SPEECH),
    "inverted": (SPEECH, -0.9 * SPEECH),
    "delayed": (SPEECH, 0.8 * np.roll(SPEECH, 3) + 20 * NOISE),
    "left-silent": (0 * SPEECH, SPEECH),
    "left-noise": (30 * NOISE + 500, SPEECH),
    "left-silent-at-first": (mute_outside_interval(SPEECH, 4, 6), SPEECH),
}
TWO_TALKERS = {
    "simultaneous": (SPEECH, OTHER_SPEECH),
    "turns": (FIRST_TURN, SECOND_TURN),
    "crosstalk": (FIRST_TURN + 0.2 * SECOND_TURN, SECOND_TURN + 0.2 * FIRST_TURN),
    "one-word": (SPEECH, mute_outside_interval(OTHER_SPEECH, 4, 4.8) + 10 * NOISE),
    "quiet": (FIRST_TURN, 0.02 * SECOND_TURN),
}


@pytest.mark.parametrize("encoding", ["wav", "mp3", "opus", "m4a"])
@pytest.mark.parametrize("name", ONE_VOICE)
def test_stereo_of_one_voice_needs_no_channel(name, encoding):
    assert_same_signal(decode_audio(encode_stereo(*ONE_VOICE[name], encoding)), SPEECH)


@pytest.mark.parametrize("encoding", ["wav", "mp3", "opus", "m4a"])
@pytest.mark.parametrize("name", TWO_TALKERS)
def test_stereo_of_two_talkers_needs_a_channel(name, encoding):
    with pytest.raises(InputError, match="--channel"):
        decode_audio(encode_stereo(*TWO_TALKERS[name], encoding))


def test_second_talker_after_the_first_block_needs_a_channel():
    left = np.tile(SPEECH, 12)
    content = encode_stereo(left, np.r_[np.zeros(11 * len(SPEECH)), OTHER_SPEECH], "wav")
    with pytest.raises(InputError, match="--channel"):
        decode_audio(content)
    np.testing.assert_array_equal(decode_audio(content, channel=0), left)


def test_shorten_is_decoded_once_and_only_when_its_samples_are_read(monkeypatch):
    decode = Mock(wraps=desphere_native.shorten_to_pcm)
    monkeypatch.setattr(desphere_native, "shorten_to_pcm", decode)
    path = get_shared_path("formats/sphere") / "qlpc_ar2.sph"
    assert is_audio_file(path)
    with open_audio(str(path)) as stream:
        assert decode.call_count == 0
        first, second = (next(stream.iter_blocks()).samples for _ in range(2))
    assert decode.call_count == 1
    np.testing.assert_array_equal(first, second)


def test_truncated_shorten_is_rejected():
    content = (get_shared_path("formats/sphere") / "qlpc_ar2.sph").read_bytes()
    with pytest.raises(InputError, match="corrupt"):
        decode_audio(content[:-2000])


@pytest.mark.parametrize(("codec", "sample_format"), [("wavpack", "s16p"), ("wavpack", "s32p"), ("pcm_f64le", "dbl")])
def test_each_of_many_channels_is_decoded_exactly(codec, sample_format):
    samples = np.random.default_rng(0).integers(-9999, 9999, (3000, 16), np.int16)
    layout = "hexadecagonal"
    with av.open("encoded", "w", "matroska") as container:
        track = container.add_stream(codec, rate=RATE, layout=layout, format=sample_format)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="s16", layout=layout)
        frame.sample_rate = RATE
        container.mux([*track.encode(frame), *track.encode(None)])
    np.testing.assert_array_equal(decode_audio(Path("encoded").read_bytes(), channel=15), samples[:, 15])


def test_a_compressed_file_is_opened_once_for_each_pass(monkeypatch):
    Path("a.flac").write_bytes(encode_with_soundfile(SPEECH, "FLAC"))
    monkeypatch.setattr(av, "open", Mock(wraps=av.open))
    with open_audio("a.flac") as stream:
        for pass_count in (1, 2):
            np.testing.assert_array_equal(np.vstack([block.samples for block in stream.iter_blocks()])[:, 0], SPEECH)
            assert av.open.call_count == pass_count
