"""Writes an archive atomically, and checks its datasets against the schema of its kind."""

import hashlib
import json
import math
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.io.archive.kinds import get_kind
from scubm_cli.io.archive.provenance import DIGEST_LENGTH, Provenance
from scubm_cli.io.archive.reader import FORMAT_VERSION, Archive, MergeRule, update_crc32
from scubm_cli.io.archive.schema import ArchiveKind
from scubm_cli.io.atomic import fsync_in_background, write_atomically

if TYPE_CHECKING:
    from scubm_cli.io.archive.direct import ChunkAppender

_MAX_CHUNK_BYTES = 1 << 18  # Smaller chunks are slower to write, and larger ones slow the read of one utterance.
_SMALL_DATASET_CHUNK_ROWS = 256  # HDF5 stores whole chunks, so a short dataset gets a short chunk.
_MAX_BUFFER_BYTES = 1 << 20  # For each numeric dataset.


def _convert_to_array(values: np.ndarray | Sequence[str]) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values
    # HDF5 stores fixed-width strings inside the dataset, where its checksum covers them.
    return np.array([text.encode() for text in values], "S")


class ArchiveWriter:
    """Appends rows to the datasets of `file`, which has this `kind`. Obtain one from `create_archive`.

    `report_size` is called with the file's size in bytes after every write.
    """

    def __init__(self, file: h5py.File, kind: ArchiveKind, report_size: Callable[[int], None]) -> None:
        self._file = file
        self._kind = kind
        self._report_size = report_size
        self._buffers: dict[str, list[np.ndarray]] = defaultdict(list)
        self._buffered_bytes: dict[str, int] = defaultdict(int)
        self._merge_rules: dict[str, MergeRule] = {}
        self._datasets: dict[str, h5py.Dataset] = {}
        self._direct_names: set[str] = set()
        self._appenders: dict[str, ChunkAppender] = {}
        self._checksums: dict[str, int] = defaultdict(int)
        self.upstream_seconds = 0.0
        self.upstream_peak_bytes = 0

    def add(self, rule: MergeRule = "stack", /, **datasets: np.ndarray | Sequence[str]) -> None:
        """Append rows to each named dataset. `rule` tells `merge` how to combine the dataset's shards."""
        for name, values in datasets.items():
            rows = _convert_to_array(values)
            self._kind.check_dataset(name, rows)
            self._merge_rules[name] = rule
            self._buffers[name].append(rows)
            self._buffered_bytes[name] += rows.nbytes
            # Strings stay buffered until the end, when their maximum width is known.
            if name in self._appenders or (rows.dtype.kind != "S" and self._buffered_bytes[name] > _MAX_BUFFER_BYTES):
                self._flush_dataset(name)

    def enable_direct_writes(self, name: str) -> None:
        """Write the floating-point dataset `name` with a `ChunkAppender`: faster, for a step that has loaded numba."""
        self._direct_names.add(name)

    def add_upstream_cost(self, *upstream_archives: Archive) -> None:
        """Include the time and memory of `upstream_archives`, such as shards or earlier passes, in this archive's."""
        self.upstream_seconds = sum(archive.seconds for archive in upstream_archives)
        self.upstream_peak_bytes = max(archive.peak_bytes for archive in upstream_archives)

    def _create_dataset(self, name: str, rows: np.ndarray) -> h5py.Dataset:
        row_shape = rows.shape[1:]
        row_bytes = rows.itemsize * math.prod(row_shape)
        max_chunk_rows = max(_MAX_CHUNK_BYTES // row_bytes, 1)
        chunk_rows = min(max(len(rows), _SMALL_DATASET_CHUNK_ROWS), max_chunk_rows)
        dataset = self._file.create_dataset(
            name, data=rows, maxshape=(None, *row_shape), chunks=(chunk_rows, *row_shape), fletcher32=True
        )
        dataset.attrs["merge"] = np.bytes_(self._merge_rules[name])
        return dataset

    def _get_appender(self, name: str) -> ChunkAppender:
        if name not in self._appenders:
            from scubm_cli.io.archive.direct import ChunkAppender

            self._appenders[name] = ChunkAppender(self._datasets[name])
        return self._appenders[name]

    def _flush_dataset(self, name: str) -> None:
        blocks = self._buffers.pop(name)
        self._buffered_bytes[name] = 0
        rows = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        if rows.dtype.kind == "S":
            rows = rows.view(h5py.string_dtype(length=rows.itemsize))
        dataset = self._datasets.get(name)
        if dataset is None:
            dataset = self._datasets[name] = self._create_dataset(name, rows)
        elif name in self._direct_names:
            self._get_appender(name).append(rows)
        elif len(rows):
            dataset.resize(len(dataset) + len(rows), axis=0)
            dataset[-len(rows) :] = rows
        self._checksums[name] = update_crc32(self._checksums[name], rows.astype(dataset.dtype, copy=False))
        self._report_size(self._file.id.get_filesize())

    def flush(self) -> None:
        """Write all buffered rows, and each dataset's checksum."""
        for name in list(self._buffers):
            self._flush_dataset(name)
        for appender in self._appenders.values():
            appender.flush()
        for name, checksum in self._checksums.items():
            self._datasets[name].attrs["crc32"] = np.uint32(checksum)


def _measure_peak_bytes() -> int:
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes


def _compute_content_id(file: h5py.File) -> str:
    digest = hashlib.sha256(file.attrs["meta"])
    for name in sorted(file):
        digest.update(file[name][()].tobytes())
    return digest.hexdigest()[:DIGEST_LENGTH]


@contextmanager
def create_archive(
    path: Path, kind: str, origin: Provenance, meta: dict[str, Any], started: float | None = None
) -> Iterator[ArchiveWriter]:
    """Yield the writer of a new archive, which appears at `path` only if the block succeeds.

    `kind` names a declaration in `kinds`, and `meta` must be serializable as JSON. The recorded duration is measured
    from `started`, a value of `time.monotonic()`, or by default from this call.
    """
    started = started or time.monotonic()
    declaration = get_kind(kind)
    with write_atomically(path) as partial_path, fsync_in_background(partial_path) as report_size:
        # With no chunk cache, a full disk fails a write, and not only the final close.
        file = h5py.File(partial_path, "w", libver=("v110", "v110"), locking=False, rdcc_nbytes=0)
        try:
            file.attrs["scubm_format"] = FORMAT_VERSION  # Written first, for `has_archive_signature`.
            writer = ArchiveWriter(file, declaration, report_size)
            yield writer
            writer.flush()
            file.attrs["kind"] = np.bytes_(kind)
            file.attrs["origin"] = np.bytes_(origin.format_json())
            file.attrs["meta"] = np.bytes_(json.dumps(meta, sort_keys=True))
            archive_id = _compute_content_id(file) if declaration.id_source == "content" else origin.run_id
            file.attrs["id"] = np.bytes_(archive_id)
            file.attrs["seconds"] = time.monotonic() - started + writer.upstream_seconds
            file.attrs["peak_bytes"] = max(_measure_peak_bytes(), writer.upstream_peak_bytes)
        except BaseException:
            with suppress(OSError, RuntimeError):
                file.close()
            raise
        try:
            file.close()
        except RuntimeError as error:
            raise InputError(f"Cannot finish writing {path}. Is the disk full?") from error
