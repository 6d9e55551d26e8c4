"""The options that Kaldi's launchers share."""

import click

from scubm_cli import limits
from scubm_cli.commands._base import Command, Decorator, combine_decorators, command


class _LauncherCommand(Command):
    def allows_override(self, option: click.Option) -> bool:
        return True  # Kaldi's scripts append their own --mem to the user's launcher.


def launcher_command(example: str) -> Decorator:
    """Declare a launcher subcommand with the shared options. `example` is the command line in its help."""
    return combine_decorators(
        command(example, _LauncherCommand, context_settings={"allow_interspersed_args": False}),
        click.option("--num-threads", default=1, type=click.IntRange(1, limits.THREADS), help="Threads for each job."),
        click.option("--mem", help="Memory for each job, such as 4G. Only Slurm enforces it."),
        click.option("--max-jobs-run", type=click.IntRange(1), help="The maximum number of concurrent jobs."),
        click.argument("argv", metavar="[JOB=1:N] LOG COMMAND...", nargs=-1, required=True),
    )
