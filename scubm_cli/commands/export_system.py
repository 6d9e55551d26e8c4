from pathlib import Path

import click

from scubm_cli.commands._base import INPUT_DIRECTORY, OUTPUT_FILE, command, log
from scubm_cli.pipeline.stages import Stage
from scubm_cli.system import storage


@command("scubm export-system exp/custom system.h5", stage=Stage.REPORT)
@click.option("--system", "name", default=storage.DEFAULT_SYSTEM, help="Which of the experiment's systems to write.")
@click.argument("experiment", metavar="EXP", type=INPUT_DIRECTORY)
@click.argument("output", metavar="SYSTEM.h5", type=OUTPUT_FILE)
def export_system(name: str, experiment: Path, output: Path) -> None:
    """Write everything that verify, enroll and identify need, so that they need neither EXP nor its corpus."""
    storage.export_system(experiment, name, output)
    log.info("Wrote %s to %s, %.1f MB.", name, output, output.stat().st_size / 1e6)
