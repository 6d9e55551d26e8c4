from typing import Any

from scubm_cli.commands._models import scoring_parameters
from scubm_cli.commands._step import step
from scubm_cli.pipeline import scoring
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage
from scubm_cli.speakers.scorers import ScoringConfig


@step(
    "score-matrix",
    "MATRIX.h5",
    "scubm score-all exp/ubm.h5 exp/models.h5 exp/cohort.h5 exp/z.h5",
    stage=Stage.SCORES,
    threaded=True,
    sharded=True,
    exact_options=["--exact-top"],
)
@scoring_parameters()
def score_all(context: StepContext, method: str, top: int, exact_top: bool, **archives: Any) -> str:
    """Score every model against every utterance, as normalise-scores needs."""
    config = ScoringConfig(method=method, top=top, exact_top=exact_top)
    return scoring.score_all_pairs(config, scoring.ScoringInputs(**archives), context)
