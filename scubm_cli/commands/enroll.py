from pathlib import Path

import click

from scubm_cli import limits
from scubm_cli.commands._audio import audio_options
from scubm_cli.commands._base import INPUT_DIRECTORY, INPUT_FILE, OUTPUT_FILE, command, log
from scubm_cli.compute.parallel import count_available_cores
from scubm_cli.errors import format_count
from scubm_cli.pipeline.audio import AudioConfig, DataDirectory
from scubm_cli.pipeline.stages import Stage
from scubm_cli.system.enrolment import update_speakers
from scubm_cli.system.storage import load_system


@command(
    "scubm enroll system.h5 known speakers.h5\nscubm enroll --remove alice system.h5 speakers.h5", stage=Stage.REPORT
)
@click.option("--remove", "removed_names", metavar="SPEAKER", multiple=True, help="Remove this speaker. It repeats.")
@audio_options()
@click.option("--threads", type=click.IntRange(1, limits.THREADS), help="Threads to use.", show_default="the cores")
@click.argument("system_path", metavar="SYSTEM.h5", type=INPUT_FILE)
@click.argument("directories", metavar="[DIR]", nargs=-1, type=INPUT_DIRECTORY)
@click.argument("output", metavar="SPEAKERS.h5", type=OUTPUT_FILE)
def enroll(
    removed_names: tuple[str, ...],
    audio_root: Path | None,
    channel: str | None,
    allow_pipes: bool,
    skip_bad: bool,
    threads: int | None,
    system_path: Path,
    directories: tuple[Path, ...],
    output: Path,
) -> None:
    """Add the speakers of DIR, a Kaldi data directory or DIR/SPEAKER/*, to SPEAKERS.h5 for identify.

    Speakers who are already in the file stay as they are, unless DIR has one of the same name.
    """
    if len(directories) > 1 or not (directories or removed_names):
        raise click.UsageError(f"Give one DIR, or --remove; got {len(directories)} directories.")
    data = DataDirectory(directories[0], audio_root or Path()) if directories else None
    audio = AudioConfig(channel, allow_pipes, skip_bad)
    system = load_system(system_path)
    speakers = update_speakers(system, data, removed_names, audio, threads or count_available_cores(), output)
    log.info("%s has %s.", output, format_count(len(speakers.speakers), "speaker"))
