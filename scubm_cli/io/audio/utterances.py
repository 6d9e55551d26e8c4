"""Reads utterances from their recordings: one channel, resampled, and cut to each segment."""

import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, groupby, islice, repeat
from pathlib import Path

import numpy as np
import soxr

from scubm_cli import limits
from scubm_cli.errors import InputError
from scubm_cli.io.audio.channels import select_channel
from scubm_cli.io.audio.decoding import DECODER_ERRORS, open_audio
from scubm_cli.io.audio.plain_wav import read_plain_wav
from scubm_cli.io.audio.spool import BlockSpool
from scubm_cli.io.audio.stream import FULL_SCALE, AudioStream, Block
from scubm_cli.io.audio_cache import AudioCache
from scubm_cli.io.data_directory import Utterance

_OVERSHOOT_SECONDS = 0.5  # A segment may end this far past its recording, as in Kaldi.
_MAX_AMPLITUDE = 1e6  # Relative to full scale. A floating-point file that exceeds it is not audio.
_MAX_OFFSET_SECONDS = 1e9  # Replaces an infinite end time, which cannot be rounded.


@dataclass(frozen=True)
class AudioOptions:
    """How to read recordings.

    `sample_rate` is the output rate in Hz. `channel` is a zero-based index, or None to select it automatically.
    `allow_pipes` permits running the commands in wav.scp. `cache` keeps the recordings that are slow to decode.
    """

    sample_rate: int
    channel: int | None = None
    allow_pipes: bool = False
    cache: AudioCache | None = field(default=None, repr=False)


def _check_limits(sample_rate: int, seconds: float, min_sample_rate: int) -> None:
    if sample_rate < min_sample_rate:
        raise InputError(f"its rate of {sample_rate} Hz is below the features' --sample-rate of {min_sample_rate}")
    if sample_rate > limits.SAMPLE_RATE:
        raise InputError(f"its rate of {sample_rate} Hz is over the limit of {limits.SAMPLE_RATE} Hz")
    if seconds > limits.RECORDING_HOURS * 3600:
        raise InputError(f"its duration is over the limit of {limits.RECORDING_HOURS} hours")


@contextmanager
def _open_recording(utterance: Utterance, options: AudioOptions) -> Iterator[AudioStream]:
    """Any InputError in the context is raised again with the utterance's id and source."""
    try:
        if utterance.is_pipe and not options.allow_pipes:
            raise InputError("this is a command. If you trust the list, pass --allow-pipes to run it")
        with open_audio(utterance.source, utterance.is_pipe) as stream:
            _check_limits(stream.sample_rate, stream.verified_seconds or 0, options.sample_rate)
            yield stream
    except InputError as error:
        raise InputError(f"{utterance.id}: {utterance.source}: {error}.") from None


def _has_valid_amplitudes(samples: np.ndarray) -> bool:
    return bool(samples.min(initial=0) > -_MAX_AMPLITUDE and samples.max(initial=0) < _MAX_AMPLITUDE)  # False for NaN.


def _iter_checked_blocks(stream: AudioStream, min_sample_rate: int) -> Iterator[Block]:
    seconds = 0.0
    for block in stream.iter_blocks():
        _check_limits(block.sample_rate, seconds, min_sample_rate)
        if block.samples.dtype != np.int16 and not _has_valid_amplitudes(block.samples):
            raise InputError("it has NaN or infinite samples")
        seconds += len(block.samples) / block.sample_rate
        yield block
    if not seconds:
        raise InputError("the file is empty after its header")


def _extract_channel(block: Block, channel: int | None) -> tuple[int, np.ndarray]:
    """Return (sample rate, samples on the 16-bit scale)."""
    channel_count = block.samples.shape[1]
    column = (channel or 0) if channel_count > 1 else 0
    if column >= channel_count:
        raise InputError(f"it has {channel_count} channels, so none is numbered {channel}")
    samples = np.ascontiguousarray(block.samples[:, column])
    return block.sample_rate, samples if samples.dtype == np.int16 else samples * np.float32(FULL_SCALE)


def _iter_mono_blocks(
    stream: AudioStream, channel: int | None, min_sample_rate: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (sample rate, samples on the 16-bit scale). Selecting a channel takes a first pass over the stream."""
    blocks = _iter_checked_blocks(stream, min_sample_rate)
    for index, block in enumerate(blocks):
        if block.samples.shape[1] > 1 and channel is None:
            with closing(BlockSpool()) as spool:
                channel = select_channel(spool.store_blocks(chain([block], blocks)))
                remaining = spool.replay_blocks() or islice(_iter_checked_blocks(stream, min_sample_rate), index, None)
                yield from map(_extract_channel, remaining, repeat(channel))
            return
        yield _extract_channel(block, channel)


def _resample_blocks(blocks: Iterator[np.ndarray], input_rate: int, output_rate: int) -> Iterator[np.ndarray]:
    resampler = soxr.ResampleStream(input_rate, output_rate, 1)
    try:
        for samples in blocks:
            yield resampler.resample_chunk(samples.astype(np.float32, copy=False))
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
    finally:
        del resampler  # A traceback would keep it alive, and its library reports live objects at exit.


def _decode_stream(stream: AudioStream, channel: int | None, sample_rate: int) -> Iterator[np.ndarray]:
    for rate, group in groupby(_iter_mono_blocks(stream, channel, sample_rate), key=lambda block: block[0]):
        blocks = (samples for _, samples in group)
        yield from blocks if rate == sample_rate else _resample_blocks(blocks, rate, sample_rate)


def _is_slow_to_decode(stream: AudioStream, channel: int | None, sample_rate: int) -> bool:
    may_need_channel_selection = channel is None and not stream.verified_seconds
    return not stream.is_uncompressed or stream.sample_rate != sample_rate or may_need_channel_selection


def _read_recording(utterance: Utterance, options: AudioOptions) -> Generator[np.ndarray]:
    if (samples := read_plain_wav(utterance, options.sample_rate)) is not None:
        yield samples
        return
    channel = options.channel if utterance.channel is None else utterance.channel
    cache = options.cache if options.allow_pipes or not utterance.is_pipe else None
    command_directory = Path.cwd() if utterance.is_pipe else None
    key = repr((utterance.source, command_directory, utterance.file_stats, channel, options.sample_rate))
    if not (blocks := cache and cache.read_entry(key)):
        with _open_recording(utterance, options) as stream:
            if cache and (utterance.is_pipe or _is_slow_to_decode(stream, channel, options.sample_rate)):
                with suppress(InputError, *DECODER_ERRORS):  # Segments that precede the error are still readable.
                    cache.write_entry(key, _decode_stream(stream, channel, options.sample_rate))
                blocks = cache.read_entry(key)
            if not blocks:
                yield from _decode_stream(stream, channel, options.sample_rate)
                return
    yield from blocks


class _SegmentReader:
    """Reads segments, in order of their start, from one pass over the `blocks` of a recording at `sample_rate` Hz."""

    def __init__(self, blocks: Iterator[np.ndarray], sample_rate: int) -> None:
        self._blocks = blocks
        self._sample_rate = sample_rate
        self._buffer: deque[tuple[int, np.ndarray]] = deque()  # (sample offset, block) that a later segment may need.
        self._decoded_sample_count = 0
        self._error: InputError | None = None

    def _read_block(self) -> np.ndarray | None:
        """Return the next block, or None at the end. A decoding error is raised again by every later call."""
        if self._error is not None:
            raise self._error
        try:
            return next(self._blocks, None)
        except InputError as error:
            self._error = error
            raise

    def iter_segment(self, utterance: Utterance, next_start_seconds: float) -> Iterator[np.ndarray]:
        """Yield the samples of `utterance`, and discard buffered blocks that end before `next_start_seconds`."""
        start = round(min(utterance.start, _MAX_OFFSET_SECONDS) * self._sample_rate)
        end = round(min(utterance.end, _MAX_OFFSET_SECONDS) * self._sample_rate)
        min_needed_offset = next_start_seconds * self._sample_rate - 1
        pending = deque(self._buffer)
        while pending or self._decoded_sample_count < end:
            if pending:
                offset, block = pending.popleft()
            elif (new_block := self._read_block()) is not None:
                offset, block = self._decoded_sample_count, new_block
                self._buffer.append((offset, block))
                self._decoded_sample_count += len(block)
            else:
                break
            self._discard_blocks(min_needed_offset)
            yield block[max(start - offset, 0) : max(end - offset, 0)]
        decoded_seconds = self._decoded_sample_count / self._sample_rate
        if start >= self._decoded_sample_count or decoded_seconds + _OVERSHOOT_SECONDS < utterance.end < math.inf:
            raise InputError(
                f"{utterance.id}: the segment runs past the {decoded_seconds:.2f} s of {utterance.source}."
            )

    def _discard_blocks(self, min_needed_offset: float) -> None:
        while self._buffer:
            offset, block = self._buffer[0]
            if offset + len(block) >= min_needed_offset:
                break
            self._buffer.popleft()


def read_utterances(
    utterances: Sequence[Utterance], options: AudioOptions
) -> Iterator[tuple[Utterance, Iterator[np.ndarray]]]:
    """Yield each of `utterances` with its (sample_count,) blocks, on the 16-bit scale at `options.sample_rate`.

    The utterances must share one recording, which is decoded once, and be sorted by start time. Consume each one's
    blocks before the next one's.
    """
    reader = _SegmentReader(_read_recording(utterances[0], options), options.sample_rate)
    next_starts = [utterance.start for utterance in utterances[1:]] + [math.inf]
    for utterance, next_start in zip(utterances, next_starts, strict=True):
        yield utterance, reader.iter_segment(utterance, next_start)


def _is_within_recording(utterance: Utterance, duration_seconds: float) -> bool:
    return utterance.start < duration_seconds and (utterance.end <= duration_seconds or utterance.end == math.inf)


def check_recording(utterances: Sequence[Utterance], options: AudioOptions) -> None:
    """Raise the InputError, if any, that `read_utterances` would. A mono file of 16-bit samples is not decoded."""
    if not utterances[0].is_pipe:
        with _open_recording(utterances[0], options) as stream:
            seconds = stream.verified_seconds
        if seconds and all(_is_within_recording(utterance, seconds) for utterance in utterances):
            return
    for _, blocks in read_utterances(utterances, options):
        deque(blocks, maxlen=0)  # Exhausts the iterator.
