"""The interface that every decoder implements."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scubm_cli.errors import InputError

BLOCK_SAMPLES = 1 << 19
FULL_SCALE = 32768


class NotAudioError(InputError):
    """No decoder finds audio in the file. Audio that is truncated or corrupt raises a plain InputError."""


class Block(NamedTuple):
    """Consecutive decoded samples, with their rate in Hz."""

    samples: np.ndarray  # (sample_count, channel_count): int16, or float32 in ±1.
    sample_rate: int


@dataclass(frozen=True)
class AudioStream:
    """An open recording. Each call of `iter_blocks` decodes it from the start.

    The sample rate and channel count can change between blocks, as in a chained Ogg file.
    `verified_seconds` is the duration of a mono stream whose decoding cannot fail, and otherwise None.
    `is_uncompressed` means that decoding costs no more than reading the file.
    """

    iter_blocks: Callable[[], Iterator[Block]]
    sample_rate: int
    verified_seconds: float | None = None
    is_uncompressed: bool = False


def check_length(actual: int, expected: int, unit: str, tolerance: int = 0) -> None:
    """Raise InputError if `actual` is below the header's `expected` by more than `tolerance`, all in `unit`."""
    if actual + tolerance < expected:
        raise InputError(f"truncated or corrupt, with {actual} {unit} where the header says {expected}")


def regroup_blocks(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the samples of mono `blocks` in blocks of `BLOCK_SAMPLES`, whichever sizes their decoder gave them."""
    buffer: list[np.ndarray] = []
    for block in blocks:
        buffer.append(block)
        while sum(map(len, buffer)) >= BLOCK_SAMPLES:
            full_block, *buffer = np.split(np.concatenate(buffer), [BLOCK_SAMPLES])
            yield full_block
    if any(map(len, buffer)):
        yield np.concatenate(buffer)
