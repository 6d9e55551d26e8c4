"""Compares scubm with Kaldi, whose programs must be on the PATH, on real speech at 2048 components."""

from pathlib import Path
from types import SimpleNamespace

import kaldiio
import numpy as np
import pytest

from scubm_cli.gmm.estep import Aligner
from scubm_cli.io.archive import Archive
from scubm_cli.io.models import read_gmms
from tests.helpers import get_shared_path, read_dataset, read_trial_scores, run_process, run_scubm


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    """The paths of scubm's features, UBM and speaker models."""
    corpus = get_shared_path("corpora/libri-phone")
    directory = tmp_path_factory.mktemp("kaldi")
    paths = SimpleNamespace(**{name: directory / f"{name}.h5" for name in ("background", "enroll", "ubm", "models")})
    run_scubm("extract-feats", "--audio-root", corpus, corpus / "background", paths.background)
    run_scubm("extract-feats", "--audio-root", corpus, corpus / "enroll", paths.enroll)
    run_scubm("train-ubm", paths.background, paths.ubm)
    run_scubm("map-adapt", paths.ubm, paths.enroll, paths.models)
    return paths


def run_shell(script):
    run_process("bash", "-eo", "pipefail", "-c", script)


@pytest.fixture(autouse=True)
def export_kaldi_inputs(archives, tmp_path, monkeypatch):
    """Write all.ark, all.scp, feats.scp (the first 10 utterances) and ubm.txt to the working directory."""
    monkeypatch.chdir(tmp_path)
    run_scubm("export", "--ark", "all.ark", archives.enroll)
    run_shell(f"head -n 10 all.scp >feats.scp; scubm export --name ubm {archives.ubm} >ubm.txt")


def test_frame_log_likelihoods_match_kaldi(archives):
    run_shell("gmm-global-get-frame-likes ubm.txt scp:feats.scp ark:likes.ark")
    expected = np.concatenate([log_likelihoods for _, log_likelihoods in kaldiio.load_ark("likes.ark")])
    (ubm,) = read_gmms(Archive(archives.ubm))
    frames = read_dataset(archives.enroll, "frames")[: len(expected)]
    max_error = abs(Aligner(ubm).compute_log_likelihoods(frames) - expected).max()
    print(f"\nLargest difference in {len(expected)} frames: {max_error:.1g}")
    assert max_error < 1e-3


def compute_kaldi_log_likelihoods(gmm_path):
    """Return each utterance's mean log-likelihood over the components that top.ark selects."""
    run_shell(f"gmm-global-get-frame-likes --gselect=ark:top.ark {gmm_path} scp:feats.scp ark:likes.ark")
    return {name: log_likelihoods.mean(dtype=float) for name, log_likelihoods in kaldiio.load_ark("likes.ark")}


def test_top_15_scores_match_kaldi(archives):
    run_shell("gmm-gselect --n=15 ubm.txt scp:feats.scp ark:top.ark")
    ubm_log_likelihoods = compute_kaldi_log_likelihoods("ubm.txt")
    expected = {}
    for model in Archive(archives.models).read_strings("models")[:10]:
        run_shell(f"scubm export --name {model} {archives.models} >model.txt")
        for test, log_likelihood in compute_kaldi_log_likelihoods("model.txt").items():
            expected[model, test] = log_likelihood - ubm_log_likelihoods[test]
    Path("trials").write_text("".join(f"{model} {test}\n" for model, test in expected))
    run_scubm("score", archives.ubm, archives.models, archives.enroll, "trials", "scores.h5")
    actual = read_trial_scores("scores.h5")
    max_error = max(abs(actual[trial] - expected[trial]) for trial in expected)
    print(f"\nLargest difference in {len(expected)} scores: {max_error:.1g}")
    assert len(expected) == 100
    assert actual == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "ark_format", "tolerance"), [("", "ark", 0), ("", "ark,t", 1e-5), ("--compress", "ark", 0.1)]
)
def test_features_round_trip_through_kaldi(archives, options, ark_format, tolerance):
    run_shell(f"copy-feats {options} scp:all.scp {ark_format},scp:copy.ark,copy.scp")
    expected = read_dataset(archives.enroll, "frames")
    for table in ("copy.ark", "copy.scp"):
        run_scubm("import-feats", table, "copy.h5")
        np.testing.assert_allclose(read_dataset("copy.h5", "frames"), expected, rtol=0, atol=tolerance)


def test_ubm_round_trips_through_kaldi(archives):
    run_shell("gmm-global-copy --binary=false ubm.txt copy.txt")
    run_scubm("import-ubm", "copy.txt", "copy.h5")
    for name in ("weights", "means", "variances"):
        np.testing.assert_allclose(read_dataset("copy.h5", name), read_dataset(archives.ubm, name), rtol=1e-4)
