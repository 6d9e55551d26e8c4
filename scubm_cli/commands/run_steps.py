"""The process that runs a recipe's commands."""

import logging
import shlex
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click

from scubm_cli import commands, limits
from scubm_cli.commands._base import OUTPUT_DIRECTORY, Command, command, log
from scubm_cli.commands._derived_runs import RunSettings
from scubm_cli.commands._errors import run_with_error_handling
from scubm_cli.commands._step import Invocation, IterationCommands, Step
from scubm_cli.compute.locks import lock_file
from scubm_cli.errors import format_count
from scubm_cli.io.audio_cache import create_audio_cache
from scubm_cli.io.outputs import check_replaceable, remove_archives
from scubm_cli.io.preflight import check_experiment_replaceable
from scubm_cli.io.shards import merge_shards
from scubm_cli.launchers.recipe_shell import RecipeState, get_startup_variables, iter_requests, send_reply
from scubm_cli.launchers.step_jobs import StepLauncher
from scubm_cli.pipeline.context import Shard
from scubm_cli.pipeline.stages import Stage
from scubm_cli.pipeline.step_files import StepFiles

# These belong to no stage, so --stage and --stop-stage never skip them.
_UNSTAGED_COMMANDS = {"info", "export", "eval-det", "verify", "identify", "launch-local", "launch-slurm"}


@dataclass(frozen=True, kw_only=True)
class RunnerConfig:
    """The options of `run-steps`."""

    job_count: int
    launcher_command: str | None
    threads: int | None
    first_stage: int
    last_stage: int
    exact: bool
    force: bool

    def includes_stage(self, stage: Stage) -> bool:
        return self.first_stage <= stage <= self.last_stage


def _stat_arguments(arguments: Sequence[str]) -> dict[str, tuple[int, int, int]]:
    """Return the inode, size and modification time of each file in `arguments`, or directly in a directory there."""
    file_states = {}
    for argument in arguments:
        path = Path(argument.partition("=")[2] if argument.startswith("--") else argument)
        with suppress(OSError):
            for file in path.iterdir() if path.name and path.is_dir() else [path]:
                with suppress(OSError):
                    status = file.stat()
                    file_states[str(file)] = status.st_ino, status.st_size, status.st_mtime_ns
    file_states.pop(".", None)  # An option without a value names no file.
    return file_states


class RecipeRunner:
    """Runs a recipe's commands. It skips steps that are up to date, and distributes threaded steps over jobs."""

    def __init__(self, config: RunnerConfig, experiment_directory: Path, state: RecipeState) -> None:
        self._config = config
        self._experiment_directory = experiment_directory.absolute()
        self._state = state
        self._file_states_by_argv: dict[tuple[str, ...], object] = {}  # As they were when each step was up to date.

    def run_command(self, argv: Sequence[str]) -> None:
        """Run one line of a recipe, if its stage is selected. `argv` is its `RunSettings` and arguments."""
        settings, (name, *arguments) = RunSettings.split_argv(argv)
        if name not in commands.SUMMARIES:
            raise click.UsageError(f"No such command {name!r}. See `scubm --help`.")
        subcommand = commands.load_command(name)
        assert isinstance(subcommand, Command)
        is_unstaged = name in _UNSTAGED_COMMANDS or not {"-h", "--help"}.isdisjoint(arguments)
        if not (is_unstaged or self._config.includes_stage(subcommand.stage)):
            return
        if isinstance(subcommand, Step) and not is_unstaged:
            self._run_step(subcommand, arguments, settings)
        else:
            with subcommand.make_context(f"scubm {name}", arguments, help_option_names=["-h", "--help"]) as ctx:
                subcommand.invoke(ctx)
        sys.stdout.flush()

    def _run_step(self, step: Step, arguments: Sequence[str], settings: RunSettings) -> None:
        argv = (str(step.name), *arguments)
        if self._file_states_by_argv.get(argv) == _stat_arguments(arguments):  # Systems repeat their shared steps.
            return
        exact_options = step.exact_options if self._config.exact else ()
        parse_invocation = partial(settings.parse_invocation, step, [*exact_options, *arguments], self._config.threads)
        invocation = parse_invocation()
        output = invocation.context.output
        with self._state.lock_step(output) as outcome_path:
            if not settings.link_shared_output(invocation.context):
                if settings.remove_link(output):
                    invocation = parse_invocation()  # The recorded input paths were relative to the link's target.
                is_forced = self._config.force and not outcome_path.read_text()
                if self._update_output(invocation, is_forced):
                    outcome_path.write_text("ran")
        self._file_states_by_argv[argv] = _stat_arguments(arguments)

    def _update_output(self, invocation: Invocation, is_forced: bool = False) -> bool:
        """Run the step if it is forced or its output is stale, and return whether it ran."""
        context = invocation.context
        files = StepFiles(self._experiment_directory, context.output)
        must_run = is_forced or not context.is_up_to_date(context.output)
        if must_run:
            check_replaceable(context.output, context.kind)
            if is_forced:  # Nothing of an earlier run may be resumed.
                remove_archives([context.checkpoint_path])
                files.remove_scratch()
            self._dispatch_step(invocation, files, is_forced)
        files.remove_scratch()
        return must_run

    def _dispatch_step(self, invocation: Invocation, files: StepFiles, is_forced: bool) -> None:
        step = invocation.step
        job_count = self._config.job_count
        launcher = StepLauncher(self._config.launcher_command, job_count, self._config.threads)

        def build_job_argv(shard: Shard, output: Path) -> list[str]:
            overrides = {"threads": launcher.job_threads, "job": shard, "output": output}
            return step.format_argv(invocation.values | overrides)

        if not step.is_threaded or (job_count == 1 and not self._config.launcher_command):
            with files.capture_log(shlex.join(["scubm", *step.format_argv(invocation.values)])):
                invocation.run_step()
        elif job_count > 1 and step.iteration and invocation.values["passes"]:
            self._run_iterations(invocation, step.iteration, files)
        else:
            shard_count = job_count if step.is_sharded else 1
            launcher.run_shards(invocation.context, files, shard_count, build_job_argv, is_forced)

    def _run_iterations(self, invocation: Invocation, iteration: IterationCommands, files: StepFiles) -> None:
        """Initialise a training step's model, then run each pass as a sharded accumulation and an update."""

        def run_substep(name: str, file_name: str, overrides: dict[str, Any]) -> Path:
            step = commands.load_command(name)
            assert isinstance(step, Step)
            output = files.scratch_directory / file_name
            argv = step.format_argv(invocation.values | overrides | {"output": output})
            quiet_options = [] if log.isEnabledFor(logging.INFO) else ["--quiet"]
            self._update_output(step.parse_invocation([*quiet_options, *argv[1:]], self._config.threads))
            return output

        context = invocation.context
        model = run_substep(context.provenance.command, "0.h5", {"passes": 0})
        for pass_number in range(1, invocation.values["passes"] + 1):
            sums = run_substep(iteration.accumulate, f"sums{pass_number}.h5", {iteration.model_key: model})
            model = run_substep(iteration.update, f"{pass_number}.h5", {iteration.model_key: model, "sums": sums})
        merge_shards([model], context.output, context.provenance)


def _serve_requests(runner: RecipeRunner) -> None:
    """Run the shell's commands until the recipe ends."""
    startup_variables = get_startup_variables()
    send_reply("ready")
    for request in iter_requests():
        try:
            status = run_with_error_handling(request.apply_shell_state)
            if get_startup_variables() != startup_variables:
                send_reply("declined")
                continue
            status = status or run_with_error_handling(partial(runner.run_command, request.argv))
        except Exception:  # As at a prompt, a crash fails only its own command.
            traceback.print_exc()
            status = 1
        send_reply(status)


@command("see recipes/driver/runner.sh")
@click.option("--nj", "job_count", default=1, type=click.IntRange(1, limits.JOBS), help="Jobs for each heavy step.")
@click.option("--cmd", "launcher_command", help="The launcher, with its options.")
@click.option("--threads", type=click.IntRange(1, limits.THREADS), help="Threads for each job.")
@click.option("--stage", "first_stage", default=int(min(Stage)), help="Skip the commands of earlier stages.")
@click.option("--stop-stage", "last_stage", default=int(max(Stage)), help="Skip the commands of later stages.")
@click.option("--exact", is_flag=True, help="Disable each step's approximations.")
@click.option("--force", is_flag=True, help="Redo steps that are up to date.")
@click.option("--audio-cache", required=True, type=OUTPUT_DIRECTORY, help="Holds decoded audio during the run.")
@click.option("--state-directory", required=True, type=OUTPUT_DIRECTORY, help="Shared by the recipe's runners.")
@click.option("--shell-pid", required=True, type=click.IntRange(1), help="Cancel the work if this process ends.")
@click.argument("experiment_directory", metavar="EXP", type=OUTPUT_DIRECTORY)
@click.argument("argv", metavar="[-- COMMAND...]", nargs=-1)
def run_steps(
    experiment_directory: Path,
    argv: tuple[str, ...],
    audio_cache: Path,
    state_directory: Path,
    shell_pid: int,
    **options: Any,
) -> None:
    """Run a recipe's COMMAND, or else read its commands from descriptor 4 and reply on descriptor 3.

    One process for the whole recipe starts Python once, which makes a rerun fast.
    """
    config = RunnerConfig(**options)
    state = RecipeState(state_directory)
    if not state.is_active():  # A background job outlived its recipe.
        raise SystemExit(128 + signal.SIGTERM)
    state.watch_shell(shell_pid, is_resident=not argv)
    runner = RecipeRunner(config, experiment_directory, state)
    if argv:
        runner.run_command(argv)
        return
    experiment_directory.mkdir(parents=True, exist_ok=True)
    warn_locked = partial(log.warning, "Another run is using %s. Waiting for it to end.", experiment_directory)
    with (
        lock_file(experiment_directory / ".lock", warn_locked),
        create_audio_cache(audio_cache),
        closing(state),
    ):
        check_experiment_replaceable(experiment_directory, include_report=config.includes_stage(Stage.REPORT))
        _serve_requests(runner)
        run_count, skipped_count = state.count_steps()
    log.setLevel(logging.INFO)  # The last command may have had --quiet.
    log.info("%s ran, and %s up to date.", format_count(run_count, "step"), format_count(skipped_count, "was", "were"))
