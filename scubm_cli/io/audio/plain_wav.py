"""Reads short WAV files that need no conversion, since opening one with a decoder costs more than its features."""

import io
import os
import struct

import numpy as np

from scubm_cli.io.audio.chunks import ByteReader, find_data_chunk
from scubm_cli.io.audio.stream import BLOCK_SAMPLES
from scubm_cli.io.data_directory import Utterance

# "RIFF", its size, "WAVEfmt ", format tag, channel count, sample rate, bytes per second and per frame, and bit depth.
_HEADER = struct.Struct("<4sI8s4xHHIIHH")
_MAX_HEADER_BYTES = 1024


def read_plain_wav(utterance: Utterance, sample_rate: int) -> np.ndarray | None:
    """Return the recording of `utterance`, (sample_count,) int16, if it is mono 16-bit WAV at `sample_rate` Hz.

    Return None for every other file, and for one that is longer than a block, unreadable, or not exactly as long as its
    header says. `open_audio` decodes or rejects those.
    """
    if not utterance.source.endswith((".wav", ".WAV")):
        return None
    ((size, _),) = utterance.file_stats
    if not _HEADER.size < size <= 2 * BLOCK_SAMPLES or size % 2:
        return None
    content = np.empty(size + 1, np.uint8)  # The extra byte shows whether the file has grown.
    try:
        descriptor = os.open(utterance.source, os.O_RDONLY)
        try:
            read_count = os.readinto(descriptor, content.data)
        finally:
            os.close(descriptor)
    except OSError:
        return None
    header = content[: min(size, _MAX_HEADER_BYTES)].tobytes()
    expected_fields = b"RIFF", size - 8, b"WAVEfmt ", 1, 1, sample_rate, 2 * sample_rate, 2, 16
    if read_count != size or _HEADER.unpack_from(header) != expected_fields:
        return None
    data = find_data_chunk(ByteReader(io.BytesIO(header)))
    if not (data and data.size and data.offset + data.size == size):
        return None
    return content[data.offset : size].view("<i2")
