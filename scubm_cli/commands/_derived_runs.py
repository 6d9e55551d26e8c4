"""What a recipe changes in a step for another seed, a development corpus or a variant. See recipes/driver/derived.sh.

Such a derived run has a directory with the experiment's layout. A step that would repeat an archive of a base
directory gets a symbolic link to it instead, so no system has to declare which of its steps can be shared.
"""

import os
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import click

from scubm_cli.commands._step import Invocation, Step
from scubm_cli.io.outputs import check_replaceable
from scubm_cli.pipeline.context import StepContext


@dataclass(frozen=True)
class RunSettings:
    """The settings that the recipe's shell sends before each command.

    Attributes:
        seed: The default of every random step's --seed.
        directory: The derived run's directory, or the experiment's.
        base_directories: The directories whose archives the run may share.
        overrides: A variant's changes, each a command's name and options as in "map-adapt --relevance 4".
    """

    seed: int
    directory: Path
    base_directories: Sequence[Path]
    overrides: Sequence[str]

    @classmethod
    def split_argv(cls, argv: Sequence[str]) -> tuple[RunSettings, Sequence[str]]:
        """Return the settings in the leading `--name=value` arguments of `argv`, and the other arguments."""
        options = list(takewhile(lambda argument: argument.startswith("--"), argv))
        values = defaultdict(list)
        for option in options:
            name, _, value = option.partition("=")
            values[name].append(value)
        settings = cls(
            seed=int(*values["--seed"]),
            directory=Path(*values["--directory"]),
            base_directories=list(map(Path, values["--base"])),
            overrides=values["--override"],
        )
        return settings, argv[len(options) :]

    def _list_override_options(self, step: Step) -> list[str]:
        options = []
        for override in self.overrides:
            try:
                name, *arguments = shlex.split(override)
            except ValueError as error:
                raise click.UsageError(f"Cannot split {override!r} of --variant into words: {error}.") from None
            if name == step.name:
                options += arguments
        return options

    def parse_invocation(self, step: Step, arguments: Sequence[str], default_threads: int | None) -> Invocation:
        """Parse the `arguments` of `step`, in which the seed is a default and the overrides take precedence."""
        end_index = arguments.index("--") if "--" in arguments else len(arguments)
        arguments = [*arguments[:end_index], *self._list_override_options(step), *arguments[end_index:]]
        invocation = step.parse_invocation(arguments, default_threads)
        # Extraction is random only in its --copies. Without any, all seeds share its archive.
        if self.seed and "seed" in invocation.values and invocation.values.get("copies") != 0:
            return step.parse_invocation([f"--seed={self.seed}", *arguments], default_threads)
        return invocation

    def _list_counterparts(self, output: Path) -> list[Path]:
        """Return the path that corresponds to `output` in each base directory."""
        if not self.base_directories or not output.absolute().is_relative_to(self.directory):
            return []
        return [base / output.absolute().relative_to(self.directory) for base in self.base_directories]

    def remove_link(self, output: Path) -> bool:
        """Delete `output` if it is a link of a derived run, and return whether it was.

        A step that wrote through the link would replace the base's archive.
        """
        is_in_base = any(map(output.absolute().is_relative_to, self.base_directories))
        is_link = (is_in_base or bool(self._list_counterparts(output))) and output.is_symlink()
        if is_link:
            output.unlink()
        return is_link

    def link_shared_output(self, context: StepContext) -> bool:
        """Link the output of `context` to a base's up-to-date archive, and return whether there is one."""
        output = context.output
        source = next(filter(context.is_up_to_date, self._list_counterparts(output)), None)
        if source and source.resolve() != output.resolve():
            self.remove_link(output)
            check_replaceable(output, context.kind)
            output.unlink(missing_ok=True)
            output.parent.mkdir(parents=True, exist_ok=True)
            output.symlink_to(os.path.relpath(source.resolve(), output.parent.resolve()))
        return source is not None
