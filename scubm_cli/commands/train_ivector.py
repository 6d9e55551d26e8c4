from typing import Any

import click

from scubm_cli import limits
from scubm_cli.commands._base import Number
from scubm_cli.commands._step import IterationCommands, archive_argument, seed_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import ivectors
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "ivector-extractor",
    "EXTRACTOR.h5",
    "scubm train-ivector exp/ubm.h5 exp/background-stats.h5 exp/extractor.h5",
    stage=Stage.CLUSTERS,
    threaded=True,
    iteration=IterationCommands("accumulate-ivector", "update-ivector", model_key="extractor"),
)
@click.option("--rank", default=200, type=click.IntRange(1, limits.IVECTOR_RANK), help="The i-vector dimension.")
@click.option(
    "--passes", "pass_count", default=5, type=click.IntRange(0, limits.PASSES), help="EM passes over the statistics."
)
@click.option(
    "--posterior-scale",
    default=1.0,
    type=Number(0.001, 1),
    help="Multiply the statistics by this, here and in extraction, since adjacent frames are correlated.",
)
@seed_option()
@archive_argument("ubm", "UBM.h5", "background", key="background")
@archive_argument("stats", "STATS.h5", "stats", key="stats")
def train_ivector(context: StepContext, ubm: Archive, stats: Archive, **options: Any) -> str:
    """Train an i-vector extractor by EM with the minimum-divergence step. It needs no speaker labels.

    A run that was killed resumes from its last pass. To distribute the passes over jobs, give --passes 0
    and then repeat accumulate-ivector, merge and update-ivector.
    """
    return ivectors.train_extractor(ivectors.IvectorConfig(**options), ubm, stats, context)
