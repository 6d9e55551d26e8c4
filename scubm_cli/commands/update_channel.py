from scubm_cli.commands._step import archive_argument, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import eigenchannels
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "channel",
    "NEW_CHANNEL.h5",
    "scubm update-channel exp/channel.0.h5 exp/sums.h5 exp/channel.1.h5",
    stage=Stage.CLUSTERS,
)
@archive_argument("channel", "CHANNEL.h5", "channel", key="channel")
@archive_argument("sums", "SUMS.h5", "channel-sums", key="sums")
def update_channel(context: StepContext, channel: Archive, sums: Archive) -> str:
    """Re-estimate eigenchannels from the merged sums of accumulate-channel."""
    return eigenchannels.update_eigenchannels(channel, sums, context)
