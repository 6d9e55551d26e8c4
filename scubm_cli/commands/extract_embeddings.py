from pathlib import Path
from typing import Any

import click

from scubm_cli.commands._audio import audio_options, data_argument
from scubm_cli.commands._base import Number
from scubm_cli.commands._step import input_argument, seed_option, step
from scubm_cli.embeddings.neural import NeuralConfig
from scubm_cli.pipeline import neural
from scubm_cli.pipeline.audio import AudioConfig, DataDirectory
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage

_RATE = click.IntRange(4000, 48_000)
_WINDOW_TYPE = click.Choice(["hamming", "povey", "hanning", "rectangular"])


@step(
    "embeddings",
    "EMBEDDINGS.h5",
    "scubm extract-embeddings --config conf/wespeaker.conf resnet34.onnx data/enroll exp/enroll.h5",
    stage=Stage.FEATURES,
    threaded=True,
    sharded=True,
)
@audio_options()
@click.option("--sample-rate", default=NeuralConfig.sample_rate, type=_RATE, help="The model's rate, in Hz.")
@click.option("--audio-rate", type=_RATE, help="First resample all audio down to this rate.  [default: its own]")
@click.option("--vad/--no-vad", default=NeuralConfig.vad, help="Remove pauses.")
@click.option(
    "--vad-margin-ms",
    default=NeuralConfig.vad_margin_ms,
    type=Number(0, 10_000),
    help="Also keep audio this close to speech.",
)
@click.option(
    "--chunk-seconds",
    default=NeuralConfig.chunk_seconds,
    type=Number(2, 600),
    help="Average over chunks of speech up to this long.",
)
@click.option("--output-name", help="The output that is the embedding, if the model has several.")
@click.option(
    "--num-mel-bins", default=NeuralConfig.num_mel_bins, type=click.IntRange(3, 128), help="Number of filter banks."
)
@click.option("--window-type", default=NeuralConfig.window_type, type=_WINDOW_TYPE, help="The filter banks' window.")
@click.option("--low-freq", default=NeuralConfig.low_freq, type=Number(0, 24_000), help="Their lower edge, in Hz.")
@click.option(
    "--high-freq",
    default=NeuralConfig.high_freq,
    type=Number(-24_000, 24_000),
    help="Their upper edge in Hz; 0 or less counts from half the rate.",
)
@click.option(
    "--snip-edges/--no-snip-edges", default=NeuralConfig.snip_edges, help="Use only whole frames, as in Kaldi."
)
@click.option(
    "--fbank-scale",
    default=NeuralConfig.fbank_scale,
    type=Number(1, 32768),
    help="The value of a full-scale sample, for the filter banks.",
)
@click.option(
    "--subtract-mean/--no-subtract-mean",
    default=NeuralConfig.subtract_mean,
    help="Subtract each filter bank's mean over the chunk.",
)
@click.option(
    "--copies",
    "copy_count",
    default=0,
    type=click.IntRange(0, 20),
    help="Add copies through simulated channels, for train-plda.",
)
@seed_option()
@input_argument("model_path", "MODEL.onnx", key="model")
@data_argument()
def extract_embeddings(
    context: StepContext,
    channel: str | None,
    allow_pipes: bool,
    skip_bad: bool,
    audio_rate: int | None,
    copy_count: int,
    seed: int,
    model_path: Path,
    data: DataDirectory,
    **model_settings: Any,
) -> str:
    """Compute each utterance's embedding with an ONNX model, after removing pauses. It needs scubm[neural].

    A model with a rank-2 input takes the waveform in ±1. One with a rank-3 input takes Kaldi's filter banks, whose
    defaults are WeSpeaker's. Audio below --sample-rate is upsampled.
    """
    config = neural.NeuralExtractionConfig(
        model=NeuralConfig(**model_settings),
        audio=AudioConfig(channel, allow_pipes, skip_bad),
        audio_rate=audio_rate,
        copy_count=copy_count,
        seed=seed,
    )
    return neural.extract_embeddings(config, model_path, data, context)
