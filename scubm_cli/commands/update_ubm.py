from scubm_cli.commands._step import archive_argument, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import ubm
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step("background", "NEW_UBM.h5", "scubm update-ubm exp/ubm.0.h5 exp/sums.h5 exp/ubm.1.h5", stage=Stage.CLUSTERS)
@archive_argument("ubms", "UBM.h5", "background", key="background")
@archive_argument("sums", "SUMS.h5", "ubm-sums", key="sums")
def update_ubm(context: StepContext, ubms: Archive, sums: Archive) -> str:
    """Re-estimate a UBM from the merged sums of accumulate-ubm."""
    return ubm.update_ubm(ubms, sums, context)
