from pathlib import Path
from typing import Any

import click

from scubm_cli.commands._step import input_argument, optional_option, step
from scubm_cli.commands._systems import people_option, prior_option, scores_argument
from scubm_cli.pipeline import calibration
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "scores",
    "OUT.h5",
    "scubm cross-calibrate --people data/people data/trials exp/best.h5 exp/llrs.h5",
    stage=Stage.REPORT,
)
@people_option()
@click.option("--folds", "fold_count", default=5, type=click.IntRange(3, 50), help="Folds to assign the people to.")
@prior_option()
@optional_option("fit on all the trials")
@input_argument("trials_path", "TRIALS", key="trials")
@scores_argument()
def cross_calibrate(
    context: StepContext, people: Path | None, trials_path: Path, score_paths: tuple[Path, ...], **options: Any
) -> str:
    """Calibrate or fuse each trial with a fit on trials that involve neither of its two people."""
    config = calibration.CrossCalibrationConfig(**options)
    return calibration.cross_calibrate(config, trials_path, score_paths, people, context)
