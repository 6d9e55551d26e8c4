"""A step is a subcommand that writes one archive, whose provenance records the step's options and inputs.

Parameters are serialized by key, never by Python name. An option's key is its flag (`--per-gender` is `per_gender`),
and an argument declares its own.
"""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import click

from scubm_cli import limits
from scubm_cli.commands._base import INPUT_FILE, OUTPUT_FILE, Command, Decorator, Number, command, log
from scubm_cli.compute.parallel import count_available_cores
from scubm_cli.errors import InputError
from scubm_cli.gmm import BEAM
from scubm_cli.io.archive import Archive, Provenance, is_hdf5
from scubm_cli.io.atomic import make_relative_path
from scubm_cli.io.audio_cache import retry_if_cache_fills_disk
from scubm_cli.io.options import format_flags
from scubm_cli.io.outputs import check_replaceable
from scubm_cli.io.text import compute_file_id
from scubm_cli.pipeline.context import UNSHARDED, Shard, StepContext
from scubm_cli.pipeline.stages import Stage

EXACT_BEAM = ("--beam=inf",)
_UNRECORDED_KEYS = {"threads", "job", "output", "audio_root"}  # These change no result, and reach no step function.


class Source(click.Path):
    """An input file. The output's provenance records its archive id, or else the result of `compute_id`."""

    def __init__(self, compute_id: Callable[[Path], str] = compute_file_id) -> None:
        super().__init__(exists=True, dir_okay=False, path_type=Path)
        self._compute_id = compute_id

    def load_input(self, value: Any, values: Mapping[str, Any]) -> Any:
        """Return what the step function receives for `value`, given all the step's `values` by key."""
        return value

    def identify_input(self, source: Any) -> tuple[str, Path]:
        """Return the content id and the path of a result of `load_input`."""
        return Archive(source).id if is_hdf5(source) else self._compute_id(source), source


class InputArchive(Source):
    """An input archive of one of `kinds`, which the step function receives open."""

    def __init__(self, *kinds: str) -> None:
        super().__init__()
        self.kinds = kinds

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return Archive(INPUT_FILE.convert(value, param, ctx), *self.kinds)  # type: ignore[arg-type]

    def identify_input(self, source: Archive) -> tuple[str, Path]:
        return source.id, source.path


class _KeyedArgument(click.Argument):
    def __init__(self, declarations: Sequence[str], key: str, **settings: Any) -> None:
        super().__init__(declarations, **settings)
        self.key = key


def _get_key(param: click.Parameter) -> str:
    if isinstance(param, _KeyedArgument):
        return param.key
    if isinstance(param, click.Argument):
        raise TypeError(f"The argument {param.name} has no serialized key. Declare it with input_argument.")
    return param.opts[0].removeprefix("--").replace("-", "_")


def input_argument(name: str, metavar: str, source: Source | None = None, *, key: str, **settings: Any) -> Decorator:
    """Declare an input that the function receives as `name`, and that the provenance records under `key`."""
    return click.argument(name, cls=_KeyedArgument, key=key, metavar=metavar, type=source or Source(), **settings)


def archive_argument(name: str, metavar: str, *kinds: str, key: str) -> Decorator:
    """Declare an `input_argument` that is an archive of one of `kinds`."""
    return input_argument(name, metavar, InputArchive(*kinds), key=key)


def seed_option() -> Decorator:
    return click.option("--seed", default=0, type=click.IntRange(0), help="Seed of the random choices.")


def beam_option() -> Decorator:
    help_text = "Prune components this many nats below a frame's best; inf is exact."
    return click.option("--beam", default=BEAM, type=Number(1), help=help_text)


def optional_option(fallback: str) -> Decorator:
    return click.option("--optional", is_flag=True, help=f"If the data cannot support this step, warn and {fallback}.")


def _parse_shard(ctx: click.Context, param: click.Parameter, text: str) -> Shard:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= limits.JOBS:
        raise click.BadParameter(f"expected K/N with 1 <= K <= N <= {limits.JOBS}, found {text!r}.")
    return int(match[1]), int(match[2])


def _format_value(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return list(map(_format_value, value))
    return str(value.path) if isinstance(value, Archive) else value


@dataclass(frozen=True)
class IterationCommands:
    """The steps that run one of a training step's --passes over jobs. Both take the model as the input `model_key`."""

    accumulate: str
    update: str
    model_key: str


class Step(Command):
    """A subcommand that writes an archive of `kind`. Its function takes a StepContext, and returns a log summary.

    Args:
        output: The output's name in the help.
        threaded: The step takes --threads, and a recipe runs it through its launcher.
        sharded: The step takes --job.
        exact_options: What a recipe's --exact adds, to disable approximations.
        iteration: How a recipe distributes the step's passes over jobs.
    """

    def __init__(
        self,
        name: str,
        kind: str,
        output: str,
        threaded: bool = False,
        sharded: bool = False,
        exact_options: Sequence[str] = (),
        iteration: IterationCommands | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(name, **settings)
        self.kind = kind
        self.is_threaded = threaded
        self.is_sharded = sharded
        self.exact_options = exact_options
        self.iteration = iteration
        if threaded:
            help_text = "Threads to use.  [default: the cores that this process may use]"
            self.params.append(click.Option(["--threads"], type=click.IntRange(1, limits.THREADS), help=help_text))
        if sharded:
            help_text = "Do part K of N, for `merge` to join."
            option = click.Option(["--job"], default="1/1", metavar="K/N", callback=_parse_shard, help=help_text)
            self.params.append(option)
        self.params.append(_KeyedArgument(["output"], "output", metavar=output, type=OUTPUT_FILE))
        self.params_by_key = {_get_key(param): param for param in self.params if param.expose_value}

    def allows_override(self, option: click.Option) -> bool:
        # Recipes override a system's settings this way, and the archive records the value that was used.
        return not isinstance(option.type, Source)

    def format_argv(self, values: Mapping[str, Any]) -> list[str]:
        """Return the arguments after `scubm` that give `values`, by key. Keys of other steps are ignored."""
        options = {}
        arguments = []
        for key, param in self.params_by_key.items():
            value = _format_value(values.get(key))
            if isinstance(param, click.Argument):
                arguments += value if isinstance(value, list) else [value]
            else:
                options[key] = "{}/{}".format(*value) if key == "job" and value else value
        return [str(self.name), *format_flags(options), "--", *map(str, arguments)]

    def parse_invocation(self, arguments: Sequence[str], default_threads: int | None = None) -> Invocation:
        """Parse the `arguments` that follow the step's name."""
        return Invocation(self, self.make_context(f"scubm {self.name}", list(arguments)), default_threads)

    def invoke(self, ctx: click.Context) -> None:
        invocation = Invocation(self, ctx)
        if any(param.nargs < 0 for param in self.params):  # With no output given, the last input is taken for it.
            check_replaceable(invocation.values["output"], self.kind, self.name, verify_content=False)
        invocation.run_step()


class Invocation:
    """A `step` with its parsed `values`, by key."""

    def __init__(self, step: Step, ctx: click.Context, default_threads: int | None = None) -> None:
        self.step = step
        self.values = {key: ctx.params[str(param.name)] for key, param in step.params_by_key.items()}
        self._threads = self.values.get("threads") or default_threads or count_available_cores()
        self._start_time = time.monotonic()
        self._arguments = {key: value for key, value in self.values.items() if key not in _UNRECORDED_KEYS}
        for key, param in step.params_by_key.items():
            if isinstance(param.type, Source):
                self._arguments[key] = param.type.load_input(self.values[key], self.values)

    @cached_property
    def context(self) -> StepContext:
        """The step's context. The first access identifies the inputs, so that later changes make the output stale."""
        output = self.values["output"]
        options = {}
        inputs = {}
        for key, value in self._arguments.items():
            param = self.step.params_by_key[key]
            if not isinstance(param.type, Source):
                options[key] = list(value) if isinstance(value, tuple) else value
            elif value is not None:
                sources = (
                    {f"{key}.{index}": path for index, path in enumerate(value)} if param.nargs < 0 else {key: value}
                )
                for role, source in sources.items():
                    content_id, path = param.type.identify_input(source)
                    if path.resolve() == output.resolve():
                        raise InputError(f"{path} is both an input and the output. Name another file to write.")
                    inputs[role] = {"id": content_id, "path": make_relative_path(path, output)}
        provenance = Provenance(str(self.step.name), options, inputs, self.values.get("job", UNSHARDED))
        return StepContext(self.step.kind, output, provenance, self._threads, start_time=self._start_time)

    def run_step(self) -> None:
        """Call the step's function in this process, and log its summary."""
        check_replaceable(self.context.output, self.step.kind)
        arguments = {str(self.step.params_by_key[key].name): value for key, value in self._arguments.items()}
        assert self.step.callback
        summary = retry_if_cache_fills_disk(partial(self.step.callback, self.context, **arguments))
        log.info("%s: %s, in %.1f s.", self.step.name, summary, time.monotonic() - self._start_time)


def step(kind: str, output: str, example: str, *, stage: Stage, **settings: Any) -> Decorator:
    """Declare a `Step` that recipes run in `stage`."""
    return command(example, Step, kind=kind, output=output, stage=stage, **settings)
