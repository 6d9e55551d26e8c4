"""The `scubm` program: it finds the subcommand, and turns failures into short messages."""

import gc
import logging
import os
import signal
import sys
from typing import Any, NoReturn

import click

from scubm_cli import __version__, commands
from scubm_cli.commands._errors import run_with_error_handling


class _LazyGroup(click.Group):
    """Imports a subcommand only to run it, so that help and small commands start quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(commands.SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return commands.load_command(cmd_name) if cmd_name in commands.SUMMARIES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, summaries in commands.SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(summaries.items())

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        completions = [
            CompletionItem(name, help=text) for name, text in commands.SUMMARIES.items() if name.startswith(incomplete)
        ]
        return completions + click.Command.shell_complete(self, ctx, incomplete)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="scubm")
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors on standard error.")
def scubm(quiet: bool) -> None:
    """Speaker verification in the Kaldi-recipe style. `scubm COMMAND --help` gives an example."""


class ConsoleHandler(logging.Handler):
    """Prints log records on standard error, with a prefix on warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(("Warning: " if record.levelno > logging.INFO else "") + record.getMessage(), err=True)


def _exit_on_signal(signal_number: int, frame: object) -> NoReturn:
    signal.signal(signal.SIGTERM, lambda *_: None)  # A recipe relays the signal, which must not abort the cleanup.
    raise SystemExit(128 + signal_number)  # Unwinding removes partial files and cancels jobs.


def main() -> NoReturn:
    """Run the subcommand that `sys.argv` names, and exit with its status."""
    # Only --threads controls parallelism, so BLAS gets one thread. This must precede the import of numpy.
    os.environ.update(dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"))
    # Freeing one large block raises glibc's mmap threshold, so that arrays reuse heap pages.
    bytes(31 << 20)
    gc.set_threshold(100_000)  # Imports allocate about this many objects, none of them garbage.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(signal_number, _exit_on_signal)
    logging.getLogger("scubm_cli").addHandler(ConsoleHandler())
    if "_SCUBM_COMPLETE" in os.environ:
        scubm(prog_name="scubm")

    def run_subcommand() -> None:
        with scubm.make_context("scubm", sys.argv[1:]) as ctx:
            scubm.invoke(ctx)
        sys.stdout.flush()

    status = run_with_error_handling(run_subcommand)
    gc.freeze()  # Skips the final garbage collection at exit.
    sys.exit(status)
