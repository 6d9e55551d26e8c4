"""The evaluated experiment from which every section of the report is built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scubm_cli.corpora.caveats import find_overlap, list_skipped_files
from scubm_cli.corpora.corpus import SETS
from scubm_cli.errors import ErrorCollector, InputError
from scubm_cli.evaluation.calibration import TooFewPeopleError, calibrate_by_cross_validation
from scubm_cli.evaluation.results import Result
from scubm_cli.io.archive import Archive, is_hdf5
from scubm_cli.io.data_directory import Utterance, read_data_directory
from scubm_cli.io.experiment import collect_lineage
from scubm_cli.io.trials import Trials, read_trials
from scubm_cli.pipeline.conditions import build_groups, encode_condition, read_condition
from scubm_cli.pipeline.evaluation import Evaluation, evaluate_systems
from scubm_cli.pipeline.score_table import ScoreTable, index_people
from scubm_cli.report.config import ReportConfig
from scubm_cli.report.paper_tables import BASELINES
from scubm_cli.report.systems import SystemFiles, describe_lineage, is_calibrated, is_sweep_system
from scubm_cli.report.tables import GENDER_NAMES

_CALIBRATION_FOLDS = 5  # The default of cross-calibrate.
# Each control system, and the name prefixes of the systems that are compared with it.
CONTROL_PREFIXES = {
    "sc-random": ("sc-vtln-gender", "sc-mllr-gender"),
    "sd-si-baseline": ("sd-si",),
    "best": ("best-",),
}


@dataclass(frozen=True, eq=False)
class ReportContext:
    """The results and provenance of one experiment, or of several on the same trials.

    Attributes:
        experiments: The experiment directories. The first provides the people, labels and audio paths.
        data_sets: The utterances of each of its data directories.
        descriptions: One line on each system.
        counterparts: For a system of the first experiment, the systems of that name in the others.
        warnings: Messages about the score files.
        lineages: For each system, the archives from which its first seed's scores derive, inputs first.
        steps: The distinct archives of all systems and seeds.
        overlap: One message per overlap between the data sets.
        skipped_files: (step, file and reason) for each file or utterance that was left out.
    """

    experiments: Sequence[Path]
    config: ReportConfig
    trials: Trials
    data_sets: dict[str, list[Utterance]]
    descriptions: dict[str, str]
    counterparts: dict[str, list[str]]
    warnings: list[str]
    evaluation: Evaluation
    lineages: dict[str, list[Archive]]
    steps: list[Archive]
    overlap: list[str]
    skipped_files: list[tuple[str, str]]

    @property
    def results(self) -> list[Result]:
        return self.evaluation.results

    @property
    def main_results(self) -> list[Result]:
        """The results for the main tables and plots: all but the sweeps, unless there are only sweeps."""
        return [result for result in self.results if not is_sweep_system(result["name"])] or self.results

    @property
    def main_names(self) -> list[str]:
        return [result["name"] for result in self.main_results]

    @property
    def lowest_eer_result(self) -> Result:
        return min(self.main_results, key=lambda result: result["eer"])

    def get_scores(self, system: str) -> np.ndarray:
        """Return the scores of `system` under the first seed, (trial_count,)."""
        return self.evaluation.scores[self.evaluation.names.index(system)]

    def open_last_output(self, system: str, command: str) -> Archive | None:
        """Open the last archive in the lineage of `system` that `command` wrote, if there is one."""
        for archive in reversed(self.lineages.get(system, [])):
            if archive.origin.command == command:
                return Archive(archive.path)
        return None


@dataclass(frozen=True, eq=False)
class _ScoredSystem:
    """One row of the report. `scores` is (seed_count, trial_count)."""

    scores: np.ndarray
    description: str
    is_calibrated: bool


def load_report_context(
    experiments: Sequence[Path], systems: Sequence[SystemFiles], config: ReportConfig
) -> ReportContext:
    """Evaluate `systems` on the trials of `experiments`, overall and by condition, and read their provenance."""
    data_directory = experiments[0] / "data"
    people_path = next(data_directory.glob("people"), None)
    trials = _read_common_trials(experiments)
    # Text has no genders or frame counts, so archives come first and provide the table's metadata.
    paths = sorted({path: None for system in systems for path in system.paths}, key=lambda path: not is_hdf5(path))
    table = ScoreTable(paths, trials)
    lineages = {path: collect_lineage([Archive(path, "scores")]) for path in paths if is_hdf5(path)}
    rows, warnings = _build_rows(systems, table, lineages, people_path)
    if unknown_names := config.descriptions.keys() - rows.keys():
        raise InputError(f"--describe names {min(unknown_names)}, expected one of {', '.join(rows)}.")

    counterparts = _find_counterparts(systems)
    reference_names = {*BASELINES, *CONTROL_PREFIXES, *counterparts}
    references = [index for index, name in enumerate(rows) if index == 0 or name in reference_names]
    groups = _build_report_groups(table, config.evaluation.conditions, data_directory)
    scores = {name: row.scores for name, row in rows.items()}
    evaluation = evaluate_systems(scores, trials, config.evaluation, people_path, groups, references)
    overlap = list(dict.fromkeys(message for experiment in experiments for message in find_overlap(experiment)))
    for result in evaluation.results:
        result["calibrated"] = rows[result["name"]].is_calibrated
        if overlap:
            result["overlap"] = overlap

    steps = list({step.path.resolve(): step for lineage in lineages.values() for step in lineage}.values())
    skipped_files = [row for experiment in experiments for row in list_skipped_files(experiment, steps)]
    return ReportContext(
        experiments=experiments,
        config=config,
        trials=trials,
        data_sets=_read_data_sets(data_directory),
        descriptions={name: config.descriptions.get(name, row.description) for name, row in rows.items()},
        counterparts=counterparts,
        warnings=warnings,
        evaluation=evaluation,
        lineages={system.name: lineages[system.paths[0]] for system in systems if system.experiment},
        steps=steps,
        overlap=overlap,
        skipped_files=list(dict.fromkeys(skipped_files)),
    )


def _read_common_trials(experiments: Sequence[Path]) -> Trials:
    """Return the first experiment's trials. Raise InputError if another has different trials or labels."""
    first_path, *other_paths = (experiment / "data/trials" for experiment in experiments)
    trials = read_trials(first_path, need_labels=True)
    for path in other_paths:
        other = read_trials(path, need_labels=True)
        fields = "models", "tests", "model_index", "test_index", "values"
        if not all(np.array_equal(getattr(trials, field), getattr(other, field)) for field in fields):
            raise InputError(
                f"{path} has other trials or labels than {first_path} ({len(other)} and {len(trials)} trials). "
                "A paired comparison needs the same list."
            )
    return trials


def _build_rows(
    systems: Sequence[SystemFiles], table: ScoreTable, lineages: Mapping[Path, list[Archive]], people_path: Path | None
) -> tuple[dict[str, _ScoredSystem], list[str]]:
    """Return the report's systems by name, with a calibrated one after each outside system, and any warnings."""
    names = {system.name for system in systems}
    trials = table.layout.trials
    rows = {}
    warnings = []
    for system in systems:
        scores = table.values.T[[table.paths.index(path) for path in system.paths]]
        lineage = lineages.get(system.paths[0])
        description = describe_lineage(lineage) if lineage else f"outside scores from {system.paths[0]}"
        row = _ScoredSystem(scores, description, lineage is not None and is_calibrated(lineage[-1]))
        rows[system.name] = row
        if len(scores) > 1 and (scores == scores[0]).all():
            warnings.append(f"{system.name} has identical scores under every seed, so its seed spread is zero.")
        calibrated_name = f"{system.name}-calibrated"
        if system.experiment or row.is_calibrated or calibrated_name in names:
            continue
        people = index_people(trials, people_path)
        try:
            llrs = calibrate_by_cross_validation(scores.T, np.asarray(trials.values), people, _CALIBRATION_FOLDS)
        except TooFewPeopleError as error:
            warnings.append(f"{calibrated_name} is omitted: {error}")
        else:
            description = f"{system.name}, calibrated by cross-validation over people"
            rows[calibrated_name] = _ScoredSystem(llrs[None], description, is_calibrated=True)
    return rows, warnings


def _find_counterparts(systems: Sequence[SystemFiles]) -> dict[str, list[str]]:
    """Map the first system with each file name to the systems with that file name in other experiments."""
    names_by_stem: dict[str, list[str]] = {}
    for system in systems:
        if system.experiment:
            names_by_stem.setdefault(system.paths[0].stem, []).append(system.name)
    return {first: others for first, *others in names_by_stem.values() if others}


def _build_report_groups(table: ScoreTable, names: Sequence[str], data_directory: Path) -> dict[str, np.ndarray]:
    """Return the trial indices of each known gender, and of each label of the conditions `names`."""
    genders = encode_condition(table.layout.models.genders, table.layout.trials.model_index).split_trials()
    groups = {GENDER_NAMES[gender]: indices for gender, indices in genders.items() if gender}
    other_names = [name for name in names if name != "gender" or not groups]
    conditions = {name: read_condition(name, table, data_directory) for name in other_names}
    return groups | build_groups(conditions, qualify_names=True)


def _read_data_sets(data_directory: Path) -> dict[str, list[Utterance]]:
    ignored_errors = ErrorCollector()  # A report needs only scores, so the lists may be incomplete.
    return {
        name: read_data_directory(data_directory / name, [data_directory], ignored_errors)
        for name in SETS
        if (data_directory / name / "wav.scp").exists()
    }
