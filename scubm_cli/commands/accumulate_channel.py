from scubm_cli.commands._step import archive_argument, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import eigenchannels
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "channel-sums",
    "SUMS.h5",
    "scubm accumulate-channel --job 3/8 exp/channel.0.h5 exp/ubm.h5 exp/stats.h5 exp/sums.3.h5",
    stage=Stage.CLUSTERS,
    threaded=True,
    sharded=True,
)
@archive_argument("channel", "CHANNEL.h5", "channel", key="channel")
@archive_argument("ubms", "UBM.h5", "background", key="background")
@archive_argument("stats", "STATS.h5", "stats", key="stats")
def accumulate_channel(context: StepContext, channel: Archive, ubms: Archive, stats: Archive) -> str:
    """Accumulate the sums of one pass of eigenchannel training. `merge` adds the jobs' sums."""
    return eigenchannels.accumulate_eigenchannels(channel, ubms, stats, context)
