from typing import Any

import click

from scubm_cli import limits
from scubm_cli.commands._step import EXACT_BEAM, IterationCommands, archive_argument, beam_option, seed_option, step
from scubm_cli.gmm.em import REFINING_PASSES
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import ubm
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "background",
    "UBM.h5",
    "scubm train-ubm --components 512 exp/background.h5 exp/ubm.h5",
    stage=Stage.UBMS,
    threaded=True,
    exact_options=EXACT_BEAM,
    iteration=IterationCommands("accumulate-ubm", "update-ubm", model_key="background"),
)
@click.option(
    "--components",
    "component_count",
    default=2048,
    type=click.IntRange(1, limits.COMPONENTS),
    help="Gaussians in total.",
)
@click.option("--per-gender", is_flag=True, help="Train half of them on each gender and pool them (Baseline II).")
@click.option(
    "--passes",
    "pass_count",
    default=REFINING_PASSES,
    type=click.IntRange(0, limits.PASSES),
    help="EM passes over all the speech, after growing.",
)
@click.option(
    "--grow-frames",
    "mixup_frames",
    type=click.IntRange(20, 10**9),
    help="Grow on a sample of this many frames for each component, such as 100.  [default: all the speech]",
)
@beam_option()
@seed_option()
@archive_argument("features", "FEATS.h5", "features", key="feats")
def train_ubm(context: StepContext, features: Archive, **options: Any) -> str:
    """Train a diagonal GMM: grow it by splitting, then refine it, in EM passes that stream the speech.

    A run that was killed resumes from its last pass. To distribute the passes over jobs, give --passes 0
    and then repeat accumulate-ubm, merge and update-ubm.
    """
    return ubm.train_ubm(ubm.UbmConfig(**options), features, context)
