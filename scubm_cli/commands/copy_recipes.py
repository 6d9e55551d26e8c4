from pathlib import Path

import click

from scubm_cli.commands._base import OUTPUT_DIRECTORY, command
from scubm_cli.pipeline.bundled_recipes import copy_bundled_recipes


@command("scubm copy-recipes my-work && my-work/recipes/demo/run.sh")
@click.argument("output_directory", metavar="DIR", type=OUTPUT_DIRECTORY)
def copy_recipes(output_directory: Path) -> None:
    """Write recipes/ and conf/ into DIR, to run and to change. Files that you have changed are never replaced."""
    copy_bundled_recipes(output_directory)
