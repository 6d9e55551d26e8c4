from typing import Any

import click

from scubm_cli.commands._base import Number
from scubm_cli.commands._step import InputArchive, archive_argument, optional_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import backend
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step("plda", "PLDA.h5", "scubm train-plda --adapt exp/enroll.h5 exp/background.h5 exp/plda.h5", stage=Stage.CLUSTERS)
@click.option(
    "--scoring",
    default="plda",
    type=click.Choice(["plda", "cosine", "auto"]),
    help="auto chooses on held-out speakers.",
)
@click.option(
    "--shrinkage",
    type=Number(0, 1),
    help="Move each covariance this far toward a multiple of the identity.  [default: chosen on held-out speakers]",
)
@click.option("--lda-dim", default=0, type=click.IntRange(0), help="Reduce to this dimension by LDA; 0 is no LDA.")
@click.option("--length-norm/--no-length-norm", default=True, help="Scale vectors to unit length before PLDA.")
@click.option(
    "--adapt",
    "adaptation",
    type=InputArchive("embeddings"),
    help="Centre on these unlabelled embeddings of the target domain, never the tests.",
)
@click.option(
    "--adapt-covariances",
    is_flag=True,
    help="Also add their excess variance to PLDA. It harms if they are the enrolment set.",
)
@optional_option("write a back end that only centres on --adapt")
@archive_argument("background", "EMBEDDINGS.h5", "embeddings", key="embeddings")
def train_plda(context: StepContext, background: Archive, adaptation: Archive | None, **options: Any) -> str:
    """Train the back end that score-embeddings applies: centring, LDA, length normalisation and two-covariance PLDA.

    If no speaker has two recordings, it warns and writes a back end that centres and takes the cosine.
    """
    return backend.train_embedding_backend(backend.BackendTrainingConfig(**options), background, adaptation, context)
