"""Decodes compressed audio with FFmpeg. Import this module only when needed: loading PyAV is slow."""

import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import Any

import av
import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.io.audio.chunks import ByteReader
from scubm_cli.io.audio.containers import find_stream_ranges, measure_id3_tag, read_mp3_frame_count
from scubm_cli.io.audio.stream import AudioStream, Block, NotAudioError, check_length

_BLOCK_FRAMES = 128
_REFERENCING_FORMATS = {"concat", "dash", "hls", "imf", "rtp", "rtsp", "sap", "sdp", "vobsub", "webm_dash_manifest"}
# A media file must not make FFmpeg open another file or a URL: no protocol is allowed, nor any playlist format.
_OPEN_OPTIONS = {
    "protocol_whitelist": "none",
    "format_whitelist": ",".join(sorted(av.formats_available - _REFERENCING_FORMATS)),
}
_LOSSLESS_FORMATS = {"ape", "flac", "tak", "tta", "wv"}  # Their headers give an exact duration, or none.
_CODEC_PADDING_MS = 300  # Encoder delay and padding that a lossy stream's duration may include.
_get_frame_format = attrgetter("sample_rate", "layout.nb_channels", "format.name")


class _FileRange(io.RawIOBase):
    """A byte range as a file. It has no name, so FFmpeg detects the format from the content alone."""

    def __init__(self, reader: ByteReader, byte_range: range) -> None:
        self._reader = reader
        self._range = byte_range
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        base_offsets = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: len(self._range)}
        self._position = max(base_offsets[whence] + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        remaining = self._range[self._position :]
        data = self._reader.read(remaining.start, len(remaining if size < 0 else remaining[:size]))
        self._position += len(data)
        return data


@contextmanager
def _open_track(reader: ByteReader, byte_range: range) -> Iterator[Any]:
    """Yield the main audio track in `byte_range`."""
    try:
        container = av.open(_FileRange(reader, byte_range), "r", container_options=_OPEN_OPTIONS)
    except av.FFmpegError:
        raise NotAudioError("not audio, or its header is corrupt") from None
    with container:
        track: Any = container.streams.best("audio")
        if track is None or track.codec_context is None or not track.codec_context.sample_rate:
            raise NotAudioError("no audio track that FFmpeg can decode")
        track.codec_context.thread_count = 1
        track.codec_context.options = {"err_detect": "crccheck+explode"} if track.codec_context.codec.lossless else {}
        yield track


def _filter_mp3_packets(packets: Iterator[av.Packet], header_frame_count: int) -> Iterator[av.Packet]:
    """Drop tags between frames, as in concatenated files, and padding after the last frame. Check the frame count."""
    frame_count = 0
    has_skipped_data = False
    for packet in packets:
        data = bytes(packet)
        while tag_bytes := measure_id3_tag(data):
            data = data[tag_bytes:]
        if data.lstrip(b"\0").startswith(b"\xff"):
            if has_skipped_data:
                raise InputError(f"corrupt after {frame_count} MP3 frames")
            frame_count += 1
            yield packet if len(data) == packet.size else av.Packet(data)
        elif data:
            has_skipped_data = True
    check_length(frame_count, header_frame_count, "MP3 frames", tolerance=1)  # Some encoders count the length frame.


def _decode_frames(reader: ByteReader, track: Any) -> Iterator[av.AudioFrame]:
    seconds = 0.0
    format_name = track.container.format.name
    packets = track.container.demux(track)
    if format_name == "mp3":
        packets = _filter_mp3_packets(packets, read_mp3_frame_count(reader))
    header_seconds = 0.0
    if format_name in _LOSSLESS_FORMATS or format_name == "ogg":
        header_seconds = float((track.duration or 0) * track.time_base)
    try:
        for frame in chain.from_iterable(map(track.codec_context.decode, packets)):
            seconds += frame.samples / frame.sample_rate
            yield frame
    except av.FFmpegError as error:
        raise InputError(f"truncated or corrupt after {seconds:.2f} s ({error.strerror})") from None
    tolerance = 1 if format_name in _LOSSLESS_FORMATS else _CODEC_PADDING_MS
    check_length(round(1000 * seconds), round(1000 * header_seconds), "ms of audio", tolerance)


def _join_frames(frames: Iterable[av.AudioFrame]) -> np.ndarray | None:
    """Return the (sample_count, channel_count) samples of frames that have one format, or None if there are none."""
    fifo = av.AudioFifo()  # Converting each frame to an array is slower.
    for frame in frames:
        frame.pts = None  # The FIFO rejects gaps in timestamps.
        fifo.write(frame)
    if (joined := fifo.read()) is None:
        return None
    samples = joined.to_ndarray()
    samples = samples.T if joined.format.is_planar else samples.reshape(-1, joined.layout.nb_channels)
    if samples.dtype == np.int16:
        return samples
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    full_scale = 2.0 ** (8 * samples.itemsize - 1)
    zero_level = 1 if samples.dtype.kind == "u" else 0
    return samples.astype(np.float32) / full_scale - zero_level


def decode_gsm(packets: Iterable[bytes]) -> Iterator[np.ndarray]:
    """Yield (sample_count, 1) int16 samples for each packet of whole 65-byte blocks of WAV's GSM 6.10."""
    decoder: Any = av.CodecContext.create("gsm_ms", "r")
    for packet in packets:
        if (samples := _join_frames(decoder.decode(av.Packet(packet)))) is not None:
            yield samples


def _decode_track(reader: ByteReader, track: Any) -> Iterator[Block]:
    for (sample_rate, *_), frames in groupby(_decode_frames(reader, track), _get_frame_format):
        while (samples := _join_frames(islice(frames, _BLOCK_FRAMES))) is not None:
            yield Block(samples, sample_rate)


def open_with_ffmpeg(reader: ByteReader, name: str, stack: ExitStack) -> AudioStream:
    """Open the file behind `reader`, until `stack` is closed. `name` is used in warnings only."""
    byte_ranges = find_stream_ranges(reader, name)
    first_track = stack.enter_context(_open_track(reader, byte_ranges[0]))
    unread_tracks = [first_track]  # Opening one is slow, so the first pass uses this one.

    def iter_blocks() -> Iterator[Block]:
        for byte_range in byte_ranges:
            with nullcontext(unread_tracks.pop()) if unread_tracks else _open_track(reader, byte_range) as track:
                yield from _decode_track(reader, track)

    sample_rate = first_track.codec_context.sample_rate
    if first_track.codec_context.codec.canonical_name == "opus":
        # Opus is always decoded at 48 kHz. Its header has the rate of the source.
        sample_rate = int.from_bytes((first_track.codec_context.extradata or b"")[12:16], "little") or sample_rate
    return AudioStream(iter_blocks, sample_rate)
