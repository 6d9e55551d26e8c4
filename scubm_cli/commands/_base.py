"""What every subcommand has: --config, --quiet, a recipe stage and an example in its help."""

import copy
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from scubm_cli.errors import format_examples
from scubm_cli.io.options import read_options
from scubm_cli.pipeline.stages import Stage

log = logging.getLogger("scubm_cli")
Decorator = Callable[[Any], Any]

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
INPUT_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
OUTPUT_DIRECTORY = click.Path(file_okay=False, path_type=Path)


class Number(click.FloatRange):
    """A float range that also rejects NaN."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def _apply_config(ctx: click.Context, param: click.Parameter, paths: Sequence[Path]) -> None:
    options = {
        flag[2:]: option
        for option in ctx.command.params
        for flag in option.opts
        if flag.startswith("--") and option is not param
    }
    ctx.default_map = {
        str(options[name].name): [value] if options[name].multiple else value
        for path in paths
        for name, value in read_options(path, options).items()
    }


def _set_quiet(ctx: click.Context, param: click.Parameter, quiet: bool) -> None:
    log.setLevel(logging.WARNING if quiet or (ctx.parent and ctx.parent.params.get("quiet")) else logging.INFO)


class Command(click.Command):
    """A subcommand whose help ends with `example`, and which recipes run in `stage`."""

    def __init__(self, name: str, example: str, stage: Stage = Stage.CLUSTERS, **settings: Any) -> None:
        super().__init__(name, epilog="\b\nExample:\n  " + example.replace("\n", "\n  "), **settings)
        self.stage = stage
        self.context_settings["show_default"] = True
        self.params += [
            click.Option(
                ["--config"],
                type=INPUT_FILE,
                multiple=True,
                is_eager=True,
                expose_value=False,
                callback=_apply_config,
                help="Read --name=value lines from this file. A later file, and the command line, win.",
            ),
            click.Option(
                ["-q", "--quiet"],
                is_flag=True,
                expose_value=False,
                callback=_set_quiet,
                help="Log only warnings and errors.",
            ),
        ]

    def allows_override(self, option: click.Option) -> bool:
        """Return whether a later value of a single-valued `option` may replace an earlier one."""
        return False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            self._check_repeated_options(ctx, args)
        return super().parse_args(ctx, args)

    def _check_repeated_options(self, ctx: click.Context, args: Sequence[str]) -> None:
        """click keeps only the last value of a repeated option, so parse once with copies that keep all."""
        options = [copy.copy(param) for param in self.params if isinstance(param, click.Option)]
        single_valued = [
            option for option in options if not (option.multiple or option.is_flag or self.allows_override(option))
        ]
        for option in single_valued:
            option.multiple = True
        values, _, _ = click.Command(self.name, params=[*options]).make_parser(ctx).parse_args(list(args))
        for option in single_valued:
            if len(distinct := list(dict.fromkeys(values.get(str(option.name), [])))) > 1:
                raise click.UsageError(f"{option.opts[0]} takes one value, but got {format_examples(distinct)}.", ctx)


def command(example: str, cls: type[Command] = Command, **settings: Any) -> Decorator:
    """Declare a subcommand that is named after the decorated function."""
    return lambda function: click.command(function.__name__.replace("_", "-"), cls, example=example, **settings)(
        function
    )


def combine_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that is equivalent to stacking `decorators` in this order."""

    def apply_decorators(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators
