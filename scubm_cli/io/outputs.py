"""The overwrite rule: scubm replaces or deletes a file only if it wrote that file and nobody has edited it since.

An archive is identified by its own attributes and checksums. Any other output is recorded, with its SHA-256, in one
hidden manifest per directory. Commands call a `check_*` function before any work.
"""

import hashlib
import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal

from scubm_cli.compute.locks import lock_file
from scubm_cli.errors import ErrorCollector, InputError
from scubm_cli.io.archive import Archive, has_archive_signature
from scubm_cli.io.atomic import write_atomically

log = logging.getLogger(__name__)

MANIFEST_NAME = ".scubm-outputs"
FileKind = Literal["ark", "scp", "plot", "NIST results", "stamp", "report", "log", "job script", "data list"]
_Manifest = dict[str, list[tuple[str, str]]]  # File name to its (kind, digest) entries, oldest first.
_ANY_CONTENT = "*"  # The digest of a log that a job may still append to.
_SIGNATURE_BYTES = 1 << 16
# Release 0.3.0 kept no manifest. These match its files, which recipes must still be able to replace.
_UNRECORDED_SIGNATURES: dict[FileKind, bytes] = {
    "stamp": rb"\A[0-9a-f]{16}\Z",
    "job script": rb"\Acd .* \|\| exit\ncase \$1 in\n",
    "log": rb"\A# scubm |\A# .*\n# Started on |^# .*/job\.sh \d|^[a-z-]+: .*, in [\d.]+ s\.$|\AAlready done\.$",
}


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_manifest(directory: Path) -> _Manifest:
    manifest = defaultdict(list)
    with suppress(FileNotFoundError, PermissionError):
        for line in (directory / MANIFEST_NAME).read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # A full disk can leave a truncated line.
                name, kind, digest = json.loads(line)
                manifest[name].append((kind, digest))
    return manifest


def _append_entries(digests: dict[Path, str], kind: FileKind) -> None:
    """Record each path's digest with this `kind`.

    The manifest is append-only, so that concurrent writers keep each other's entries even without locks.
    """
    read_manifest = cache(_read_manifest)
    for path, digest in digests.items():
        target = path.resolve()
        if read_manifest(target.parent)[target.name][-1:] == [(kind, digest)]:
            continue
        manifest_path = target.parent / MANIFEST_NAME
        try:
            with lock_file(manifest_path), manifest_path.open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps([target.name, kind, digest]))
        except PermissionError:
            log.warning("%s is not writable, so a rerun will refuse to overwrite %s.", manifest_path, path)


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _describe_file_conflict(path: Path, kind: FileKind, entries: Sequence[tuple[str, str]]) -> str:
    """Return why `path`, whose manifest has these `entries`, may not be replaced, or "" if it may."""
    if not entries:
        if signature := _UNRECORDED_SIGNATURES.get(kind):
            with path.open("rb") as file:
                if re.search(signature, file.read(_SIGNATURE_BYTES), re.MULTILINE):
                    return ""
        return "scubm has no record of writing it"
    if entries[-1] == (kind, _ANY_CONTENT) or (kind, _compute_digest(path)) in entries:
        return ""
    if (recorded_kind := entries[-1][0]) != kind:
        return f"its kind is {recorded_kind}, expected {kind}"
    return "it has been modified since scubm wrote it"


def _find_file_conflicts(paths: Iterable[Path], kind: FileKind) -> dict[Path, str]:
    """Map each path that may not be replaced to the reason."""
    read_manifest = cache(_read_manifest)
    conflicts = {}
    for path in paths:
        target = path.resolve()
        if path.exists() and not path.is_file():
            conflicts[path] = "it is not a regular file"
        elif _has_content(path):
            conflicts[path] = _describe_file_conflict(target, kind, read_manifest(target.parent)[target.name])
    return {path: reason for path, reason in conflicts.items() if reason}


def _describe_archive_conflict(path: Path, kind: str | None, command: str | None, verify_content: bool) -> str:
    """Return why `path` may not be replaced by an archive, or "" if it may. See `check_replaceable`."""
    if not _has_content(path):
        return ""
    try:
        archive = Archive(path, shard=True)
    except InputError as error:
        if error.__cause__ is None:
            return "it " + str(error).removeprefix(f"{path} ").partition(". ")[0].removesuffix(".")
        # The HDF5 library failed. A rerun must be able to replace a corrupt archive that scubm wrote.
        return "" if has_archive_signature(path) else "it is an unreadable HDF5 file that scubm cannot identify"
    try:
        if kind not in (None, archive.kind) or command not in (None, archive.origin.command):
            return f"it is a {archive.kind} archive from {archive.origin.command}"
        with suppress(InputError):  # As above: HDF5's own checksums fail on corruption, never on an edit.
            if archive.is_modified(verify_content):
                return "it has been modified since scubm wrote it"
        return ""
    finally:
        archive.close()


def _format_refusal(path: Path, reason: str) -> str:
    return f"Refusing to overwrite {path}: {reason}. Move or delete it, or choose another output path."


def check_replaceable(
    output: Path, kind: str | None = None, command: str | None = None, verify_content: bool = True
) -> None:
    """Raise InputError unless an archive may be written at `output`.

    An existing archive must have this `kind` and `command`, where given. `verify_content` reads all of its data.
    """
    if reason := _describe_archive_conflict(output, kind, command, verify_content):
        raise InputError(_format_refusal(output, reason))


def check_files_replaceable(paths: Iterable[Path], kind: FileKind) -> None:
    """Raise InputError, naming every conflict, unless files of this `kind` may be written at `paths`."""
    errors = ErrorCollector()
    for path, reason in _find_file_conflicts(paths, kind).items():
        errors.add(_format_refusal(path, reason))
    errors.raise_if_any()


@contextmanager
def create_output(path: Path, kind: FileKind, keep_same: bool = False) -> Iterator[Path]:
    """Yield a temporary path that is recorded and renamed to `path` if the block succeeds.

    The output has this `kind`. See `write_atomically` for `keep_same`.
    """
    check_files_replaceable([path], kind)
    with write_atomically(path, keep_same) as partial_path:
        yield partial_path
        # Before the rename, so that a killed writer never leaves an unrecorded output.
        _append_entries({path: _compute_digest(partial_path)}, kind)


def write_output(path: Path, kind: FileKind, content: bytes) -> None:
    """Write and record `content`. An identical file keeps its modification time."""
    with create_output(path, kind, keep_same=True) as partial_path:
        partial_path.write_bytes(content)


def record_outputs(paths: Iterable[Path], kind: FileKind) -> None:
    """Record the current content of those `paths` that exist as scubm's own."""
    _append_entries({path: _compute_digest(path) for path in paths if path.is_file()}, kind)


def reserve_logs(paths: Sequence[Path]) -> None:
    """Check `paths`, then treat whatever is written to them as scubm's own until `record_outputs` is called."""
    check_files_replaceable(paths, "log")
    for directory in {path.parent for path in paths}:
        directory.mkdir(parents=True, exist_ok=True)
    _append_entries(dict.fromkeys(paths, _ANY_CONTENT), "log")


def remove_outputs(paths: Sequence[Path], kind: FileKind) -> None:
    """Delete those `paths` that could be replaced, and keep the others."""
    for path in set(paths) - _find_file_conflicts(paths, kind).keys():
        path.unlink(missing_ok=True)


def remove_archives(paths: Iterable[Path]) -> None:
    """Delete those `paths` that are scubm's archives, and keep the others."""
    for path in paths:
        if path.is_file() and not _describe_archive_conflict(path, None, None, verify_content=False):
            path.unlink(missing_ok=True)
