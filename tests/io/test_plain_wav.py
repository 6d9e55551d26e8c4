"""The short path for WAV files that need no conversion."""

import struct
from pathlib import Path

import numpy as np
import pytest

from scubm_cli.io.audio.plain_wav import read_plain_wav
from scubm_cli.io.data_directory import Utterance

SAMPLES = np.random.default_rng(0).integers(-32768, 32768, 1000, np.int16)


def encode_wav(samples=SAMPLES, metadata=b"", trailer=b"", format_tag=1, channel_count=1, rate=8000):
    frame_bytes = 2 * channel_count
    header = b"WAVEfmt " + struct.pack(
        "<IHHIIHH", 16, format_tag, channel_count, rate, frame_bytes * rate, frame_bytes, 16
    )
    body = header + metadata + b"data" + struct.pack("<I", samples.nbytes) + samples.tobytes() + trailer
    return b"RIFF" + struct.pack("<I", len(body)) + body


def read_content(content):
    Path("a.wav").write_bytes(content)
    return read_plain_wav(Utterance("u", "u", "", "a.wav"), 8000)


@pytest.mark.parametrize("metadata", [b"", b"JUNK\x05\0\0\0data\0\0"])
def test_plain_wav_gives_its_samples(metadata):
    np.testing.assert_array_equal(read_content(encode_wav(metadata=metadata)), SAMPLES)


OTHER_FILES = {
    "stereo": encode_wav(channel_count=2),
    "other rate": encode_wav(rate=16_000),
    "float": encode_wav(format_tag=3),
    "trailer": encode_wav(trailer=b"LIST\2\0\0\0\0\0"),
    "no samples": encode_wav(SAMPLES[:0], b"JUNK\0\0\0\0"),
    "long": encode_wav(np.tile(SAMPLES, 600)),
    "truncated": encode_wav()[:-100],
    "concatenated": 2 * encode_wav(),
    "empty": b"",
}


@pytest.mark.parametrize("name", OTHER_FILES)
def test_other_files_are_left_to_the_decoders(name):
    assert read_content(OTHER_FILES[name]) is None


@pytest.mark.parametrize("content", [encode_wav() + bytes(2), encode_wav()[:-2], None], ids=["grown", "cut", "deleted"])
def test_a_file_that_changed_after_its_stat_is_left_to_the_decoders(content):
    Path("a.wav").write_bytes(encode_wav())
    utterance = Utterance("u", "u", "", "a.wav")
    assert read_plain_wav(utterance, 8000) is not None
    if content is None:
        Path("a.wav").unlink()
    else:
        Path("a.wav").write_bytes(content)
    assert read_plain_wav(utterance, 8000) is None


def test_any_flipped_bit_in_the_header_is_left_to_the_decoders():
    for bit_index in range(44 * 8):
        content = bytearray(encode_wav())
        content[bit_index // 8] ^= 1 << bit_index % 8
        assert read_content(content) is None, f"bit {bit_index}"
