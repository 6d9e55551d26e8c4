from scubm_cli.commands._step import archive_argument, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import ivectors
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "ivector-sums",
    "SUMS.h5",
    "scubm accumulate-ivector --job 3/8 exp/extractor.0.h5 exp/stats.h5 exp/sums.3.h5",
    stage=Stage.CLUSTERS,
    threaded=True,
    sharded=True,
)
@archive_argument("extractor", "EXTRACTOR.h5", "ivector-extractor", key="extractor")
@archive_argument("stats", "STATS.h5", "stats", key="stats")
def accumulate_ivector(context: StepContext, extractor: Archive, stats: Archive) -> str:
    """Accumulate the sums of one pass of i-vector training. `merge` adds the jobs' sums."""
    return ivectors.accumulate_extractor(extractor, stats, context)
