from typing import Any

import click

from scubm_cli.commands._step import archive_argument, seed_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import cohort
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step("features", "COHORT.h5", "scubm select-cohort --size 400 exp/background.h5 exp/cohort.h5", stage=Stage.FEATURES)
@click.option("--size", default=600, type=click.IntRange(1), help="Maximum number of utterances.")
@click.option("--max-frames", default=15_000, type=click.IntRange(1), help="Truncate longer utterances to this.")
@seed_option()
@archive_argument("features", "FEATS.h5", "features", key="feats")
def select_cohort(context: StepContext, features: Archive, **options: Any) -> str:
    """Choose impostor utterances from background speech, from as many speakers as possible."""
    return cohort.select_cohort(cohort.CohortConfig(**options), features, context)
