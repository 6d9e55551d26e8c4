"""The parameters of the subcommands that read audio."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from scubm_cli.commands._base import INPUT_DIRECTORY, Decorator, combine_decorators
from scubm_cli.commands._step import Source, input_argument
from scubm_cli.io.data_directory import compute_data_id
from scubm_cli.pipeline.audio import DataDirectory


class _InputDataDirectory(Source):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return INPUT_DIRECTORY.convert(value, param, ctx)

    def load_input(self, value: Path, values: Mapping[str, Any]) -> DataDirectory:
        return DataDirectory(value, values["audio_root"] or Path())

    def identify_input(self, source: DataDirectory) -> tuple[str, Path]:
        return compute_data_id(source.utterances), source.path


def data_argument(name: str = "data", metavar: str = "DATA_DIR", key: str = "data_dir") -> Decorator:
    """Declare an `input_argument` that is a DataDirectory. The step must also have `audio_options`."""
    return input_argument(name, metavar, _InputDataDirectory(), key=key)


def channel_option(flag: str = "--channel", subject: str = "recordings") -> Decorator:
    channels = click.Choice(["A", "B"], case_sensitive=False)
    return click.option(flag, type=channels, metavar="A|B", help=f"Which side of two-channel {subject}.")


def audio_options() -> Decorator:
    return combine_decorators(
        click.option("--audio-root", type=INPUT_DIRECTORY, help="Where relative audio paths start.  [default: .]"),
        channel_option(),
        click.option("--allow-pipes", is_flag=True, help="Run the wav.scp commands that end in a pipe."),
        click.option("--skip-bad", is_flag=True, help="Record unreadable audio and continue without it."),
    )
