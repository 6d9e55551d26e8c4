"""Finds files with identical content, and reads as little of them as it can."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from scubm_cli.io.data_directory import stat_file
from scubm_cli.io.text import compute_file_id

_PARTIAL_DIGEST_BYTES = 4096


def find_identical_files(paths: Iterable[str]) -> list[list[str]]:
    """Return the groups of two or more `paths` with identical content. Empty and unreadable files are ignored."""

    def get_size(path: str) -> int:
        return stat_file(path)[0]

    def compute_partial_digest(path: str) -> bytes:
        with Path(path).open("rb") as file:
            file.seek(get_size(path) // 2)
            return hashlib.sha256(file.read(_PARTIAL_DIGEST_BYTES)).digest()

    def compute_full_digest(path: str) -> str:
        return compute_file_id(Path(path))

    def is_readable(path: str) -> bool:
        return get_size(path) > 0 and os.access(path, os.R_OK) and Path(path).is_file()

    groups = [list(filter(is_readable, dict.fromkeys(paths)))]
    for compute_key in (get_size, compute_partial_digest, compute_full_digest):  # In order of increasing cost.
        subgroups: dict[tuple[int, object], list[str]] = defaultdict(list)
        for group_index, group in enumerate(groups):
            for path in group:
                subgroups[group_index, compute_key(path)].append(path)
        groups = [group for group in subgroups.values() if len(group) > 1]
    return groups
