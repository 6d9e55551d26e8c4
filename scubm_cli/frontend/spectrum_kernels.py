"""Kernels from samples to filter-bank energies. A tile, (bins, 16), holds the spectrum of one frame in each lane."""

from typing import Any

import numpy as np

from scubm_cli.compute.jit import helper, inline, kernel
from scubm_cli.compute.simd import (
    LANES,
    allocate_aligned,
    allocate_aligned_zeros,
    count_trailing_zeros,
    load,
    splat,
    store,
    transpose,
)

_PRE_EMPHASIS = np.float32(0.97)
_POINT = 2 * LANES  # The floats of one complex point: a vector of real parts, then one of imaginary parts.
# The window, the twiddle factors (cosines and sines), and the bit-reversal permutation for half the FFT size.
Tables = tuple[np.ndarray, np.ndarray, np.ndarray]
# Each lane's first sample, the pre-emphasised samples, and the FFT's points.
Scratch = tuple[np.ndarray, np.ndarray, np.ndarray]
Complex = tuple[Any, Any]  # Vectors of real and imaginary parts.


@inline
def _load_point(points: np.ndarray, offset: int) -> Complex:
    return load(points, offset), load(points, offset + LANES)


@inline
def _store_point(points: np.ndarray, offset: int, value: Complex) -> None:
    store(points, offset, value[0])
    store(points, offset + LANES, value[1])


@inline
def _load_twiddle(twiddles: np.ndarray, index: int) -> Complex:
    return splat(twiddles[0, np.uint64(index)]), splat(twiddles[1, np.uint64(index)])


@inline
def _compute_butterfly(top: Complex, bottom: Complex, twiddle: Complex) -> tuple[Complex, Complex]:
    """Return `top` plus and minus the product of `bottom` and the conjugate of `twiddle`."""
    real = bottom[0] * twiddle[0] + bottom[1] * twiddle[1]
    imaginary = bottom[1] * twiddle[0] - bottom[0] * twiddle[1]
    return (top[0] + real, top[1] + imaginary), (top[0] - real, top[1] - imaginary)


@inline
def _compute_fft(points: np.ndarray, twiddles: np.ndarray, bit_reversal: np.ndarray) -> None:
    """Run a radix-2 FFT in place, with output in bit-reversed order. `twiddles` covers angles in [0, π).

    Stores limit its speed, so each pass over `points` computes two stages.
    """
    block_size = len(bit_reversal) * _POINT
    block_count = 1
    if count_trailing_zeros(len(bit_reversal)) % 2:
        block_size //= 2
        block_count = 2
        for offset in range(0, block_size, _POINT):
            a, b = _load_point(points, offset), _load_point(points, offset + block_size)
            _store_point(points, offset, (a[0] + b[0], a[1] + b[1]))
            _store_point(points, offset + block_size, (a[0] - b[0], a[1] - b[1]))
    while block_size > _POINT:
        quarter = block_size // 4
        for block in range(block_count):
            shared_twiddle = _load_twiddle(twiddles, bit_reversal[block])
            even_twiddle = _load_twiddle(twiddles, bit_reversal[2 * block])
            odd_twiddle = _load_twiddle(twiddles, bit_reversal[2 * block + 1])
            for offset in range(block * block_size, block * block_size + quarter, _POINT):
                b, d = _load_point(points, offset + quarter), _load_point(points, offset + 3 * quarter)
                b, d = _compute_butterfly(b, d, shared_twiddle)
                a, c = _load_point(points, offset), _load_point(points, offset + 2 * quarter)
                a, c = _compute_butterfly(a, c, shared_twiddle)
                a, b = _compute_butterfly(a, b, even_twiddle)
                _store_point(points, offset, a)
                _store_point(points, offset + quarter, b)
                c, d = _compute_butterfly(c, d, odd_twiddle)
                _store_point(points, offset + 2 * quarter, c)
                _store_point(points, offset + 3 * quarter, d)
        block_size = quarter
        block_count *= 4


@inline
def _compute_powers(points: np.ndarray, twiddles: np.ndarray, bit_reversal: np.ndarray, out: np.ndarray) -> None:
    """Write 4 × the power spectrum of a real signal, given the FFT of its even samples + i × its odd samples."""
    size = len(bit_reversal)
    for k in range(size // 2 + 1):
        a, b = _load_point(points, bit_reversal[k] * _POINT)  # Bin k is a + ib, and bin size − k is c + id.
        c, d = _load_point(points, bit_reversal[(size - k) & (size - 1)] * _POINT)
        cosine, sine = _load_twiddle(twiddles, k)
        even_real, even_imaginary = a + c, b - d
        odd_real = (b + d) * cosine + (c - a) * sine
        odd_imaginary = (c - a) * cosine - (b + d) * sine
        x, y = even_real + odd_real, even_imaginary + odd_imaginary
        store(out, k * LANES, x * x + y * y)
        x, y = even_real - odd_real, even_imaginary - odd_imaginary
        store(out, (size - k) * LANES, x * x + y * y)


@inline
def _apply_pre_emphasis(samples: np.ndarray, out: np.ndarray) -> None:
    """Write the pre-emphasised `samples[1:]` to `out`, as many as fit before its last vector, which is padding."""
    count = min(len(samples), len(out) - LANES)
    for n in range(count):
        out[n] = samples[n]
    for offset in range(0, count, LANES):
        store(out, offset, load(out, offset + 1) - splat(_PRE_EMPHASIS) * load(out, offset))


@helper
def _allocate_scratch(step: int, tables: Tables) -> Scratch:
    frame_starts = np.empty(LANES, np.int64)
    for lane in range(LANES):
        frame_starts[lane] = lane * step
    emphasised = allocate_aligned_zeros(frame_starts[-1] + len(tables[0]) + 1 + LANES)
    return frame_starts, emphasised, allocate_aligned(max(2 * len(tables[2]), LANES) * LANES)


@inline
def _transform_tile(samples: np.ndarray, tables: Tables, scratch: Scratch, out: np.ndarray) -> None:
    """Write the power spectra of the first 16 frames of `samples` to `out`. Lanes past the end are undefined."""
    window, twiddles, bit_reversal = tables
    frame_starts, emphasised, points = scratch
    _apply_pre_emphasis(samples, emphasised)
    for n in range(0, len(window), LANES):
        transpose(emphasised, frame_starts, n, points[n * LANES :])
    for n in range(len(window)):
        store(points, n * LANES, load(points, n * LANES) * splat(window[n]))
    for offset in range(len(window) * LANES, len(points), LANES):
        store(points, offset, splat(0.0))
    _compute_fft(points, twiddles, bit_reversal)
    _compute_powers(points, twiddles, bit_reversal, out)


@inline
def _filter_tile(
    powers: np.ndarray, filters: np.ndarray, spans: np.ndarray, energies: np.ndarray, out: np.ndarray
) -> None:
    """Fill the first rows of `out` from one tile. Each row of `filters` is zero outside its span of bins."""
    for band in range(len(filters)):
        energy = splat(0.0)
        weights = filters[band]
        for fft_bin in range(np.uint64(spans[band, 0]), np.uint64(spans[band, 1])):
            energy += splat(weights[fft_bin]) * load(powers, np.int64(fft_bin) * LANES)
        store(energies, band * LANES, energy)
    for lane in range(min(LANES, len(out))):
        frame = out[lane]
        for band in range(len(filters)):
            frame[band] = energies[band, lane]


@kernel
def compute_power_tiles(samples: np.ndarray, step: int, tables: Tables, tiles: np.ndarray) -> None:
    """Fill `tiles`, (tiles, bins, 16), with the power spectra of frames that are `step` samples apart."""
    scratch = _allocate_scratch(step, tables)
    for tile in range(len(tiles)):
        _transform_tile(samples[tile * LANES * step :], tables, scratch, tiles[tile])


@kernel
def filter_tiles(tiles: np.ndarray, filters: np.ndarray, spans: np.ndarray, out: np.ndarray, start_frame: int) -> None:
    """Write the energies of `tiles` under `filters`, (banks, filters, bins), to `out[:, start_frame:]`."""
    energies = allocate_aligned(filters.shape[1], LANES)
    for tile in range(len(tiles)):
        for bank in range(len(out)):
            _filter_tile(tiles[tile], filters[bank], spans[bank], energies, out[bank, start_frame + tile * LANES :])


@kernel
def filter_samples(
    samples: np.ndarray, step: int, tables: Tables, filters: np.ndarray, spans: np.ndarray, out: np.ndarray
) -> None:
    """Fuse `compute_power_tiles` and `filter_tiles` for one bank, so that each tile is filtered while in cache."""
    scratch = _allocate_scratch(step, tables)
    energies = allocate_aligned(len(filters), LANES)
    powers = allocate_aligned(filters.shape[1], LANES)
    for start_frame in range(0, len(out), LANES):
        _transform_tile(samples[start_frame * step :], tables, scratch, powers)
        _filter_tile(powers, filters, spans, energies, out[start_frame:])
