"""This checkout beside an earlier release, on all cores."""

from collections.abc import Sequence
from pathlib import Path

from measurement import ROOT, Command, build_recipe_command, measure_interleaved
from shorten import write_shorten
from tables import format_ratio, print_header, print_row
from workloads import SET_NAMES, iter_recordings, read_sets, write_recordings, write_set_trials
from workspace import Workspace

from scubm_cli.io.atomic import write_text
from scubm_cli.io.data_directory import write_data_directory

_SD_TEST_STRIDE = 4
_SD_MODELS_PER_TEST = 11  # As in SRE 2001.
_SHORTEN_FILE_COUNT = 60


def _compare_commands(label: str, commands: Sequence[Command]) -> None:
    """Print the row of the reference's command and this checkout's."""
    reference, current = measure_interleaved(commands)
    cells = [f"{run.wall_seconds:.1f} / {run.cpu_seconds:.1f}" for run in (reference, current)]
    wall_ratio = format_ratio(reference.wall_seconds, current.wall_seconds)
    cpu_ratio = format_ratio(reference.cpu_seconds, current.cpu_seconds)
    print_row(label, "Wall / CPU seconds", *cells, f"{wall_ratio} / {cpu_ratio}")


def _compare_sd_si(workspace: Workspace, checkouts: Sequence[Path]) -> None:
    sets = read_sets(workspace.prepare_encoded_corpus())
    sets["test"] = sets["test"][::_SD_TEST_STRIDE]
    write_set_trials(Path("trials"), sets, _SD_MODELS_PER_TEST)
    # The reference writes the features and the UBM, which both checkouts can read.
    for name in SET_NAMES:
        write_data_directory(Path(name), sets[name])
        Command(f"scubm extract-feats {name} {name}.h5", checkout=checkouts[0]).run()
    Command("scubm train-ubm --grow-frames 100 --passes 1 background.h5 ubm.h5", checkout=checkouts[0]).run()
    for label, template in (
        ("`train-sd`, 8 × 2048 Gaussians", "train-sd --components 8 ubm.h5 enroll.h5 sd{0}.h5"),
        (
            f"`score` with those, {len(sets['test'])} tests × {_SD_MODELS_PER_TEST} models",
            "score ubm.h5 sd{0}.h5 test.h5 trials scores{0}.h5",
        ),
    ):
        scripts = [f"scubm {template.format(index)}" for index in range(len(checkouts))]
        _compare_commands(
            label, [Command(script, script.split()[-1], root) for script, root in zip(scripts, checkouts, strict=True)]
        )


def _compare_shorten(workspace: Workspace, checkouts: Sequence[Path]) -> None:
    """Print the rate of `extract-feats` on shorten files, less its time on the first."""
    utterances = read_sets(workspace.prepare_corpus())["enroll"][: 1 + workspace.scale_count(_SHORTEN_FILE_COUNT)]
    recordings = list(iter_recordings(utterances))
    write_recordings(Path("shorten-all"), recordings, write_shorten)
    write_recordings(Path("shorten-one"), recordings[:1], write_shorten)
    sample_count = sum(len(samples) for _, samples in recordings[1:])
    # The reference does not depend on desphere-native, but would use this environment's copy.
    write_text(Path("hidden/desphere_native.py"), "raise ImportError\n")
    rates = []
    for checkout, program in zip(checkouts, ("PYTHONPATH=$PYTHONPATH:hidden scubm", "scubm"), strict=True):
        scripts = [f"{program} extract-feats --threads 1 shorten-{name} out.h5" for name in ("all", "one")]
        run, startup = measure_interleaved([Command(script, "out.h5", checkout) for script in scripts], 10)
        rates.append(sample_count / 1e6 / (run.cpu_seconds - startup.cpu_seconds))
    label = "`extract-feats` on shorten SPHERE"
    print_row(label, "Million samples a CPU second", *(f"{rate:.1f}" for rate in rates), format_ratio(*rates[::-1]))


def run_section(workspace: Workspace) -> None:
    """Print the table of the default recipe, SD+SI and shorten."""
    options = workspace.options
    checkouts = options.reference, ROOT
    for checkout in checkouts:
        workspace.compile_kernels(checkout)
    print_header("Beside the previous release", "Work", "Measure", "Previous", "This", "Speed-up")
    recipe_options = f"--corpus {workspace.prepare_corpus()}"
    recipes = [build_recipe_command(recipe_options, checkout=checkout) for checkout in checkouts]
    _compare_commands("The nine paper systems, from GSM audio to the report", recipes)
    _compare_sd_si(workspace, checkouts)
    _compare_shorten(workspace, checkouts)
