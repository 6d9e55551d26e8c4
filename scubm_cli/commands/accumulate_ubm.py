from scubm_cli.commands._step import archive_argument, beam_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import ubm
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.speech import AlignmentConfig
from scubm_cli.pipeline.stages import Stage


@step(
    "ubm-sums",
    "SUMS.h5",
    "scubm accumulate-ubm --job 3/8 exp/ubm.0.h5 exp/background.h5 exp/sums.3.h5",
    stage=Stage.CLUSTERS,
    threaded=True,
    sharded=True,
)
@beam_option()
@archive_argument("ubms", "UBM.h5", "background", key="background")
@archive_argument("features", "FEATS.h5", "features", key="feats")
def accumulate_ubm(context: StepContext, beam: float, ubms: Archive, features: Archive) -> str:
    """Accumulate the statistics of one EM pass. `merge` adds the jobs' sums, and update-ubm uses them."""
    return ubm.accumulate_ubm(AlignmentConfig(beam=beam), ubms, features, context)
