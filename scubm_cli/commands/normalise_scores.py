from typing import Any

import click

from scubm_cli.commands._step import InputArchive, archive_argument, optional_option, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import normalisation
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage
from scubm_cli.speakers.score_norm import REQUIRED_MATRICES

_MATRIX = InputArchive("score-matrix")


@step(
    "scores",
    "OUT.h5",
    "scubm normalise-scores --method zt --z z.h5 --t t.h5 --zt zt.h5 raw.h5 scores.h5",
    stage=Stage.SCORES,
)
@click.option("--method", default="zt", type=click.Choice(list(REQUIRED_MATRICES)), help="as is adaptive S.")
@click.option("--z", "z_matrix", type=_MATRIX, help="score-all of the models against the cohort's utterances.")
@click.option("--t", "t_matrix", type=_MATRIX, help="score-all of the cohort's models against the tests.")
@click.option("--zt", "zt_matrix", type=_MATRIX, help="score-all of the cohort's models against its utterances.")
@click.option("--top", default=200, type=click.IntRange(2), help="The highest cohort scores that adaptive S uses.")
@click.option("--any-gender", is_flag=True, help="Use the whole cohort, not only those of the model's gender.")
@optional_option("pass the scores through")
@archive_argument("scores", "SCORES.h5", "scores", key="scores")
def normalise_scores(
    context: StepContext,
    z_matrix: Archive | None,
    t_matrix: Archive | None,
    zt_matrix: Archive | None,
    scores: Archive,
    **options: Any,
) -> str:
    """Standardise scores by those of a cohort of impostors.

    The cohort's models come from `map-adapt --as-cohort` or `train-sd --as-cohort`, so that each trial
    is compared with those under the claimed model's own UBM.
    """
    config = normalisation.NormalisationConfig(**options)
    archives = {"z": z_matrix, "t": t_matrix, "zt": zt_matrix}
    matrices = {name: archive for name in REQUIRED_MATRICES[config.method] if (archive := archives[name])}
    if missing := [f"--{name}" for name in REQUIRED_MATRICES[config.method] if name not in matrices]:
        raise click.UsageError(f"--method {config.method} needs {' and '.join(missing)}.")
    return normalisation.normalise_scores(config, scores, matrices, context)
