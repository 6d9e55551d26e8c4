"""Filter-bank energies from samples: directly, or from stored power spectra that serve many warp factors."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scubm_cli.compute.parallel import acquire_time_slice
from scubm_cli.compute.simd import LANES, allocate_aligned, round_up
from scubm_cli.frontend import spectrum_kernels
from scubm_cli.frontend.filters import build_filter_bank
from scubm_cli.frontend.settings import FrontEnd

_INITIAL_HISTORY = np.zeros(1, np.int16)  # The sample before the first, for pre-emphasis.
_BATCH_SAMPLES = 3 << 20  # Each return from a kernel may wait for the GIL, so small blocks are filtered together.
_MAX_BATCH_BLOCKS = 96  # A block may be a view, which keeps a larger one in memory.


@dataclass(frozen=True, eq=False)
class Spectra:
    """The power spectra of `frames` consecutive frames. `tiles` is (tiles, bins, 16), with one frame in each lane."""

    tiles: np.ndarray
    frames: int


@lru_cache(maxsize=16)
def _build_fft_tables(front_end: FrontEnd) -> spectrum_kernels.Tables:
    half_size = front_end.fft_size // 2
    bit_reversal = np.zeros(1, np.int64)
    while len(bit_reversal) < half_size:
        bit_reversal = np.concatenate([2 * bit_reversal, 2 * bit_reversal + 1])
    angles = np.pi * np.arange(half_size) / half_size
    window = np.hamming(front_end.window) / np.sqrt(4 * front_end.fft_size)
    return window.astype(np.float32), np.array([np.cos(angles), np.sin(angles)], np.float32), bit_reversal


@lru_cache(maxsize=256)
def _build_filters_and_spans(front_end: FrontEnd, warps: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights, (warps, filters, bins), and each filter's start and stop bin, (warps, filters, 2)."""
    filters = np.array([build_filter_bank(front_end, warp).T for warp in warps], order="C")
    is_nonzero = filters > 0
    start_bins = is_nonzero.argmax(axis=2)
    stop_bins = is_nonzero.shape[2] - is_nonzero[:, :, ::-1].argmax(axis=2)
    return filters, np.stack([start_bins, stop_bins], axis=2)


def _count_windows(sample_count: int, front_end: FrontEnd) -> int:
    return max(0, (sample_count - front_end.window) // front_end.step + 1)


def _batch_blocks(blocks: Iterable[np.ndarray], min_samples: int) -> Iterator[list[np.ndarray]]:
    """Yield consecutive `blocks` in lists that end at `min_samples` samples or `_MAX_BATCH_BLOCKS` blocks."""
    source = iter(blocks)
    is_full = True
    while is_full:
        batch = []
        sample_count = 0
        is_full = False
        with acquire_time_slice():  # Fetching a block may open and read a file.
            for block in source:
                batch.append(block)
                sample_count += len(block)
                is_full = sample_count >= min_samples or len(batch) == _MAX_BATCH_BLOCKS
                if is_full:
                    break
        if batch:
            yield batch


def _iter_framed_samples(
    blocks: Iterable[np.ndarray], front_end: FrontEnd, min_samples: int = 0
) -> Iterator[tuple[np.ndarray, int]]:
    """Yield (samples, complete window count). The first sample precedes the first window, for pre-emphasis.

    Blocks are concatenated until they have `min_samples` samples.
    """
    remainder: np.ndarray = _INITIAL_HISTORY
    for batch in _batch_blocks(blocks, min_samples):
        is_int16 = all(block.dtype == np.int16 for block in (remainder, *batch))
        samples = np.concatenate([remainder, *batch], dtype=np.int16 if is_int16 else np.float32)
        frame_count = _count_windows(len(samples) - 1, front_end)
        remainder = samples[frame_count * front_end.step :]
        yield samples, frame_count


def compute_band_energies(blocks: Iterable[np.ndarray], front_end: FrontEnd, warp: float = 1.0) -> np.ndarray:
    """Return the energies, (frames, filters), of one utterance's `blocks` of samples on the 16-bit scale."""
    filters, spans = _build_filters_and_spans(front_end, (warp,))
    tables = _build_fft_tables(front_end)
    parts = []
    for samples, frame_count in _iter_framed_samples(blocks, front_end, _BATCH_SAMPLES):
        parts.append(np.empty((frame_count, front_end.filters), np.float32))
        spectrum_kernels.filter_samples(samples, front_end.step, tables, filters[0], spans[0], parts[-1])
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, front_end.filters), np.float32), *parts])


def compute_batch_band_energies(
    utterances: Iterable[Iterable[np.ndarray]], front_end: FrontEnd, warp: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the energies of the concatenated `utterances`, and their start and stop frames, (utterances, 2)."""
    step = front_end.step
    bounds = []

    def iter_concatenated_blocks() -> Iterator[np.ndarray]:
        start_frame = 0
        for blocks in utterances:
            length = 0
            for block in filter(len, blocks):
                length += len(block)
                yield block
            bounds.append((start_frame, start_frame + _count_windows(length, front_end)))
            yield np.zeros(step - length % step, np.int16)  # Aligns the next utterance, and clears its history.
            start_frame += length // step + 1

    return compute_band_energies(iter_concatenated_blocks(), front_end, warp), np.array(bounds)


def iter_power_spectra(blocks: Iterable[np.ndarray], front_end: FrontEnd) -> Iterator[Spectra]:
    """Yield the power spectra of the frames that end in each of one utterance's `blocks` of samples."""
    for samples, frame_count in _iter_framed_samples(blocks, front_end):
        tiles = allocate_aligned(round_up(frame_count) // LANES, front_end.fft_size // 2 + 1, LANES)
        spectrum_kernels.compute_power_tiles(samples, front_end.step, _build_fft_tables(front_end), tiles)
        yield Spectra(tiles, frame_count)


def apply_filter_banks(spectra: Sequence[Spectra], front_end: FrontEnd, warps: tuple[float, ...]) -> np.ndarray:
    """Return the energies of the concatenated `spectra` at each of `warps`, (warps, frames, filters)."""
    bands = np.empty((len(warps), sum(block.frames for block in spectra), front_end.filters), np.float32)
    start_frame = 0
    for block in spectra:
        spectrum_kernels.filter_tiles(block.tiles, *_build_filters_and_spans(front_end, warps), bands, start_frame)
        start_frame += block.frames  # The next block overwrites the output of the last tile's padding lanes.
    return bands
