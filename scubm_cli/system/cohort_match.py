"""Recognises a background speaker in new audio, by its scores against the cohort.

A speaker's own recordings in the cohort widen the spread of the impostor scores, which lowers their ratio.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from scubm_cli.speakers.score_norm import SegmentMetadata

_MAD_TO_STD = 1.4826
_MIN_THRESHOLD = 4.0  # Standard deviations. A small experiment underestimates how similar two people can be.
_THRESHOLD_MARGIN = 1.01


@dataclass(frozen=True, eq=False)
class CohortMatch:
    """How far each of `names` scores above the cohort's median for each of `speakers`, in standard deviations."""

    names: np.ndarray
    speakers: np.ndarray
    values: np.ndarray  # (names, speakers)


def compute_match(names: Sequence[str], scores: np.ndarray, cohort: SegmentMetadata) -> CohortMatch:
    """Return the match of `scores`, (names, cohort entries). A speaker's value is that of their best entry."""
    order = np.argsort(cohort.speakers, kind="stable")
    scores = scores[:, order]
    deviations = scores - np.median(scores, axis=1, keepdims=True)
    spreads = _MAD_TO_STD * np.median(np.abs(deviations), axis=1, keepdims=True)
    speakers, starts = np.unique(cohort.speakers[order], return_index=True)
    values = np.maximum.reduceat(deviations, starts, axis=1) / np.maximum(spreads, 1e-9)
    return CohortMatch(np.array(names), speakers, values)


def _average_matches(matches: Sequence[CohortMatch]) -> CohortMatch:
    """Return the mean of `matches`, over the names and speakers that they share."""
    names = reduce(np.intersect1d, (match.names for match in matches))
    speakers = reduce(np.intersect1d, (match.speakers for match in matches))
    total = np.zeros((len(names), len(speakers)))
    for match in matches:
        order = np.argsort(match.names)
        rows = order[np.searchsorted(match.names, names, sorter=order)]
        total += match.values[np.ix_(rows, np.searchsorted(match.speakers, speakers))]
    return CohortMatch(names, speakers, total / len(matches))


def fit_threshold(matches: Sequence[CohortMatch]) -> float:
    """Return a value that none of `matches` reaches. They are of speakers who are not in the background."""
    highest = _average_matches(matches).values.max(initial=0) if matches else 0
    return max(_MIN_THRESHOLD, _THRESHOLD_MARGIN * float(highest))


def find_speakers(matches: Sequence[CohortMatch], threshold: float) -> list[str]:
    """Return the speakers for whom the `matches` of one name exceed `threshold`."""
    if not matches:
        return []
    average = _average_matches(matches)
    return average.speakers[average.values[0] > threshold].tolist()
