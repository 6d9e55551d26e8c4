"""Waits for files that jobs on other hosts wrote."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

VISIBILITY_TIMEOUT_SECONDS = 70  # NFS caches a file's absence for up to 60 s: acdirmax in nfs(5).
_POLL_SECONDS = 0.5


def _refresh_directory(directory: Path) -> None:
    """Modify and list `directory`, which makes an NFS client drop its cached lookups there."""
    with suppress(OSError), tempfile.NamedTemporaryFile(dir=directory, prefix=".refresh-"):
        os.listdir(directory)  # noqa: PTH208


def wait_for_files(list_missing: Callable[[], list[Path]]) -> None:
    """Refresh the directories of the paths from `list_missing`, until it returns none or the timeout expires."""
    deadline = time.monotonic() + VISIBILITY_TIMEOUT_SECONDS
    while (paths := list_missing()) and time.monotonic() < deadline:
        for directory in {path.parent for path in paths}:
            _refresh_directory(directory)
        time.sleep(_POLL_SECONDS)
