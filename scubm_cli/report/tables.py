"""Results as tables, for a terminal or a CSV file."""

import csv
import io
import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scubm_cli.evaluation.results import Result, classify_difference, find_difference

_INTERVAL_TITLE = "95% interval"  # It follows the column of its estimate.
_INTERVAL_SEPARATOR = " to "
_NO_VALUE = "-"
_COST_HEADER = ["minDCF", "norm. minDCF", _INTERVAL_TITLE]
METRIC_HEADER = ["EER %", _INTERVAL_TITLE, *_COST_HEADER]
GENDER_NAMES = {"f": "female", "m": "male", "": "unknown"}
# A cell that a spreadsheet would evaluate as a formula. Signed numbers, intervals and the placeholder "-" are exempt.
_FORMULA_PATTERN = re.compile(r"(?![-+][\d.]+( to [-+][\d.]+)?$|-$)[-+=@]")


@dataclass(frozen=True)
class Table:
    """A table of formatted cells. `name` is the stem of its CSV file and its id in the HTML page."""

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def format_text(self) -> str:
        """Return the header and rows, with the first column aligned left and the others right."""
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        lines = []
        for row in [self.header, *self.rows]:
            cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
            lines.append("  ".join(cells).rstrip())
        return "\n".join(lines)

    def format_csv(self) -> str:
        """Return CSV with one column for each bound of an interval, and an empty cell for a missing value.

        A cell that looks like a formula is prefixed with an apostrophe.
        """
        header: list[str] = []
        for title in self.header:
            header += [f"{header[-1]} low", f"{header[-1]} high"] if title == _INTERVAL_TITLE else [title]
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        for row in [header, *map(self._split_intervals, self.rows)]:
            writer.writerow("'" + cell if _FORMULA_PATTERN.match(cell) else cell for cell in row)
        return buffer.getvalue()

    def _split_intervals(self, row: Sequence[str]) -> list[str]:
        cells = [row[0]]
        for title, cell in zip(self.header[1:], row[1:], strict=True):
            text = "" if cell == _NO_VALUE and title != "Group" else cell
            cells += text.partition(_INTERVAL_SEPARATOR)[::2] if title == _INTERVAL_TITLE else [text]
        return cells


def _format_estimate(result: Result, metric: str, sign: str = "") -> list[str]:
    """Return the cells of `metric`, which is "eer" or "min_dcf_norm", and of its interval."""
    scale, precision = (100, 2) if metric == "eer" else (1, 4)
    values = [result[metric], *result.get(f"{metric}_interval", [])]
    estimate, *interval = (f"{scale * value:{sign}.{precision}f}" for value in values)
    return [estimate, _INTERVAL_SEPARATOR.join(interval) or _NO_VALUE]


def _format_cost(cost: float, sign: str = "") -> str:
    """Return `cost` with at least four decimals and three significant digits. A small prior gives a tiny raw cost."""
    precision = 2 - math.floor(math.log10(abs(cost))) if abs(cost) > 1e-12 else 0
    return f"{cost:{sign}.{max(precision, 4)}f}"


def _format_if_calibrated(result: Result, value: float) -> str:
    """Return `value` unless the system of `result` is known to be uncalibrated."""
    return _format_cost(value) if result.get("calibrated", True) else _NO_VALUE


def _format_seed_deviation(values: Sequence[float], scale: float, precision: int) -> str:
    return f"{scale * statistics.stdev(values):.{precision}f}" if len(values) > 1 else _NO_VALUE


def _omit_empty_columns(table: Table, titles: Sequence[str]) -> Table:
    """Return `table` without those columns of `titles` that have no value."""
    indices = [
        index
        for index, title in enumerate(table.header)
        if title not in titles or any(row[index] != _NO_VALUE for row in table.rows)
    ]
    header, *rows = ([row[index] for index in indices] for row in [table.header, *table.rows])
    return Table(table.name, table.title, header, rows)


def format_metric_cells(result: Result, sign: str = "") -> list[str]:
    """Return the cells under `METRIC_HEADER`. `sign` is the sign option of the format specification, "" or "+"."""
    return [
        *_format_estimate(result, "eer", sign),
        _format_cost(result["min_dcf"], sign),
        *_format_estimate(result, "min_dcf_norm", sign),
    ]


def build_results_table(results: Sequence[Result]) -> Table:
    """Return every metric of each system."""
    rows = []
    for result in results:
        cells = format_metric_cells(result)
        cells[2:2] = _format_seed_deviation(result["eer_by_seed"], 100, 2), f"{100 * result['eer_interpolated']:.2f}"
        cells += [_format_if_calibrated(result, result[metric]) for metric in ("act_dcf", "cllr")]
        rows.append([result["name"], *cells, f"{result['min_cllr']:.4f}"])
    header = ["System", *METRIC_HEADER[:2], "Seed SD", "interp. EER %", *_COST_HEADER, "actDCF", "Cllr", "minCllr"]
    return _omit_empty_columns(Table("results", "Results", header, rows), ["Seed SD", "actDCF", "Cllr"])


def build_costs_table(results: Sequence[Result]) -> Table:
    """Return the normalised costs of each system, and of each of its groups, under each named setting."""
    reference = results[0]["name"]
    rows = []
    for result in results:
        for subset in [result, *result.get("groups", [])]:
            for cost in subset.get("costs", []):
                difference = find_difference(cost, reference)
                cells = [
                    *_format_estimate(cost, "min_dcf_norm"),
                    _format_seed_deviation(cost["min_dcf_norm_by_seed"], 1, 4),
                    _format_if_calibrated(result, cost["act_dcf_norm"]),
                    classify_difference(difference, "min_dcf_norm") if difference else _NO_VALUE,
                ]
                rows.append([result["name"], "all" if subset is result else subset["name"], cost["name"], *cells])
    optional_titles = ["Seed SD", "norm. actDCF", f"Against {reference}"]
    header = ["System", "Group", "Costs", *_COST_HEADER[1:], *optional_titles]
    return _omit_empty_columns(Table("costs", "By cost setting", header, rows), optional_titles)


def build_differences_table(results: Sequence[Result]) -> Table:
    """Return each system's paired difference from the first."""
    reference = results[0]["name"]
    rows = [
        [result["name"], *format_metric_cells(difference, "+"), classify_difference(difference)]
        for result in results
        if (difference := find_difference(result, reference))
    ]
    return Table("differences", f"Paired difference from {reference}", ["System", *METRIC_HEADER, "EER is"], rows)


def build_groups_table(results: Sequence[Result]) -> Table:
    """Return each system's metrics and trial counts in each group of trials."""
    rows = [
        [result["name"], group["name"], *format_metric_cells(group), str(group["targets"]), str(group["nontargets"])]
        for result in results
        for group in result.get("groups", [])
    ]
    return Table("groups", "By group", ["System", "Group", *METRIC_HEADER, "Targets", "Non-targets"], rows)


def build_operating_points_table(results: Sequence[Result]) -> Table:
    """Return the detection costs of each system, and of each of its groups, at each target prior."""
    rows = [
        [
            result["name"],
            "all" if subset is point else subset["name"],
            f"{point['p_target']:g}",
            *format_metric_cells(subset)[2:],
            _format_if_calibrated(result, subset["act_dcf"]),
        ]
        for result in results
        for point in result.get("operating_points", [])
        for subset in [point, *point.get("groups", [])]
    ]
    header = ["System", "Group", "P(target)", *_COST_HEADER, "actDCF"]
    table = Table("operating-points", "By target prior (the other tables use the first)", header, rows)
    return _omit_empty_columns(table, ["actDCF"])


def build_standard_tables(results: Sequence[Result]) -> list[Table]:
    """Return the results, cost, operating-point, difference and group tables, omitting those with no rows."""
    builders = (
        build_results_table,
        build_costs_table,
        build_operating_points_table,
        build_differences_table,
        build_groups_table,
    )
    return [table for build in builders if (table := build(results)).rows]


def format_trial_counts(result: Result) -> str:
    """Return the numbers of target and non-target trials as a phrase."""
    return f"{result['targets']} target and {result['nontargets']} non-target trials"


def format_summary(results: Sequence[Result], tables: Sequence[Table]) -> str:
    """Return `tables` as text for a terminal. The trial counts replace the title of the first."""
    blocks = []
    for index, table in enumerate(tables):
        heading = format_trial_counts(results[0]) if index == 0 else table.title
        blocks.append(f"{heading}\n{table.format_text()}")
    return "\n\n".join(blocks)
