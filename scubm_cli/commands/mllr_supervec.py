from scubm_cli.commands._step import EXACT_BEAM, archive_argument, beam_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import mllr
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.speech import AlignmentConfig
from scubm_cli.pipeline.stages import Stage


@step(
    "supervectors",
    "SUPERVECS.h5",
    "scubm mllr-supervec exp/ubm.h5 exp/enroll.h5 exp/supervecs.h5",
    stage=Stage.CLUSTERS,
    threaded=True,
    sharded=True,
    exact_options=EXACT_BEAM,
)
@beam_option()
@archive_argument("ubms", "UBM.h5", "background", key="background")
@archive_argument("features", "FEATS.h5", "features", key="feats")
def mllr_supervec(context: StepContext, beam: float, ubms: Archive, features: Archive) -> str:
    """Estimate each speaker's MLLR transform of the UBM's means, and stack its columns."""
    return mllr.estimate_supervectors(AlignmentConfig(beam=beam), ubms, features, context)
