from pathlib import Path
from typing import Any

import click

from scubm_cli.commands._step import InputArchive, archive_argument, input_argument, optional_option, step
from scubm_cli.embeddings.cross_validation import COHORT_SIZE
from scubm_cli.embeddings.scoring import COHORT_TOP, MIN_COHORT_SPEAKERS
from scubm_cli.pipeline import embedding_scoring
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "scores",
    "SCORES.h5",
    "scubm score-embeddings --plda exp/plda.h5 exp/enroll.h5 exp/test.h5 data/trials exp/scores.h5",
    stage=Stage.SCORES,
)
@click.option("--plda", type=InputArchive("plda"), help="The back end from train-plda.  [default: the plain cosine]")
@click.option("--cohort", type=InputArchive("embeddings"), help="Apply adaptive S-norm with these impostors.")
@click.option(
    "--cohort-size",
    default=COHORT_SIZE,
    type=click.IntRange(MIN_COHORT_SPEAKERS),
    help="Use at most this many of them.",
)
@click.option("--top", default=COHORT_TOP, type=click.IntRange(2), help="Normalise by this many highest cohort scores.")
@optional_option("do not normalise")
@archive_argument("enroll", "ENROLL.h5", "embeddings", key="enroll")
@archive_argument("tests", "TEST.h5", "embeddings", key="test")
@input_argument("trials_path", "TRIALS", key="trials")
def score_embeddings(
    context: StepContext, cohort_size: int, top: int, optional: bool, trials_path: Path, **archives: Any
) -> str:
    """Give each trial the cosine of its embeddings, or their PLDA log-likelihood ratio.

    TRIALS has lines of `model test`. A model is a speaker of ENROLL.h5, enrolled from all of their recordings.
    """
    config = embedding_scoring.EmbeddingScoringConfig(top=top, cohort_size=cohort_size, optional=optional)
    inputs = embedding_scoring.EmbeddingScoringInputs(**archives)
    return embedding_scoring.score_embedding_trials(config, inputs, trials_path, context)
