"""Archives that release 0.3.0 wrote must be read completely, and serve as inputs, in every later release."""

import hashlib
from pathlib import Path

import h5py
import numpy as np
import pytest

from scubm_cli.io.archive import Archive
from tests.helpers import ROOT, read_dataset, run_scubm

FORMAT_1 = ROOT / "tests/fixtures/format-1"
EXPORT_DIGESTS = {
    name: digest for digest, name in map(str.split, (FORMAT_1 / "export-digests").read_text().splitlines())
}


def test_the_fixture_has_every_kind_of_format_1():
    assert len({Archive(FORMAT_1 / name, shard=True).kind for name in EXPORT_DIGESTS}) == 13


@pytest.mark.parametrize("name", EXPORT_DIGESTS)
def test_every_dataset_is_read_and_exported_as_released(name):
    path = FORMAT_1 / name
    with h5py.File(path, locking=False) as file:
        for dataset in file:
            np.testing.assert_array_equal(read_dataset(path, dataset), file[dataset][()])
        assert file.attrs["id"].decode() in run_scubm("info", path)
    assert hashlib.sha256(run_scubm("export", path).encode()).hexdigest()[:16] == EXPORT_DIGESTS[name]


@pytest.mark.parametrize(
    ("command", "expected", "dataset"),
    [
        ("map-adapt ubm.h5 features.h5", "models.h5", "means"),
        ("merge models.1.h5 models.2.h5", "models.h5", "means"),
        ("build-scubm ubm.h5 clusters.h5 features.h5", "scubm.h5", "means"),
        ("cluster --by mllr --clusters 2 --min-size 1 supervectors.h5", "clusters.h5", "member_of"),
        ("accumulate-channel channel.h5 ubm.h5 stats.h5", "channel-sums.h5", "total"),
        ("score ubm.h5 models.h5 features.h5 trials", "scores.h5", "scores"),
        ("score ubm.h5 sd-models.h5 features.h5 trials", "sd-scores.h5", "scores"),
    ],
)
def test_released_inputs_give_the_released_output(command, expected, dataset):
    argv = [FORMAT_1 / argument if (FORMAT_1 / argument).is_file() else argument for argument in command.split()]
    run_scubm(*argv, "out.h5")
    np.testing.assert_allclose(read_dataset("out.h5", dataset), read_dataset(FORMAT_1 / expected, dataset), atol=1e-3)


def test_a_released_calibration_applies_to_new_scores_of_the_same_system():
    run_scubm("map-adapt", FORMAT_1 / "ubm.h5", FORMAT_1 / "features.h5", "models.h5")
    run_scubm("score", FORMAT_1 / "ubm.h5", "models.h5", FORMAT_1 / "features.h5", FORMAT_1 / "trials", "scores.h5")
    calibration = FORMAT_1 / "calibration.h5"
    run_scubm("apply-calibration", calibration, "scores.h5", "llrs.h5")
    released_scores = read_dataset(FORMAT_1 / "scores.h5", "scores")
    expected = released_scores * read_dataset(calibration, "weights") + read_dataset(calibration, "offset")
    np.testing.assert_allclose(read_dataset("llrs.h5", "scores"), expected, atol=1e-2)


def test_released_sums_and_an_infinite_beam_are_read():
    run_scubm("update-ubm", FORMAT_1 / "ubm.h5", FORMAT_1 / "ubm-sums.h5", "ubm.h5")
    counts = read_dataset(FORMAT_1 / "ubm-sums.h5", "counts")
    np.testing.assert_allclose(read_dataset(Path("ubm.h5"), "weights"), counts / counts.sum())
    assert Archive(FORMAT_1 / "ubm.h5").origin.options["beam"] == np.inf
