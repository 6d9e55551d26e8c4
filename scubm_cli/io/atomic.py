"""Atomic writes: a file is written under a temporary `.partial` name, and renamed once it is complete."""

import filecmp
import os
import re
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from scubm_cli.compute.locks import is_locked, lock_file
from scubm_cli.errors import InputError

_SYNC_INTERVAL_BYTES = 1 << 24
_HOST_ID = f"{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"
_PARTIAL_NAME = re.compile(r"\.(?P<output>.+)\.(?:(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{8}\.partial")
_REMOTE_WRITER_TIMEOUT_SECONDS = 24 * 3600


def _fsync_file(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def fsync_in_background(path: Path) -> Iterator[Callable[[int], None]]:
    """Yield a callback that takes the current size in bytes of the growing file at `path`.

    It starts an fsync on another thread as the file grows, so that disk writes overlap with computation.
    """
    synced_bytes = 0
    last_sync: Future[None] | None = None

    def wait_for_sync() -> None:
        if last_sync:
            last_sync.result()  # Linux reports a failed write only once, so a later fsync would succeed.

    def report_size(size: int) -> None:
        nonlocal synced_bytes, last_sync
        is_idle = last_sync is None or last_sync.done()
        if size - synced_bytes > _SYNC_INTERVAL_BYTES and is_idle:
            wait_for_sync()
            synced_bytes = size
            with suppress(RuntimeError):  # Where no thread may start, the final fsync does all the work.
                last_sync = executor.submit(_fsync_file, path)

    with ThreadPoolExecutor(1) as executor:
        yield report_size
        wait_for_sync()


def _is_writer_alive(partial_path: Path, host_id: str | None, pid: str | None) -> bool:
    """`host_id` and `pid` come from the name of `partial_path`. Release 0.3.0's names have neither."""
    if host_id not in (None, _HOST_ID):  # Some cluster file systems lock only within one host.
        return time.time() - partial_path.stat().st_mtime < _REMOTE_WRITER_TIMEOUT_SECONDS
    with suppress(OSError):
        return is_locked(partial_path)
    # The file system has no locks. Signal 0 only tests that the process exists, and an unknown one counts as alive.
    try:
        os.kill(int(pid or os.getpid()), 0)
    except ProcessLookupError:
        return False
    return True


def remove_abandoned_partials(directory: Path, output_name: str | None = None) -> None:
    """Delete the temporary files that killed writers left in `directory`, for `output_name` or else any output."""
    for path in directory.glob(".*.partial"):
        match = _PARTIAL_NAME.fullmatch(path.name)
        if match and output_name in (None, match["output"]):
            with suppress(OSError):
                if not _is_writer_alive(path, match["host"], match["pid"]):
                    path.unlink()


@contextmanager
def write_atomically(path: Path, keep_same: bool = False) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds.

    With `keep_same`, an existing file with identical content is not replaced, so it keeps its modification time.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path.resolve()  # Replace the target of a symbolic link, not the link.
    partial_path = target.with_name(f".{target.name}.{_HOST_ID}-{os.getpid()}-{os.urandom(4).hex()}.partial")
    try:
        with lock_file(partial_path):  # Tells other writers of `path` that this one is alive.
            yield partial_path
            is_unchanged = keep_same and target.exists() and filecmp.cmp(partial_path, target, shallow=False)
            if not is_unchanged:
                _fsync_file(partial_path)
                partial_path.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(partial_path)):
            raise
        raise InputError(f"Cannot write {path}: {os.strerror(error.errno)}.") from error
    finally:
        partial_path.unlink(missing_ok=True)
    remove_abandoned_partials(target.parent, target.name)


def write_bytes(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically. An identical file keeps its modification time."""
    with write_atomically(path, keep_same=True) as partial_path:
        partial_path.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8. See `write_bytes`."""
    write_bytes(path, text.encode())


def make_relative_path(path: Path, output: Path) -> str:
    """Return `path` relative to the directory of `output`. It stays valid if a directory that contains both moves."""
    return os.path.relpath(path.resolve(), output.resolve().parent)
