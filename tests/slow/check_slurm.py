"""Integration tests against a real Slurm. scripts/test-slurm.sh starts one and runs them."""

import re
import subprocess
from pathlib import Path

import pytest

from scubm_cli.gmm.estep import Aligner
from scubm_cli.io.archive import Archive
from scubm_cli.io.models import read_gmms
from tests.helpers import ENVIRONMENT, ROOT, read_dataset, run_expecting_error, run_process, run_recipe, wait_until

SLURM_LAUNCHER = "scubm launch-slurm --mem 1G --partition short --time 5"


def list_queued_jobs():
    return run_process("squeue", "--noheader", "--format=%A").stdout.split()


@pytest.mark.parametrize("launcher", ["scubm launch-local", SLURM_LAUNCHER])
def test_five_jobs_give_the_results_of_one(demo, launcher):
    run_recipe("demo", "--exp", "exp", "--nj", 5, "--cmd", launcher)
    held_out_frames = read_dataset(demo.test, "frames")
    one_job_loglik, five_job_loglik = (
        Aligner(read_gmms(Archive(exp / "features/sc-ubm/ubm-64.h5"))[0])
        .compute_log_likelihoods(held_out_frames)
        .mean()
        for exp in (demo.exp, Path("exp"))
    )
    score_differences = [
        abs(read_dataset(path, "scores") - read_dataset(demo.exp / "scores" / path.name, "scores"))
        for path in Path("exp/scores").iterdir()
    ]
    max_score_difference = max(difference.max() for difference in score_differences)
    loglik_difference = abs(one_job_loglik - five_job_loglik)
    print(f"\nMaximum difference: {loglik_difference:.1g} in log-likelihood, {max_score_difference:.1g} in a score")
    assert len(score_differences) == 9
    assert loglik_difference < 1e-3
    assert max_score_difference < 1e-4


def test_a_job_gets_its_resources():
    run_process(*SLURM_LAUNCHER.split(), "--num-threads", 2, "job.log", "scontrol", "show", "job", "$SLURM_JOB_ID")
    expected = {"MinMemoryNode=1G", "CPUs/Task=2", "Partition=short", "TimeLimit=00:05:00"}
    assert expected <= set(Path("job.log").read_text().split())


def test_a_failed_job_shows_its_log():
    message = run_expecting_error("launch-slurm", "JOB=1:3", "x.JOB.log", "echo", "output-JOB;", "test", "JOB", "!=", 2)
    assert "1 of 3 jobs failed" in message
    assert "\n  output-2" in message


@pytest.mark.parametrize(("option", "message"), [("--partition=none", "rejected"), ("--time=999", "never start")])
def test_a_job_that_cannot_run_is_not_waited_for(option, message):
    assert message in run_expecting_error("launch-slurm", option, "x.log", "true")
    wait_until(lambda: not list_queued_jobs())


def test_a_cancelled_job_shows_its_log():
    argv = "scubm", "launch-slurm", "x.log", "touch", "started;", "sleep", "100"
    launcher = subprocess.Popen(argv, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)
    wait_until(Path("started").exists)
    run_process("scancel", *list_queued_jobs())
    assert "CANCELLED" in launcher.communicate(timeout=60)[1]
    assert launcher.returncode


def test_interrupting_a_recipe_cancels_its_jobs():
    delayed_launcher = f"{SLURM_LAUNCHER} --sbatch=--begin=now+1hour"
    recipe_process = subprocess.Popen(
        [ROOT / "recipes/demo/run.sh", "--nj", "5", "--cmd", delayed_launcher], env=ENVIRONMENT
    )
    wait_until(list_queued_jobs)
    recipe_process.terminate()
    assert recipe_process.wait(60)
    wait_until(lambda: not list_queued_jobs())


@pytest.mark.parametrize("variable", ["SQUEUE_PARTITION=other", "SQUEUE_STATES=all", "SQUEUE_STATES=PENDING"])
def test_squeue_defaults_and_a_quiet_sbatch_change_nothing(variable):
    argv = "--sbatch=--quiet", "x.log", "sleep", "2;", "touch", "finished"
    run_process("env", variable, *SLURM_LAUNCHER.split(), *argv, timeout=60)
    assert Path("finished").exists()


def test_a_renamed_job_is_cancelled_despite_scancel_defaults(monkeypatch):
    monkeypatch.setenv("SCANCEL_PARTITION", "other")
    assert "never start" in run_expecting_error("launch-slurm", "--time=999", "--sbatch=--job-name=x", "x.log", "true")
    wait_until(lambda: not list_queued_jobs())


def test_an_array_above_max_array_size_names_the_limit():
    max_size = re.search(r"MaxArraySize\s*= (\d+)", run_process("scontrol", "show", "config").stdout)[1]
    assert "MaxArraySize" in run_expecting_error("launch-slurm", f"JOB=1:{max_size}", "x.JOB.log", "true")


def test_an_experiment_path_may_contain_a_space_and_the_job_variable():
    run_recipe("demo", "--exp", "my JOB 5%a", "--nj", 2, "--cmd", SLURM_LAUNCHER, "--stop-stage", 1)
    assert [path.name for path in Path().iterdir()] == ["my JOB 5%a"]
    assert "# scubm extract-feats " in Path("my JOB 5%a/log/features-sc-ubm-test.2.log").read_text()
