"""Writes an archive that holds one record; `archive.records` gives the encoding."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scubm_cli.io.archive import Provenance, create_archive
from scubm_cli.io.archive.records import iter_datasets
from scubm_cli.io.outputs import check_replaceable


def write_record(
    path: Path, kind: str, provenance: Provenance, record: object, meta: dict[str, Any], **strings: Sequence[str]
) -> None:
    """Write `record` and the datasets `strings` as an archive of `kind`, if the overwrite rule allows it."""
    check_replaceable(path, kind)
    with create_archive(path, kind, provenance, {**meta, "notes": []}) as writer:
        for datasets in iter_datasets(record):
            writer.add("stack", **datasets)
        writer.add("stack", **strings)
