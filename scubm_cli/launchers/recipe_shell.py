"""A runner's connection to the recipe's shell. recipes/driver/runner.sh is the other end."""

import hashlib
import os
import select
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from scubm_cli.compute.locks import lock_file

_REPLY_DESCRIPTOR = 3
_REQUEST_DESCRIPTOR = 4
_POLL_MILLISECONDS = 100
# Python and the libraries read these variables once, so a change needs a new process.
_STARTUP_VARIABLE_PREFIXES = ("PYTHON", "NUMBA_", "NPY_", "OPENBLAS_CORE", "HDF5_", "MPL", "LD_", "DYLD_", "TMPDIR")


@dataclass(frozen=True)
class Request:
    """One command, `argv`, with the shell's state. `environment` is empty if unchanged since the last request."""

    argv: list[str]
    working_directory: str
    umask: int
    environment: dict[str, str]

    def apply_shell_state(self) -> None:
        """Give this process the shell's environment, umask and working directory."""
        if self.environment:
            os.environ.clear()
            os.environ.update(self.environment)
        os.umask(self.umask)
        os.chdir(self.working_directory)


def get_startup_variables() -> dict[str, str]:
    """Return the environment variables that take effect only when a process starts."""
    return {name: value for name, value in os.environ.items() if name.startswith(_STARTUP_VARIABLE_PREFIXES)}


def _iter_fields() -> Iterator[str]:
    remainder = b""
    while chunk := os.read(_REQUEST_DESCRIPTOR, 65_536):
        *fields, remainder = (remainder + chunk).split(b"\0")
        yield from map(os.fsdecode, fields)
    raise SystemExit(128 + signal.SIGTERM)  # The shell exited before the recipe's end.


def iter_requests() -> Iterator[Request]:
    """Yield the shell's requests until an empty one.

    A request's NUL-terminated fields are the argument count, the arguments, the working directory, the octal umask,
    any NAME=value pairs, and an empty field.
    """
    fields = _iter_fields()
    while argument_count := next(fields):
        *argv, working_directory, umask = islice(fields, int(argument_count) + 2)
        environment = dict(pair.partition("=")[::2] for pair in takewhile(bool, fields))
        yield Request(argv, working_directory, int(umask, 8), environment)


def send_reply(reply: int | str) -> None:
    """Send an exit status, "ready", or "declined" for a command that needs its own process."""
    os.write(_REPLY_DESCRIPTOR, f"{reply}\n".encode())


class RecipeState:
    """The temporary `directory` that one recipe's runners share. It has a lock and an outcome for each step."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._request_pipe = directory / "requests"

    def is_active(self) -> bool:
        """Return whether the recipe is still running."""
        return self._request_pipe.exists()

    def watch_shell(self, shell_pid: int, is_resident: bool) -> None:
        """Start a thread that sends SIGTERM to the main thread when the recipe or the process `shell_pid` ends."""
        poller = select.poll()
        if is_resident:
            poller.register(_REQUEST_DESCRIPTOR, select.POLLHUP)

        def wait_and_terminate() -> None:
            with suppress(ProcessLookupError):
                while self.is_active() and not poller.poll(_POLL_MILLISECONDS):
                    os.kill(shell_pid, 0)
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

        threading.Thread(target=wait_and_terminate, daemon=True).start()

    @contextmanager
    def lock_step(self, output: Path) -> Iterator[Path]:
        """Lock the step that writes `output`, and yield its outcome file, which is empty until the step has run."""
        real_path = output.parent.resolve() / output.name  # A link to a shared archive is a step of its own.
        outcome_path = self._directory / f"{hashlib.sha256(os.fsencode(real_path)).hexdigest()}.step"
        with lock_file(outcome_path):
            yield outcome_path

    def count_steps(self) -> tuple[int, int]:
        """Return the numbers of steps that ran and that were skipped."""
        has_run = [path.stat().st_size > 0 for path in self._directory.glob("*.step")]
        return has_run.count(True), has_run.count(False)

    def close(self) -> None:
        """Stop the other runners, wait until their steps have ended, and delete the directory."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # This process's own watcher also sees the deletion.
        self._request_pipe.unlink(missing_ok=True)
        for path in self._directory.glob("*.step"):
            with lock_file(path):
                pass
        shutil.rmtree(self._directory, ignore_errors=True)
