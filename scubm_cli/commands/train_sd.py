from typing import Any

import click

from scubm_cli import limits
from scubm_cli.commands._base import Number
from scubm_cli.commands._models import as_cohort_option, relevance_option
from scubm_cli.commands._step import EXACT_BEAM, archive_argument, beam_option, seed_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import enrolment
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage
from scubm_cli.speakers.enrollers import SD_SI_ENROLLERS, SdSiConfig

_DEFAULT_PASSES = ", ".join(f"{enroller.default_pass_count} if {form}" for form, enroller in SD_SI_ENROLLERS.items())
_DEFAULT_SHARES = ", ".join(f"{enroller.default_ubm_share} if {form}" for form, enroller in SD_SI_ENROLLERS.items())


@step(
    "models",
    "MODELS.h5",
    "scubm train-sd --components 32 exp/ubm256.h5 exp/enroll.h5 exp/models.h5",
    stage=Stage.MODELS,
    threaded=True,
    sharded=True,
    exact_options=EXACT_BEAM,
)
@click.option(
    "--components", "component_count", default=32, type=click.IntRange(1, 1024), help="Gaussians in the speaker part."
)
@click.option(
    "--form",
    default="adapted",
    type=click.Choice(list(SD_SI_ENROLLERS)),
    help="adapted: MAP from an average voice, which is also the score's denominator. "
    "paper: maximum likelihood, scored against the UBM; less accurate.",
)
@click.option(
    "--passes", "pass_count", type=click.IntRange(1, limits.PASSES), help="EM passes.", show_default=_DEFAULT_PASSES
)
@click.option(
    "--ubm-share",
    type=Number(0.001, 1),
    help="Scale the UBM to this fraction of its variance.",
    show_default=_DEFAULT_SHARES,
)
@click.option(
    "--floor",
    "variance_floor",
    default=0.001,
    type=Number(1e-9, 1),
    help="Minimum variance of the speaker part, as a fraction of the UBM's.",
)
@relevance_option()
@as_cohort_option()
@beam_option()
@seed_option()
@archive_argument("ubms", "UBM.h5", "background", key="background")
@archive_argument("features", "FEATS.h5", "features", key="feats")
def train_sd(context: StepContext, as_cohort: bool, ubms: Archive, features: Archive, **options: Any) -> str:
    """Model each voice as a speaker-dependent GMM plus the fixed, speaker-independent UBM."""
    config = enrolment.EnrolmentConfig(SdSiConfig(**options), as_cohort)
    return enrolment.enrol_speakers(config, ubms, features, None, context)
