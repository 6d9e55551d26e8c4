from pathlib import Path

import click

from scubm_cli.commands._step import Source, input_argument, step
from scubm_cli.pipeline import kaldi_import
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "features",
    "FEATS.h5",
    "scubm import-feats --utt2spk data/utt2spk data/feats.scp exp/feats.h5",
    stage=Stage.FEATURES,
)
@click.option("--utt2spk", type=Source(), help="Without it, each utterance is its own speaker.")
@click.option("--spk2gender", type=Source(), help="For the steps that need gender.")
@click.option("--allow-outliers", is_flag=True, help="Accept values over 100 interdecile ranges from the median.")
@input_argument("table", "FEATS.ark|FEATS.scp", Source(kaldi_import.compute_table_id), key="table")
def import_feats(
    context: StepContext, utt2spk: Path | None, spk2gender: Path | None, allow_outliers: bool, table: Path
) -> str:
    """Read Kaldi features, binary, compressed or text, as they are: with no voice activity or normalisation."""
    config = kaldi_import.FeatureImportConfig(allow_outliers=allow_outliers)
    return kaldi_import.import_features(config, table, utt2spk, spk2gender, context)
