"""Reading and writing archives: mismatched and corrupt inputs, failing writes, and Kaldi's formats."""

import errno
import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import kaldiio
import numpy as np
import pytest

from scubm_cli.errors import InputError
from scubm_cli.io.archive import Archive, Provenance, create_archive
from tests.helpers import (
    ENVIRONMENT,
    ROOT,
    invoke_scubm,
    make_data_directory,
    read_dataset,
    read_trial_scores,
    run_expecting_error,
    run_process,
    run_scubm,
    synthesize_speech,
    wait_until,
)

FIXTURES = ROOT / "tests/fixtures/format-1"
# Opens m.h5 for writing with no locks, and finishes when its standard input is closed.
PAUSED_WRITER_SCRIPT = """
import errno, fcntl, pathlib, sys
from scubm_cli.io.archive import Provenance, create_archive

def fail_to_lock(*arguments):
    raise OSError(errno.ENOLCK, "No locks available")

fcntl.flock = fail_to_lock
with create_archive(pathlib.Path("m.h5"), "models", Provenance("map-adapt"), {}) as writer:
    writer.add(models=["paused"])
    print("writing", flush=True)
    sys.stdin.read()
"""


def list_file_names(directory="."):
    return sorted(path.name for path in Path(directory).iterdir())


def test_every_archive_of_a_recipe_opens_in_plain_h5py(demo):
    kinds = set()
    for path in demo.exp.rglob("*.h5"):
        with h5py.File(path, locking=False) as file:
            assert file.attrs["scubm_format"] == 1
            kinds.add(file.attrs["kind"].decode())
            for name, dataset in file.items():
                np.testing.assert_array_equal(dataset[-1:], Archive(path).read(name, slice(-1, None)))
    assert len(kinds) == 14


def test_front_end_mismatch_error_gives_both_settings(demo):
    run_scubm("extract-feats", "--low-freq", 300, demo.data / "enroll", "other.h5")
    actual_part, _, expected_part = run_expecting_error("map-adapt", demo.ubm, "other.h5", "m.h5").partition(", but ")
    assert "--low-freq=300" in actual_part
    assert "--low-freq=100" in expected_part


def test_ubm_set_mismatch_error_gives_both_ids():
    inputs = [FIXTURES / name for name in ("scubm.h5", "models.h5", "features.h5", "trials")]
    actual_id = Archive(FIXTURES / "ubm.h5").id
    expected_id = Archive(FIXTURES / "scubm.h5").id
    assert f"another UBM set: {actual_id}, expected {expected_id}" in run_expecting_error("score", *inputs, "s.h5")


def test_swapped_arguments_error_gives_both_kinds():
    message = run_expecting_error("map-adapt", FIXTURES / "features.h5", FIXTURES / "ubm.h5", "m.h5")
    assert "features.h5 is a features archive, expected background. Check the order of the arguments" in message


@pytest.mark.parametrize(
    ("argv", "output", "message"),
    [
        (["select-cohort", "features.h5"], "features.h5", "both an input and the output"),
        (["map-adapt", FIXTURES / "ubm.h5", FIXTURES / "features.h5"], "features.h5", "Refusing to overwrite"),
        (["map-adapt", FIXTURES / "ubm.h5", FIXTURES / "features.h5"], "trials", "Refusing to overwrite"),
        (["fuse-scores", FIXTURES / "sd-scores.h5"], "scores.h5", "Refusing to overwrite"),
    ],
)
def test_mistyped_output_does_not_overwrite_an_input_or_another_kind(argv, output, message):
    shutil.copyfile(FIXTURES / output, output)
    assert message in run_expecting_error(*argv, output)
    assert Path(output).read_bytes() == (FIXTURES / output).read_bytes()


def test_error_distinguishes_truncated_newer_and_foreign_files():
    Path("short.h5").write_bytes((FIXTURES / "ubm.h5").read_bytes()[:-100])
    assert "short.h5 is truncated" in run_expecting_error("info", "short.h5")
    with h5py.File(shutil.copyfile(FIXTURES / "ubm.h5", "new.h5"), "r+") as file:
        file.attrs["scubm_format"] = 2
    assert "new.h5 has the newer format 2" in run_expecting_error("info", "new.h5")
    h5py.File("foreign.h5", "w").close()
    assert "foreign.h5 is an HDF5 file, but not a scubm archive" in run_expecting_error("info", "foreign.h5")
    assert "trials is not a scubm archive" in run_expecting_error("info", FIXTURES / "trials")


@pytest.mark.parametrize("name", ["scores", "warps", "scubm"])
def test_random_corruption_gives_the_same_content_or_a_clear_error(demo, name):
    header_bytes = 6000
    source = getattr(demo, name)
    rng = np.random.default_rng(0)
    original = np.fromfile(source, np.uint8)
    expected = run_scubm("export", source)
    error_count = 0
    for attempt in range(60):
        corrupted = original.copy()
        offsets = rng.integers(len(original) if attempt % 2 else header_bytes, size=rng.integers(1, 4))
        corrupted[offsets] ^= np.uint8(rng.integers(1, 256))
        corrupted.tofile(f"{attempt}.h5")
        status, stdout, stderr = invoke_scubm("export", f"{attempt}.h5")
        if status:
            assert f"Error: {attempt}.h5" in stderr
            error_count += 1
        else:
            assert stdout == expected
    assert error_count > 10


def test_full_disk_keeps_the_previous_output_and_leaves_no_temporary_file(demo):
    shutil.copy(demo.enroll, "f.h5")
    for max_bytes in (1000, 3_000_000, demo.test.stat().st_size - 2000):

        def limit_file_size(max_bytes=max_bytes):
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

        argv = "scubm", "extract-feats", demo.data / "test", "f.h5"
        process = run_process(*argv, check=False, preexec_fn=limit_file_size)
        assert process.returncode == 1
        assert process.stderr.count("\n") == 1, process.stderr
        assert "f.h5" in process.stderr
        assert list_file_names() == ["f.h5"]
        assert Path("f.h5").read_bytes() == demo.enroll.read_bytes()


@pytest.mark.parametrize("block_count", [1, 4])
def test_disk_error_that_is_reported_only_once_fails_a_large_archive(monkeypatch, block_count):
    pending_errors = [OSError(errno.EIO, "")]

    def fail_once(descriptor):
        if pending_errors:
            raise pending_errors.pop()

    monkeypatch.setattr(os, "fsync", fail_once)
    with (
        pytest.raises(InputError, match=r"Cannot write f\.h5: Input/output error"),
        create_archive(Path("f.h5"), "features", Provenance("extract-feats"), {}) as writer,
    ):
        for _ in range(block_count):
            writer.add(frames=np.zeros((200_000, 39), np.float32))
    assert list_file_names() == []


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_interrupted_writer_leaves_no_output_and_a_rerun_removes_its_temporary_file(tmp_path, signal_number):
    make_data_directory(tmp_path / "plain", {"u": synthesize_speech()})
    pipe = "touch started; [ -e no-delay ] || sleep 2; cat plain/0.wav |"
    argv = ["extract-feats", "--allow-pipes", make_data_directory(tmp_path / "d", {"u": pipe}), "out/f.h5"]
    process = subprocess.Popen(
        ["scubm", *argv],
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: Path("started").exists() or process.poll() is not None)
    process.send_signal(signal_number)
    assert process.communicate()[1] == b""
    assert process.returncode in (-signal_number, 128 + signal_number)
    expected_suffixes = [".partial"] if signal_number == signal.SIGKILL else []
    assert [path.suffix for path in Path("out").iterdir()] == expected_suffixes
    Path("no-delay").touch()
    run_scubm(*argv)
    assert list_file_names("out") == ["f.h5"]


def test_two_processes_write_one_archive_on_a_file_system_without_locks(monkeypatch):
    def fail_to_lock(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", fail_to_lock)
    argv = [sys.executable, "-c", PAUSED_WRITER_SCRIPT]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as paused_writer:
        assert paused_writer.stdout.readline() == b"writing\n"
        (partial_name,) = list_file_names()
        run_scubm("map-adapt", FIXTURES / "ubm.h5", FIXTURES / "features.h5", "m.h5")
        assert list_file_names() == [partial_name, "m.h5"]
        expected_means = read_dataset(FIXTURES / "models.h5", "means")
        np.testing.assert_allclose(read_dataset("m.h5", "means"), expected_means, atol=1e-3)
    assert paused_writer.returncode == 0
    assert list_file_names() == ["m.h5"]
    assert read_dataset("m.h5", "models").tolist() == [b"paused"]


def test_kernels_compile_once_with_no_writable_install_or_home(tmp_path):
    # A file in place of each cache directory makes it unwritable even for root.
    shutil.copytree(ROOT / "scubm_cli", "scubm_cli", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("scubm_cli/gmm/__pycache__", "home"):
        Path(name).touch()
    script = (
        "import numpy as np; from scubm_cli.gmm.kernels import expand_frames; out = np.zeros((1, 3));"
        "expand_frames(np.full((1, 1), 3.0), np.ones(1), out); print(out)"
    )
    environment = {"HOME": f"{tmp_path}/home", "TMPDIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    processes = [
        subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    outputs = [process.communicate()[0] for process in processes]
    assert all("[[1. 2. 4.]]" in output for output in outputs)
    cache_events = sorted((output.count("data saved"), output.count("data loaded")) for output in outputs)
    assert cache_events == [(0, 1), (0, 1), (1, 0)]


@pytest.mark.parametrize(
    ("table", "tolerance"), [("out.ark", 0), ("out.scp", 0), ("text.ark", 0), ("compressed.ark", 0.06)]
)
def test_features_round_trip_through_kaldi_tables(demo, table, tolerance):
    expected_frames = read_dataset(demo.enroll, "frames")
    run_scubm("export", "--ark", "out.ark", demo.enroll)
    matrices = dict(kaldiio.load_ark("out.ark"))
    assert list(matrices) == Archive(demo.enroll).read_strings("utterances")
    np.testing.assert_array_equal(np.concatenate(list(matrices.values())), expected_frames)
    if table == "text.ark":
        Path(table).write_text(run_scubm("export", demo.enroll))
    elif table == "compressed.ark":
        kaldiio.save_ark(table, matrices, compression_method=2)
    run_scubm("import-feats", "--utt2spk", demo.data / "enroll/utt2spk", table, "f.h5")
    np.testing.assert_allclose(read_dataset("f.h5", "frames"), expected_frames, atol=tolerance)
    for name in ("utterances", "speakers", "lengths"):
        np.testing.assert_array_equal(read_dataset("f.h5", name), read_dataset(demo.enroll, name))


def test_import_does_not_unpickle_or_run_commands():
    kaldiio.save_ark("pickled.ark", {"u": np.ones((2, 2))}, write_function="pickle")
    Path("piped.scp").write_text("u touch ran |\n")
    assert "not a Kaldi matrix" in run_expecting_error("import-feats", "pickled.ark", "f.h5")
    assert "commands and ranges are not read" in run_expecting_error("import-feats", "piped.scp", "f.h5")
    assert not Path("ran").exists()


def test_ubm_round_trip_through_kaldi_text_gives_the_same_scores(demo):
    Path("ubm.txt").write_text(run_scubm("export", "--name", "ubm", demo.ubm))
    run_scubm("import-ubm", "ubm.txt", "ubm.h5")
    run_scubm("map-adapt", "ubm.h5", demo.enroll, "m.h5")
    run_scubm("score", "ubm.h5", "m.h5", demo.test, demo.trials, "s.h5")
    assert read_trial_scores("s.h5") == pytest.approx(read_trial_scores(demo.scores), abs=1e-4)
