"""Results at several target priors, and a diagnosis of scores whose sign is inverted."""

from collections.abc import Callable, Sequence

import numpy as np

from scubm_cli.evaluation.costs import Costs
from scubm_cli.evaluation.metrics import compute_roc
from scubm_cli.evaluation.results import Result

_MIN_CHANCE_EER = 0.45
_MAX_NEGATED_EER = 0.4


def evaluate_operating_points(evaluate_at: Callable[[Costs], list[Result]], costs: Sequence[Costs]) -> list[Result]:
    """Return each system's result at `costs[0]`.

    With several `costs`, each result also has `operating_points`: its result at each, with that `p_target`.
    """
    results_by_point = [evaluate_at(point) for point in costs]
    if len(costs) == 1:
        return results_by_point[0]
    results = []
    for system_results in zip(*results_by_point, strict=True):
        points = [{"p_target": point.p_target, **result} for point, result in zip(costs, system_results, strict=True)]
        results.append({**system_results[0], "operating_points": points})
    return results


def diagnose_inverted_scores(
    results: Sequence[Result], systems: Sequence[np.ndarray], is_target: np.ndarray
) -> list[str]:
    """Return a hint for each system that is at chance but would not be if negated. Arrays are (trial_count,)."""
    hints = []
    for result, scores in zip(results, systems, strict=True):
        if result["eer"] <= _MIN_CHANCE_EER:
            continue
        negated_eer = compute_roc(-scores, is_target).compute_hull().compute_eer()
        if negated_eer < _MAX_NEGATED_EER:
            hints.append(
                f"{result['name']} scores targets lower than non-targets; with the opposite sign its EER is "
                f"{100 * negated_eer:.2f}%. If these scores are distances, negate them. "
                "Otherwise check the trial labels."
            )
    return hints
