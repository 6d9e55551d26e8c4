"""Conversion of expected failures into a short message and an exit status."""

import os
import signal
from collections.abc import Callable

import click

from scubm_cli.errors import InputError


def run_with_error_handling(action: Callable[[], object]) -> int:
    """Call `action` and return its exit status. Input and system errors are printed with no traceback."""
    try:
        action()
    except click.exceptions.Exit as exit_request:
        return exit_request.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return 2
    except click.UsageError as error:
        hint = f"\nSee `{error.ctx.command_path} --help`." if error.ctx else ""
        click.echo(f"Error: {error.format_message()}{hint}", err=True)
        return 2
    except BrokenPipeError:  # As under `| head`. Nothing more may be flushed to the closed pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 128 + signal.SIGPIPE
    except (InputError, OSError, UnicodeError, MemoryError) as error:
        click.echo(f"Error: {'out of memory. ' if isinstance(error, MemoryError) else ''}{error}", err=True)
        return 1
    return 0
