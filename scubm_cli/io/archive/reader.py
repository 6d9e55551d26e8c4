"""Reads an archive's header and datasets."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np
from zlib_ng import zlib_ng  # Its CRC is several times faster than zlib's.

from scubm_cli.errors import InputError
from scubm_cli.io.archive.provenance import Provenance

FORMAT_VERSION = 1
# How `merge` combines a dataset's shards: it concatenates them, adds them, or copies the first.
MergeRule = Literal["stack", "sum", "same"]
_BLOCK_VALUE_COUNT = 1 << 21
_ROOT_ATTRIBUTES = {"scubm_format", "kind", "origin", "meta", "id", "seconds", "peak_bytes"}
_SIGNATURE_BYTES = 4096


def is_hdf5(path: Path) -> bool:
    """Return whether `path` is a readable regular file that starts with HDF5's magic number."""
    with suppress(OSError), path.open("rb") as file:
        return path.is_file() and file.read(4) == b"\x89HDF"
    return False


def has_archive_signature(path: Path) -> bool:
    """Return whether the HDF5 file at `path` has the header that `create_archive` writes, even if it is truncated."""
    with path.open("rb") as file:
        return b"scubm_format\0" in file.read(_SIGNATURE_BYTES)


def update_crc32(checksum: int, rows: np.ndarray) -> int:
    """Return `checksum` extended with the bytes of `rows` in C order."""
    return zlib_ng.crc32(np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data, checksum)


def _open_hdf5(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking" in str(error):  # This process has the file open in h5py, and HDF5 requires equal settings.
            return h5py.File(path, "r")
        if "already open for write" in str(error):
            raise InputError(
                f"{path} is open for writing in another program. Close it there or, if that program crashed, "
                "run `h5clear -s` on the file."
            ) from None
        raise


class Archive:
    """An archive that is open for reading. Every method raises InputError if the file is corrupt.

    If `kinds` are given, the archive must have one of them. A shard, which one of several jobs wrote, is rejected
    unless `shard` is true. `kind`, `id`, `origin`, `meta`, `seconds` and `peak_bytes` are the root attributes that
    docs/archives.md describes.
    """

    def __init__(self, path: Path, *kinds: str, shard: bool = False) -> None:
        self.path = path
        self._datasets: dict[str, h5py.Dataset] = {}
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not is_hdf5(path):
            raise InputError(f"{path} is not a scubm archive.")
        with self._translate_errors():
            self._file = _open_hdf5(path)
            attributes = self._file.attrs
            if "scubm_format" not in attributes:
                raise InputError(f"{path} is an HDF5 file, but not a scubm archive.")
            if (version := attributes["scubm_format"]) > FORMAT_VERSION:
                raise InputError(f"{path} has the newer format {version}; this scubm reads {FORMAT_VERSION}. Upgrade.")
            self.format_version = int(version)
            self.kind: str = attributes["kind"].decode()
            self.id: str = attributes["id"].decode()
            self.origin = Provenance.parse_json(attributes["origin"])
            self.meta: dict[str, Any] = json.loads(attributes["meta"])
            self.seconds = float(attributes["seconds"])
            self.peak_bytes = int(attributes["peak_bytes"])
        if kinds and self.kind not in kinds:
            raise InputError(
                f"{path} is a {self.kind} archive, expected {' or '.join(kinds)}. Check the order of the arguments."
            )
        _, job_count = self.origin.job
        if job_count > 1 and not shard:
            raise InputError(f"{path} is one of {job_count} shards. Join them with `scubm merge` first.")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert the exceptions that h5py and the parsers raise for a corrupt file to InputError."""
        try:
            yield
        except InputError:
            raise
        except (OSError, KeyError, RuntimeError, ValueError, TypeError) as error:
            raise InputError(f"{self.path} is truncated or corrupt. Rerun the command that wrote it.") from error

    def _open_dataset(self, name: str) -> h5py.Dataset:
        if name not in self._datasets:
            self._datasets[name] = self._file[name]
        return self._datasets[name]

    @cached_property
    def merge_rules(self) -> dict[str, MergeRule]:
        """The merge rule of every dataset, by name."""
        with self._translate_errors():
            return {name: self._open_dataset(name).attrs["merge"].decode() for name in self._file}

    def get_shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of the dataset `name`, without reading its values."""
        with self._translate_errors():
            return self._open_dataset(name).shape

    def read(self, name: str, rows: Any = ()) -> np.ndarray:
        """Return the dataset `name`, or the part that the index or slice `rows` selects."""
        with self._translate_errors():
            return self._open_dataset(name)[rows]

    def read_strings(self, name: str) -> list[str]:
        """Return the one-dimensional string dataset `name`, decoded from UTF-8."""
        with self._translate_errors():
            return [text.decode() for text in self.read(name).tolist()]

    def iter_blocks(self, name: str) -> Iterator[np.ndarray]:
        """Yield consecutive rows of the dataset `name`, a few megabytes at a time. An empty one yields one block."""
        row_count, *row_shape = self.get_shape(name)
        row_size = max(math.prod(row_shape), 1)
        rows_per_block = max(_BLOCK_VALUE_COUNT // row_size, 1)
        starts = range(0, max(row_count, 1), rows_per_block)
        return (self.read(name, slice(start, start + rows_per_block)) for start in starts)

    def is_modified(self, verify_content: bool) -> bool:
        """Return whether another program added a dataset or attribute or, with `verify_content`, changed a value."""
        with self._translate_errors():
            if set(self._file.attrs) != _ROOT_ATTRIBUTES:
                return True
            for name in self._file:
                attributes = self._open_dataset(name).attrs
                if set(attributes) - {"crc32"} != {"merge"}:
                    return True
                has_checksum = "crc32" in attributes  # Release 0.3.0 stored none.
                if verify_content and has_checksum and self._compute_crc32(name) != attributes["crc32"]:
                    return True
        return False

    def _compute_crc32(self, name: str) -> int:
        checksum = 0
        for block in self.iter_blocks(name):
            checksum = update_crc32(checksum, block)
        return checksum

    def close(self) -> Archive:
        """Close the file and return this archive. Its root attributes stay available."""
        self._file.close()
        return self

    def get_input_path(self, role: str) -> Path:
        """Return the absolute path of the input that `origin.inputs` records under `role`."""
        return Path(os.path.normpath(self.path.resolve().parent / self.origin.inputs[role]["path"]))
