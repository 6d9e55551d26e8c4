"""A whole recipe and the heavy steps at 2048 × 39 by thread count, and those steps as one job for each core."""

import os
from collections.abc import Sequence
from pathlib import Path

from measurement import Command, build_recipe_command, measure_interleaved, run_script
from tables import format_ratio, print_header, print_row
from workloads import list_utterances, read_sets, repeat_utterances, write_set_trials
from workspace import Workspace

from scubm_cli.io.data_directory import write_data_directory

_STEPS = {
    "`extract-feats`, 20 s files": "extract-feats all",
    "`accumulate-ubm`": "accumulate-ubm ubm.h5 background.h5",
    "`map-adapt`": "map-adapt ubm.h5 background.h5",
    "`score`, 22 models a test": "score ubm.h5 models.h5 test.h5 trials",
}
_BUDGET_SECONDS = 8
_MANY_CORES = 8  # From this count, steps get two copies of the corpus, so that start-up does not dominate.
_RECIPE_FRACTION = 1 / 3


def _write_inputs(workspace: Workspace, copy_count: int) -> None:
    """Write the data directories, archives and trials that `_STEPS` read."""
    sets = read_sets(workspace.prepare_encoded_corpus())
    utterances_by_name = {**sets, "all": list_utterances(sets)}
    copies = {name: repeat_utterances(utterances, copy_count) for name, utterances in utterances_by_name.items()}
    for name, utterances in copies.items():
        write_data_directory(Path(name), utterances)
    write_set_trials(Path("trials"), copies, 22)
    run_script("""for name in background enroll test; do scubm extract-feats $name $name.h5; done
        scubm train-ubm --grow-frames 100 --passes 1 background.h5 ubm.h5
        scubm map-adapt ubm.h5 enroll.h5 models.h5""")


def _print_scaling(label: str, thread_commands: Sequence[Command | None], job_command: Command | None) -> None:
    """Print one row. `thread_commands` are in ascending order of threads. None leaves a cell empty."""
    # The fastest command runs first, since it is repeated if it compiles a kernel.
    commands = list(filter(None, [*reversed(thread_commands), job_command]))
    measurements = measure_interleaved(commands, _BUDGET_SECONDS)
    seconds = {command: run.wall_seconds for command, run in zip(commands, measurements, strict=True)}
    cells = [f"{seconds[command]:.1f}" if command else "" for command in (*thread_commands, job_command)]
    speed_up = format_ratio(seconds[thread_commands[0]], seconds[thread_commands[-1]])
    print_row(label, *cells, speed_up)


def run_section(workspace: Workspace) -> None:
    """Print wall seconds with start-up. Jobs include their `merge`."""
    core_count = os.process_cpu_count() or 1
    copy_count = 2 if core_count >= _MANY_CORES else 1
    _write_inputs(workspace, copy_count)
    thread_counts = sorted({core_count, *(2**power for power in range(core_count.bit_length()))})
    titles = [f"{count} threads" if count > 1 else "1 thread" for count in thread_counts]
    print_header(
        "Threads or jobs",
        f"Wall seconds, libri-phone × {copy_count}",
        *titles,
        f"{core_count} jobs",
        "Threads' speed-up",
    )
    for label, step in _STEPS.items():
        job_script = f"""scubm launch-local JOB=1:{core_count} log/JOB.log \
            scubm {step} --threads 1 --job JOB/{core_count} out.JOB.h5
            scubm merge out.*.h5 out.h5"""
        commands = [Command(f"scubm {step} --threads {count} out.h5", "out.*h5") for count in thread_counts]
        _print_scaling(label, commands, Command(job_script, "out.*h5"))
    options = f"--corpus {workspace.prepare_corpus(fraction=_RECIPE_FRACTION)} --systems best"
    recipes = [
        build_recipe_command(f"{options} --threads {count}") if count in (1, 4, core_count) else None
        for count in thread_counts
    ]
    _print_scaling("The `best` recipe, on a third of libri-phone's speakers", recipes, None)
