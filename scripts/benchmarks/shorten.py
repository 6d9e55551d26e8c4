"""Writes SPHERE files in shorten 2, as on the LDC's discs. No library that scubm uses has an encoder."""

from pathlib import Path

import numpy as np
from workloads import SAMPLE_RATE

_BLOCK_SAMPLES = 256
_LITTLE_ENDIAN_INT16 = 5
_FIRST_DIFFERENCE, _QUIT, _SET_BLOCK_SIZE = 1, 4, 5  # Commands.
_COMMAND_BITS = 2
_ENERGY_BITS = 3
_LENGTH_BITS = 2


def _encode_rice(values: np.ndarray | int, low_bit_count: int) -> np.ndarray:
    """Return the bits of each of `values`: its high part in unary, a 1, and its low bits."""
    values = np.atleast_1d(values)
    ends = np.cumsum((values >> low_bit_count) + 1 + low_bit_count)
    bits = np.zeros(ends[-1], np.uint8)
    shifts = np.arange(low_bit_count)
    bits[ends[:, None] - 1 - shifts] = values[:, None] >> shifts & 1
    bits[ends - 1 - low_bit_count] = 1
    return bits


def _encode_integer(value: int) -> np.ndarray:
    return np.concatenate([_encode_rice(value.bit_length(), _LENGTH_BITS), _encode_rice(value, value.bit_length())])


def write_shorten(stem: Path, samples: np.ndarray) -> Path:
    """Write mono int16 `samples` with a first-order predictor, and return the file's path."""
    # The sample type, channel count and block size, with no LPC, no running mean and no skipped bytes.
    codes = list(map(_encode_integer, (_LITTLE_ENDIAN_INT16, 1, _BLOCK_SAMPLES, 0, 0, 0)))
    residuals = np.diff(samples.astype(np.int64), prepend=0)
    for block in np.split(residuals, range(_BLOCK_SAMPLES, len(residuals), _BLOCK_SAMPLES)):
        if len(block) < _BLOCK_SAMPLES:
            codes += [_encode_rice(_SET_BLOCK_SIZE, _COMMAND_BITS), _encode_integer(len(block))]
        energy = int(np.log2(np.abs(block).mean() + 1))
        codes += [_encode_rice(_FIRST_DIFFERENCE, _COMMAND_BITS), _encode_rice(energy, _ENERGY_BITS)]
        codes.append(_encode_rice(np.where(block < 0, ~block << 1 | 1, block << 1), energy + 1))
    bits = np.concatenate([*codes, _encode_rice(_QUIT, _COMMAND_BITS)])
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {len(samples)}\nsample_rate -i {SAMPLE_RATE}\n"
        "sample_n_bytes -i 2\nsample_byte_format -s2 01\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    words = np.packbits(np.pad(bits, (0, -len(bits) % 32)))
    path = Path(f"{stem}.sph")
    path.write_bytes(header.encode().ljust(1024) + b"ajkg\x02" + words.tobytes())
    return path
