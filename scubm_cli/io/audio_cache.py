"""A directory of decoded recordings, so that all the steps and jobs of one recipe run decode each recording once.

The recipe's runner creates and deletes it. An entry is the numpy type code of its samples, then the raw samples.
"""

import errno
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError

CACHE_VARIABLE = "SCUBM_AUDIO_CACHE"  # The environment variable that names the directory.
_RESERVE_NAME = "reserved-bytes"  # Holds the free space that the cache must leave. Without it, nothing is written.
_BLOCK_SAMPLES = 1 << 19
_ENTRY_SUFFIX = ".samples"


@dataclass(frozen=True)
class AudioCache:
    """The cache in `directory`. It may be used by several threads, processes and hosts at once."""

    directory: Path

    def read_entry(self, key: str) -> Iterator[np.ndarray] | None:
        """Return the (sample_count,) blocks that are stored under `key`, or None if there are none."""
        try:
            file = self._get_entry_path(key).open("rb")
        except OSError:
            return None

        def iter_blocks() -> Iterator[np.ndarray]:
            with file:
                dtype = np.dtype(file.read(1).decode())
                sample_count = (os.fstat(file.fileno()).st_size - 1) // dtype.itemsize
                for start in range(0, sample_count, _BLOCK_SAMPLES):
                    block = np.empty(min(sample_count - start, _BLOCK_SAMPLES), dtype)
                    if file.readinto(block.data) < block.nbytes:
                        raise OSError(f"{file.name} was truncated during the run")
                    yield block

        return iter_blocks()

    def write_entry(self, key: str, blocks: Iterable[np.ndarray]) -> None:
        """Store `blocks` under `key`, unless the cache is full or their sample type changes.

        After a write error, such as an exceeded quota, the cache is deleted so that the run's outputs get the space.
        """
        partial_path = self._get_entry_path(f"{key} {os.urandom(8).hex()}")
        try:
            with partial_path.open("wb") as file:
                dtype = None
                for block in blocks:
                    if dtype is None:
                        dtype = block.dtype
                        file.write(dtype.char.encode())
                    if block.dtype != dtype or shutil.disk_usage(self.directory).free < self._reserved_bytes:
                        return
                    file.write(block.data)
            if not self._get_entry_path(key).exists():  # On NFS, replacing it would fail another host's read.
                partial_path.replace(self._get_entry_path(key))
        except OSError:
            self.delete_directory()
        finally:
            partial_path.unlink(missing_ok=True)

    def delete_directory(self) -> None:
        """Delete the cache's own files, and then the directory if it is empty."""
        with suppress(OSError):
            (self.directory / _RESERVE_NAME).unlink(missing_ok=True)
            for path in self.directory.glob(f"*{_ENTRY_SUFFIX}"):
                path.unlink(missing_ok=True)
            self.directory.rmdir()

    @cached_property
    def _reserved_bytes(self) -> int:
        return int((self.directory / _RESERVE_NAME).read_text())

    def _get_entry_path(self, key: str) -> Path:
        return self.directory / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}{_ENTRY_SUFFIX}"


def find_audio_cache() -> AudioCache | None:
    """Return the cache of the recipe that runs this process, if it has one."""
    directory = os.environ.get(CACHE_VARIABLE)
    return AudioCache(Path(directory)) if directory and Path(directory, _RESERVE_NAME).exists() else None


def retry_if_cache_fills_disk[Result](write_output: Callable[[], Result]) -> Result:
    """Call `write_output`. If it exceeds the disk or a quota, delete the audio cache and call it once more."""
    cache = find_audio_cache()
    try:
        return write_output()
    except InputError as error:
        if not cache or getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
            raise
    cache.delete_directory()
    return write_output()


@contextmanager
def create_audio_cache(directory: Path) -> Iterator[None]:
    """Keep a cache in `directory` during the context. Only its owner can read it, and it leaves half the free space."""
    cache = AudioCache(directory)
    cache.delete_directory()  # A killed run may have left it.
    try:
        with suppress(OSError):  # The run works without it.
            directory.mkdir(exist_ok=True)
            directory.chmod(0o700)
            (directory / _RESERVE_NAME).write_text(str(shutil.disk_usage(directory).free // 2))
        yield
    finally:
        cache.delete_directory()
