"""Applies the overwrite rule to a whole experiment directory, before a recipe's first step."""

from pathlib import Path

from scubm_cli.errors import ErrorCollector
from scubm_cli.io.outputs import check_files_replaceable, check_replaceable
from scubm_cli.io.report_directory import adopt_unrecorded_report, check_report_replaceable
from scubm_cli.io.stamp import EXPERIMENT_STAMP_NAME

_ARCHIVE_DIRECTORIES = "features", "systems", "scores", "calibration", "jobs"


def check_experiment_replaceable(experiment_directory: Path, include_report: bool) -> None:
    """Raise InputError, listing every file in `experiment_directory` that a recipe could write but may not replace.

    A recipe is a shell script, so its exact outputs are unknown until it runs. Each step checks its own again.
    The report's files are checked only if `include_report` is true.
    """
    adopt_unrecorded_report(experiment_directory)
    errors = ErrorCollector()
    for directory in _ARCHIVE_DIRECTORIES:
        for path in sorted((experiment_directory / directory).rglob("[!.]*.h5")):
            with errors.capture_errors():
                check_replaceable(path, verify_content=False)
    with errors.capture_errors():
        log_paths = [
            path for directory in _ARCHIVE_DIRECTORIES for path in experiment_directory.glob(f"log/{directory}-*.log")
        ]
        check_files_replaceable(log_paths, "log")
    with errors.capture_errors():
        check_files_replaceable(experiment_directory.glob("jobs/*/job.sh"), "job script")
    with errors.capture_errors():
        check_files_replaceable([experiment_directory / EXPERIMENT_STAMP_NAME], "stamp")
    if include_report:
        with errors.capture_errors():
            check_report_replaceable(experiment_directory)
    errors.raise_if_any()
