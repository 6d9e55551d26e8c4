from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

import click

from scubm_cli.commands._base import INPUT_DIRECTORY, INPUT_FILE, OUTPUT_DIRECTORY, command
from scubm_cli.commands._step import seed_option
from scubm_cli.corpora.sre01 import Sre01Config
from scubm_cli.corpora.sre04 import Sre04Config
from scubm_cli.corpora.voxceleb import VoxCelebConfig
from scubm_cli.pipeline.data_preparation import DataPreparationConfig, Layout, prepare_corpus
from scubm_cli.pipeline.stages import Stage

# Each field of these configs is the option of the same name.
_LAYOUT_CONFIG_TYPES = {"sre04": Sre04Config, "sre01": Sre01Config, "voxceleb": VoxCelebConfig}


def _select_layout_options(layout: Layout, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `options` that were given. Raise UsageError if one does not apply to `layout`."""
    config_type = _LAYOUT_CONFIG_TYPES.get(layout)
    supported_names = [field.name for field in fields(config_type)] if config_type else []
    given_options = {name: value for name, value in options.items() if value is not None}
    for name in given_options:
        if name not in supported_names:
            raise click.UsageError(f"{layout} takes no --{name.replace('_', '-')}.")
    return given_options


@command("scubm prepare-data --corpus my-recordings custom data\nscubm prepare-data demo data", stage=Stage.DATA)
@click.option("--corpus", type=INPUT_DIRECTORY, help="The corpus directory. The demo needs none.")
@click.option("--impostors", type=click.IntRange(1), help="Keep one target and this many impostors for each test.")
@seed_option()
@click.option(
    "--background",
    type=INPUT_DIRECTORY,
    help="Replace the background by that of a corpus, a data directory or a directory of speakers.",
)
@click.option("--dev", type=INPUT_DIRECTORY, help="Write DATA/dev from a custom corpus of other people.")
@click.option(
    "--unrelated-ids", is_flag=True, help="Equal ids in --corpus, --background and --dev are different people."
)
@click.option("--adapt", type=INPUT_DIRECTORY, help="Write DATA/adapt from a data directory or a directory of audio.")
@click.option("--index", type=INPUT_FILE, help="sre04, sre01: the trial index.")
@click.option("--key", type=INPUT_FILE, help="sre04, sre01: the key to the segments.")
@click.option("--model-key", type=INPUT_FILE, help="sre04: the key to the models.")
@click.option("--sre02", type=INPUT_DIRECTORY, help="sre04: SRE 2002, as background.")
@click.option("--switchboard", type=INPUT_DIRECTORY, help="sre04: Switchboard-1, as background.")
@click.option("--development", type=INPUT_DIRECTORY, help="sre01: the development speakers, as background.")
@click.option("--key-column", type=click.IntRange(2), help="sre01: the key's column, from 1, with the true speaker.")
@click.option("--trials", type=INPUT_FILE, help="voxceleb: the trial list.  [default: veri_test2.txt in the corpus]")
@click.argument("layout", type=click.Choice(get_args(Layout)))
@click.argument("data", type=OUTPUT_DIRECTORY)
def prepare_data(
    corpus: Path | None,
    impostors: int | None,
    seed: int,
    background: Path | None,
    dev: Path | None,
    unrelated_ids: bool,
    adapt: Path | None,
    layout: Layout,
    data: Path,
    **options: Any,
) -> None:
    """Write the data directories background, enroll and test into DATA, with trials and people."""
    if (corpus is None) != (layout == "demo"):
        raise click.UsageError("The demo takes no --corpus." if corpus else f"{layout} needs --corpus.")
    layout_options = _select_layout_options(layout, options)
    if corpus and corpus.resolve() == data.resolve():
        raise click.UsageError("DATA cannot be the corpus itself.")
    config = DataPreparationConfig(
        layout=layout,
        corpus_directory=corpus,
        seed=seed,
        impostor_count=impostors,
        background_directory=background,
        development_directory=dev,
        has_unrelated_ids=unrelated_ids,
        adapt_directory=adapt,
        sre04=Sre04Config(**layout_options) if layout == "sre04" else Sre04Config(),
        sre01=Sre01Config(**layout_options) if layout == "sre01" else Sre01Config(),
        voxceleb=VoxCelebConfig(**layout_options) if layout == "voxceleb" else VoxCelebConfig(),
    )
    prepare_corpus(config, data)
