from scubm_cli.commands._step import EXACT_BEAM, archive_argument, beam_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import speech
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "stats",
    "STATS.h5",
    "scubm collect-stats exp/ubm.h5 exp/background.h5 exp/background-stats.h5",
    stage=Stage.CLUSTERS,
    threaded=True,
    sharded=True,
    exact_options=EXACT_BEAM,
)
@beam_option()
@archive_argument("ubms", "UBM.h5", "background", key="background")
@archive_argument("features", "FEATS.h5", "features", key="feats")
def collect_stats(context: StepContext, beam: float, ubms: Archive, features: Archive) -> str:
    """Store each utterance's counts and sums under every UBM of a set.

    train-channel needs them, and they save map-adapt and linear scoring a pass over the features.
    """
    return speech.collect_stats(speech.AlignmentConfig(beam=beam), ubms, features, context)
