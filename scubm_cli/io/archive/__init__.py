"""The HDF5 container that all archive kinds share. docs/archives.md gives the layout, and `kinds` declares it."""

from scubm_cli.io.archive.provenance import Provenance, compute_digest, compute_source_version
from scubm_cli.io.archive.reader import Archive, MergeRule, has_archive_signature, is_hdf5
from scubm_cli.io.archive.writer import ArchiveWriter, create_archive

__all__ = [
    "Archive",
    "ArchiveWriter",
    "MergeRule",
    "Provenance",
    "compute_digest",
    "compute_source_version",
    "create_archive",
    "has_archive_signature",
    "is_hdf5",
]
