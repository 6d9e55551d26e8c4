"""The logs and scratch files of a recipe's step."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scubm_cli.errors import InputError
from scubm_cli.io.atomic import remove_abandoned_partials
from scubm_cli.io.outputs import MANIFEST_NAME, record_outputs, remove_archives, remove_outputs, reserve_logs


class StepFiles:
    """The files under `experiment_directory`, an absolute path, that belong to the step which writes `output`."""

    def __init__(self, experiment_directory: Path, output: Path) -> None:
        self.experiment_directory = experiment_directory
        self.relative_output = os.path.relpath(output, experiment_directory)
        name = os.path.relpath(output.absolute().with_suffix(""), experiment_directory).removeprefix("jobs/")
        # Launchers replace JOB in a path with the job's number.
        self._name = re.sub(r"[^\w.-]+", "-", name).lstrip(".-").replace("JOB", "job")
        self._log_directory = experiment_directory / "log"
        self.scratch_directory = experiment_directory / "jobs" / self._name
        self.job_script = self.scratch_directory / "job.sh"

    def get_log_path(self, job: int | str | None = None) -> Path:
        """Return the log of `job`, or of a run in the recipe's own process."""
        return self._log_directory / (f"{self._name}.{job}.log" if job else f"{self._name}.log")

    @contextmanager
    def capture_log(self, command_line: str) -> Iterator[None]:
        """Write `command_line` to the log, and then the block's messages and any InputError."""
        path = self.get_log_path()
        reserve_logs([path])
        handler = logging.FileHandler(path, "w", "utf-8")
        print("#", command_line, file=handler.stream)
        logging.getLogger("scubm_cli").addHandler(handler)
        try:
            yield
        except InputError as error:
            print("Error:", error, file=handler.stream)
            raise
        finally:
            logging.getLogger("scubm_cli").removeHandler(handler)
            handler.close()
            record_outputs([path], "log")

    def remove_scratch(self) -> None:
        """Delete the step's shards and job script. Files that scubm did not write are kept."""
        directory = self.scratch_directory
        remove_archives([*directory.glob("*.h5"), *directory.glob(".*.checkpoint")])
        remove_outputs([self.job_script], "job script")
        remove_abandoned_partials(directory)
        with suppress(OSError):
            (directory / MANIFEST_NAME).unlink(missing_ok=True)
            directory.rmdir()
        with suppress(OSError):
            directory.parent.rmdir()
