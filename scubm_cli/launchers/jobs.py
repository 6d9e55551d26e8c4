"""Arrays of jobs in Kaldi's convention: `launcher [options] JOB=1:4 log/x.JOB.log command args`."""

import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from scubm_cli import limits
from scubm_cli.errors import InputError, format_count
from scubm_cli.io.outputs import reserve_logs

_EXIT_LINE_PREFIX = "# Ended (code "
_FINAL_LINE_PATTERN = re.compile(rf"{re.escape(_EXIT_LINE_PREFIX)}|\*\*\* JOB .* CANCELLED")
_MAX_LOG_TAIL_BYTES = 8192
_JOB_RANGE_PATTERN = re.compile(r"(?P<variable>\w+)=(?P<first>\d{1,9})(?::(?P<last>\d{1,9}))?")


@contextmanager
def create_process_group() -> Iterator[int]:
    """Yield the id of a new process group, whose members get SIGTERM when the block ends or this process dies."""
    # The group leader blocks on its stdin, which closes in either case.
    with subprocess.Popen(["sh", "-c", "read -r _; kill -TERM 0"], stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid


def format_log_tail(path: Path, line_count: int = 12) -> str:
    """Return the last `line_count` lines of the job log at `path`, indented for an error message."""
    if not path.is_file():
        return f"{path} was not written: the job did not start."
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _MAX_LOG_TAIL_BYTES))
        lines = file.read().decode(errors="replace").splitlines()
    return "\n  ".join([f"The end of {path}:", *lines[-line_count:]])


def _quote_argument(argument: str) -> str:
    """Quote only an argument that is empty or has whitespace, as Kaldi does, so that bash interprets the others."""
    if re.fullmatch(r"\S+", argument):
        return argument
    return f"'{argument}'" if '"' in argument else f'"{argument}"'


@dataclass(frozen=True)
class JobArray:
    """One shell command to run for each job number.

    Attributes:
        variable: The text, such as "JOB", that the job number replaces in `log_pattern` and `command`, or None.
        numbers: The job numbers.
        log_pattern: The path of each job's log.
        command: A command line for bash.
    """

    variable: str | None
    numbers: range
    log_pattern: str
    command: str

    @classmethod
    def parse(cls, argv: Sequence[str]) -> JobArray:
        """Parse `[JOB=1:N] LOG COMMAND...`. Without a range, there is one job."""
        variable = None
        numbers = range(1, 2)
        arguments = argv
        if match := _JOB_RANGE_PATTERN.fullmatch(argv[0]):
            variable = match["variable"]
            numbers = range(int(match["first"]), int(match["last"] or match["first"]) + 1)
            arguments = argv[1:]
        if len(arguments) < 2 or not 0 < len(numbers) <= limits.JOBS:
            raise InputError(f"Expected [JOB=1:N] LOG COMMAND..., with N up to {limits.JOBS}, got: {shlex.join(argv)}")
        log_pattern, *command = arguments
        if variable and len(numbers) > 1 and variable not in log_pattern:
            raise InputError(f"The jobs would share the log {log_pattern}. Put {variable} in its name.")
        return cls(variable, numbers, log_pattern, " ".join(map(_quote_argument, command)))

    def get_log_path(self, number: int | str) -> Path:
        """Return the log path of job `number`, which may also be a placeholder string."""
        return Path(self.log_pattern.replace(self.variable, str(number)) if self.variable else self.log_pattern)

    def clear_logs(self) -> None:
        """Delete the logs of an earlier run. Raise InputError if a log would replace a user's file."""
        paths = [self.get_log_path(number) for number in self.numbers]
        reserve_logs(paths)
        for path in paths:
            path.unlink(missing_ok=True)

    def build_script(self, number_expression: str, thread_count: int) -> str:
        """Return a bash script that runs one job and prints its exit code. `number_expression` is expanded by bash."""
        return "\n".join(
            [
                "#!/usr/bin/env bash",
                f"export OMP_NUM_THREADS={thread_count}",
                f"job={shlex.quote(self.command)}",
                f"job=${{job//{self.variable}/{number_expression}}}" if self.variable else "",
                'printf "# %s\\n# Started on %s at %s\\n" "$job" "$HOSTNAME" "$(date)"',
                'bash -c "$job"',
                "status=$?",
                f'echo "{_EXIT_LINE_PREFIX}$status) at $(date)"',
                'exit "$status"\n',
            ]
        )

    def list_incomplete_logs(self) -> list[Path]:
        """Return the logs that are missing, or end with neither an exit code nor Slurm's cancellation message."""
        paths = map(self.get_log_path, self.numbers)
        return [path for path in paths if not _FINAL_LINE_PATTERN.search(format_log_tail(path))]

    def list_unsuccessful(self) -> list[int]:
        """Return the numbers of the jobs whose logs do not end with exit code 0."""
        success_line = f"{_EXIT_LINE_PREFIX}0)"
        return [number for number in self.numbers if success_line not in format_log_tail(self.get_log_path(number), 3)]

    def build_error(self, failed_numbers: Sequence[int]) -> InputError:
        """Return an error with the number of failed jobs and the end of the first one's log."""
        log_tail = format_log_tail(self.get_log_path(failed_numbers[0]))
        return InputError(f"{len(failed_numbers)} of {format_count(len(self.numbers), 'job')} failed. {log_tail}")
