from pathlib import Path
from typing import Any

from scubm_cli.commands._models import scoring_parameters
from scubm_cli.commands._step import input_argument, step
from scubm_cli.pipeline import scoring
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage
from scubm_cli.speakers.scorers import ScoringConfig


@step(
    "scores",
    "SCORES.h5",
    "scubm score exp/scubm.h5 exp/models.h5 exp/test.h5 data/trials exp/scores.h5",
    stage=Stage.SCORES,
    threaded=True,
    sharded=True,
    exact_options=["--exact-top"],
)
@scoring_parameters()
@input_argument("trials_path", "TRIALS", key="trials")
def score(context: StepContext, method: str, top: int, exact_top: bool, trials_path: Path, **archives: Any) -> str:
    """Give each trial its mean log-likelihood ratio against the claimed model's own UBM.

    TRIALS has lines of `model test`, with or without a label, which is not used.
    """
    config = ScoringConfig(method=method, top=top, exact_top=exact_top)
    return scoring.score_trials(config, scoring.ScoringInputs(**archives), trials_path, context)
