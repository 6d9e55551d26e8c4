from pathlib import Path
from typing import Any

import click

from scubm_cli.commands._base import INPUT_FILE, OUTPUT_FILE, command
from scubm_cli.commands._evaluation import build_evaluation_config, evaluation_options
from scubm_cli.commands._systems import people_option
from scubm_cli.report.score_files import PLOT_SUFFIXES, ScoreReportConfig, report_score_files


@command("scubm eval-det --people data/people --plot det.png data/trials exp/scores/*.h5")
@click.option("--json", "as_json", is_flag=True, help="Print a list with one object for each score file.")
@click.option("--plot", type=OUTPUT_FILE, help="Draw DET curves to this .png, .pdf or .svg file.")
@people_option()
@evaluation_options()
@click.option("--trial-columns", metavar="ROLES", help="The columns of TRIALS, such as label,model,test,-,language.")
@click.option("--score-columns", metavar="ROLES", help="The columns of text SCORES, such as score,model,test,label.")
@click.option("--nist", type=OUTPUT_FILE, help="Write the first system in NIST's results format.")
@click.option("--nist-condition", default="1side n 1side", help="The training type, adaptation and test type there.")
@click.argument("paths", metavar="[TRIALS] SCORES...", nargs=-1, required=True, type=INPUT_FILE)
def eval_det(
    as_json: bool,
    plot: Path | None,
    people: Path | None,
    trial_columns: str | None,
    score_columns: str | None,
    nist: Path | None,
    nist_condition: str,
    paths: tuple[Path, ...],
    **evaluation_values: Any,
) -> None:
    """Measure systems on labelled trials. SCORES are archives, or text of `model test score`.

    TRIALS may be omitted if the first score file has a label column. The 95% intervals resample people. Later systems
    also get their paired difference from the first.
    """
    if plot and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise click.UsageError(f"--plot must end in .png, .pdf or .svg, got {plot}.")
    if plot and nist and plot.resolve() == nist.resolve():
        raise click.UsageError(f"--plot and --nist both name {plot}.")
    config = ScoreReportConfig(
        evaluation=build_evaluation_config(**evaluation_values),
        people_path=people,
        trial_columns=trial_columns,
        score_columns=score_columns,
        as_json=as_json,
        plot_path=plot,
        nist_path=nist,
        nist_condition=nist_condition,
    )
    report_score_files(paths, config, echo=click.echo)
