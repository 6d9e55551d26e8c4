from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from scubm_cli.commands._audio import audio_options, data_argument
from scubm_cli.commands._base import Decorator, Number, combine_decorators
from scubm_cli.commands._step import Source, seed_option, step
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.pipeline import features
from scubm_cli.pipeline.audio import AudioConfig, DataDirectory
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


def _iter_front_end_options() -> Iterator[Decorator]:
    """Yield an option for each field of FrontEnd."""
    for setting in fields(FrontEnd):
        name = setting.name.replace("_", "-")
        allowed = setting.metadata["allowed"]
        value_type: click.ParamType | None = None
        if isinstance(allowed, list):
            value_type = click.Choice(allowed)
        elif allowed:
            value_type = (click.IntRange if setting.type is int else Number)(*allowed)
        flag = f"--{name}" if value_type else f"--{name}/--no-{name}"
        yield click.option(flag, default=setting.default, type=value_type, help=setting.metadata["help"])


@step(
    "features",
    "FEATS.h5",
    "scubm extract-feats --config conf/sc-ubm.conf data/enroll exp/enroll.h5",
    stage=Stage.FEATURES,
    threaded=True,
    sharded=True,
)
@audio_options()
@combine_decorators(*_iter_front_end_options())
@click.option("--warps", "warps_path", type=Source(), help="Warp each speaker as this archive or Kaldi spk2warp says.")
@click.option(
    "--copies",
    "copy_count",
    default=0,
    type=click.IntRange(0, 20),
    help="Add copies through simulated channels, for train-channel.",
)
@click.option(
    "--speed",
    "speeds",
    multiple=True,
    type=Number(0.7, 1.4),
    help="Add each speaker as a new one, with frequencies scaled as at this speed, such as 0.9. Repeatable.",
)
@seed_option()
@data_argument()
def extract_feats(
    context: StepContext,
    channel: str | None,
    allow_pipes: bool,
    skip_bad: bool,
    warps_path: Path | None,
    copy_count: int,
    speeds: tuple[float, ...],
    seed: int,
    data: DataDirectory,
    **front_end_settings: Any,
) -> str:
    """Compute cepstra with deltas for a Kaldi data directory, keep the speech frames and normalise them."""
    config = features.ExtractionConfig(
        front_end=FrontEnd(**front_end_settings),
        audio=AudioConfig(channel, allow_pipes, skip_bad),
        copy_count=copy_count,
        speeds=tuple(sorted(set(speeds) - {1})),
        seed=seed,
    )
    return features.extract_features(config, data, warps_path, context)
