import shutil
from pathlib import Path

import numpy as np
import pytest

from scubm_cli.commands.run_steps import RecipeRunner, RunnerConfig
from scubm_cli.io.archive import Archive
from scubm_cli.io.embeddings import Embeddings
from scubm_cli.io.ivectors import read_ivector_extractor
from scubm_cli.launchers.recipe_shell import RecipeState
from scubm_cli.pipeline import ivectors
from tests.helpers import (
    invoke_scubm,
    make_data_directory,
    read_dataset,
    run_expecting_error,
    run_scubm,
    synthesize_speech,
)

TRAIN = "train-ivector", "--rank=4", "--passes=3", "ubm.h5", "stats.h5"


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ivectors")
    audio = {f"u{index}": synthesize_speech(index, 1.5, index // 2) for index in range(8)}
    genders = "".join(f"{name} {'fm'[index // 2 % 2]}\n" for index, name in enumerate([*audio, "z"]))
    make_data_directory(directory / "data", audio | {"z": np.zeros(8000, np.int16)}, spk2gender=genders)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        run_scubm("extract-feats", "data", "feats.h5")
        run_scubm("train-ubm", "--components=4", "feats.h5", "ubm.h5")
        run_scubm("collect-stats", "ubm.h5", "feats.h5", "stats.h5")
        run_scubm(*TRAIN, "extractor.h5")
    return directory


@pytest.fixture(autouse=True)
def copy_archives(source_directory, tmp_path):
    shutil.copytree(source_directory, tmp_path, dirs_exist_ok=True)


def test_sharded_extraction_matches_the_extractor_in_memory():
    shards = [f"{job}.h5" for job in range(1, 12)]  # More jobs than utterances, so some shards are empty.
    for job, shard in enumerate(shards, 1):
        run_scubm("extract-ivectors", f"--job={job}/11", "extractor.h5", "stats.h5", shard)
    run_scubm("merge", *shards, "ivectors.h5")
    embeddings = Embeddings(Archive(Path("ivectors.h5")))
    extractor = read_ivector_extractor(Archive(Path("extractor.h5")))
    expected = extractor.extract_ivectors(*(read_dataset("stats.h5", name)[:, 0] for name in ("counts", "offsets")))
    np.testing.assert_allclose(embeddings.vectors, expected, atol=1e-4)
    assert embeddings.vectors.any(axis=1).tolist() == [True] * 8 + [False]
    assert embeddings.ids[-1] == "z"


def test_training_over_jobs_matches_one_process():
    config = RunnerConfig(
        job_count=2, launcher_command=None, threads=1, first_stage=0, last_stage=6, exact=False, force=False
    )
    options = "--rank=4", "--passes=1", "--posterior-scale=0.5"
    Path("state").mkdir()
    runner = RecipeRunner(config, Path("exp"), RecipeState(Path("state")))
    runner.run_command(["train-ivector", *options, "ubm.h5", "stats.h5", "exp/jobs.h5"])
    run_scubm("train-ivector", *options, "ubm.h5", "stats.h5", "single.h5")
    np.testing.assert_allclose(
        read_dataset("exp/jobs.h5", "subspace"), read_dataset("single.h5", "subspace"), atol=1e-4
    )
    assert Archive(Path("exp/jobs.h5")).meta == Archive(Path("single.h5")).meta


def test_interrupted_training_resumes_to_the_same_extractor(monkeypatch):
    def fail_after_checkpoint(*arguments):
        if Path(".resumed.h5.checkpoint").exists():
            raise OSError("interrupted")
        return update_subspace(*arguments)

    update_subspace = ivectors.update_subspace
    with monkeypatch.context() as patch:
        patch.setattr(ivectors, "update_subspace", fail_after_checkpoint)
        run_expecting_error(*TRAIN, "resumed.h5")
    _, _, log_text = invoke_scubm(*TRAIN, "resumed.h5")
    assert "Resuming after pass 1." in log_text
    assert "Pass 1 of" not in log_text
    assert Archive(Path("resumed.h5")).id == Archive(Path("extractor.h5")).id
    assert not Path(".resumed.h5.checkpoint").exists()


def test_mismatched_and_untrained_inputs_are_rejected():
    run_scubm("cluster", "--by=gender", "feats.h5", "clusters.h5")
    run_scubm("build-scubm", "ubm.h5", "clusters.h5", "feats.h5", "set.h5")
    run_scubm("collect-stats", "set.h5", "feats.h5", "set-stats.h5")
    assert "under 2 UBMs" in run_expecting_error("train-ivector", "set.h5", "set-stats.h5", "out.h5")
    assert "another UBM set" in run_expecting_error("train-ivector", "ubm.h5", "set-stats.h5", "out.h5")
    for command in ("extract-ivectors", "accumulate-ivector"):
        assert "another UBM set" in run_expecting_error(command, "extractor.h5", "set-stats.h5", "out.h5")
    run_scubm(*TRAIN, "--passes=0", "initial.h5")
    assert "random initialisation" in run_expecting_error("extract-ivectors", "initial.h5", "stats.h5", "out.h5")
    run_scubm("accumulate-ivector", "initial.h5", "stats.h5", "sums.h5")
    assert "Rerun accumulate-ivector" in run_expecting_error("update-ivector", "extractor.h5", "sums.h5", "out.h5")


def test_rank_is_checked_against_the_data():
    assert "--rank must be at most" in run_expecting_error(*TRAIN, "--rank=999", "out.h5")
    run_scubm(*TRAIN, "--rank=9", "out.h5")
    assert "trained on 8 recordings" in Archive(Path("out.h5")).meta["notes"][0]
    make_data_directory(Path("silence"), {"z": np.zeros(8000, np.int16)})
    run_scubm("extract-feats", "silence", "feats.h5")
    run_scubm("collect-stats", "ubm.h5", "feats.h5", "stats.h5")
    assert "has no speech" in run_expecting_error(*TRAIN, "silent.h5")
