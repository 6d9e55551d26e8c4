"""Trials among held-out background speakers, which choose the back end and fusion weights without evaluated trials."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

COHORT_SIZE = 2000
_FOLD_COUNT = 4
_MIN_PEOPLE = 8
_MAX_RECORDINGS_PER_PERSON = 12  # Target trials grow with the square, so one person could otherwise dominate.
_MAX_FOLD_RECORDINGS = 500
_MIN_REPEATED_PEOPLE = 8


@dataclass(frozen=True, eq=False)
class BackgroundLabels:
    """The labels of background utterances. Each array has shape (utterance_count,).

    Attributes:
        speakers: The classes to train on. A speed-perturbed copy has a speaker of its own.
        people: The speaker of the original recording.
        recordings: The id of the original recording.
        is_original: False for an augmented copy.
    """

    speakers: np.ndarray
    people: np.ndarray
    recordings: np.ndarray
    is_original: np.ndarray

    @staticmethod
    def from_table(ids: Sequence[str], speakers: Sequence[str], copies: np.ndarray) -> BackgroundLabels:
        """Derive the labels from an utterance table, in which a copy's id is its original's with `#` suffixes."""
        original_speakers = {ids[row]: speakers[row] for row in np.flatnonzero(copies == 0).tolist()}
        recordings = []
        for recording in ids:
            while recording not in original_speakers and "#" in recording:
                recording = recording.rpartition("#")[0]
            recordings.append(recording)
        people = list(map(original_speakers.get, recordings, speakers, strict=True))
        return BackgroundLabels(np.array(speakers), np.array(people), np.array(recordings), copies == 0)

    def select_rows(self, rows: np.ndarray) -> BackgroundLabels:
        """Return the labels of only `rows`, which are indices or a mask."""
        return BackgroundLabels(self.speakers[rows], self.people[rows], self.recordings[rows], self.is_original[rows])

    def count_repeated_people(self) -> int:
        """Return the number of people with at least two original recordings."""
        return int((np.unique(self.people[self.is_original], return_counts=True)[1] > 1).sum())


@dataclass(frozen=True, eq=False)
class Fold:
    """The rows to train on, and trials between the `model_rows` and `test_rows` of other people.

    `cohort_rows` are original recordings among `training_rows`. `is_trial` and `is_target` are (test_count,
    model_count) masks.
    """

    training_rows: np.ndarray
    cohort_rows: np.ndarray
    model_rows: np.ndarray
    test_rows: np.ndarray
    is_trial: np.ndarray
    is_target: np.ndarray


def select_balanced_rows(
    rows: np.ndarray, people: np.ndarray, max_count: int, max_per_person: float = np.inf
) -> np.ndarray:
    """Return at most `max_count` of `rows`, sorted, taken from their `people`, (len(rows),), in round-robin order."""
    order = np.argsort(people, kind="stable")
    ranks = np.arange(len(rows)) - np.searchsorted(people[order], people[order])
    priorities = ranks + np.random.default_rng(0).random(len(rows))  # The fraction shuffles each round.
    selected = np.argsort(priorities)[:max_count]
    return np.sort(rows[order[selected[ranks[selected] < max_per_person]]])


def _select_model_rows(labels: BackgroundLabels, people: np.ndarray) -> np.ndarray:
    """Return a bounded number of the original recordings of `people`, in their order."""
    rows: list[int] = []
    for person in people:
        if len(rows) >= _MAX_FOLD_RECORDINGS:
            break
        rows += np.flatnonzero(labels.is_original & (labels.people == person))[:_MAX_RECORDINGS_PER_PERSON].tolist()
    return np.sort(rows)


def split_folds(labels: BackgroundLabels, prefers_originals: bool = False) -> list[Fold]:
    """Return folds that share no person between training and trials, or none if the background cannot support them.

    Models are original recordings, and tests are also their channel copies. A model meets a copy of its own recording
    only if few people have two recordings. Otherwise, `prefers_originals` leaves the copies out of the tests.
    """
    people, recording_counts = np.unique(labels.people[labels.is_original], return_counts=True)
    if len(people) < _MIN_PEOPLE:
        return []
    people = people[np.argsort(-recording_counts, kind="stable")]  # This balances the target trials across folds.
    allows_same_recording = labels.count_repeated_people() < _MIN_REPEATED_PEOPLE
    folds = []
    for index in range(_FOLD_COUNT):
        held_out_people = people[index::_FOLD_COUNT]
        is_training = ~np.isin(labels.people, held_out_people)
        model_rows = _select_model_rows(labels, held_out_people)
        test_rows = np.flatnonzero(
            np.isin(labels.recordings, labels.recordings[model_rows]) & (labels.speakers == labels.people)
        )
        if prefers_originals and not allows_same_recording:
            test_rows = model_rows
        if allows_same_recording:
            is_trial = test_rows[:, None] != model_rows
        else:
            is_trial = labels.recordings[test_rows, None] != labels.recordings[model_rows]
        is_target = labels.people[test_rows, None] == labels.people[model_rows]
        if not is_target[is_trial].any():
            return []
        cohort_rows = np.flatnonzero(is_training & labels.is_original)
        cohort_rows = select_balanced_rows(cohort_rows, labels.people[cohort_rows], COHORT_SIZE)
        folds.append(Fold(np.flatnonzero(is_training), cohort_rows, model_rows, test_rows, is_trial, is_target))
    return folds


def collect_trial_values(folds: Sequence[Fold], matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Return the values, (trial_count,), that each fold's (test_count, model_count) matrix has for its trials."""
    return np.concatenate([matrix[fold.is_trial] for fold, matrix in zip(folds, matrices, strict=True)])
