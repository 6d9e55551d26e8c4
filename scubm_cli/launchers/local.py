"""Run a job array on this machine."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from scubm_cli.io.outputs import record_outputs
from scubm_cli.launchers.jobs import JobArray, create_process_group


def run_locally(jobs: JobArray, thread_count: int, max_concurrent_jobs: int) -> None:
    """Run `jobs` with `thread_count` threads each, `max_concurrent_jobs` at a time. Raise InputError if any fails."""
    jobs.clear_logs()
    pool = ThreadPoolExecutor(max_concurrent_jobs)
    with create_process_group() as group_id:

        def run_job(number: int) -> int:
            argv = ["bash", "-c", jobs.build_script(str(number), thread_count)]
            with jobs.get_log_path(number).open("wb") as log:
                return subprocess.call(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=group_id)

        try:
            exit_codes = list(pool.map(run_job, jobs.numbers))
        finally:
            # After an interrupt, leaving the process group's block terminates the jobs that are running.
            pool.shutdown(wait=False, cancel_futures=True)
    record_outputs(map(jobs.get_log_path, jobs.numbers), "log")
    if failed_numbers := [number for number, exit_code in zip(jobs.numbers, exit_codes, strict=True) if exit_code]:
        raise jobs.build_error(failed_numbers)
