"""The tables of the SC-UBM and SD+SI papers, filled from the systems that an experiment has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scubm_cli.evaluation.results import BOOTSTRAPPED_METRICS, Result, classify_difference, find_difference
from scubm_cli.report.tables import GENDER_NAMES, METRIC_HEADER, Table, format_metric_cells

BASELINES = "baseline-1", "baseline-2", "baseline-3"
_METHOD_TITLES = {"warp": "VTLN", "mllr": "MLLR"}
# The table number in the SC-UBM paper, by (criterion, per_gender).
_SWEEP_TABLE_NUMBERS = {("warp", False): 1, ("mllr", False): 2, ("warp", True): 4, ("mllr", True): 5}
_GAIN_SYSTEMS_BY_TABLE = {3: ("sc-vtln", "sc-mllr"), 7: ("sc-gender", "sc-vtln-gender", "sc-mllr-gender", "sc-random")}


@dataclass(frozen=True)
class ClusterPoint:
    """One system of a sweep over the cluster count.

    `criterion` is the value of `cluster --by`. Both counts are totals over the genders.
    """

    result: Result
    criterion: str
    per_gender: bool
    requested_count: int
    actual_count: int

    @property
    def method(self) -> str:
        """The clustering method, as tables and legends name it."""
        return _METHOD_TITLES.get(self.criterion, self.criterion) + (" within gender" if self.per_gender else "")

    @property
    def label(self) -> str:
        """The requested cluster count, as in "2M+2F", followed by the actual count if that differs."""
        count_per_gender = self.requested_count // 2
        label = f"{count_per_gender}M+{count_per_gender}F" if self.per_gender else str(self.requested_count)
        return label if self.actual_count == self.requested_count else f"{label} (the data gives {self.actual_count})"


class MixtureSizes(NamedTuple):
    """The component counts of an SD+SI model's UBM and of its speaker-dependent part."""

    ubm: int
    speaker: int


def _format_gain_row(system: Result, baseline: Result) -> list[str]:
    gains = [
        f"{100 * (1 - system[metric] / baseline[metric]):.2f}" if baseline[metric] else "-"
        for metric in BOOTSTRAPPED_METRICS
    ]
    difference = find_difference(system, baseline["name"])
    return [system["name"], baseline["name"], *gains, classify_difference(difference) if difference else "-"]


def _build_gains_table(number: int, results: Sequence[Result]) -> Table:
    result_by_name = {result["name"]: result for result in results}
    systems = [result_by_name[name] for name in _GAIN_SYSTEMS_BY_TABLE[number] if name in result_by_name]
    baselines = [result_by_name[name] for name in BASELINES if name in result_by_name]
    rows = [_format_gain_row(system, baseline) for system in systems for baseline in baselines]
    header = ["System", "Over", "EER gain %", "minDCF gain %", "EER is"]
    return Table(f"table-{number}", f"Relative gains over each baseline (SC-UBM paper, Table {number})", header, rows)


def _build_cluster_count_table(number: int, points: Sequence[ClusterPoint]) -> Table:
    points = sorted(points, key=lambda point: point.requested_count)
    rows = [[point.label, *format_metric_cells(point.result)] for point in points]
    title = f"Number of clusters by {points[0].method} (SC-UBM paper, Table {number})"
    return Table(f"table-{number}", title, ["Clusters", *METRIC_HEADER], rows)


def _build_gender_table(points: Sequence[ClusterPoint]) -> Table:
    rows = [
        [point.method, group["name"], *format_metric_cells(group)]
        for point in points
        if point.per_gender and point.requested_count == 4
        for group in point.result.get("groups", [])
        if group["name"] in GENDER_NAMES.values()
    ]
    title = "Each gender with two clusters (SC-UBM paper, Table 6)"
    return Table("table-6", title, ["Clusters by", "Gender", *METRIC_HEADER], rows)


def build_sc_ubm_tables(results: Sequence[Result], points: Sequence[ClusterPoint]) -> list[Table]:
    """Return those of the SC-UBM paper's Tables 1 to 7 that have rows, from all `results` and the sweep's `points`."""
    tables = [_build_gains_table(number, results) for number in _GAIN_SYSTEMS_BY_TABLE]
    for method_key, number in _SWEEP_TABLE_NUMBERS.items():
        if method_points := [point for point in points if (point.criterion, point.per_gender) == method_key]:
            tables.append(_build_cluster_count_table(number, method_points))
    tables.append(_build_gender_table(points))
    return sorted((table for table in tables if table.rows), key=lambda table: table.name)


def build_sd_si_tables(results: Mapping[MixtureSizes, Result]) -> list[Table]:
    """Return the SD+SI paper's Table I, or no table if `results` is empty."""
    rows = [[str(sizes.ubm), str(sizes.speaker), *format_metric_cells(results[sizes])] for sizes in sorted(results)]
    header = ["UBM size", "Speaker part size", *METRIC_HEADER]
    return [Table("table-i", "Mixture sizes (SD+SI paper, Table I)", header, rows)] if rows else []
