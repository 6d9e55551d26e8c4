"""The options that `eval-det` and `report` share."""

from collections.abc import Sequence

import click
from click.core import ParameterSource

from scubm_cli.commands._base import Decorator, combine_decorators
from scubm_cli.commands._systems import build_costs, cost_options, resamples_option
from scubm_cli.evaluation.costs import COST_SETTINGS
from scubm_cli.pipeline.evaluation import EvaluationConfig


def evaluation_options() -> Decorator:
    by_help = "Break results down by duration, gender, a column of the key, a utt2* or spk2* label, or a file of "
    costs_help = "Report this evaluation's normalised cost. The first also sets the defaults of the next three options."
    return combine_decorators(
        click.option("--by", metavar="CONDITION", multiple=True, help=by_help + "`id label` lines. Repeatable."),
        resamples_option(),
        click.option("--costs", type=click.Choice(list(COST_SETTINGS)), multiple=True, help=costs_help),
        cost_options(multiple_priors=True),
    )


def build_evaluation_config(
    by: Sequence[str], resamples: int | None, costs: Sequence[str], c_miss: float, c_fa: float, p_target: list[float]
) -> EvaluationConfig:
    """Return the configuration that the values of `evaluation_options` describe."""
    if costs:
        point = COST_SETTINGS[costs[0]][0]
        get_source = click.get_current_context().get_parameter_source
        c_miss = point.c_miss if get_source("c_miss") is ParameterSource.DEFAULT else c_miss
        c_fa = point.c_fa if get_source("c_fa") is ParameterSource.DEFAULT else c_fa
        p_target = [point.p_target] if get_source("p_target") is ParameterSource.DEFAULT else p_target
    return EvaluationConfig(tuple(build_costs(c_miss, c_fa, p_target)), resamples, tuple(costs), tuple(by))
