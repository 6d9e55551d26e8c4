"""The local launcher, and the Slurm launcher against mock programs. scripts/test-slurm.sh uses a real Slurm."""

import os
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace

import pytest

from scubm_cli.compute.parallel import count_available_cores
from scubm_cli.launchers import shared_files, slurm
from scubm_cli.launchers.shared_files import VISIBILITY_TIMEOUT_SECONDS
from tests.helpers import invoke_scubm, run_expecting_error, run_scubm

# Runs each task of --array=1-N, for jobs whose log pattern is x.JOB.log.
SUCCESSFUL_SBATCH = """script=$(cat)
[[ $* =~ --array=1-([0-9]+) ]]
for task in $(seq "${BASH_REMATCH[1]}"); do SLURM_ARRAY_TASK_ID=$task bash -c "$script" >"x.$task.log"; done
echo 7"""


def test_local_launcher_substitutes_the_job_number_and_sets_the_thread_count():
    argv = "echo", "two  words JOB", "$OMP_NUM_THREADS", ">", "out.JOB"
    run_scubm("launch-local", "--mem", "4G", "--num-threads", 3, "JOB=2:3", "log/x.JOB.log", *argv)
    assert [Path(f"out.{job}").read_text() for job in (2, 3)] == ["two  words 2 3\n", "two  words 3 3\n"]


def test_local_launcher_shows_the_log_of_a_failed_job():
    argv = "echo", "output-JOB;", "test", "JOB", "!=", "2"
    message = run_expecting_error("launch-local", "JOB=1:3", "log/x.JOB.log", *argv)
    assert "1 of 3 jobs failed. The end of log/x.2.log" in message
    assert "\n  output-2" in message


@pytest.mark.parametrize("max_jobs", [1, 3])
def test_local_launcher_runs_exactly_max_jobs_run_jobs_concurrently(max_jobs):
    # Each job blocks until `max_jobs` have started, then stays alive so that any excess job would overlap it.
    Path("job.sh").write_text(
        "echo 1 >>events\n"
        f"while (($(grep -cx 1 events) < {max_jobs} && SECONDS < 20)); do sleep 0.02; done\n"
        "sleep 0.2\n"
        "echo -1 >>events\n"
    )
    job_count = max_jobs + 2
    run_scubm("launch-local", "--max-jobs-run", max_jobs, f"JOB=1:{job_count}", "x.JOB.log", "bash", "job.sh")
    count_changes = list(map(int, Path("events").read_text().split()))
    assert len(count_changes) == 2 * job_count
    assert max(accumulate(count_changes)) == max_jobs


def test_core_count_follows_the_slurm_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert count_available_cores() == 1


@pytest.fixture
def install_mock_slurm(tmp_path, monkeypatch):
    """Return a function that installs bash scripts as Slurm's programs. Each logs its arguments to NAME.args."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(shared_files, "VISIBILITY_TIMEOUT_SECONDS", 0)

    def install_programs(sbatch=SUCCESSFUL_SBATCH, squeue=":"):
        for name, script in {"sbatch": sbatch, "squeue": squeue, "scancel": ":"}.items():
            (tmp_path / name).write_text(f'#!/usr/bin/env bash\nprintf "%s\\n" "$@" >>{name}.args\n{script}\n')
            (tmp_path / name).chmod(0o755)

    return install_programs


def read_arguments(program):
    path = Path(f"{program}.args")
    return path.read_text().splitlines() if path.exists() else []


def assert_submitted_job_was_cancelled():
    (name_option,) = (option for option in read_arguments("sbatch") if option.startswith("--job-name="))
    was_accepted = "echo 7" in Path("sbatch").read_text()
    assert read_arguments("scancel") == ["7" if was_accepted else name_option.replace("--job-name", "--name")]


def test_slurm_launcher_passes_resource_options_to_sbatch(install_mock_slurm):
    install_mock_slurm()
    options = "--mem", "2G", "--num-threads", 4, "--partition", "p", "--time", 5
    run_scubm("launch-slurm", *options, "JOB=1:1", "x.JOB.log", "touch", "ran.JOB")
    expected = {"--array=1-1", "--mem=2G", "--cpus-per-task=4", "--partition=p", "--time=5"}
    assert expected <= set(read_arguments("sbatch"))
    assert Path("ran.1").exists()
    assert not read_arguments("scancel")


def test_slurm_launcher_passes_max_jobs_run_as_the_array_throttle(install_mock_slurm):
    install_mock_slurm()
    run_scubm("launch-slurm", "--max-jobs-run", 2, "JOB=1:5", "x.JOB.log", "true")
    assert "--array=1-5%2" in read_arguments("sbatch")


@pytest.mark.parametrize(
    ("programs", "message"),
    [
        ({"sbatch": "echo invalid partition >&2; exit 1"}, "rejected the job: invalid partition"),
        ({"sbatch": "echo Invalid job array specification >&2; exit 1"}, "below the cluster's MaxArraySize"),
        ({"sbatch": ":"}, "expected a job id"),
        ({"sbatch": "echo 7", "squeue": "echo PENDING PartitionTimeLimit"}, "never start job 7"),
        ({"sbatch": "echo 7", "squeue": "echo controller down >&2; exit 1"}, "job 7: controller down"),
    ],
)
def test_slurm_errors_are_reported_and_cancel_the_job(install_mock_slurm, monkeypatch, programs, message):
    monkeypatch.setattr(slurm, "_CONTROLLER_TIMEOUT_SECONDS", 0)
    install_mock_slurm(**programs)
    assert message in run_expecting_error("launch-slurm", "JOB=1:1", "x.JOB.log", "true")
    assert_submitted_job_was_cancelled()


def test_an_interrupt_cancels_the_slurm_job(install_mock_slurm, monkeypatch):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(slurm, "_wait_for_job", raise_interrupt)
    install_mock_slurm(sbatch="echo 7")
    with pytest.raises(KeyboardInterrupt):
        run_scubm("launch-slurm", "JOB=1:1", "x.JOB.log", "true")
    assert_submitted_job_was_cancelled()


@pytest.mark.parametrize(
    ("sbatch", "message"), [("echo oom-kill >x.1.log; echo 7", "oom-kill"), ("echo 7", "did not start")]
)
def test_a_job_that_left_the_queue_without_success_is_reported(install_mock_slurm, sbatch, message):
    install_mock_slurm(sbatch=sbatch)
    assert message in run_expecting_error("launch-slurm", "JOB=1:1", "x.JOB.log", "true")
    assert not read_arguments("scancel")


def test_slurm_filters_and_a_quiet_sbatch_change_nothing(install_mock_slurm, monkeypatch):
    monkeypatch.setenv("SQUEUE_STATES", "all")
    install_mock_slurm(squeue="env >squeue.env")
    run_scubm("launch-slurm", "--sbatch=--quiet", "JOB=1:1", "x.JOB.log", "true")
    assert "--quiet" not in read_arguments("sbatch")
    assert "SQUEUE_STATES" not in Path("squeue.env").read_text()


def test_a_job_on_another_cluster_is_polled_and_cancelled_there(install_mock_slurm):
    argv = "launch-slurm", "--sbatch=--clusters=near,far", "JOB=1:1", "x.JOB.log", "true"
    install_mock_slurm(sbatch=f"{SUCCESSFUL_SBATCH}';far'", squeue="echo CLUSTER: far")
    run_scubm(*argv)
    assert "--clusters=far" in read_arguments("squeue")
    install_mock_slurm(sbatch="echo '7;far'", squeue="echo PENDING BadConstraints")
    run_expecting_error(*argv)
    assert read_arguments("scancel") == ["--clusters=far", "7"]


def test_missing_slurm_is_reported_with_a_remedy(monkeypatch):
    monkeypatch.setenv("PATH", "")
    message = run_expecting_error("launch-slurm", "x.log", "true")
    assert "sbatch is not on the PATH" in message
    assert "launch-local" in message


@pytest.mark.parametrize(("delay_seconds", "expected_status"), [(60, 0), (80, 1)])
def test_a_log_that_nfs_hides_is_retried_for_70_seconds(
    install_mock_slurm, monkeypatch, delay_seconds, expected_status
):
    clock = SimpleNamespace(seconds=0)

    def advance_clock(seconds):
        clock.seconds += seconds
        if clock.seconds == delay_seconds:
            Path("hidden").rename("x.1.log")

    monkeypatch.setattr(shared_files, "VISIBILITY_TIMEOUT_SECONDS", VISIBILITY_TIMEOUT_SECONDS)
    monkeypatch.setattr(shared_files, "time", SimpleNamespace(monotonic=lambda: clock.seconds, sleep=advance_clock))
    install_mock_slurm(sbatch=f"{SUCCESSFUL_SBATCH}; mv x.1.log hidden")
    assert invoke_scubm("launch-slurm", "JOB=1:1", "x.JOB.log", "true")[0] == expected_status
