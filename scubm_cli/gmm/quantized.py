"""Upper bounds on log-likelihoods from an 8-bit product, which x86 processors compute three times as fast as floats.

Each frame and each component is scaled to the same norm before quantization, so no 16-bit sum can overflow. The
rounding errors of a product then add to a nearly normal error of known size, and the bound is 4 deviations above it.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite.binding import get_host_cpu_features

from scubm_cli.compute.jit import inline, kernel
from scubm_cli.compute.simd import (
    LANES,
    add_byte_products,
    allocate_aligned,
    allocate_aligned_zeros,
    convert_from_int16,
    load,
    maximum,
    reduce_add,
    reduce_max,
    splat,
    store,
)

_MAX_NORM = 180  # Its square, plus the margin, fits in int16.
_MARGIN = 294  # 4 √(2 × _MAX_NORM² / 12), in units of the product of two quantization steps.
_MAX_MAGNITUDE = 127
_ZERO_POINT = 128  # Frames are unsigned, as the instruction requires.
_TILE_ROWS = 4  # Frames in each tile: their accumulators fill the registers.
_TILE_COLUMNS = 2 * LANES
_DIM_RANGE = range(10, 400)  # Fewer dimensions gain nothing, and more leave each term too few bits.


@inline
def _quantize_frame(frame: np.ndarray, transform: np.ndarray, norm: float, terms: np.ndarray, out: np.ndarray) -> Any:
    """Write the bytes of [x, x², x, x²] for each dimension to `out`. Return the step, and the mean component's term."""
    squares = max_squares = mean_term = splat(0.0)
    width = transform.shape[1]
    for k in range(0, width, LANES):
        centred = load(frame, k) - load(transform, k)
        scaled = centred * load(transform, width + k)
        store(terms, k, scaled)
        squares += scaled * scaled
        max_squares = maximum(max_squares, scaled * scaled)
        mean_term += centred * load(transform, 2 * width + k)
    step = np.sqrt(max(reduce_add(squares) / norm**2, reduce_max(max_squares) / _MAX_MAGNITUDE**2) + 1e-20)
    inverse = np.float32(1 / step)
    linear, quadratic = terms[1:], terms[1 + len(out) :]
    for d in range(len(out)):
        low = np.int32(np.rint(linear[d] * inverse)) + _ZERO_POINT
        high = np.int32(np.rint(quadratic[d] * inverse)) + _ZERO_POINT
        out[d] = (low + (high << 8)) * 0x10001
    return np.float32(step), reduce_add(mean_term)


@inline
def _store_bounds(sums: Any, scaling: Any, steps: np.ndarray, constants: np.ndarray, c: int, out: np.ndarray) -> None:
    step, mean_term = scaling
    low, high = convert_from_int16(sums, False), convert_from_int16(sums, True)
    store(out, c, low * splat(step) * load(steps, c) + (load(constants, c) + splat(mean_term)))
    c += LANES
    store(out, c, high * splat(step) * load(steps, c) + (load(constants, c) + splat(mean_term)))


@kernel
def _compute_bounds(
    expanded: np.ndarray,
    transform: np.ndarray,
    norm: float,
    components: np.ndarray,
    initial_sums: np.ndarray,
    steps: np.ndarray,
    constants: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` for the rows of `expanded`, rounded up to a tile. The float32 operands hold integers' bits."""
    dim = components.shape[1]
    terms = allocate_aligned(expanded.shape[1])
    tile = np.empty((_TILE_ROWS, dim), np.uint32)
    bytes0, bytes1, bytes2, bytes3 = tile.view(np.float32)
    for t in range(0, len(expanded), _TILE_ROWS):
        scaling0 = _quantize_frame(expanded[t], transform, norm, terms, tile[0])
        scaling1 = _quantize_frame(expanded[t + 1], transform, norm, terms, tile[1])
        scaling2 = _quantize_frame(expanded[t + 2], transform, norm, terms, tile[2])
        scaling3 = _quantize_frame(expanded[t + 3], transform, norm, terms, tile[3])
        out0, out1, out2, out3 = out[t], out[t + 1], out[t + 2], out[t + 3]
        for group in range(len(components)):
            sum0 = sum1 = sum2 = sum3 = load(initial_sums, group * LANES)
            for d in range(dim):
                weights = load(components, (group * dim + d) * LANES)
                sum0 = add_byte_products(sum0, splat(bytes0[d]), weights)
                sum1 = add_byte_products(sum1, splat(bytes1[d]), weights)
                sum2 = add_byte_products(sum2, splat(bytes2[d]), weights)
                sum3 = add_byte_products(sum3, splat(bytes3[d]), weights)
            c = group * _TILE_COLUMNS
            _store_bounds(sum0, scaling0, steps, constants, c, out0)
            _store_bounds(sum1, scaling1, steps, constants, c, out1)
            _store_bounds(sum2, scaling2, steps, constants, c, out2)
            _store_bounds(sum3, scaling3, steps, constants, c, out3)


@cache
def _has_avx2() -> bool:
    return bool(get_host_cpu_features().get("avx2"))


class LoglikBounds:
    """Bounds the product with `packed`, (padded components, columns), whose columns multiply [1, x, x²].

    `weights`, (C,), are the mixture's, and `variance`, (D,), is the variance of x over the whole mixture. Without
    `has_margin` the results are unbiased estimates, not bounds.

    Attributes:
        max_error: The standard deviation of the error in nats, for a typical frame and the worst component.
    """

    def __init__(self, packed: np.ndarray, weights: np.ndarray, variance: np.ndarray, has_margin: bool = True) -> None:
        dim = len(variance)
        weights = weights.astype(np.float32)
        columns = slice(1, 1 + 2 * dim)
        self._norm = _MAX_NORM - (2 * dim) ** 0.5 / 2  # Rounding adds at most this much.

        # The error is proportional to the operands' norms. Centring both, and balancing each column, halves it.
        term_means = np.concatenate([np.zeros(dim), variance], dtype=np.float32)
        term_deviations = np.concatenate([np.sqrt(variance), np.sqrt(2) * variance], dtype=np.float32)
        factors = packed[: len(weights), columns] * term_deviations
        mean_factors = weights @ factors
        factors -= mean_factors
        balance = (weights @ factors**2 + 1e-4) ** 0.25
        factors /= balance
        self._transform = allocate_aligned_zeros(3, packed.shape[1])
        self._transform[:, columns] = term_means, balance / term_deviations, mean_factors / term_deviations
        self._constants = packed[:, 0] + packed[:, columns] @ term_means

        # The instruction saturates if the magnitudes of a dimension's two factors add to more than 128.
        pairs = factors.reshape(-1, 2, dim)
        steps = np.maximum(np.linalg.norm(factors, axis=1) / self._norm, np.abs(pairs).sum(1).max(1) / _MAX_MAGNITUDE)
        self._steps = allocate_aligned_zeros(len(packed))
        self._steps[: len(steps)] = steps + 1e-20
        typical_frame_step = np.linalg.norm(balance) / self._norm
        self.max_error = float(steps.max() * typical_frame_step * _MARGIN / 4)
        quantized = np.zeros((len(packed), 2, dim), np.int8)
        quantized[: len(steps)] = np.rint(pairs / self._steps[: len(steps), None, None])
        # These wrap around, as the sums do.
        initial_sums = has_margin * _MARGIN - _ZERO_POINT * quantized.sum(axis=(1, 2))
        self._initial_sums = initial_sums.astype(np.int16).view(np.float32)
        groups = quantized.reshape(-1, _TILE_COLUMNS, 2, dim).transpose(0, 3, 1, 2)
        self._components = allocate_aligned(len(groups), dim, LANES)
        self._components.view(np.int8).reshape(groups.shape)[:] = groups

    @staticmethod
    def is_applicable(dim: int) -> bool:
        """Return whether this is faster than the float32 product on this processor."""
        return dim in _DIM_RANGE and _has_avx2()

    def __call__(self, expanded: np.ndarray, out: np.ndarray) -> None:
        """Write the bounds for `expanded` to `out`. Both have a multiple of 4 rows."""
        quantized = self._components, self._initial_sums, self._steps, self._constants
        _compute_bounds(expanded, self._transform, self._norm, *quantized, out)
