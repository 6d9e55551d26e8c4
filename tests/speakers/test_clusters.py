import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scubm_cli.speakers.clusters import cluster_by_kmeans, cluster_by_warp, cluster_randomly
from tests.helpers import get_shared_path, read_dataset, run_expecting_error, run_scubm


def test_the_least_used_warp_is_removed_and_its_speakers_are_reassigned():
    curves = -np.abs(np.arange(21) - np.array([3, 3, 3, 8.9, 12, 12, 15.2, 15.2, 15.2])[:, None])
    assert cluster_by_warp(curves, None, 1).tolist() == [3, 3, 3, 9, 12, 12, 15, 15, 15]
    assert cluster_by_warp(curves, 3, 1).tolist() == [3, 3, 3, 12, 12, 12, 15, 15, 15]
    assert cluster_by_warp(curves, None, 3).tolist() == [3, 3, 3, 12, 12, 12, 15, 15, 15]


@given(st.integers(0, 99), st.integers(1, 6), st.integers(1, 4))
def test_kmeans_converges_and_respects_min_size(seed, clusters, min_size):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(25, 3))
    labels = cluster_by_kmeans(vectors, clusters, min_size, rng)
    centroids = np.array([vectors[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    assert (np.linalg.norm(vectors[:, None] - centroids, axis=2).argmin(axis=1) == labels).all()
    assert np.bincount(labels).min() >= min_size
    assert labels.max() < clusters


@pytest.mark.parametrize(
    ("clusters", "min_size", "expected_sizes"), [(4, 1, [7, 6, 6, 6]), (6, 8, [9, 8, 8]), (3, 30, [25])]
)
def test_random_clusters_are_balanced_and_respect_min_size(clusters, min_size, expected_sizes):
    assert np.bincount(cluster_randomly(25, clusters, min_size, np.random.default_rng(0))).tolist() == expected_sizes


def test_kmeans_recovers_separated_clusters():
    rng = np.random.default_rng(0)
    true_labels = np.repeat([0, 1], [10, 15])
    labels = cluster_by_kmeans(rng.normal(size=(25, 3)) + 20 * true_labels[:, None], 2, 1, rng)
    np.testing.assert_array_equal(labels != labels[0], true_labels)


def export_table(path):
    return dict(map(str.split, run_scubm("export", path).splitlines()))


def test_warps_follow_the_true_scales(demo):
    scales = dict(map(str.split, (demo.data / "true_scales").read_text().splitlines()))
    warps = export_table(demo.warps)
    assert np.corrcoef([float(scales[name]) for name in warps], list(map(float, warps.values())))[0, 1] > 0.8


def test_the_approximate_search_finds_the_exact_warps(demo):
    run_scubm("estimate-warp", "--exact", demo.ubm, demo.data / "enroll", "exact.h5")
    assert (read_dataset("exact.h5", "warps") == read_dataset(demo.warps, "warps")).mean() > 0.95


def test_the_beam_leaves_the_whole_curve_unchanged_under_a_large_ubm(demo):
    run_scubm("train-ubm", "--components", 1024, demo.background, "ubm.h5")
    for name, *options in (("approximate.h5",), ("exact.h5", "--exact")):
        run_scubm("estimate-warp", *options, "ubm.h5", demo.data / "enroll", name)
    assert (read_dataset("exact.h5", "warps") == read_dataset("approximate.h5", "warps")).mean() > 0.95
    errors = read_dataset("exact.h5", "log_likelihoods") - read_dataset("approximate.h5", "log_likelihoods")
    assert abs(errors / read_dataset("exact.h5", "lengths")[:, None]).max() < 2e-3


def test_men_warp_above_one_and_women_below_on_real_speech():
    corpus = get_shared_path("corpora/libri-phone")
    run_scubm("extract-feats", "--audio-root", corpus, corpus / "enroll", "feats.h5")
    run_scubm("train-ubm", "--components", 64, "feats.h5", "ubm.h5")
    run_scubm("estimate-warp", "--audio-root", corpus, "ubm.h5", corpus / "enroll", "warps.h5")
    warps, genders = read_dataset("warps.h5", "warps"), read_dataset("warps.h5", "genders")
    assert warps[genders == b"f"].mean() < 0.995 < 1.005 < warps[genders == b"m"].mean()


def test_per_gender_clustering_gives_each_gender_its_own_clusters(demo):
    run_scubm("cluster", "--by", "random", "--per-gender", "--clusters", 3, demo.enroll, "c.h5")
    genders = dict(map(str.split, (demo.data / "enroll/spk2gender").read_text().splitlines()))
    clusters = export_table("c.h5")
    assert len(set(clusters.values())) == len({(genders[name], cluster) for name, cluster in clusters.items()}) == 6


def test_more_clusters_than_speakers_gives_both_counts(demo):
    assert "32 speakers cannot fill 40 clusters" in run_expecting_error(
        "cluster", "--by", "mllr", "--clusters", 40, demo.supervectors, "c.h5"
    )
