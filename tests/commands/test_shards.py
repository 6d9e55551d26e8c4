import shutil
from pathlib import Path

import numpy as np
import pytest

from scubm_cli.io.archive import Archive
from scubm_cli.io.shards import compute_shard_slice
from scubm_cli.pipeline import ubm
from tests.helpers import invoke_scubm, read_dataset, run_expecting_error, run_scubm


def list_sharded_commands(demo):
    best, sd = demo.exp / "systems/best/mel", demo.exp / "features/sd-si"
    best_ubm = demo.exp / "features/best+best-mel+--copies+1/ubm-64.h5"
    return {
        "extract-feats": ["--copies", 1, demo.data / "enroll"],
        "estimate-warp": [demo.by_gender, demo.data / "enroll"],
        "mllr-supervec": [demo.ubm, demo.enroll],
        "build-scubm": [demo.ubm, demo.exp / "systems/sc-mllr/clusters.h5", demo.enroll],
        "map-adapt": [demo.scubm, demo.enroll],
        "train-sd": ["--components", 2, sd / "ubm-64.h5", sd / "enroll.h5"],
        "score": [demo.scubm, demo.exp / "systems/sc-mllr/models.h5", demo.test, demo.trials],
        "score-all": [demo.ubm, demo.models, demo.enroll],
        "collect-stats": [demo.by_gender, demo.enroll],
        "accumulate-ubm": [demo.ubm, demo.enroll],
        "accumulate-channel": [best / "channel.h5", best_ubm, best / "background-stats.h5"],
    }


def run_shards_and_merge(name, argv, jobs, output):
    shards = [f"{output}.{job}.h5" for job in range(1, jobs + 1)]
    for job, shard in enumerate(shards, 1):
        run_scubm(name, "--threads", 1, "--job", f"{job}/{jobs}", *argv, shard)
    run_scubm("merge", *reversed(shards), output)
    return shards


@pytest.mark.parametrize(
    "name",
    [
        "extract-feats",
        "estimate-warp",
        "mllr-supervec",
        "build-scubm",
        "map-adapt",
        "train-sd",
        "score",
        "score-all",
        "collect-stats",
        "accumulate-ubm",
        "accumulate-channel",
    ],
)
def test_jobs_merge_into_what_one_run_gives_even_with_more_jobs_than_items(demo, name):
    argv = list_sharded_commands(demo)[name]
    run_scubm(name, "--threads", 3, *argv, "unsharded.h5")
    run_shards_and_merge(name, argv, 3 if name == "train-sd" else 35, "merged.h5")
    unsharded, merged = Archive(Path("unsharded.h5")), Archive(Path("merged.h5"))
    assert (unsharded.id, unsharded.origin, unsharded.merge_rules) == (merged.id, merged.origin, merged.merge_rules)
    for dataset, rule in unsharded.merge_rules.items():
        if rule == "sum":
            np.testing.assert_allclose(
                merged.read(dataset), unsharded.read(dataset), atol=1e-5 * np.abs(unsharded.read(dataset)).max()
            )
        else:
            np.testing.assert_array_equal(merged.read(dataset), unsharded.read(dataset))


def test_shards_are_balanced_by_length():
    lengths = np.r_[np.full(10, 100), np.full(1000, 1)]
    assert [lengths[compute_shard_slice(lengths, (job, 4))].sum() for job in (1, 2, 3, 4)] == [500] * 4


def test_merge_refuses_a_missing_repeated_or_stale_shard_and_others_refuse_a_shard(demo):
    first, second, third = run_shards_and_merge("map-adapt", [demo.ubm, demo.enroll], 3, "m.h5")
    assert "missing: job 2" in run_expecting_error("merge", first, third, "out.h5")
    assert "repeated" in run_expecting_error("merge", first, second, third, shutil.copy(third, "copy.h5"), "out.h5")
    assert "scubm merge" in run_expecting_error("score", demo.ubm, first, demo.test, demo.trials, "out.h5")
    run_scubm("map-adapt", "--relevance", 8, "--job", "2/3", demo.ubm, demo.enroll, second)
    assert "different runs" in run_expecting_error("merge", first, second, third, "out.h5")


@pytest.mark.parametrize("options", [[], ["--per-gender"]])
def test_ubm_passes_over_jobs_equal_one_process(demo, options):
    for passes in (0, 1):
        run_scubm("train-ubm", "--components", 16, "--passes", passes, *options, demo.background, f"{passes}.h5")
    run_shards_and_merge("accumulate-ubm", ["0.h5", demo.background], 3, "sums.h5")
    run_scubm("update-ubm", "0.h5", "sums.h5", "distributed.h5")
    np.testing.assert_allclose(read_dataset("distributed.h5", "means"), read_dataset("1.h5", "means"), atol=1e-4)
    assert not options or read_dataset("1.h5", "weights")[0, :8].sum() == pytest.approx(0.5)


def test_channel_passes_over_jobs_equal_one_process(demo):
    inputs = list_sharded_commands(demo)["accumulate-channel"][1:]
    for passes in (0, 1):
        run_scubm("train-channel", "--rank", 5, "--passes", passes, *inputs, f"{passes}.h5")
    run_shards_and_merge("accumulate-channel", ["0.h5", *inputs], 3, "sums.h5")
    run_scubm("update-channel", "0.h5", "sums.h5", "distributed.h5")
    np.testing.assert_allclose(
        np.abs(read_dataset("distributed.h5", "subspace")), np.abs(read_dataset("1.h5", "subspace")), atol=1e-4
    )


def test_an_interrupted_ubm_resumes_from_its_last_pass(demo, monkeypatch):
    argv, run_e_step, calls = ["train-ubm", "--components", 16, demo.background], ubm._run_e_step, []
    run_scubm(*argv, "uninterrupted.h5")

    def fail_on_third_call(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise MemoryError
        return run_e_step(*arguments)

    monkeypatch.setattr(ubm, "_run_e_step", fail_on_third_call)
    run_expecting_error(*argv, "resumed.h5")
    assert "Resuming after pass 2" in invoke_scubm(*argv, "resumed.h5")[2]
    assert len(calls) == 5
    assert Archive(Path("resumed.h5")).id == Archive(Path("uninterrupted.h5")).id
    assert len(list(Path().iterdir())) == 2
