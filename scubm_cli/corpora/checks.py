"""Consistency checks between data directories and trials that are individually valid. Each yields error messages."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from scubm_cli.errors import format_count, format_examples
from scubm_cli.io.data_directory import Utterance
from scubm_cli.io.identical_files import find_identical_files
from scubm_cli.io.trials import Trials

UtteranceSets = Mapping[str, Sequence[Utterance]]  # By set name, such as "background", "enroll" or "test".


def find_shared_speakers(sets: UtteranceSets, people: Mapping[str, str]) -> Iterator[str]:
    """Yield a message for each of enroll and test that shares speakers with the background.

    `people` maps speaker and utterance ids to people, which reveals one person under different ids.
    """

    def collect_identities(set_name: str) -> set[str]:
        utterances = sets.get(set_name, [])
        speakers = {utterance.speaker for utterance in utterances}
        ids = speakers | {utterance.id for utterance in utterances}
        return speakers | {people[key] for key in ids if key in people}

    background_identities = collect_identities("background")
    for set_name in ("enroll", "test"):
        if shared := sorted(background_identities & collect_identities(set_name)):
            yield f"background and {set_name} share {format_count(len(shared), 'speaker')}: {format_examples(shared)}."


def is_pair_protocol(sets: UtteranceSets) -> bool:
    """Return whether every model is one utterance, named as that utterance is."""
    return bool(sets.get("enroll")) and all(utterance.speaker == utterance.id for utterance in sets["enroll"])


def _find_same_recording_trials(trials: Trials, recording_indices: Mapping[str, Mapping[str, int]]) -> list[str]:
    """Return the trials with one recording on both sides. `recording_indices` is by set name and utterance id."""
    model_recordings = np.array([recording_indices["enroll"].get(name, -1) for name in trials.models])
    test_recordings = np.array([recording_indices["test"].get(name, -2) for name in trials.tests])
    is_same = model_recordings[trials.model_index] == test_recordings[trials.test_index]
    return [trials.format_trial(index) for index in np.flatnonzero(is_same).tolist()]


def _index_recordings(sets: UtteranceSets) -> dict[str, dict[str, int]]:
    """Return a recording index by set name and utterance id. Links and copies of a file's channel share one index."""
    sources = dict.fromkeys(utterance.source for utterances in sets.values() for utterance in utterances)
    real_paths = {source: os.path.realpath(source) for source in sources}
    first_copies = {path: group[0] for group in find_identical_files(real_paths.values()) for path in group}

    index_by_recording: dict[tuple[str, int], int] = {}

    def index_recording(utterance: Utterance) -> int:
        real_path = real_paths[utterance.source]
        recording = first_copies.get(real_path, real_path), utterance.channel or 0
        return index_by_recording.setdefault(recording, len(index_by_recording))

    return {
        set_name: {utterance.id: index_recording(utterance) for utterance in utterances}
        for set_name, utterances in sets.items()
    }


def find_shared_recordings(sets: UtteranceSets, trials: Trials | None = None) -> Iterator[str]:
    """Yield a message for each pair of `sets` that use the same channel of one file, or of a link or copy of it.

    In an utterance-pair protocol, enroll and test may share a recording unless one of `trials` has it on both sides.
    """
    recording_indices = _index_recordings(sets)
    for first_name, second_name in combinations(sets, 2):
        if (first_name, second_name) == ("enroll", "test") and trials and is_pair_protocol(sets):
            if shared := _find_same_recording_trials(trials, recording_indices):
                count = format_count(len(shared), "trial")
                yield f"enroll and test share a recording on both sides of {count}: {format_examples(shared)}."
            continue
        first_ids = {index: name for name, index in recording_indices[first_name].items()}
        second_ids = {index: name for name, index in recording_indices[second_name].items()}
        if shared := sorted(f"{first_ids[key]} = {second_ids[key]}" for key in first_ids.keys() & second_ids.keys()):
            count = format_count(len(shared), "recording")
            yield f"{first_name} and {second_name} share {count}: {format_examples(shared)}."


def find_unmatched_trials(sets: UtteranceSets, trials: Trials, people: Mapping[str, str]) -> Iterator[str]:
    """Yield a message for each of enroll, test and `people` that is given and lacks ids of `trials`."""
    if "enroll" in sets:
        speakers = {utterance.speaker for utterance in sets["enroll"]}
        if missing_ids := sorted(set(trials.models) - speakers):
            yield (
                f"The trials name models that are not speakers of enroll: {format_examples(missing_ids)} "
                f"({len(missing_ids)} in total)."
            )
    if "test" in sets:
        utterance_ids = {utterance.id for utterance in sets["test"]}
        if missing_ids := sorted(set(trials.tests) - utterance_ids):
            yield (
                f"The trials name tests that are not utterances of test: {format_examples(missing_ids)} "
                f"({len(missing_ids)} in total)."
            )
    if people and (missing_ids := [name for name in trials.models + trials.tests if name not in people]):
        count = format_count(len(missing_ids), "model or test", "models or tests")
        yield f"The people file lacks {count}: {format_examples(missing_ids)}."
