"""The `report` workflow: rewrite the report of one or more experiments if its inputs have changed."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from scubm_cli.errors import InputError, format_count
from scubm_cli.io.archive import compute_digest, compute_source_version
from scubm_cli.io.report_directory import SUMMARY_PATH, check_report_replaceable, is_report_current, write_report
from scubm_cli.io.stamp import EXPERIMENT_STAMP_NAME
from scubm_cli.io.text import compute_file_id
from scubm_cli.pipeline.conditions import find_label_file
from scubm_cli.pipeline.progress import log
from scubm_cli.report.config import ReportConfig
from scubm_cli.report.systems import SystemFiles, find_systems

_OPTIONAL_INPUT_PATTERNS = (
    "data/people",
    "data/skipped",
    "data/*/spk2*",
    "data/*/utt2*",
    "data/*/wav.scp",
    "data/*/segments",
    EXPERIMENT_STAMP_NAME,
)


def update_report(
    experiments: Sequence[Path],
    output_directory: Path,
    config: ReportConfig,
    force: bool = False,
    echo: Callable[[str], None] = print,
) -> None:
    """Write the report of the directories `experiments` in `output_directory`, and pass its text summary to `echo`.

    An up-to-date report is rewritten only with `force`.
    """
    _check_output_directory(experiments, output_directory)
    systems = find_systems(experiments, config.systems, config.seeds, config.outside_scores)
    check_report_replaceable(output_directory, [system.name for system in systems])
    input_digest = _compute_input_digest(experiments, systems, config)
    if force or not is_report_current(output_directory, input_digest):
        # These import matplotlib and SciPy, which an up-to-date report does not need.
        from scubm_cli.report.assembly import build_report_files
        from scubm_cli.report.context import load_report_context

        context = load_report_context(experiments, systems, config)
        write_report(output_directory, build_report_files(context), input_digest)
    echo((output_directory / SUMMARY_PATH).read_text(encoding="utf-8"))
    log.info("report: %s in %s.", format_count(len(systems), "system"), output_directory / "report.html")


def _check_output_directory(experiments: Sequence[Path], output_directory: Path) -> None:
    """Raise InputError if the report would replace files of an experiment's own report."""
    output = output_directory.resolve()
    if [experiment.resolve() for experiment in experiments] == [output]:
        return
    owner = output.parent if output.name == "report" else output
    if (owner / "scores").is_dir() and (owner / "data/trials").is_file():
        raise InputError(
            f"--output {output_directory} would overwrite the report of the experiment {owner}. Name another directory."
        )


def _compute_input_digest(experiments: Sequence[Path], systems: Sequence[SystemFiles], config: ReportConfig) -> str:
    paths = [path for system in systems for path in system.paths]
    for experiment in experiments:
        if not (experiment / "data/trials").is_file():
            raise InputError(f"{experiment / 'data/trials'} does not exist. A report needs labelled trials.")
        paths.append(experiment / "data/trials")
        paths += [path for pattern in _OPTIONAL_INPUT_PATTERNS for path in sorted(experiment.glob(pattern))]
    paths += filter(None, (find_label_file(name, experiments[0] / "data") for name in config.evaluation.conditions))
    file_ids = [compute_file_id(path) for path in paths if path.is_file()]
    # The resolved names replace `systems`, so that listing the default systems explicitly changes nothing.
    settings = asdict(config) | {
        "systems": [system.name for system in systems],
        "outside_scores": list(map(str, config.outside_scores.values())),
    }
    return compute_digest([file_ids, settings, compute_source_version()])
