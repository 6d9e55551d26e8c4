"""Evaluation of several systems' scores on one labelled trial list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scubm_cli.errors import format_count, format_examples
from scubm_cli.evaluation.costs import COST_SETTINGS, Costs
from scubm_cli.evaluation.metrics import check_both_classes
from scubm_cli.evaluation.operating_points import diagnose_inverted_scores, evaluate_operating_points
from scubm_cli.evaluation.results import Evaluator, People, Result
from scubm_cli.io.trials import Trials
from scubm_cli.pipeline.score_table import DEFAULT_RESAMPLES, MAX_BOOTSTRAP_TRIALS, index_people

_MAX_BOOTSTRAP_GROUPS = 200  # Above this group count, the groups get no intervals by default.


@dataclass(frozen=True)
class EvaluationConfig:
    """Settings of an evaluation.

    Attributes:
        operating_points: The costs and priors to evaluate at. Plots and decisions use the first.
        resamples: The number of bootstrap replicates. 0 disables the intervals, and None chooses by trial count.
        cost_settings: Keys of `COST_SETTINGS`, whose normalised costs are also reported.
        conditions: What to break the results down by, as `read_condition` names it.
    """

    operating_points: tuple[Costs, ...] = (Costs(),)
    resamples: int | None = None
    cost_settings: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The outcome of `evaluate_systems`.

    Attributes:
        results: One result per system, as `eval-det --json` prints it.
        scores: Each system's scores under the first seed, (trial_count,), in the order of `results`.
        is_target: The trial labels, (trial_count,).
        warnings: Messages about missing or unreliable intervals, negated scores, and omitted groups.
    """

    results: list[Result]
    scores: list[np.ndarray]
    is_target: np.ndarray
    warnings: list[str]

    @property
    def names(self) -> list[str]:
        return [result["name"] for result in self.results]


def _prepare_bootstrap(
    trials: Trials, config: EvaluationConfig, people_path: Path | None
) -> tuple[People | None, int, str]:
    """Return (person indices per trial, replicate count, warning). The indices are None without a bootstrap."""
    if config.resamples is None and len(trials) > MAX_BOOTSTRAP_TRIALS:
        return None, 0, f"Intervals for so many trials take minutes. Pass --resamples {DEFAULT_RESAMPLES} to get them."
    if config.resamples == 0:
        return None, 0, ""
    warning = ""
    if people_path is None:
        warning = "With no people file, people are inferred from the target trials; the intervals may be too narrow."
    return index_people(trials, people_path), config.resamples or DEFAULT_RESAMPLES, warning


def evaluate_systems(
    systems: Mapping[str, np.ndarray],
    trials: Trials,
    config: EvaluationConfig,
    people_path: Path | None,
    groups: Mapping[str, np.ndarray],
    references: Sequence[int] = (0,),
) -> Evaluation:
    """Evaluate `systems` on the labelled `trials`.

    Args:
        systems: Each system's scores, (seed_count, trial_count), by name.
        people_path: A file of `id person` lines. If None, people are inferred from the target trials.
        groups: The trial indices of the subsets that are also evaluated separately.
        references: The indices of the systems from which paired differences are computed.
    """
    is_target = np.asarray(trials.values)
    check_both_classes(is_target)
    people, resamples, interval_warning = _prepare_bootstrap(trials, config, people_path)
    warnings = [interval_warning] if interval_warning else []
    group_resamples = resamples
    if resamples and config.resamples is None and len(groups) > _MAX_BOOTSTRAP_GROUPS:
        group_resamples = 0
        warnings.append(f"Intervals for {len(groups)} groups take minutes. Pass --resamples {resamples} to get them.")
    cost_settings = {name: COST_SETTINGS[name] for name in config.cost_settings}

    def evaluate_at(costs: Costs) -> list[Result]:
        evaluator = Evaluator(list(systems), list(systems.values()), is_target, people, costs, cost_settings)
        results = evaluator.compute_results(resamples, references)
        evaluator.add_group_results(results, groups, group_resamples)
        return results

    results = evaluate_operating_points(evaluate_at, config.operating_points)
    first_seed_scores = [scores[0] for scores in systems.values()]
    warnings += diagnose_inverted_scores(results, first_seed_scores, is_target)
    if omitted := sorted(groups.keys() - {group["name"] for group in results[0].get("groups", [])}):
        omitted_count = format_count(len(omitted), "group")
        warnings.append(f"Omitted {omitted_count} with no targets or no non-targets: {format_examples(omitted)}.")
    return Evaluation(results, first_seed_scores, is_target, warnings)
