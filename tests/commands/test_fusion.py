"""Fusion, calibration and imported features, on simulated frames and scores."""

import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.helpers import invoke_scubm, make_random_gmm, read_trial_scores, run_expecting_error, run_scubm

UBM = make_random_gmm(np.random.default_rng(0), 8, 5)


def write_features(name, seed, scale=1.0, outlier=None):
    """Write `name`.ark with 12 speakers, whose voices depend only on the name's first letter."""
    rng = np.random.default_rng(seed)
    offsets = np.random.default_rng(ord(name[0])).normal(0, 0.4, (12, *UBM.means.shape))
    with Path(f"{name}.ark").open("w") as file:
        for speaker, offset in enumerate(offsets):
            frames = replace(UBM, means=UBM.means + offset).sample_frames(200, rng).astype(float) * scale
            if outlier and speaker == 7:
                frames[30] = outlier
            rows = "\n".join(" ".join(map(str, frame)) for frame in frames)
            file.write(f"s{speaker} [\n{rows} ]\n")
    return f"{name}.ark"


def import_features(name, seed, scale=1.0):
    Path("spk2gender").write_text("".join(f"s{speaker} {'fm'[speaker % 2]}\n" for speaker in range(12)))
    run_scubm("import-feats", "--spk2gender", "spk2gender", write_features(name, seed, scale), f"{name}.h5")


def train_ubm(scale=1.0):
    Path("trials").write_text("".join(f"s{m} s{t} {int(m == t)}\n" for m in range(12) for t in range(12)))
    import_features("background", 0, scale)
    run_scubm("train-ubm", "--components", 8, "background.h5", "ubm.h5")


def score_system(corpus, clustering, output, scale=1.0):
    import_features(f"{corpus}-enroll", 1, scale)
    import_features(f"{corpus}-test", 2, scale)
    run_scubm("cluster", "--by", clustering, f"{corpus}-enroll.h5", "clusters.h5")
    run_scubm("build-scubm", "ubm.h5", "clusters.h5", f"{corpus}-enroll.h5", "set.h5")
    run_scubm("map-adapt", "set.h5", f"{corpus}-enroll.h5", "models.h5")
    run_scubm("score", "set.h5", "models.h5", f"{corpus}-test.h5", "trials", output)


def write_scores(path, seed, scale):
    rng = np.random.default_rng(seed)
    pairs = [(model, test) for model in range(12) for test in range(12)]
    Path("trials").write_text("".join(f"s{m} s{t} {int(m == t)}\n" for m, t in pairs))
    Path(path).write_text("".join(f"s{m} s{t} {scale * rng.normal(3 * (m == t))}\n" for m, t in pairs))


@pytest.mark.parametrize("scale", [1e-8, 1e-4, 1e4])
def test_scores_are_independent_of_the_feature_scale(scale):
    for factor, output in ((1.0, "expected.h5"), (scale, "actual.h5")):
        train_ubm(factor)
        score_system("dev", "gender", output, factor)
    assert read_trial_scores("actual.h5") == pytest.approx(read_trial_scores("expected.h5"), abs=1e-3)


@pytest.mark.parametrize("outlier", [-1e6, 5e3])
def test_an_outlier_frame_is_an_error_that_names_its_utterance(outlier):
    table = write_features("background", 0, outlier=outlier)
    assert f"In s7, frame 30 has {outlier:g} in dimension 0" in run_expecting_error("import-feats", table, "f.h5")
    run_scubm("import-feats", "--allow-outliers", table, "f.h5")


def test_a_fusion_applies_to_another_corpus_only_in_the_fitted_order():
    train_ubm()
    for corpus, clustering, output in (
        ("dev", "gender", "a.h5"),
        ("dev", "random", "b.h5"),
        ("eval", "gender", "c.h5"),
        ("eval", "random", "d.h5"),
    ):
        score_system(corpus, clustering, output)
    run_scubm("train-calibration", "trials", "a.h5", "b.h5", "fusion.h5")
    Path("d.txt").write_text(run_scubm("export", "d.h5"))
    for second in ("d.h5", "d.txt"):
        run_scubm("apply-calibration", "fusion.h5", "c.h5", second, "llr.h5")
        assert "cluster --by is" in run_expecting_error("apply-calibration", "fusion.h5", second, "c.h5", "x.h5")
    for name, archive in (("first", "a.h5"), ("second", "b.h5")):
        Path(name).write_text(run_scubm("export", archive))
    assert "score distribution of input 2" in run_expecting_error(
        "apply-calibration", "fusion.h5", "second", "first", "x.h5"
    )

    with h5py.File("fusion.h5", "r+") as file:  # Release 0.3.0 stored only the digests.
        meta = json.loads(file.attrs["meta"])
        del meta["inputs"]
        file.attrs["meta"] = json.dumps(meta)
    run_scubm("apply-calibration", "fusion.h5", "c.h5", "d.h5", "llr.h5")
    assert "content of input 2" in run_expecting_error("apply-calibration", "fusion.h5", "b.h5", "a.h5", "x.h5")


def test_only_options_that_change_the_scores_must_match_the_calibration():
    train_ubm()
    score_system("dev", "gender", "raw.h5")
    run_scubm("score-all", "set.h5", "models.h5", "background.h5", "z.h5")
    normalise = "normalise-scores", "--method", "z", "--z", "z.h5"
    run_scubm(*normalise, "raw.h5", "a.h5")
    run_scubm(*normalise, "--optional", "--top", 5, "raw.h5", "b.h5")
    run_scubm(*normalise, "--any-gender", "raw.h5", "c.h5")
    run_scubm("train-calibration", "trials", "a.h5", "calibration.h5")
    run_scubm("apply-calibration", "calibration.h5", "b.h5", "llr.h5")
    assert "--any-gender is True, expected False" in run_expecting_error(
        "apply-calibration", "calibration.h5", "c.h5", "x.h5"
    )
    assert "--weight" in run_expecting_error("fuse-scores", "raw.h5", "a.h5", "x.h5")


def test_swapped_text_scores_are_recognised_by_name_or_scale():
    Path("eval").mkdir()
    for seed, (path, scale) in enumerate((("a", 1), ("b", 20), ("eval/a", 1), ("eval/b", 20), ("c", 1), ("d", 20))):
        write_scores(path, seed, scale)
    run_scubm("train-calibration", "trials", "a", "b", "fusion.h5")
    for first, second, evidence in (("eval/a", "eval/b", "file name"), ("c", "d", "score scale")):
        run_scubm("apply-calibration", "fusion.h5", first, second, "llr.h5")
        assert evidence in run_expecting_error("apply-calibration", "fusion.h5", second, first, "x.h5")


def test_averaging_needs_similar_scales_or_weights():
    for seed, (path, scale) in enumerate((("a", 1), ("b", 1.5), ("c", 10))):
        write_scores(path, seed, scale)
    Path("a").write_text("s0 s0 -99999\n" + Path("a").read_text().split("\n", 1)[1])
    run_scubm("fuse-scores", "a", "b", "fused.h5")
    message = run_expecting_error("fuse-scores", "a", "c", "x.h5")
    assert "--weight" in message
    assert "train-calibration" in message
    run_scubm("fuse-scores", "--weight", 1, "--weight", 0.1, "a", "c", "fused.h5")
    assert "excludes 1 of 144 trials" in invoke_scubm("train-calibration", "trials", "a", "c", "fusion.h5")[2]


def test_mllr_clusters_are_independent_of_the_feature_scale():
    partitions = []
    for scale in (1.0, 1e-4, 1e4):
        train_ubm(scale)
        import_features("enroll", 1, scale)
        run_scubm("mllr-supervec", "ubm.h5", "enroll.h5", "vectors.h5")
        run_scubm("cluster", "--by", "mllr", "--clusters", 3, "--min-size", 1, "vectors.h5", "clusters.h5")
        partitions.append(run_scubm("export", "clusters.h5"))
    assert partitions == partitions[:1] * 3
