"""Compares the data length in a WAV, RF64, W64, AIFF, AU or CAF header with the size of the file.

Both libsndfile and FFmpeg stop at the smaller of the two lengths without an error.
"""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

from scubm_cli.errors import InputError
from scubm_cli.io.audio.stream import check_length

HEAD_BYTES = 8192
_TOLERANCE_BYTES = 64  # Some writers count their header in the data length, or omit a pad byte.
_MIN_PLACEHOLDER_BYTES = 0x7F000000  # Programs that write to a pipe declare 2 GB or more. This is sox's for AIFF.
_TAG = re.compile(rb"ID3[\x02-\x04]\x00|TAG|APETAGEX|LIST")
_CHUNK_ID = re.compile(rb"[\w ]{4}")


class ByteReader:
    """Random access to `file`, with no system call for its first HEAD_BYTES."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.head = file.read(HEAD_BYTES)
        self.size = file.seek(0, os.SEEK_END)

    def read(self, offset: int, count: int) -> bytes:
        """Return `count` bytes from `offset`, or fewer at the end of the file."""
        if offset + count <= HEAD_BYTES:
            return self.head[offset : offset + count]
        self.file.seek(min(offset, self.size))
        return self.file.read(count)


@dataclass(frozen=True)
class _ChunkLayout:
    first_offset: int
    data_id: bytes
    size_format: str  # For the struct module.
    id_bytes: int = 4
    alignment: int = 2
    size_bias: int = 0  # Header bytes that a chunk's size includes.


_LAYOUTS = {
    b"RIFF": _ChunkLayout(12, b"data", "<I"),
    b"RIFX": _ChunkLayout(12, b"data", ">I"),
    b"RF64": _ChunkLayout(12, b"data", "<I"),
    b"FORM": _ChunkLayout(12, b"SSND", ">I"),
    b"caff": _ChunkLayout(8, b"data", ">Q", alignment=1),
    b"riff": _ChunkLayout(40, b"data", "<Q", id_bytes=16, alignment=8, size_bias=24),
}
_AU_SIZE_FORMATS = {b".snd": ">I", b"dns.": "<I"}
_RF64_SIZE_OFFSET = 28


class Chunk(NamedTuple):
    """A chunk of a file. `size_offset` and `size_format` locate and encode the header field that has its `size`."""

    id: bytes
    offset: int  # Of the payload.
    size: int
    size_offset: int
    size_format: str


def _iter_chunks(reader: ByteReader, layout: _ChunkLayout, offset: int) -> Iterator[Chunk]:
    header_bytes = layout.id_bytes + struct.calcsize(layout.size_format)
    while len(header := reader.read(offset, header_bytes)) == header_bytes and _CHUNK_ID.match(header):
        size = max(struct.unpack_from(layout.size_format, header, layout.id_bytes)[0] - layout.size_bias, 0)
        yield Chunk(header[:4], offset + header_bytes, size, offset + layout.id_bytes, layout.size_format)
        offset += header_bytes + size + -size % layout.alignment


def find_data_chunk(reader: ByteReader) -> Chunk | None:
    """Return the chunk of samples as the header declares it, or None for any other format."""
    magic = reader.head[:4]
    if reader.size < _RF64_SIZE_OFFSET + 8:
        return None
    if size_format := _AU_SIZE_FORMATS.get(magic):
        offset, size = struct.unpack_from(size_format + "I", reader.head, 4)
        return Chunk(b"", offset, size, 8, size_format)
    if layout := _LAYOUTS.get(magic):
        for chunk in _iter_chunks(reader, layout, layout.first_offset):
            if chunk.id == layout.data_id and magic == b"RF64":
                size = struct.unpack_from("<Q", reader.head, _RF64_SIZE_OFFSET)[0]
                return Chunk(chunk.id, chunk.offset, size, _RF64_SIZE_OFFSET, "<Q")
            if chunk.id == layout.data_id:
                return chunk
    return None


def _is_trailer(reader: ByteReader, data: Chunk) -> bool:
    """Return whether the bytes after the declared end of `data` are metadata or padding, not samples."""
    end = data.offset + data.size
    layout = _LAYOUTS.get(reader.head[:4])
    for offset in {end, end + -data.size % (layout.alignment if layout else 1)}:
        chunks = list(_iter_chunks(reader, layout, offset)) if layout else []
        if any(chunk.id in (reader.head[:4], data.id) for chunk in chunks):
            raise InputError(
                f"a second recording follows the first: the header says {data.size} bytes of audio, "
                f"but {reader.size - data.offset} follow it. Join recordings with an audio editor, not by concatenation"
            )
        if _TAG.match(reader.read(offset, 8)) or (chunks and chunks[0].offset + chunks[0].size <= reader.size):
            return True
    return reader.size - end <= HEAD_BYTES and len(set(reader.read(end, HEAD_BYTES))) == 1


def compute_length_patch(reader: ByteReader) -> tuple[int, bytes] | None:
    """Return (file offset, bytes) that correct a missing or too small data length, or None if none is needed.

    Raises InputError if the file is shorter than its header says.
    """
    if (data := find_data_chunk(reader)) is None:
        return None
    actual_bytes = max(reader.size - data.offset, 0)
    if abs(actual_bytes - data.size) <= _TOLERANCE_BYTES:
        return None
    if data.size < actual_bytes and _is_trailer(reader, data):
        return None
    if data.size < _MIN_PLACEHOLDER_BYTES:
        check_length(actual_bytes, data.size, "bytes of audio")
    if actual_bytes >> 8 * struct.calcsize(data.size_format):
        raise InputError(f"the header says {data.size} bytes of audio, but {actual_bytes} follow. Convert it to FLAC")
    layout = _LAYOUTS.get(reader.head[:4])
    return data.size_offset, struct.pack(data.size_format, actual_bytes + (layout.size_bias if layout else 0))
