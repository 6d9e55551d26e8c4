from pathlib import Path

import click

from scubm_cli.commands._base import INPUT_FILE, OUTPUT_FILE, command, log
from scubm_cli.errors import format_count
from scubm_cli.io.shards import check_and_merge_shards


@command("scubm merge exp/models.*.h5 exp/models.h5")
@click.argument("inputs", metavar="SHARD.h5...", nargs=-1, required=True, type=INPUT_FILE)
@click.argument("output", metavar="OUT.h5", type=OUTPUT_FILE)
def merge(inputs: tuple[Path, ...], output: Path) -> None:
    """Merge the shards that the jobs of one run wrote with --job K/N. Any other set of archives is rejected."""
    merged = check_and_merge_shards(inputs, output)
    log.info("merge: %s into one %s archive.", format_count(len(inputs), "shard"), merged.kind)
