"""Checks the framing of compressed containers, since FFmpeg treats most truncation as the end of the stream."""

import logging
import re
import struct
from itertools import pairwise

from scubm_cli.errors import InputError
from scubm_cli.io.audio.chunks import ByteReader
from scubm_cli.io.audio.stream import check_length

log = logging.getLogger(__name__)

_EBML_MAGIC = b"\x1a\x45\xdf\xa3"
_ASF_MAGIC = b"\x30\x26\xb2\x75\x8e\x66\xcf\x11"
_ASF_FILE_PROPERTIES = b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11"
_OGG_HEADER = struct.Struct("<4sxB8xI8xB")  # Magic, flags, serial number, segment count.
_OGG_FIRST_PAGE = 2
_OGG_LAST_PAGE = 4
_ID3V1_BYTES = 128
_APE_FOOTER_BYTES = 32
# The low bit of Xing's flags says that a frame count follows.
_MP3_LENGTH_FRAME = re.compile(rb"(?s)\xff.{12,37}?(?:(?:Xing|Info)\0\0\0[\1\3\5\7\x09\x0b\x0d\x0f]|VBRI.{10})(.{4})")


def _find_end_before_tags(reader: ByteReader) -> int:
    """Return the offset of trailing APEv2 and ID3v1 tags, which decoders reject as corrupt frames."""
    end = reader.size
    if end > _ID3V1_BYTES and reader.read(end - _ID3V1_BYTES, 3) == b"TAG":
        end -= _ID3V1_BYTES
    if end > _APE_FOOTER_BYTES and (footer := reader.read(end - _APE_FOOTER_BYTES, 24)).startswith(b"APETAGEX"):
        size, _, flags = struct.unpack_from("<III", footer, 12)
        end -= size + _APE_FOOTER_BYTES * (flags >> 31)
    return max(end, 0)


def _split_range(starts: list[int], end: int) -> list[range]:
    return [range(start, stop) for start, stop in pairwise([0, *starts[1:], end])]


def _find_mp4_files(reader: ByteReader) -> list[range]:
    """Return the byte range of each of several concatenated files. An ordinary file gives one."""
    starts = []
    offset = 0
    while re.fullmatch(rb"[a-z]{4}", (header := reader.read(offset, 16))[4:8]):
        if header[4:8] == b"ftyp":
            starts.append(offset)
        size = int.from_bytes(header[:4])
        if size == 1:
            size = int.from_bytes(header[8:])
        if size < 8:  # The box extends to the end of the file.
            break
        offset += size
        check_length(reader.size, offset, "bytes")
    return _split_range(starts, reader.size)


def _find_matroska_files(reader: ByteReader) -> list[range]:
    """Return the byte range of each of several concatenated files.

    The scan skips an element of known size, and descends into one of unknown size, which live recorders write.
    """
    starts = []
    offset = 0
    while (header := reader.read(offset, 12).ljust(12, b"\x80")) and offset < reader.size and header[0] >= 0x10:
        if header.startswith(_EBML_MAGIC):
            starts.append(offset)
        id_bytes = 9 - header[0].bit_length()
        size_bytes = 9 - header[id_bytes].bit_length()
        unknown_size = (1 << 7 * size_bytes) - 1
        size = int.from_bytes(header[id_bytes : id_bytes + size_bytes]) & unknown_size
        offset += id_bytes + size_bytes + (0 if size == unknown_size else size)
        check_length(reader.size, offset, "bytes")
    return _split_range(starts, reader.size)


def _check_asf(reader: ByteReader) -> None:
    if (offset := reader.head.find(_ASF_FILE_PROPERTIES)) > 0:
        is_broadcast = int.from_bytes(reader.read(offset + 88, 1)) & 1  # The file size is then undefined.
        if not is_broadcast:
            check_length(reader.size, int.from_bytes(reader.read(offset + 40, 8), "little"), "bytes")


def _find_ogg_links(reader: ByteReader, end: int, name: str) -> list[range]:
    """Return the byte range of each link of a chained file. An ordinary file has one."""
    starts = []
    open_serials: set[int] = set()
    offset = 0
    in_first_pages = False
    while offset < end:
        header = reader.read(offset, _OGG_HEADER.size + 255)
        if not b"OggS".startswith(header[:4]):
            if open_serials:
                raise InputError(f"corrupt, with no Ogg page at byte {offset} of {end}")
            break
        check_length(end, offset + _OGG_HEADER.size, "bytes")
        _, flags, serial, segment_count = _OGG_HEADER.unpack_from(header)
        if flags & _OGG_FIRST_PAGE and not in_first_pages:
            starts.append(offset)
        in_first_pages = bool(flags & _OGG_FIRST_PAGE)
        open_serials.add(serial)
        if flags & _OGG_LAST_PAGE:
            open_serials.remove(serial)
        offset += _OGG_HEADER.size + segment_count + sum(header[_OGG_HEADER.size :][:segment_count])
        check_length(end, offset, "bytes")
    if open_serials:
        if b"OpusHead" not in reader.head:
            raise InputError(f"truncated, with no end-of-stream page in its {end} bytes")
        # Opus recorders in messaging applications omit the flag from complete files.
        log.warning("%s has no end-of-stream page, so it may be truncated. All of its pages are read.", name)
    return _split_range(starts, offset)


def find_stream_ranges(reader: ByteReader, name: str) -> list[range]:
    """Return the byte ranges to decode in turn. Raises InputError if the framing shows that `name` is truncated."""
    end = _find_end_before_tags(reader)
    if reader.head.startswith(b"OggS"):
        return _find_ogg_links(reader, end, name)
    if reader.head[4:8] == b"ftyp":
        return _find_mp4_files(reader)
    if reader.head.startswith(_EBML_MAGIC):
        return _find_matroska_files(reader)
    if reader.head.startswith(_ASF_MAGIC):
        _check_asf(reader)
    elif reader.head[8:12] == b"AVI " and (size := int.from_bytes(reader.head[4:8], "little")) < 0xFFFFFFFF:
        check_length(reader.size, size, "bytes")
    return [range(end)]


def measure_id3_tag(data: bytes) -> int:
    """Return the size in bytes of the ID3 tag that `data` starts with, or 0."""
    if data.startswith(b"ID3"):
        return 10 + sum(byte << 7 * index for index, byte in enumerate(reversed(data[6:10])))
    return _ID3V1_BYTES if data.startswith(b"TAG") else 0


def read_mp3_frame_count(reader: ByteReader) -> int:
    """Return the frame count in an MP3's Xing, Info or VBRI frame, or 0 if it has none."""
    offset = 0
    while tag_bytes := measure_id3_tag(reader.read(offset, 10)):
        offset += tag_bytes
    match = _MP3_LENGTH_FRAME.match(reader.read(offset, 64))
    return int.from_bytes(match[1]) if match else 0
