"""Keeps decoded blocks for a second pass, in bounded memory."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from scubm_cli.io.audio.stream import Block

_MAX_MEMORY_BYTES = 8 << 20
_MAX_FILE_BYTES = 320 << 20  # 15 minutes of 44.1 kHz stereo.


class BlockSpool:
    """An anonymous temporary file of blocks. It is abandoned if it outgrows `_MAX_FILE_BYTES` or its disk."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115
        self._block_count = 0

    def store_blocks(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yield `blocks`, and store each one."""
        for block in blocks:
            if not self._file.closed:
                self._write_block(block)
            yield block

    def replay_blocks(self) -> Iterator[Block] | None:
        """Return the stored blocks, or None if the spool was abandoned."""
        if self._file.closed:
            return None
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._block_count))

    def close(self) -> None:
        with suppress(OSError):  # Closing flushes, which fails on a full disk.
            self._file.close()

    def _write_block(self, block: Block) -> None:
        self._block_count += 1
        try:
            pickle.dump(block, self._file)
            self._file.flush()
        except OSError:
            self.close()
        else:
            if self._file.tell() > _MAX_FILE_BYTES:
                self.close()
