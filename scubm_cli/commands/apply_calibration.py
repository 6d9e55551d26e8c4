from pathlib import Path

import click

from scubm_cli.commands._step import archive_argument, step
from scubm_cli.commands._systems import scores_argument
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import calibration
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step("scores", "OUT.h5", "scubm apply-calibration exp/calibration.h5 eval/scores.h5 eval/llrs.h5", stage=Stage.REPORT)
@click.option("--bounded", is_flag=True, help="Clip to the calibration's bounds, as verify does. Clipped ratios tie.")
@archive_argument("calibration_archive", "CALIBRATION.h5", "calibration", key="calibration")
@scores_argument()
def apply_calibration(
    context: StepContext, bounded: bool, calibration_archive: Archive, score_paths: tuple[Path, ...]
) -> str:
    """Turn scores into log-likelihood ratios. Give the systems in the order that the calibration was fitted on."""
    return calibration.apply_calibration(calibration_archive, score_paths, bounded, context)
