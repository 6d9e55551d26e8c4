"""Assembly of the report's sections, and their rendering as files.

To add a table or figure, build it from the `ReportContext`, list it in `_build_content`, and add its name to the
patterns in `io.report_directory`.
"""

import json
import os
from dataclasses import dataclass

from scubm_cli.io.options import format_flags
from scubm_cli.io.report_directory import SUMMARY_PATH
from scubm_cli.report import latex, overview, page, prose
from scubm_cli.report.context import ReportContext
from scubm_cli.report.figures import ReportFigure, iter_score_figures, iter_speaker_figures, iter_sweep_figures
from scubm_cli.report.paper_tables import build_sc_ubm_tables, build_sd_si_tables
from scubm_cli.report.sweeps import collect_cluster_sweep, collect_mixture_sweep
from scubm_cli.report.systems import is_sweep_system
from scubm_cli.report.tables import Table, build_standard_tables, format_summary

_TERMINAL_TABLE_NAMES = "results", "costs", "operating-points"
_MAX_EXPANDED_ROWS = 60  # A longer table of results is collapsed on the page.


@dataclass(frozen=True)
class _ReportContent:
    """The report's sections in page order, and the subset of `tables` that the terminal summary shows."""

    notes: list[str]
    opening_tables: list[Table]
    method: str
    significance: list[str]
    tables: list[Table]
    figures: list[ReportFigure]
    diagnostic_tables: list[Table]
    steps_table: Table
    terminal_tables: list[Table]


def build_report_files(context: ReportContext) -> dict[str, bytes]:
    """Return the content of each report file, keyed by its path relative to the output directory."""
    content = _build_content(context)
    files = {}
    for table in [*content.opening_tables, *content.tables, *content.diagnostic_tables, content.steps_table]:
        files[f"report/{table.name}.csv"] = table.format_csv().encode()
    for table in content.tables:
        files[f"report/{table.name}.tex"] = latex.format_latex_table(table).encode()
    files["report/tables.tex"] = latex.format_latex_document(content.tables).encode()
    for figure in content.figures:
        files[f"report/{figure.name}.png"] = figure.png
        files[f"report/{figure.name}.pdf"] = figure.pdf
    files["report.html"] = _render_html(context, content).encode()
    files["results.json"] = json.dumps(context.results, indent=1).encode()
    files["det.png"] = files["report/det.png"]
    files[SUMMARY_PATH] = _render_summary(context, content).encode()
    return files


def _build_content(context: ReportContext) -> _ReportContent:
    cluster_points = collect_cluster_sweep(context)
    standard_tables = build_standard_tables(context.main_results)
    paper_tables = build_sc_ubm_tables(context.results, cluster_points)
    paper_tables += build_sd_si_tables(collect_mixture_sweep(context))
    terminal_names = (
        [*_TERMINAL_TABLE_NAMES, "groups"] if context.config.evaluation.conditions else _TERMINAL_TABLE_NAMES
    )
    terminal_tables = [table for table in standard_tables if table.name in terminal_names]
    opening_tables = overview.build_corpus_table(context), overview.build_systems_table(context)
    if any(map(is_sweep_system, context.evaluation.names)):
        terminal_tables += paper_tables
    return _ReportContent(
        notes=prose.collect_notes(context),
        opening_tables=[table for table in opening_tables if table.rows],
        method=prose.describe_method(context),
        significance=prose.summarize_significance(context),
        tables=[*standard_tables, *paper_tables],
        diagnostic_tables=[overview.build_worst_trials_table(context), *_build_skipped_tables(context)],
        figures=[*iter_score_figures(context), *iter_speaker_figures(context), *iter_sweep_figures(cluster_points)],
        steps_table=_build_steps_table(context),
        terminal_tables=terminal_tables,
    )


def _build_skipped_tables(context: ReportContext) -> list[Table]:
    if not context.skipped_files:
        return []
    return [Table("skipped", "Files left out", ["Left out by", "File and reason"], context.skipped_files)]


def _build_steps_table(context: ReportContext) -> Table:
    root = os.path.commonpath([experiment.resolve() for experiment in context.experiments])
    rows = []
    for step in context.steps:
        relative_path = os.path.relpath(step.path.resolve(), root)
        command_line = " ".join([step.origin.command, *format_flags(step.origin.options)])
        rows.append([relative_path, command_line, f"{step.seconds:.1f}"])
    header = ["Archive", "Command and settings", "Seconds"]
    return Table("steps", "Steps, with the time of all their jobs", header, rows)


def _render_html(context: ReportContext, content: _ReportContent) -> str:
    results_table, *other_tables = content.tables
    sections = [
        page.render_paragraph(prose.describe_origin(context)),
        *map(page.render_paragraph, [prose.describe_main_finding(context), *content.significance]),
        *map(page.render_note, content.notes),
        *map(page.render_table, content.opening_tables),
        page.render_table(results_table),
        page.render_paragraph(content.method),
        *(page.render_table(table, len(table.rows) > _MAX_EXPANDED_ROWS) for table in other_tables),
        *(page.render_figure(figure.title, figure.png) for figure in content.figures),
        *map(page.render_table, content.diagnostic_tables),
        page.render_table(content.steps_table, is_collapsed=True),
    ]
    names = [experiment.resolve().name for experiment in context.experiments]
    return page.render_page(f"Experiment{'s' * (len(names) > 1)} {', '.join(names)}", sections)


def _render_summary(context: ReportContext, content: _ReportContent) -> str:
    blocks = [
        format_summary(context.results, content.terminal_tables),
        "\n".join(content.significance),
        "\n".join(content.notes),
    ]
    return "\n\n".join(filter(None, blocks))
