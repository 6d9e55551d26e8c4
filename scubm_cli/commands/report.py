from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from scubm_cli.commands._base import INPUT_DIRECTORY, INPUT_FILE, OUTPUT_DIRECTORY, command
from scubm_cli.commands._evaluation import build_evaluation_config, evaluation_options
from scubm_cli.pipeline.stages import Stage
from scubm_cli.report.config import ReportConfig
from scubm_cli.report.experiment import update_report


def _parse_assignments(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not name or not value:
            raise click.BadParameter(f"expected {param.metavar}, got {text!r}.")
        if values.setdefault(name, value) != value:
            raise click.BadParameter(f"{name} has two values, {values[name]!r} and {value!r}.")
    return values


def _parse_score_files(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> dict[str, Any]:
    paths = _parse_assignments(ctx, param, texts)
    return {name: INPUT_FILE.convert(path, param, ctx) for name, path in paths.items()}


def _parse_seeds(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, ...]:
    tokens = (text or "").replace(",", " ").split()
    seeds = tuple(dict.fromkeys(int(token) for token in tokens if token.isdecimal()))
    if len(seeds) < len(tokens):
        raise click.BadParameter(f"expected distinct non-negative integers, got {text!r}.")
    return seeds


@command(
    "scubm report --system baseline-1 --system sc-mllr exp/demo\nscubm report --output comparison exp/old exp/new",
    stage=Stage.REPORT,
)
@click.option("--system", multiple=True, help="Once for each, the reference first.  [default: all in EXP/scores]")
@click.option(
    "--scores", metavar="NAME=FILE", multiple=True, callback=_parse_score_files, help="Add an outside system's scores."
)
@click.option(
    "--seeds",
    metavar='"0 1 2"',
    callback=_parse_seeds,
    help="Average over repeats. The first seed is EXP/scores, and any other N is EXP/seeds/N/scores.",
)
@click.option(
    "--describe", metavar="NAME=TEXT", multiple=True, callback=_parse_assignments, help="One line on a system."
)
@click.option("--note", multiple=True, help="A sentence for the top of the page, such as what the speech is.")
@evaluation_options()
@click.option("--output", type=OUTPUT_DIRECTORY, help="Write here instead of EXP. Required for several experiments.")
@click.option("--force", is_flag=True, help="Write the report even if it is up to date.")
@click.argument("experiments", metavar="EXP...", nargs=-1, required=True, type=INPUT_DIRECTORY)
def report(
    system: tuple[str, ...],
    scores: dict[str, Path],
    seeds: tuple[int, ...],
    describe: dict[str, str],
    note: tuple[str, ...],
    output: Path | None,
    force: bool,
    experiments: tuple[Path, ...],
    **evaluation_values: Any,
) -> None:
    """Write EXP/report.html, results.json and det.png, with every table and figure as a file in EXP/report.

    It reads EXP/scores/SYSTEM.h5, and the trials, people and labels in EXP/data. Several experiments must have the
    same trials.
    """
    if len(experiments) > 1 and output is None:
        raise click.UsageError(f"A comparison of {len(experiments)} experiments needs --output DIRECTORY.")
    config = ReportConfig(
        evaluation=build_evaluation_config(**evaluation_values),
        systems=system,
        notes=note,
        seeds=seeds,
        outside_scores=scores,
        descriptions=describe,
    )
    update_report(experiments, output or experiments[0], config, force, echo=click.echo)
