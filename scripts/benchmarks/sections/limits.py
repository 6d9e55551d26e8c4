"""Time and memory on long lists, large models and extreme file lengths, and of a trained system. All cores are used."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from measurement import MEASUREMENT_TITLES, Command, build_recipe_command, run_script
from tables import print_header, print_row
from workloads import (
    DataSets,
    concatenate_audio,
    list_utterances,
    read_sets,
    write_random_trials,
    write_recordings,
    write_set_trials,
)
from workspace import Workspace

from scubm_cli import load_system
from scubm_cli.errors import InputError
from scubm_cli.io.data_directory import estimate_duration, write_data_directory
from scubm_cli.system.speaker_set import SpeakerSet

_MODELS_PER_TEST = 70  # The mean of libri-phone's own trial list.
_LONG_FILES_PER_SET = 8
_CALL_COUNT = 20


def _print_measurement(label: str, command: Command) -> None:
    print_row(label, *command.measure().format_cells())


def _measure_evaluation(model_count: int, test_count: int) -> None:
    rng = np.random.default_rng(0)
    with Path("trials").open("w") as trials, Path("scores.txt").open("w") as scores:
        for test in range(test_count):
            is_target = np.arange(model_count) == test % model_count
            values = (rng.standard_normal(model_count) + 2 * is_target).tolist()
            labels = np.where(is_target, "target", "nontarget").tolist()
            trials.writelines(f"m{model} t{test} {label}\n" for model, label in enumerate(labels))
            scores.writelines(f"m{model} t{test} {value:.5f}\n" for model, value in enumerate(values))
    label = f"`eval-det`, {model_count * test_count:,} trials, both lists as text"
    _print_measurement(label, Command("scubm eval-det trials scores.txt"))


def _measure_large_models(sets: DataSets) -> None:
    """Print the rows at 2048 × 60. Each of up to 1000 utterances is both a model and a test."""
    utterances = [replace(utterance, speaker=utterance.id) for utterance in list_utterances(sets)][:1000]
    utterance_ids = [utterance.id for utterance in utterances]
    write_data_directory(Path("many"), utterances)
    write_data_directory(Path("background"), sets["background"])
    write_random_trials(Path("trials"), utterance_ids, utterance_ids, len(utterance_ids))
    run_script("""for name in many background; do scubm extract-feats --c0 --ceps 19 $name $name.h5; done
        scubm train-ubm --grow-frames 50 --passes 0 background.h5 ubm.h5
        for name in many background; do scubm collect-stats ubm.h5 $name.h5 $name-stats.h5; done
        scubm map-adapt --passes 1 ubm.h5 many-stats.h5 models.h5""")
    for label, arguments in {
        f"`score --method linear`, {len(utterances) ** 2:,} trials at 2048 × 60": (
            "score --method linear ubm.h5 models.h5 many-stats.h5 trials linear.h5"
        ),
        f"`train-channel`, 2048 × 60, rank 50, {len(sets['background'])} recordings": (
            "train-channel --rank 50 ubm.h5 background-stats.h5 channel.h5"
        ),
        "`train-ivector` on those, rank 400, two passes": (
            "train-ivector --rank 400 --passes 2 ubm.h5 background-stats.h5 extractor.h5"
        ),
        "`extract-ivectors` on those": "extract-ivectors extractor.h5 background-stats.h5 ivectors.h5",
    }.items():
        _print_measurement(label, Command(f"scubm {arguments}", arguments.split()[-1]))


def _measure_best_recipe(label: str, corpus: Path) -> None:
    _print_measurement(label, build_recipe_command(f"--corpus {corpus} --systems best"))


def _measure_file_lengths(sets: DataSets) -> None:
    """Print the rows of `best` on the same audio as segments of 2 s and as long files, with arbitrary labels."""
    for name, utterances in sets.items():
        segments = [
            replace(utterance, id=f"{utterance.id}-{start}", start=start, end=start + 2)
            for utterance in utterances
            for start in range(0, int(estimate_duration(utterance)) - 2, 2)
        ]
        write_data_directory(Path("short", name), segments)
        write_recordings(Path("long", name), concatenate_audio(name, utterances, _LONG_FILES_PER_SET))
    for corpus, noun in ((Path("short"), "segments of 2 s"), (Path("long"), "long files")):
        corpus_sets = read_sets(corpus)
        write_set_trials(corpus / "trials", corpus_sets, _MODELS_PER_TEST)
        _measure_best_recipe(f"`best` on libri-phone as {len(list_utterances(corpus_sets)):,} {noun}", corpus)


def _measure_calls(label: str, calls: Sequence[Callable[[], object]]) -> list[int]:
    """Print the CPU seconds of the first call and of later ones. Return the indices of the calls that gave a result."""
    seconds_by_index = {}
    for index, call in enumerate(calls):
        start_time = time.process_time()
        try:
            call()
        except InputError:  # The audio check refuses a few recordings.
            continue
        seconds_by_index[index] = time.process_time() - start_time
    first_seconds, *later_seconds = seconds_by_index.values()
    print_row(
        f"{label}: first call / median of later ones", "", f"{first_seconds:.2f} / {median(later_seconds):.2f}", ""
    )
    return list(seconds_by_index)


def _measure_system(sets: DataSets, speaker_count: int) -> None:
    """Print the rows of the system in `exp`. The speakers repeat real models, whose values do not affect the time."""
    run_script("scubm export-system exp system.h5")
    system = load_system("system.h5")
    pairs = list(zip(sets["enroll"], sets["test"][:_CALL_COUNT], strict=False))
    audio_seconds = median(sum(map(estimate_duration, pair)) for pair in pairs)
    calls = [partial(system.verify, [enrolment.source], test.source) for enrolment, test in pairs]
    pairs = [pairs[index] for index in _measure_calls(f"`verify` in Python, {audio_seconds:.0f} s of audio", calls)]
    Path("test.wav").symlink_to(pairs[0][1].source)

    enrolled = system.enroll({enrolment.id: [enrolment.source] for enrolment, _ in pairs})
    rows = [index % len(pairs) for index in range(speaker_count)]
    renamed = [replace(enrolled.speakers[row], name=f"speaker{index}") for index, row in enumerate(rows)]
    speakers = SpeakerSet(enrolled.system_id, renamed, enrolled.models.select_rows(rows))
    speakers.save("speakers.h5")
    calls = [partial(system.identify, speakers, test.source) for _, test in pairs]
    _measure_calls(f"`identify` in Python, among {speaker_count:,} speakers", calls)
    _print_measurement("`scubm identify` among those", Command("scubm identify system.h5 speakers.h5 test.wav"))


def run_section(workspace: Workspace) -> None:
    """Print one run of each workload."""
    corpus = workspace.prepare_encoded_corpus()
    sets = read_sets(corpus)
    print_header("Large inputs", "Work", *MEASUREMENT_TITLES)
    _measure_evaluation(workspace.scale_count(2000), workspace.scale_count(5000))
    _measure_large_models(sets)
    _measure_best_recipe("The `best` recipe on libri-phone as PCM", corpus)
    _measure_system(sets, workspace.scale_count(5000))
    _measure_file_lengths(sets)
