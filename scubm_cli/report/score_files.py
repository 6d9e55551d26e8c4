"""The `eval-det` workflow: evaluate score files, and write a DET plot and NIST results on request."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError, format_count
from scubm_cli.evaluation.costs import Costs
from scubm_cli.io.outputs import check_files_replaceable, write_output
from scubm_cli.io.scores import open_scores
from scubm_cli.io.text import parse_gender
from scubm_cli.io.trials import Trials, read_trials
from scubm_cli.pipeline.conditions import Condition, build_groups, read_condition
from scubm_cli.pipeline.evaluation import Evaluation, EvaluationConfig, evaluate_systems
from scubm_cli.pipeline.progress import log
from scubm_cli.pipeline.score_table import ScoreTable
from scubm_cli.report.tables import build_standard_tables, format_summary

PLOT_SUFFIXES = ".png", ".pdf", ".svg"


@dataclass(frozen=True)
class ScoreReportConfig:
    """Settings of `report_score_files`.

    Attributes:
        people_path: A file of `id person` lines, or None to infer people from the target trials.
        trial_columns, score_columns: The column roles of the trial list and of text scores, or None to infer them.
        as_json: Format the results as JSON instead of text tables.
        plot_path: The output file for the DET curves. Its suffix is one of `PLOT_SUFFIXES`.
        nist_path: The output file for the first system's results in NIST's format.
        nist_condition: The training type, adaptation mode and test type, which begin each line of that file.
    """

    evaluation: EvaluationConfig
    people_path: Path | None
    trial_columns: str | None
    score_columns: str | None
    as_json: bool
    plot_path: Path | None
    nist_path: Path | None
    nist_condition: str


def report_score_files(paths: Sequence[Path], config: ScoreReportConfig, echo: Callable[[str], None] = print) -> None:
    """Evaluate score files, write the files in `config`, and pass the results to `echo`.

    The first of `paths` is the labelled trial list, or else a score file with a label column.
    """
    check_files_replaceable([config.plot_path] if config.plot_path else [], "plot")
    check_files_replaceable([config.nist_path] if config.nist_path else [], "NIST results")
    trials, score_paths = _read_labelled_trials(paths, config)
    table = ScoreTable(score_paths, trials, config.score_columns)
    data_directory = paths[0].parent
    conditions = {name: read_condition(name, table, data_directory) for name in config.evaluation.conditions}
    genders = _find_trial_genders(table, conditions.values(), data_directory) if config.nist_path else np.array([])
    groups = build_groups(conditions, qualify_names=len(conditions) > 1)

    systems = dict(zip(_derive_system_names(score_paths), table.values.T[:, None], strict=True))
    evaluation = evaluate_systems(systems, trials, config.evaluation, config.people_path, groups)
    for warning in evaluation.warnings:
        log.warning(warning)
    costs = config.evaluation.operating_points[0]
    if config.plot_path:
        _write_det_plot(config.plot_path, evaluation, costs)
    if config.nist_path:
        nist_results = _format_nist_results(table, genders, costs, config.nist_condition)
        write_output(config.nist_path, "NIST results", nist_results.encode())
    if config.as_json:
        echo(json.dumps(evaluation.results, indent=1))
    else:
        echo(format_summary(evaluation.results, build_standard_tables(evaluation.results)))
    log.info(
        "eval-det: %s on %s; %s not used.",
        format_count(len(score_paths), "system"),
        format_count(len(trials), "trial"),
        format_count(table.unused, "other score was", "other scores were"),
    )


def _read_labelled_trials(paths: Sequence[Path], config: ScoreReportConfig) -> tuple[Trials, Sequence[Path]]:
    """Return the labelled trials of the first of `paths`, and those paths that are score files."""
    if len(paths) == 1 or (config.trial_columns is None and all(path.is_file() for path in paths[:2])):
        # Among several files, a first one that is not a score file is the trial list. A pipe cannot be read twice.
        with suppress(InputError) if len(paths) > 1 else nullcontext():
            trials = open_scores(paths[0], config.score_columns).trials
            if trials.labels is not None:
                for path in paths[1:2]:  # A key with numeric model ids also parses as scores, but of other trials.
                    trials.find_in(open_scores(path, config.score_columns).trials, path)
                return replace(trials, values=trials.labels), paths
    if len(paths) == 1:
        raise InputError(f"{paths[0]} has no column of labels. Give TRIALS before it, or name it in --score-columns.")
    return read_trials(paths[0], need_labels=True, columns=config.trial_columns), paths[1:]


def _derive_system_names(paths: Sequence[Path]) -> list[str]:
    """Return the file stems, or the whole paths if the stems are not unique. A repeated path is also numbered."""
    for names in ([path.stem for path in paths], [str(path) for path in paths]):
        if len(set(names)) == len(names):
            return names
    return [f"{path} ({number})" for number, path in enumerate(paths, 1)]


def _find_trial_genders(table: ScoreTable, conditions: Iterable[Condition], data_directory: Path) -> np.ndarray:
    """Return "m" or "f" for each trial's model, (trial_count,), from the scores or else from a condition."""
    if np.isin(genders := table.get_model_genders(), ["m", "f"]).all():
        return genders
    gender_conditions = (condition for condition in conditions if set(condition.labels) <= {"m", "f"})
    condition = next(gender_conditions, None) or read_condition("gender", table, data_directory)
    return np.array([parse_gender(label) for label in condition.labels])[condition.label_indices]


def _write_det_plot(path: Path, evaluation: Evaluation, costs: Costs) -> None:
    from scubm_cli.report import plots  # matplotlib is slow to import.

    figure = plots.plot_det_curves(evaluation.names, evaluation.scores, evaluation.is_target, costs)
    write_output(path, "plot", plots.encode_figure(figure, path.suffix[1:].lower()))


def _format_nist_results(table: ScoreTable, genders: np.ndarray, costs: Costs, condition: str) -> str:
    """Return the first system's decisions and scores in NIST's results format, grouped by model."""
    trials = table.layout.trials
    scores = table.values[:, 0]
    decisions = np.where(costs.is_accepted(scores), "t", "f")
    return "".join(
        f"{condition} {genders[index]} {trials.format_trial(index)} {decisions[index]} {scores[index]:.6f}\n"
        for index in np.argsort(trials.model_index, kind="stable")
    )
