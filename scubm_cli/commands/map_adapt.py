from typing import Any

import click

from scubm_cli import limits
from scubm_cli.commands._models import as_cohort_option, domain_option, eigenchannels_option, relevance_option
from scubm_cli.commands._step import EXACT_BEAM, archive_argument, beam_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import enrolment
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage
from scubm_cli.speakers.enrollers import MapConfig


@step(
    "models",
    "MODELS.h5",
    "scubm map-adapt exp/scubm.h5 exp/enroll.h5 exp/models.h5",
    stage=Stage.MODELS,
    threaded=True,
    sharded=True,
    exact_options=EXACT_BEAM,
)
@relevance_option()
@click.option(
    "--passes",
    "pass_count",
    default=2,
    type=click.IntRange(1, limits.PASSES),
    help="With 1, statistics can replace the features.",
)
@eigenchannels_option()
@domain_option()
@as_cohort_option()
@beam_option()
@archive_argument("ubms", "UBM.h5", "background", key="background")
@archive_argument("speech", "FEATS.h5", "features", "stats", key="feats")
def map_adapt(
    context: StepContext,
    eigenchannels: Archive | None,
    domain: Archive | None,
    as_cohort: bool,
    ubms: Archive,
    speech: Archive,
    **options: Any,
) -> str:
    """Make each speaker's model by MAP adaptation of their own UBM's means.

    A speaker who was not clustered takes the most likely UBM, and changes no one else's score.
    """
    config = enrolment.EnrolmentConfig(MapConfig(**options), as_cohort)
    return enrolment.enrol_speakers(config, ubms, speech, eigenchannels, context, domain)
