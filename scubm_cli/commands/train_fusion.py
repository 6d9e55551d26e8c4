from pathlib import Path

import click

from scubm_cli.commands._models import relevance_option
from scubm_cli.commands._step import archive_argument, input_argument, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import fusion_training
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "fusion",
    "FUSION.h5",
    "scubm train-fusion --relevance 4 exp/plda.h5 exp/background.h5 exp/channel.h5 exp/stats.h5 exp/fusion.h5",
    stage=Stage.SCORES,
)
@relevance_option()
@archive_argument("plda", "PLDA.h5", "plda", key="plda")
@archive_argument("embeddings", "EMBEDDINGS.h5", "embeddings", key="embeddings")
@input_argument("subsystem_paths", "(CHANNEL.h5 STATS.h5)...", key="subsystems", nargs=-1, required=True)
def train_fusion(
    context: StepContext, relevance: float, plda: Archive, embeddings: Archive, subsystem_paths: tuple[Path, ...]
) -> str:
    """Learn the two weights that fuse `best` with an embedding system, with no trial list.

    EMBEDDINGS.h5 and each subsystem's STATS.h5 are of the background. In each of four folds, the eigenchannels and the
    back end are trained again without some speakers, who then make the trials. `export` prints the weights, for
    fuse-scores.
    """
    if len(subsystem_paths) % 2:
        raise click.UsageError("Give CHANNEL.h5 and STATS.h5 for each subsystem, and then the output.")
    inputs = fusion_training.FusionTrainingInputs(plda, embeddings, subsystem_paths)
    return fusion_training.train_fusion(relevance, inputs, context)
