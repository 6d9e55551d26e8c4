from pathlib import Path

import click

from scubm_cli.commands._base import INPUT_FILE, command
from scubm_cli.io.summary import summarize_archive


@command("scubm info exp/ubm.h5")
@click.argument("path", metavar="ARCHIVE.h5", type=INPUT_FILE)
def info(path: Path) -> None:
    """Print an archive's contents, and the command, options and inputs that produced it."""
    click.echo(summarize_archive(path))
