"""Each SIMD operation against numpy. The operations share three kernels, to keep compilation short."""

import numba
import numpy as np
import pytest

from scubm_cli.compute import simd
from scubm_cli.compute.simd import LANES, load, splat, store


@numba.njit
def apply_float_operations(first, second, offset, out):
    simd.prefetch(first, offset)
    a = load(first, offset)
    b = load(second, offset)
    accumulator = a
    accumulator += b
    results = a, splat(first[0]), a + b, accumulator, a - b, a * b, a / b, simd.maximum(a, b), simd.minimum(a, b)
    for row in range(len(results)):
        store(out, row * LANES, results[row])
    bits = simd.compare_greater_equal(a, b)
    return simd.reduce_max(a), simd.reduce_add(a), bits, simd.count_bits(bits), simd.count_trailing_zeros(bits)


@numba.njit
def apply_exp_and_log(exponents, positives):
    exponentials = simd.allocate_aligned_zeros(len(exponents))
    logarithms = simd.allocate_aligned(len(exponents))
    for offset in range(0, len(exponents), LANES):
        store(exponentials, offset, simd.exp(load(exponents, offset)))
        store(logarithms, offset, simd.log(load(positives, offset)))
    return exponentials, logarithms


@numba.njit
def transpose_and_multiply(values, starts, sums, unsigned, signed, transposed, products):
    simd.transpose(values, starts, 3, transposed)
    result = simd.add_byte_products(load(sums, 0), load(unsigned, 0), load(signed, 0))
    store(products, 0, simd.convert_from_int16(result, False))
    store(products, LANES, simd.convert_from_int16(result, True))
    simd.multiply_rows(values.reshape(-1, 24), starts % 20, 8, values[100:], products[2])


@pytest.mark.parametrize("offset", [0, 5])
@pytest.mark.parametrize("seed", range(3))
def test_arithmetic_reductions_and_comparison_equal_numpy(offset, seed):
    first, second = np.random.default_rng(seed).normal(size=(2, 2 * LANES)).astype(np.float32)
    second[9] = first[9]  # Distinguishes >= from >.
    out = np.full((10, LANES), 7, np.float32)
    largest, total, bits, bit_count, trailing_zeros = apply_float_operations(first, second, offset, out)

    a, b = first[offset : offset + LANES], second[offset : offset + LANES]
    expected = [a, np.full(LANES, first[0]), a + b, a + b, a - b, a * b, a / b, np.maximum(a, b), np.minimum(a, b)]
    np.testing.assert_array_equal(out[:9], expected)
    assert (out[9] == 7).all()
    assert largest == a.max()
    assert total == pytest.approx(a.sum(dtype=np.float64), abs=2e-6)
    lanes = np.flatnonzero(a >= b)
    assert (bits, bit_count, trailing_zeros) == ((1 << lanes).sum(), len(lanes), lanes[0])


def test_reductions_and_masks_cover_every_lane():
    threshold = np.full(LANES, 0.5, np.float32)
    out = np.empty((9, LANES), np.float32)
    for lane, one_hot in enumerate(np.eye(LANES, dtype=np.float32)):
        assert apply_float_operations(one_hot, threshold, 0, out) == (1, 1, 1 << lane, 1, lane)
    assert apply_float_operations(-threshold, threshold, 0, out) == (-0.5, -8, 0, 0, 64)


def test_exp_and_log_are_accurate_over_their_domains():
    exponents = np.linspace(-100, 80, 1000 * LANES, dtype=np.float32)
    positives = np.r_[np.geomspace(1e-37, 1e37, 500 * LANES), np.linspace(0.5, 2, 500 * LANES)].astype(np.float32)
    exponentials, logarithms = apply_exp_and_log(exponents, positives)
    np.testing.assert_allclose(exponentials, np.exp(np.maximum(exponents, -60), dtype=np.float64), rtol=1e-5)
    np.testing.assert_allclose(logarithms, np.log(positives, dtype=np.float64), rtol=2e-7, atol=1e-7)
    assert exponentials.ctypes.data % 64 == logarithms.ctypes.data % 64 == 0


def test_transpose_and_products_equal_numpy():
    rng = np.random.default_rng(0)
    values = rng.integers(-99, 99, 480).astype(np.float32)
    starts = rng.permutation(400)[:LANES]
    sums = rng.integers(-32_768, 32_768, 2 * LANES, dtype=np.int16)
    unsigned = rng.integers(0, 256, 4 * LANES, dtype=np.uint8)
    signed = rng.integers(-128, 128, 4 * LANES, dtype=np.int8)
    unsigned[:4], signed[:4] = 255, (127, 127, -128, -128)  # Both pairs saturate.
    transposed = np.empty((LANES, LANES), np.float32)
    products = np.zeros((3, LANES), np.float32)
    operands = (array.view(np.float32) for array in (sums, unsigned, signed))
    transpose_and_multiply(values, starts, *operands, transposed, products)

    np.testing.assert_array_equal(transposed, values[starts + 3 + np.arange(LANES)[:, None]])
    pair_products = (unsigned.astype(np.int64) * signed).reshape(-1, 2).sum(axis=1).clip(-32_768, 32_767)
    np.testing.assert_array_equal(products[:2].ravel(), (sums + pair_products).astype(np.int16))
    np.testing.assert_array_equal(
        products[2], [0] * 8 + list(values.reshape(-1, 24)[starts[8:] % 20] @ values[100:124])
    )


def test_round_up_gives_the_next_multiple():
    assert [simd.round_up(size) for size in (0, 1, 16, 17)] == [0, 16, 16, 32]
    assert simd.round_up(65, 64) == 128


@pytest.mark.parametrize("shape", [(1,), (3, 5), (2, 3, 16)])
def test_allocations_are_aligned_zeroed_and_contiguous(shape):
    for array in [simd.allocate_aligned_zeros(*shape) for _ in range(20)]:
        assert array.ctypes.data % 64 == 0
        assert array.flags.c_contiguous
        np.testing.assert_array_equal(array, np.zeros(shape, np.float32), strict=True)
