"""The summary of an archive that `info` prints."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from scubm_cli.io.archive import Archive
from scubm_cli.io.archive.kinds import get_kind
from scubm_cli.io.options import format_flags

_LABEL_WIDTH = 19
_Row = tuple[str, object]  # Label and value.


def _iter_header_rows(archive: Archive) -> Iterator[_Row]:
    provenance = archive.origin
    yield "kind", archive.kind
    yield "format", archive.format_version
    yield "id", archive.id
    yield "made by", shlex.join(["scubm", provenance.command, *format_flags(provenance.options)])
    yield "version", provenance.version
    job_number, job_count = provenance.job
    if job_count > 1:
        yield "job", f"{job_number}/{job_count}"
    for role, source in provenance.inputs.items():
        yield f"input {role}", f"{archive.get_input_path(role)} ({source['id']})"
    yield "cost", f"{archive.seconds:.1f} s, {archive.peak_bytes >> 20} MB"


def _iter_meta_rows(archive: Archive) -> Iterator[_Row]:
    meta = archive.meta
    if "front_end" in meta:
        yield "front end", " ".join(format_flags(meta["front_end"])) if meta["front_end"] else "unknown"
    for key in get_kind(archive.kind).info_meta_keys:
        if key in meta:
            yield key, meta[key]
    for note in meta["notes"]:
        yield "note", note


def _iter_dataset_rows(archive: Archive) -> Iterator[_Row]:
    declared_schemas = get_kind(archive.kind).datasets
    schemas = {name: declared_schemas[name] for name in archive.merge_rules if name in declared_schemas}
    for name, schema in schemas.items():
        if schema.is_counted:
            yield name, len(set(archive.read_strings(name)))
    for name, schema in schemas.items():
        if schema.item_label:
            for item in archive.read_strings(name):
                yield schema.item_label, item
    yield "datasets", ", ".join(f"{name} {list(archive.get_shape(name))}" for name in archive.merge_rules)


def summarize_archive(path: Path) -> str:
    """Return `label: value` lines with the provenance, metadata and datasets of the archive or shard at `path`."""
    archive = Archive(path, shard=True)
    rows = [*_iter_header_rows(archive), *_iter_meta_rows(archive), *_iter_dataset_rows(archive)]
    return "\n".join(f"{label + ':':<{_LABEL_WIDTH}} {value}" for label, value in rows)
