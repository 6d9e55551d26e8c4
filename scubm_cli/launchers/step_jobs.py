"""Runs a recipe's step as a job array, through any launcher that follows Kaldi's convention."""

import logging
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from scubm_cli.compute.parallel import count_available_cores
from scubm_cli.errors import InputError, format_count
from scubm_cli.io.audio_cache import CACHE_VARIABLE, retry_if_cache_fills_disk
from scubm_cli.io.outputs import reserve_logs, write_output
from scubm_cli.io.shards import merge_shards
from scubm_cli.launchers.jobs import create_process_group, format_log_tail
from scubm_cli.launchers.shared_files import wait_for_files
from scubm_cli.pipeline.context import Shard, StepContext
from scubm_cli.pipeline.step_files import StepFiles

log = logging.getLogger(__name__)
_SCUBM_ARGV = [sys.executable, "-P", "-m", "scubm_cli"]
_CANCEL_TIMEOUT_SECONDS = 30


def _is_launcher_safe(path: str) -> bool:
    """Return whether `path` survives a launcher that replaces JOB in it and gives it to a shell unquoted."""
    return bool(re.fullmatch(r"[\w./][\w./+-]*", path, re.ASCII)) and "JOB" not in path


@contextmanager
def _alias_directory(directory: Path) -> Iterator[str]:
    """Yield a launcher-safe path to `directory`, through a temporary symbolic link if necessary."""
    if _is_launcher_safe(relative_path := os.path.relpath(directory)):
        yield relative_path
        return
    # Other hosts can see the working directory, but usually not the system's temporary one.
    parent = "." if os.access(".", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix=".scubm-", dir=parent) as link_directory:
        link = Path(link_directory, "exp")
        link.symlink_to(directory)
        yield os.path.relpath(link)


def _quote_for_launcher(path: Path) -> str:
    """Return `path` as one bash word with no space and no JOB, since launchers differ in how they quote."""
    relative_path = os.path.relpath(path)
    if _is_launcher_safe(relative_path):
        return f"./{relative_path}"
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(path.absolute())) + "'"


def _write_job_script(path: Path, argv_by_job: Mapping[int, list[str]]) -> None:
    """Write a script that takes a job number, and runs scubm with that job's arguments."""
    lines = [
        f"cd {shlex.quote(str(Path.cwd()))} || exit",
        # Some launchers do not propagate the environment.
        f"export {CACHE_VARIABLE}={shlex.quote(os.environ.get(CACHE_VARIABLE, ''))}",
        "case $1 in",
    ]
    for job, argv in argv_by_job.items():
        log_header = shlex.quote(f"# scubm {shlex.join(argv)}")
        lines.append(f"{job}) printf '%s\\n' {log_header}; exec {shlex.join(_SCUBM_ARGV + argv)} ;;")
    lines += ['*) echo "Already done." ;;', "esac\n"]
    write_output(path, "job script", os.fsencode("\n".join(lines)))


def _relay_warnings(log_path: Path) -> None:
    with suppress(OSError):
        for line in log_path.read_text(errors="replace").splitlines():
            if line.startswith("Warning: "):
                log.warning(line.removeprefix("Warning: "))


class StepLauncher:
    """Launches steps with `command`, which defaults to `scubm launch-local`.

    `job_threads` is the command's own --num-threads, else `threads`, else 1 under `command` and otherwise the
    cores divided among `job_count` jobs.
    """

    def __init__(self, command: str | None, job_count: int, threads: int | None) -> None:
        try:
            arguments = shlex.split(command or "") or ["scubm", "launch-local"]
        except ValueError as error:
            raise InputError(f"--cmd {command!r} is not a valid command line: {error}.") from None
        self._argv = [os.path.expanduser(argument) for argument in arguments]  # noqa: PTH111
        if match := re.search(r"--num-threads[= ](\d+)", command or ""):
            self.job_threads = int(match[1])
        else:
            self.job_threads = threads or (1 if command else max(1, count_available_cores() // job_count))
            if self.job_threads > 1:
                self._argv += ["--num-threads", str(self.job_threads)]
        self._is_builtin = self._argv[0] == "scubm"
        if self._is_builtin:
            self._argv[:1] = _SCUBM_ARGV

    def run_shards(
        self,
        context: StepContext,
        files: StepFiles,
        shard_count: int,
        build_argv: Callable[[Shard, Path], list[str]],
        force: bool,
    ) -> None:
        """Run the shards that are out of date, or all of them with `force`, and merge them into `context.output`.

        `build_argv` returns scubm's arguments for a shard and its output path.
        """
        command = context.provenance.command
        outputs = {1: context.output}
        if shard_count > 1:
            outputs = {job: files.scratch_directory / f"{job}.h5" for job in range(1, shard_count + 1)}

        def find_stale_jobs() -> list[int]:
            return [job for job, path in outputs.items() if not context.is_up_to_date(path, (job, shard_count))]

        if jobs := list(outputs) if force else find_stale_jobs():
            reserve_logs([files.get_log_path(job) for job in range(jobs[0], jobs[-1] + 1)])
            _write_job_script(files.job_script, {job: build_argv((job, shard_count), outputs[job]) for job in jobs})
            status = self._launch_array(files, f"{jobs[0]}:{jobs[-1]}")
            if status == 0:
                wait_for_files(lambda: [outputs[job] for job in find_stale_jobs()])
            if (failed_jobs := find_stale_jobs()) or status:
                message = f"{command} did not finish {context.output}. Fix the cause, and run again to resume."
                if failed_jobs and not (status and self._is_builtin):  # scubm's launchers print the log themselves.
                    message += " " + format_log_tail(files.get_log_path(failed_jobs[0]))
                raise InputError(message)
        if shard_count > 1:
            retry_if_cache_fills_disk(lambda: merge_shards(list(outputs.values()), context.output))
        for job in jobs:
            _relay_warnings(files.get_log_path(job))
        log.info("%s: %s, from %s.", command, files.relative_output, format_count(shard_count, "job"))

    def _launch_array(self, files: StepFiles, job_range: str) -> int:
        """Run the job script for `job_range`, such as "1:4", and return the launcher's exit status."""
        script = _quote_for_launcher(files.job_script)
        if self._is_builtin:  # These quote any path, and accept any variable that does not occur in it.
            variable = "JOB"
            while variable in str(files.get_log_path()):
                variable += "_"
            log_pattern = os.path.relpath(files.get_log_path(variable))
            return self._run_launcher([f"{variable}={job_range}", log_pattern, "bash", script, variable])
        log_path = files.get_log_path("JOB")
        with _alias_directory(files.experiment_directory) as alias:
            log_pattern = str(alias / log_path.relative_to(files.experiment_directory))
            return self._run_launcher([f"JOB={job_range}", log_pattern, "bash", script, "JOB"])

    def _run_launcher(self, arguments: Sequence[str]) -> int:
        process = None
        try:
            with create_process_group() as group_id:
                process = subprocess.Popen([*self._argv, *arguments], stdin=subprocess.DEVNULL, process_group=group_id)
                return process.wait()
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(
                f"Cannot run {self._argv[0]}, the launcher in --cmd: {error.strerror}. "
                "Give the path of an executable launcher, or omit --cmd to run on this machine."
            ) from None
        finally:
            with suppress(subprocess.TimeoutExpired):
                if process:
                    process.wait(_CANCEL_TIMEOUT_SECONDS)  # After an interrupt, it is cancelling its jobs.
