from typing import Any

import click

from scubm_cli.commands._audio import audio_options, data_argument
from scubm_cli.commands._step import archive_argument, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import warps
from scubm_cli.pipeline.audio import AudioConfig, DataDirectory
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "warps",
    "WARPS.h5",
    "scubm estimate-warp exp/ubm.h5 data/enroll exp/warps.h5",
    stage=Stage.CLUSTERS,
    threaded=True,
    sharded=True,
    exact_options=["--exact"],
)
@audio_options()
@click.option(
    "--vad", type=click.Choice([0, 2, 3]), help="Gaussians for voice activity.  [default: as the UBM's features]"
)
@click.option("--exact", is_flag=True, help="Use every Gaussian, not only those within the beam.")
@archive_argument("ubms", "UBM.h5", "background", key="background")
@data_argument()
def estimate_warp(
    context: StepContext, vad: int | None, exact: bool, ubms: Archive, data: DataDirectory, **audio_settings: Any
) -> str:
    """Find the warp factor, from 0.80 to 1.20, under which each speaker's speech is most likely.

    A long vocal tract gets a factor above 1. The front end is the one that the UBM was trained on.
    """
    config = warps.WarpConfig(audio=AudioConfig(**audio_settings), vad=vad, exact=exact)
    return warps.estimate_warps(config, ubms, data, context)
