"""Run a job array through Slurm. It needs sbatch, squeue and scancel, but no accounting."""

import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Sequence

from scubm_cli.errors import InputError
from scubm_cli.launchers.jobs import JobArray
from scubm_cli.launchers.shared_files import wait_for_files

# A job that is pending for one of these reasons never starts.
_FATAL_PENDING_REASONS = (
    "PartitionTimeLimit",
    "PartitionNodeLimit",
    "PartitionConfig",
    "BadConstraints",
    "InvalidAccount",
    "InvalidQOS",
    "DependencyNeverSatisfied",
    "PerJob",
    "MaxMemPerLimit",
    "launch failed",
    "JobHeldAdmin",
)
_CONTROLLER_TIMEOUT_SECONDS = 600
_MIN_POLL_SECONDS = 0.2
_MAX_POLL_SECONDS = 20


def _check_programs() -> None:
    for program in ("sbatch", "squeue", "scancel"):
        if not shutil.which(program):
            raise InputError(
                f"{program} is not on the PATH. Run this where Slurm is installed, or use `scubm launch-local`."
            )


def _run_slurm_command(*argv: str, stdin_text: str = "") -> subprocess.CompletedProcess[str]:
    # These variables are the user's default filters, which would hide the jobs or show finished ones.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    return subprocess.run(argv, input=stdin_text, capture_output=True, text=True, errors="replace", env=environment)


def _wait_for_job(job_id: str, cluster_options: Sequence[str]) -> None:
    """Poll squeue, at growing intervals, until the job has left the queue. Raise InputError if it cannot start."""
    start_time = time.monotonic()
    last_response_time = start_time
    while True:
        elapsed_seconds = time.monotonic() - start_time
        time.sleep(min(_MIN_POLL_SECONDS + elapsed_seconds / 20, _MAX_POLL_SECONDS))
        squeue = _run_slurm_command("squeue", *cluster_options, "--noheader", f"--jobs={job_id}", "--format=%T %r")
        lines = [line for line in squeue.stdout.splitlines() if line.strip() and not line.startswith("CLUSTER:")]
        if "Invalid job id" in squeue.stderr or (squeue.returncode == 0 and not lines):
            return
        if squeue.returncode == 0:
            last_response_time = time.monotonic()
        elif time.monotonic() - last_response_time > _CONTROLLER_TIMEOUT_SECONDS:
            raise InputError(
                f"squeue has failed for {_CONTROLLER_TIMEOUT_SECONDS} s on job {job_id}: {squeue.stderr.strip()}"
            )
        for line in lines:
            if line.startswith("PENDING") and any(reason in line for reason in _FATAL_PENDING_REASONS):
                raise InputError(f"Slurm will never start job {job_id} ({line}). Check --time, --mem and --partition.")


def _build_array_options(jobs: JobArray, max_concurrent_jobs: int | None) -> list[str]:
    throttle = f"%{max_concurrent_jobs}" if max_concurrent_jobs else ""
    # NUL cannot occur in a path, so it marks the job number while literal percent signs are escaped.
    log_pattern = str(jobs.get_log_path("\0").absolute()).replace("%", "%%").replace("\0", "%a")
    return [f"--array={jobs.numbers[0]}-{jobs.numbers[-1]}{throttle}", f"--output={log_pattern}"]


def _find_cluster_options(sbatch_options: Sequence[str]) -> list[str]:
    """Return the option that directs squeue and scancel to the clusters that sbatch may choose from."""
    names = re.findall(r"(?:^| )(?:--clusters?[= ]|-M ?)(\S+)", " ".join(sbatch_options))
    clusters = names[-1] if names else os.environ.get("SBATCH_CLUSTERS")
    return [f"--clusters={clusters}"] if clusters else []


def _submit_array(jobs: JobArray, options: Sequence[str], script: str) -> tuple[str, str | None]:
    """Run sbatch, and return the job id and the name of the cluster, if it gives one."""
    sbatch = _run_slurm_command("sbatch", "--parsable", *options, stdin_text=script)
    if sbatch.returncode:
        message = f"Slurm rejected the job: {' '.join(sbatch.stderr.split())}"
        if "Invalid job array specification" in message:
            message += (
                f". The last job number, {jobs.numbers[-1]}, must be below the cluster's MaxArraySize, "
                "which `scontrol show config` prints. Use a smaller --nj or JOB range."
            )
        raise InputError(message)
    if not (match := re.search(r"^(\d+)(?:;(\S+))?$", sbatch.stdout, re.MULTILINE)):
        raise InputError(f"sbatch printed {sbatch.stdout!r}, expected a job id. Check: sbatch {shlex.join(options)}")
    return match[1], match[2]


def run_on_slurm(
    jobs: JobArray, thread_count: int, max_concurrent_jobs: int | None, sbatch_options: Sequence[str]
) -> None:
    """Submit `jobs` and wait for them. Raise InputError if any fails. An interrupt or a Slurm error cancels them.

    Args:
        thread_count: The number of CPUs for each job.
        max_concurrent_jobs: The array's throttle, or None for no limit.
        sbatch_options: Further arguments for sbatch.
    """
    _check_programs()
    jobs.clear_logs()
    # A unique name lets scancel find the array even if an interrupt arrives before sbatch prints the job id.
    log_stem = jobs.get_log_path("").name.partition(".")[0]
    job_name = f"scubm-{log_stem}-{time.time_ns():x}"
    options = [
        f"--cpus-per-task={thread_count}",
        f"--job-name={job_name}",
        *(option for option in sbatch_options if option not in ("--quiet", "-Q")),  # It would suppress the job id.
        *_build_array_options(jobs, max_concurrent_jobs),
    ]
    job_selector = f"--name={job_name}"
    cluster_options = _find_cluster_options(sbatch_options)
    try:
        job_id, cluster = _submit_array(jobs, options, jobs.build_script("$SLURM_ARRAY_TASK_ID", thread_count))
        job_selector = job_id  # `sbatch_options` may have renamed the job.
        if cluster:
            cluster_options = [f"--clusters={cluster}"]
        _wait_for_job(job_id, cluster_options)
    except BaseException:
        _run_slurm_command("scancel", *cluster_options, job_selector)
        raise
    wait_for_files(jobs.list_incomplete_logs)
    if failed_numbers := jobs.list_unsuccessful():
        raise jobs.build_error(failed_numbers)
