"""Several systems on one trial list: their metrics, intervals and paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scubm_cli.evaluation.bootstrap import as_people, bootstrap_metrics, compute_interval, compute_seed_margin
from scubm_cli.evaluation.costs import Costs
from scubm_cli.evaluation.metrics import measure
from scubm_cli.validation import as_finite_array, as_indices, as_mask, check_integer, check_length

Result = dict[str, Any]
People = tuple[np.ndarray, np.ndarray]
BOOTSTRAPPED_METRICS = "eer", "min_dcf"
_MIN_BOOTSTRAP_PEOPLE = 3  # With fewer, every replicate with both classes is nearly the original trial list.
_MAX_EER = 0.5  # The ROC convex hull is never worse than chance.


def evaluate(
    names: Sequence[str],
    systems: Sequence[np.ndarray],
    is_target: np.ndarray,
    costs: Costs,
    people: People | None = None,
    resamples: int = 1000,
    groups: Mapping[str, np.ndarray] | None = None,
    references: Sequence[int] = (0,),
    cost_settings: Mapping[str, Sequence[Costs]] | None = None,
) -> list[Result]:
    """Return one result for each system, as `eval-det --json` prints it.

    Args:
        names: One name per system.
        systems: Each system's scores, (trial_count,) or (seed_count, trial_count). Metrics are means over the seeds.
        is_target: The trial labels, (trial_count,).
        costs: The operating point of the detection costs.
        people: The person of each trial's model and test, both (trial_count,). Intervals and differences need it.
        resamples: The number of bootstrap replicates. 0 disables intervals and differences.
        groups: Boolean masks, (trial_count,), of trial subsets to evaluate too. Those with one class are omitted.
        references: The indices of the systems from which paired differences are computed.
        cost_settings: Named sets of operating points, as in `COST_SETTINGS`. Each gives one element of `costs`.
    """
    check_integer("resamples", resamples, 0)
    is_target = as_mask("is_target", is_target, "trials")
    names = list(names)
    systems = [_as_seed_scores(f"systems[{index}]", scores, len(is_target)) for index, scores in enumerate(systems)]
    check_length("names", names, len(systems), "system")
    references = as_indices("references", list(references), ("count",), len(systems)).tolist()
    if people is not None:
        people = as_people(people, len(is_target))
    evaluator = Evaluator(names, systems, is_target, people, costs, cost_settings or {})
    group_indices = {
        label: np.flatnonzero(as_mask(f"groups[{label!r}]", mask, len(is_target)))
        for label, mask in (groups or {}).items()
    }
    results = evaluator.compute_results(resamples, references)
    evaluator.add_group_results(results, group_indices, resamples)
    return results


def _as_seed_scores(name: str, scores: np.ndarray, trial_count: int) -> np.ndarray:
    """Return finite scores, (seed_count, trial_count)."""
    if np.ndim(scores) == 2:
        return as_finite_array(name, scores, ("seeds", trial_count))
    return as_finite_array(name, scores, (trial_count,))[None]


@dataclass(frozen=True, eq=False)
class _Statistic:
    """One metric of one system.

    Attributes:
        by_seed: Its value under each seed, (seed_count,).
        replicates: Its mean over the seeds in each bootstrap replicate, (replicate_count,).
        maximum: Its largest possible value.
        person_count: The number of people with target trials.
    """

    by_seed: np.ndarray
    replicates: np.ndarray
    maximum: float
    person_count: int

    def compute_interval(self) -> list[float]:
        margin = compute_seed_margin(self.by_seed)
        return compute_interval(self.replicates, self.by_seed.mean(), self.person_count, (0, self.maximum), margin)

    def compute_difference(self, reference: _Statistic) -> tuple[float, list[float]]:
        """Return the paired difference from `reference`, and its interval."""
        estimate = float(self.by_seed.mean() - reference.by_seed.mean())
        replicates = self.replicates - reference.replicates
        margin = compute_seed_margin(self.by_seed, reference.by_seed)
        bounds = -self.maximum, self.maximum
        return estimate, compute_interval(replicates, estimate, self.person_count, bounds, margin)


@dataclass(frozen=True, eq=False)
class Evaluator:
    """The validated arguments of `evaluate`. Each of `systems` is (seed_count, trial_count)."""

    names: Sequence[str]
    systems: Sequence[np.ndarray]
    is_target: np.ndarray
    people: People | None
    costs: Costs
    cost_settings: Mapping[str, Sequence[Costs]]

    def compute_results(self, resamples: int, references: Sequence[int]) -> list[Result]:
        """Return each system's result, with its paired differences from the systems at the indices `references`."""
        setting_points = [point for points in self.cost_settings.values() for point in points]
        points = list(dict.fromkeys([self.costs, *setting_points]))
        results = [
            self._measure_system(name, scores, points) for name, scores in zip(self.names, self.systems, strict=True)
        ]
        if not (resamples and self.people and len(np.unique(np.concatenate(self.people))) >= _MIN_BOOTSTRAP_PEOPLE):
            return results
        runs = [scores for system in self.systems for scores in system]
        run_replicates = bootstrap_metrics(runs, self.is_target, self.people, points, resamples)
        if not run_replicates.size:
            return results
        person_count = len(np.unique(self.people[0][self.is_target]))
        system_starts = np.cumsum([len(system) for system in self.systems])[:-1]
        statistics = [
            self._build_statistics(result, replicates.mean(axis=0), points, person_count)
            for result, replicates in zip(results, np.split(run_replicates, system_starts), strict=True)
        ]
        self._add_intervals(results, statistics, references)
        return results

    def add_group_results(self, results: Sequence[Result], groups: Mapping[str, np.ndarray], resamples: int) -> None:
        """Append to each result's `groups` its result on each array of trial indices that has both classes."""
        for label, indices in groups.items():
            is_target = self.is_target[indices]
            if is_target.all() or not is_target.any():
                continue
            systems = [scores[:, indices] for scores in self.systems]
            people = (self.people[0][indices], self.people[1][indices]) if self.people else None
            evaluator = Evaluator(self.names, systems, is_target, people, self.costs, self.cost_settings)
            for result, group_result in zip(results, evaluator.compute_results(resamples, (0,)), strict=True):
                result.setdefault("groups", []).append({**group_result, "name": label})

    def _measure_system(self, name: str, scores: np.ndarray, points: Sequence[Costs]) -> Result:
        """Return the metrics of `scores`, (seed_count, trial_count), as means over the seeds."""
        runs_by_point = {point: [measure(run, self.is_target, point) for run in scores] for point in points}

        def collect_metric(metric: str, averaged_points: Sequence[Costs] = (self.costs,)) -> np.ndarray:
            return np.mean([[run[metric] for run in runs_by_point[point]] for point in averaged_points], axis=0)

        result: Result = {"name": name, **runs_by_point[self.costs][0]}
        for metric, value in runs_by_point[self.costs][0].items():
            if isinstance(value, float):
                result[metric] = float(collect_metric(metric).mean())
        for metric in BOOTSTRAPPED_METRICS:
            result[f"{metric}_by_seed"] = collect_metric(metric).tolist()
        for setting, setting_points in self.cost_settings.items():
            min_dcfs = collect_metric("min_dcf_norm", setting_points)
            cost = {
                "name": setting,
                "min_dcf_norm": float(min_dcfs.mean()),
                "min_dcf_norm_by_seed": min_dcfs.tolist(),
                "act_dcf_norm": float(collect_metric("act_dcf_norm", setting_points).mean()),
            }
            result.setdefault("costs", []).append(cost)
        return result

    def _build_statistics(
        self, result: Result, replicates: np.ndarray, points: Sequence[Costs], person_count: int
    ) -> dict[tuple[str | None, str], _Statistic]:
        """Return statistics keyed by (cost setting or None, metric). `replicates` is (1 + point_count, count)."""
        normalised = {point: row / point.default_dcf for point, row in zip(points, replicates[1:], strict=True)}
        min_dcfs = np.array(result["min_dcf_by_seed"])
        default_dcf = self.costs.default_dcf
        statistics: dict[tuple[str | None, str], _Statistic] = {
            (None, "eer"): _Statistic(np.array(result["eer_by_seed"]), replicates[0], _MAX_EER, person_count),
            (None, "min_dcf"): _Statistic(min_dcfs, replicates[1], default_dcf, person_count),
            (None, "min_dcf_norm"): _Statistic(min_dcfs / default_dcf, normalised[self.costs], 1, person_count),
        }
        for cost in result.get("costs", []):
            by_seed = np.array(cost["min_dcf_norm_by_seed"])
            mean_replicates = np.mean([normalised[point] for point in self.cost_settings[cost["name"]]], axis=0)
            statistics[cost["name"], "min_dcf_norm"] = _Statistic(by_seed, mean_replicates, 1, person_count)
        return statistics

    def _add_intervals(
        self,
        results: Sequence[Result],
        statistics: Sequence[Mapping[tuple[str | None, str], _Statistic]],
        references: Sequence[int],
    ) -> None:
        for index, result in enumerate(results):
            other_indices = [reference for reference in references if reference != index]
            records = {None: result} | {cost["name"]: cost for cost in result.get("costs", [])}
            for record in records.values():
                record["differences"] = [
                    {
                        "from": self.names[other],
                        "covers_seeds": len(self.systems[index]) > 1 or len(self.systems[other]) > 1,
                    }
                    for other in other_indices
                ]
            for (setting, metric), statistic in statistics[index].items():
                record = records[setting]
                record[f"{metric}_interval"] = statistic.compute_interval()
                for difference, other in zip(record["differences"], other_indices, strict=True):
                    estimate, interval = statistic.compute_difference(statistics[other][setting, metric])
                    difference[metric] = estimate
                    difference[f"{metric}_interval"] = interval


def find_difference(result: Result, reference: str) -> Result | None:
    """Return the paired difference of `result` from the system named `reference`, or None if it has none."""
    return next((difference for difference in result.get("differences", []) if difference["from"] == reference), None)


def classify_difference(difference: Result, metric: str = "eer") -> str:
    """Return "not significant" if the 95% interval of the paired `difference` includes zero, else "better" or "worse".

    Two single runs can differ by their seeds alone, so they are only "better in this run" or "worse in this run".
    """
    low, high = difference[f"{metric}_interval"]
    if low <= 0 <= high:
        return "not significant"
    direction = "better" if high < 0 else "worse"
    return direction if difference["covers_seeds"] else f"{direction} in this run"
