"""The parameters of the subcommands that fuse, calibrate or evaluate scores."""

from collections.abc import Sequence

import click

from scubm_cli import limits
from scubm_cli.commands._base import Decorator, Number, combine_decorators
from scubm_cli.commands._step import Source, input_argument
from scubm_cli.evaluation.costs import Costs
from scubm_cli.pipeline.score_table import DEFAULT_RESAMPLES, MAX_BOOTSTRAP_TRIALS


def scores_argument() -> Decorator:
    return input_argument("score_paths", "SCORES...", key="scores", nargs=-1, required=True)


def people_option() -> Decorator:
    return click.option("--people", type=Source(), help="Lines of `id person`, for every model and test.")


def prior_option() -> Decorator:
    return click.option(
        "--prior", default=0.5, type=Number(1e-6, 1 - 1e-6), help="The weight of the target trials in the fit."
    )


def cost_options(multiple_priors: bool = False) -> Decorator:
    """With `multiple_priors`, `p_target` is a tuple, for `build_costs`."""
    return combine_decorators(
        click.option("--c-miss", default=Costs.c_miss, type=Number(1e-9, 1e9), help="Cost of a miss."),
        click.option("--c-fa", default=Costs.c_fa, type=Number(1e-9, 1e9), help="Cost of a false alarm."),
        click.option(
            "--p-target",
            default=[Costs.p_target] if multiple_priors else Costs.p_target,
            multiple=multiple_priors,
            type=Number(1e-9, 1 - 1e-9),
            help="Prior of a target."
            + " Repeat it to report several; plots and decisions use the first." * multiple_priors,
        ),
    )


def build_costs(c_miss: float, c_fa: float, p_target: Sequence[float]) -> list[Costs]:
    """Return one operating point for each distinct prior in `p_target`."""
    return [Costs(c_miss, c_fa, prior) for prior in dict.fromkeys(p_target)]


def resamples_option() -> Decorator:
    default = f"{DEFAULT_RESAMPLES}, or 0 above {MAX_BOOTSTRAP_TRIALS:,} trials"
    value_type = click.IntRange(0, limits.RESAMPLES)
    return click.option(
        "--resamples", type=value_type, help="Bootstrap replicates for the intervals.", show_default=default
    )
