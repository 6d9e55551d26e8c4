from scubm_cli.commands._step import archive_argument, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import ivectors
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "ivector-extractor",
    "NEW_EXTRACTOR.h5",
    "scubm update-ivector exp/extractor.0.h5 exp/sums.h5 exp/extractor.1.h5",
    stage=Stage.CLUSTERS,
    threaded=True,
)
@archive_argument("extractor", "EXTRACTOR.h5", "ivector-extractor", key="extractor")
@archive_argument("sums", "SUMS.h5", "ivector-sums", key="sums")
def update_ivector(context: StepContext, extractor: Archive, sums: Archive) -> str:
    """Re-estimate an i-vector extractor from the merged sums of accumulate-ivector."""
    return ivectors.update_extractor(extractor, sums, context)
