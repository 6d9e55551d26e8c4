from typing import Any

import click

from scubm_cli import limits
from scubm_cli.commands._base import Number
from scubm_cli.commands._step import IterationCommands, archive_argument, optional_option, seed_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import eigenchannels
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "channel",
    "CHANNEL.h5",
    "scubm train-channel exp/ubm.h5 exp/background-stats.h5 exp/channel.h5",
    stage=Stage.CLUSTERS,
    threaded=True,
    iteration=IterationCommands("accumulate-channel", "update-channel", model_key="channel"),
)
@click.option("--rank", default=50, type=click.IntRange(1, limits.CHANNEL_RANK), help="Number of eigenchannels.")
@click.option(
    "--passes", "pass_count", default=4, type=click.IntRange(0, limits.PASSES), help="Passes over the statistics."
)
@click.option(
    "--scale",
    default=1.0,
    type=Number(0.1, 10),
    help="Multiply the eigenchannels by this. They come from MAP offsets, which understate short recordings' shifts.",
)
@optional_option("write eigenchannels that change nothing")
@seed_option()
@archive_argument("ubms", "UBM.h5", "background", key="background")
@archive_argument("stats", "STATS.h5", "stats", key="stats")
def train_channel(context: StepContext, ubms: Archive, stats: Archive, **options: Any) -> str:
    """Learn how a speaker's means move between recordings, from speakers who have several.

    Copies from `extract-feats --copies` count as recordings. To distribute the passes over jobs, give
    --passes 0 and then repeat accumulate-channel, merge and update-channel.
    """
    return eigenchannels.train_eigenchannels(eigenchannels.EigenchannelConfig(**options), ubms, stats, context)
