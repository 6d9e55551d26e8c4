from pathlib import Path

import click

from scubm_cli.commands._step import InputArchive, input_argument, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import kaldi_import
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "background",
    "UBM.h5",
    "gmm-global-copy --binary=false final.dubm ubm.txt\nscubm import-ubm ubm.txt exp/ubm.h5",
    stage=Stage.UBMS,
)
@click.option(
    "--like",
    "features",
    type=InputArchive("features"),
    help="Features of the kind that it was trained on, so that others are rejected.",
)
@input_argument("gmm_path", "UBM.txt", key="text")
def import_ubm(context: StepContext, features: Archive | None, gmm_path: Path) -> str:
    """Read a diagonal GMM in Kaldi's text form as a UBM."""
    return kaldi_import.import_gmm(gmm_path, features, context)
