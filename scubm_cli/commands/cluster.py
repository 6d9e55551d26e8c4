from typing import Any

import click

from scubm_cli import limits
from scubm_cli.commands._step import archive_argument, seed_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import clustering
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "clusters",
    "CLUSTERS.h5",
    "scubm cluster --by mllr --clusters 5 exp/supervecs.h5 exp/clusters.h5",
    stage=Stage.CLUSTERS,
)
@click.option(
    "--by",
    "method",
    required=True,
    type=click.Choice(["warp", "mllr", "gender", "random"]),
    help="The clustering method.",
)
@click.option(
    "--clusters",
    "cluster_count",
    type=click.IntRange(1, limits.CLUSTERS),
    help="Number of clusters.  [default: 2 with --per-gender; else every warp in use, or 5]",
)
@click.option("--per-gender", is_flag=True, help="Cluster each gender separately; --clusters counts for each.")
@click.option(
    "--min-size",
    default=3,
    type=click.IntRange(1),
    help="Merge smaller clusters, whose UBM would be nearly a speaker's own model. The paper has 1.",
)
@click.option("--at-most", "allow_fewer", is_flag=True, help="Accept fewer speakers than --clusters.")
@seed_option()
@archive_argument("source", "IN.h5", "warps", "supervectors", "features", "stats", "models", "clusters", key="source")
def cluster(context: StepContext, source: Archive, **options: Any) -> str:
    """Group speakers by warp factor, by k-means on MLLR super-vectors, by gender or at random."""
    return clustering.cluster_speakers(clustering.ClusteringConfig(**options), source, context)
