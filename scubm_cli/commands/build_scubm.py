from scubm_cli.commands._step import EXACT_BEAM, archive_argument, beam_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import mllr
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.speech import AlignmentConfig
from scubm_cli.pipeline.stages import Stage


@step(
    "background",
    "SCUBM.h5",
    "scubm build-scubm exp/ubm.h5 exp/clusters.h5 exp/enroll.h5 exp/scubm.h5",
    stage=Stage.CLUSTERS,
    threaded=True,
    sharded=True,
    exact_options=EXACT_BEAM,
)
@beam_option()
@archive_argument("ubms", "UBM.h5", "background", key="background")
@archive_argument("clusters", "CLUSTERS.h5", "clusters", key="clusters")
@archive_argument("features", "FEATS.h5", "features", key="feats")
def build_scubm(context: StepContext, beam: float, ubms: Archive, clusters: Archive, features: Archive) -> str:
    """Adapt a UBM to each cluster's speech by one MLLR pass. Jobs divide the clusters."""
    return mllr.build_scubm(AlignmentConfig(beam=beam), ubms, clusters, features, context)
