"""The overwrite rule, through the commands that write files."""

import errno
import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from scubm_cli import __version__
from scubm_cli.io import atomic
from scubm_cli.io.archive import Archive
from scubm_cli.io.outputs import MANIFEST_NAME
from tests.helpers import ROOT, make_data_directory, run_expecting_error, run_scubm, synthesize_speech

FIXTURES = ROOT / "tests/fixtures/format-1"
MAP_ADAPT_ARGV = "map-adapt", FIXTURES / "ubm.h5", FIXTURES / "features.h5"
EVAL_DET_ARGV = "eval-det", "--resamples", 0, FIXTURES / "trials", FIXTURES / "scores.h5"


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_overwrite_rejected(*argv, reason=""):
    expected_files = read_files()
    message = run_expecting_error(*argv)
    assert "Refusing to overwrite" in message
    assert reason in message
    assert read_files() == expected_files


def write_foreign_hdf5(path):
    with h5py.File(path, "w") as file:
        file["weights"] = np.arange(1000)


def write_truncated_foreign_hdf5(path):
    write_foreign_hdf5(path)
    os.truncate(path, 3000)


def write_newer_format(path):
    with h5py.File(shutil.copyfile(FIXTURES / "models.h5", path), "r+") as file:
        file.attrs["scubm_format"] = 2


@pytest.mark.parametrize("argv", [MAP_ADAPT_ARGV, ("merge", FIXTURES / "models.1.h5", FIXTURES / "models.2.h5")])
@pytest.mark.parametrize(
    ("write_file", "reason"),
    [
        (write_foreign_hdf5, "not a scubm archive"),
        (write_truncated_foreign_hdf5, "cannot identify"),
        (write_newer_format, "newer format"),
        (lambda path: path.write_text("notes"), "not a scubm archive"),
    ],
)
def test_foreign_file_is_not_replaced_by_an_archive(argv, write_file, reason):
    write_file(Path("out.h5"))
    assert_overwrite_rejected(*argv, "out.h5", reason=reason)


def test_scubm_archive_is_replaced_even_if_empty_truncated_or_from_an_earlier_release():
    shutil.copyfile(FIXTURES / "models.h5", "out.h5")
    for truncated_bytes in (None, None, 5000, 0):  # The first run replaces release 0.3.0's archive.
        if truncated_bytes is not None:
            os.truncate("out.h5", truncated_bytes)
        previous_inode = Path("out.h5").stat().st_ino
        run_scubm(*MAP_ADAPT_ARGV, "out.h5")
        assert Path("out.h5").stat().st_ino != previous_inode
        assert Archive(Path("out.h5")).close().origin.source_digest
    assert list(Path().iterdir()) == [Path("out.h5")]


@pytest.mark.parametrize(
    "edit",
    [
        lambda file: file["means"].__setitem__((0, 0, 0), 7),
        lambda file: file.create_dataset("notes", data=[1]),
        lambda file: file.attrs.create("comment", 1),
    ],
)
def test_edited_archive_is_not_replaced(edit):
    run_scubm(*MAP_ADAPT_ARGV, "out.h5")
    with h5py.File("out.h5", "r+") as file:
        edit(file)
    assert_overwrite_rejected(*MAP_ADAPT_ARGV, "out.h5", reason="modified")


def test_foreign_checkpoint_is_kept():
    Path(".ubm.h5.checkpoint").write_text("notes")
    assert_overwrite_rejected(
        "train-ubm", "--components", 2, FIXTURES / "features.h5", "ubm.h5", reason=".ubm.h5.checkpoint"
    )


@pytest.mark.parametrize(
    ("argv", "output"),
    [
        (("export", "--ark", "feats.ark", FIXTURES / "features.h5"), "feats.ark"),
        (("export", "--ark", "feats.ark", FIXTURES / "features.h5"), "feats.scp"),
        ((*EVAL_DET_ARGV, "--plot", "det.svg", "--nist", "nist"), "det.svg"),
        ((*EVAL_DET_ARGV, "--plot", "det.svg", "--nist", "nist"), "nist"),
        (("validate", "--stamp", "stamp", "data"), "stamp"),
        (("launch-local", "JOB=1:2", "x.JOB.log", "true"), "x.2.log"),
    ],
)
def test_file_is_replaced_only_if_scubm_wrote_it_and_it_is_unedited(argv, output):
    make_data_directory(Path("data"), {"u": synthesize_speech(seconds=1)})
    Path(output).write_text("the user's")
    assert_overwrite_rejected(*argv, reason=f"{output}: scubm has no record")
    Path(output).unlink()
    run_scubm(*argv)
    run_scubm(*argv)
    assert [path.name for path in Path().glob(".*")] == [MANIFEST_NAME]
    with Path(output).open("a") as file:
        file.write("edited")
    assert_overwrite_rejected(*argv, reason=f"{output}: it has been modified")


def test_input_is_never_an_output():
    make_data_directory(Path("data"), {"u": synthesize_speech(seconds=1)})
    shutil.copyfile(FIXTURES / "features.h5", "features")
    Path("labels").write_text("a b\n")
    assert_overwrite_rejected("export", "--ark", "features", "features")
    assert_overwrite_rejected("validate", "--stamp", "data/wav.scp", "data")
    for option in ("--by", "--people"):
        assert_overwrite_rejected(*EVAL_DET_ARGV, option, "labels", "--nist", "labels")


def test_output_of_another_kind_is_not_replaced():
    run_scubm(*EVAL_DET_ARGV, "--nist", "out")
    assert_overwrite_rejected(
        "export", "--ark", "out", FIXTURES / "features.h5", reason="kind is NIST results, expected ark"
    )


@pytest.mark.parametrize("has_locks", [True, False])
def test_concurrent_writers_both_finish_and_only_abandoned_partials_are_removed(monkeypatch, has_locks):
    def fail_to_lock(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    if not has_locks:
        monkeypatch.setattr(fcntl, "flock", fail_to_lock)
    crashing_script = (
        "import os, pathlib, scubm_cli.io.atomic as atomic\n"
        "with atomic.write_atomically(pathlib.Path('out')): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", crashing_script], check=True)
    assert len(list(Path().glob(".out.*.partial"))) == 1
    remote_partial = Path(".out.00000000-1-00000000.partial")
    remote_partial.touch()
    with atomic.write_atomically(Path("out")) as partial_path:
        partial_path.write_text("first")
        atomic.write_text(Path("out"), "second")
        assert Path("out").read_text() == "second"
    assert Path("out").read_text() == "first"
    assert set(Path().iterdir()) == {Path("out"), remote_partial}
    os.utime(remote_partial, (0, 0))
    atomic.write_text(Path("out"), "third")
    assert not remote_partial.exists()


def test_infinite_option_is_strict_json_and_the_earlier_form_is_still_read():
    run_scubm(*MAP_ADAPT_ARGV, "--beam", "inf", "out.h5")
    origin = Archive(Path("out.h5")).close().origin
    assert origin.options["beam"] == float("inf")
    assert origin.version.startswith(f"{__version__}+")
    with h5py.File("out.h5", "r+") as file:
        assert json.loads(file.attrs["origin"], parse_constant=pytest.fail)["options"]["beam"] == "inf"
        file.attrs["origin"] = np.bytes_(file.attrs["origin"].replace(b'"inf"', b"Infinity"))
    assert Archive(Path("out.h5")).origin == origin
