from pathlib import Path
from typing import Any

import click

from scubm_cli.commands._audio import audio_options, data_argument
from scubm_cli.commands._step import input_argument, step
from scubm_cli.commands._systems import people_option
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.pipeline import audio_model
from scubm_cli.pipeline.audio import AudioConfig, DataDirectory
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "audio-model",
    "AUDIO_MODEL.h5",
    "scubm train-audio-model data/trials data/enroll data/test exp/calibration/audio/model.h5",
    stage=Stage.REPORT,
    threaded=True,
)
@audio_options()
@people_option()
@click.option(
    "--sample-rate",
    default=FrontEnd.sample_rate,
    type=click.IntRange(4000, 48_000),
    help="Audio is resampled down to this rate, in Hz.",
)
@input_argument("trials_path", "TRIALS", key="trials")
@data_argument("enroll", "ENROLL_DIR", "enroll_dir")
@data_argument("test", "TEST_DIR", "test_dir")
def train_audio_model(
    context: StepContext,
    people: Path | None,
    sample_rate: int,
    trials_path: Path,
    enroll: DataDirectory,
    test: DataDirectory,
    **audio_settings: Any,
) -> str:
    """Model the channel and the dynamics of the recordings in a calibration's trials.

    verify and identify give no decision on audio that lies outside this model.
    """
    inputs = audio_model.TrialAudio(trials_path, people, enroll, test)
    return audio_model.train_audio_model(AudioConfig(**audio_settings), sample_rate, inputs, context)
