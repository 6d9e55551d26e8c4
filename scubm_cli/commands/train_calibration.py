from pathlib import Path

from scubm_cli.commands._step import input_argument, step
from scubm_cli.commands._systems import people_option, prior_option, scores_argument
from scubm_cli.pipeline import calibration
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "calibration",
    "CALIBRATION.h5",
    "scubm train-calibration dev/trials dev/scores.h5 exp/calibration.h5",
    stage=Stage.REPORT,
)
@people_option()
@prior_option()
@input_argument("trials_path", "TRIALS", key="trials")
@scores_argument()
def train_calibration(
    context: StepContext, people: Path | None, prior: float, trials_path: Path, score_paths: tuple[Path, ...]
) -> str:
    """Fit the map from one or more systems' scores, and the speech durations, to a log-likelihood ratio.

    The archive also holds the cross-validated ratios, and the bounds that this many people support.
    """
    config = calibration.CalibrationConfig(prior=prior)
    return calibration.train_calibration(config, trials_path, score_paths, people, context)
