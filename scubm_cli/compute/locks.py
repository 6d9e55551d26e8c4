"""Advisory file locks, which the operating system releases when their process exits."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def is_locked(path: Path) -> bool:
    """Return whether a process holds the lock on `path`. Raise OSError on a file system without locks."""
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextmanager
def lock_file(path: Path, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Hold an exclusive lock on `path`. Call `on_wait` before blocking.

    On a file system without locks, or if another user's `path` is unreadable, continue unlocked: every write is atomic.
    """
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("a"))
        except PermissionError:  # Another user's file. A read-only descriptor can hold the lock too.
            file = None
            with suppress(PermissionError, FileNotFoundError):
                file = stack.enter_context(path.open("r"))
        if file:
            with suppress(OSError):
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    on_wait()
                    fcntl.flock(file, fcntl.LOCK_EX)
        yield
