from pathlib import Path

import click

from scubm_cli.commands._step import Source, input_argument, step
from scubm_cli.pipeline import embedding_import
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


class _VectorSource(Source):
    def __init__(self) -> None:
        super().__init__(embedding_import.compute_source_id)
        self.dir_okay = True


@step(
    "embeddings",
    "EMBEDDINGS.h5",
    "scubm import-embeddings --utt2spk data/enroll/utt2spk xvector.scp exp/enroll.h5",
    stage=Stage.FEATURES,
)
@click.option("--utt2spk", type=Source(), help="Without it, each utterance is its own speaker.")
@click.option("--spk2gender", type=Source(), help="For results by gender.")
@click.option("--subset", is_flag=True, help="Import exactly the utterances of --utt2spk.")
@click.option("--allow-missing", is_flag=True, help="With --subset, an utterance with no vector has no speech.")
@input_argument("source", "ARK|SCP|NPZ|NPY_DIR", _VectorSource(), key="source")
def import_embeddings(
    context: StepContext, utt2spk: Path | None, spk2gender: Path | None, subset: bool, allow_missing: bool, source: Path
) -> str:
    """Read one vector for each utterance: a Kaldi ark or scp, an .npz keyed by id, or a directory of ID.npy files."""
    if subset and not utt2spk:
        raise click.UsageError("--subset needs --utt2spk.")
    config = embedding_import.EmbeddingImportConfig(subset=subset, allow_missing=allow_missing)
    return embedding_import.import_embeddings(config, source, utt2spk, spk2gender, context)
