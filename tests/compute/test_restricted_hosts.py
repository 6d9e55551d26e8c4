"""Shared installations, process limits, and archives that other programs have open."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import pytest

from scubm_cli.compute.locks import is_locked, lock_file
from scubm_cli.errors import InputError
from scubm_cli.io.archive import Archive
from tests.helpers import make_data_directory, run_process, run_scubm, synthesize_speech

# Python's threads fail to start. Native threads, such as scipy's, are counted at exit.
SINGLE_THREADED_MAIN = """
import atexit, os, threading
def refuse_thread(thread): raise RuntimeError("can't start new thread")
threading.Thread.start = refuse_thread
atexit.register(lambda: print(len(os.listdir("/proc/self/task"))))
from scubm_cli.main import main
main()
"""


@pytest.fixture
def data_directory():
    return make_data_directory(Path("data").absolute(), {"u": synthesize_speech()})


@pytest.mark.parametrize("allowed_modes", [("r", "rb"), ()])
def test_another_users_lock_file_is_no_error(monkeypatch, allowed_modes):
    path = Path("compile.lock")
    path.touch()
    open_path = Path.open

    def open_restricted(path, mode):
        if mode not in allowed_modes:
            raise PermissionError
        return open_path(path, mode)

    monkeypatch.setattr(Path, "open", open_restricted)
    with lock_file(path):
        monkeypatch.setattr(Path, "open", open_path)
        assert is_locked(path) == bool(allowed_modes)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")  # noqa: PTH112
def test_one_thread_starts_no_other(data_directory):
    argv = "extract-feats", "--threads", 1, data_directory, "a.h5"
    assert run_process(sys.executable, "-c", SINGLE_THREADED_MAIN, *argv).stdout == "1\n"


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_an_archive_that_is_open_in_h5py_can_be_read(data_directory, mode):
    run_scubm("extract-feats", data_directory, "a.h5")
    with h5py.File("a.h5", mode) as file:
        assert Archive(Path("a.h5")).get_shape("frames") == file["frames"].shape


def test_an_archive_that_another_process_is_writing_is_not_called_corrupt(data_directory):
    run_scubm("extract-feats", data_directory, "a.h5")
    script = "import h5py, sys; file = h5py.File('a.h5', 'r+'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(InputError, match="open for writing in another program"):
            Archive(Path("a.h5"))
