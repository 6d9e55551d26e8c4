"""Appends whole chunks to a dataset, with a Fletcher-32 checksum several times faster than HDF5's filter.

Import this module only when needed: loading numba is slow.
"""

import h5py
import numpy as np

from scubm_cli.compute.jit import kernel

_CHECKSUM_BYTES = 4
_MODULUS = 0xFFFF
_BLOCK_WORDS = 256  # The weighted sum of this many words fits in 32 bits.


@kernel
def compute_fletcher32(words: np.ndarray) -> int:
    """Return HDF5's checksum of the bytes of `words`, (word_count,) little-endian uint16."""
    total = weighted_total = 0
    for start in range(0, len(words), _BLOCK_WORDS):
        block = words[start : start + _BLOCK_WORDS]
        block_total = block_moment = np.uint32(0)
        for index in range(len(block)):
            block_total = np.uint32(block_total + block[index])
            block_moment = np.uint32(block_moment + np.uint32(index) * block[index])
        total += int(block_total)
        weighted_total = (weighted_total + len(block) * total - int(block_moment)) % _MODULUS
    if not total:
        return 0
    # HDF5 reads big-endian words, which are 256 times these under the modulus, and its sums are from 1 to the modulus.
    return ((256 * weighted_total - 1) % _MODULUS + 1) << 16 | (256 * total - 1) % _MODULUS + 1


class ChunkAppender:
    """Appends rows to `dataset`, which is chunked by rows, has an even item size, and has only the checksum filter."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset = dataset
        self._buffer = np.empty(np.prod(dataset.chunks) * dataset.dtype.itemsize + _CHECKSUM_BYTES, np.uint8)
        self._chunk = self._buffer[:-_CHECKSUM_BYTES].view(dataset.dtype).reshape(dataset.chunks)
        self._buffered_row_count = len(dataset) % len(self._chunk)
        self._chunk_start = len(dataset) - self._buffered_row_count
        self._chunk[: self._buffered_row_count] = dataset[self._chunk_start :]

    def append(self, rows: np.ndarray) -> None:
        """Write every chunk that `rows` completes, and buffer the remaining rows."""
        while len(part := rows[: len(self._chunk) - self._buffered_row_count]):
            self._chunk[self._buffered_row_count :][: len(part)] = part
            self._buffered_row_count += len(part)
            rows = rows[len(part) :]
            if self._buffered_row_count == len(self._chunk):
                self.flush()
                self._chunk_start += len(self._chunk)
                self._buffered_row_count = 0

    def flush(self) -> None:
        """Write the buffered rows, as a chunk that is padded with zeros."""
        if not self._buffered_row_count:
            return
        row_shape = self._chunk.shape[1:]
        self._chunk[self._buffered_row_count :] = 0
        self._buffer[-_CHECKSUM_BYTES:].view("<u4")[0] = compute_fletcher32(self._buffer[:-_CHECKSUM_BYTES].view("<u2"))
        self._dataset.id.set_extent((self._chunk_start + self._buffered_row_count, *row_shape))
        self._dataset.id.write_direct_chunk((self._chunk_start, *[0] * len(row_shape)), self._buffer)
