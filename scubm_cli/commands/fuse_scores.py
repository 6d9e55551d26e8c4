from pathlib import Path

import click

from scubm_cli.commands._base import Number
from scubm_cli.commands._step import step
from scubm_cli.commands._systems import scores_argument
from scubm_cli.pipeline import fusion
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step("scores", "OUT.h5", "scubm fuse-scores exp/mel.h5 exp/linear.h5 exp/fused.h5", stage=Stage.SCORES)
@click.option(
    "--weight", "weights", multiple=True, type=Number(-1e9, 1e9), help="Once for each system.  [default: equal]"
)
@scores_argument()
def fuse_scores(context: StepContext, weights: tuple[float, ...], score_paths: tuple[Path, ...]) -> str:
    """Sum normalised scores with fixed weights. To learn the weights, use train-calibration."""
    if weights and len(weights) != len(score_paths):
        raise click.UsageError(f"Give --weight once for each system: expected {len(score_paths)}, got {len(weights)}.")
    return fusion.fuse_scores(fusion.FusionConfig(weights=weights), score_paths, context)
