"""A model of the recordings that calibrated a system, which measures how atypical a new recording is.

For each range of speech durations, one Gaussian models the channel descriptors and another the dynamics. Thresholds
come from distances of people who were held out of the fit, so a new speaker is not atypical merely for being new.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scubm_cli.frontend.descriptors import CHANNEL_DIM, DYNAMICS_DIM, STEP_MS, compute_continuity, compute_descriptors

MIN_SPEECH_SECONDS = 0.8  # In less, noise cannot be told from speech.
MIN_SPEECH_FRAMES = round(1000 * MIN_SPEECH_SECONDS / STEP_MS)
MIN_RECORDINGS = 6
# Range k holds MIN_SPEECH_FRAMES × 2^k frames, or up to twice that. Shorter speech gives noisier descriptors.
_MAX_RANGE_COUNT = 5
_MIN_RANGE_FRACTION = 0.5  # Of the recordings, which must be long enough for a range.
_FOLD_COUNT = 20
_MIN_SHRINKAGE = 1e-3
_VARIANCE_FLOOR = 1e-4
_THRESHOLD_QUANTILE = 0.98
_DYNAMICS_MARGIN = 1.25  # Other sounds lie far from speech, so this test can spare nearly all atypical speech.
_CONTINUITY_DEVIATIONS = 2.75  # A separate test, since the Gaussian is insensitive to any single direction.
_MAX_WINDOWS = 16

type Excerpts = list[tuple[np.ndarray, np.ndarray]]  # One recording's descriptors in each range that it can fill.


class Distances(NamedTuple):
    """Squared Mahalanobis distances, as multiples of their thresholds. A value above 1 is atypical."""

    channel: float
    dynamics: float


def _compute_distances(descriptors: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> np.ndarray:
    offsets = descriptors - mean
    return ((offsets @ precision) * offsets).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class AudioModel:
    """The Gaussians of each duration range, for audio at `sample_rate` Hz. It has no range if recordings were too few.

    Means are (ranges, dim). Precisions are (ranges, dim, dim), and are divided by their thresholds.
    `continuity_margins`, (ranges,), is how far a recording's `compute_continuity` may fall below the mean's.
    """

    sample_rate: int
    channel_means: np.ndarray
    channel_precisions: np.ndarray
    dynamics_means: np.ndarray
    dynamics_precisions: np.ndarray
    continuity_margins: np.ndarray

    @property
    def range_count(self) -> int:
        return len(self.channel_means)

    def measure_distances(self, speech_bands: np.ndarray) -> Distances:
        """Return the distances of a result of `select_speech_bands`, which has at least MIN_SPEECH_FRAMES frames.

        A recording beyond the last range gets the median over windows of that range's length.
        """
        index = min(int(math.log2(len(speech_bands) / MIN_SPEECH_FRAMES)), self.range_count - 1)
        windows = np.array_split(speech_bands, len(speech_bands) // (MIN_SPEECH_FRAMES << index))
        descriptors = map(compute_descriptors, windows[:: math.ceil(len(windows) / _MAX_WINDOWS)])
        channel, dynamics = map(np.array, zip(*descriptors, strict=True))
        channel_distances = _compute_distances(channel, self.channel_means[index], self.channel_precisions[index])
        dynamics_distances = _compute_distances(dynamics, self.dynamics_means[index], self.dynamics_precisions[index])
        deficits = compute_continuity(self.dynamics_means[index] - dynamics).clip(0) / self.continuity_margins[index]
        dynamics_distances = np.maximum(dynamics_distances, deficits**2)
        return Distances(float(np.median(channel_distances)), float(np.median(dynamics_distances)))


def describe_excerpts(speech_bands: np.ndarray, rng: np.random.Generator) -> Excerpts:
    """Return the descriptors of one random excerpt of `speech_bands`, (frames, filters), for each duration range."""
    excerpts = []
    for index in range(_MAX_RANGE_COUNT):
        min_length = MIN_SPEECH_FRAMES << index
        if len(speech_bands) >= min_length:
            length = min(int(rng.integers(min_length, 2 * min_length)), len(speech_bands))
            start = rng.integers(len(speech_bands) - length + 1)
            excerpts.append(compute_descriptors(speech_bands[start : start + length]))
    return excerpts


def _fit_gaussian(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and precision of `descriptors`, (count, dim). Few rows shrink the correlations toward zero."""
    count, dim = descriptors.shape
    covariance = np.cov(descriptors.T, bias=True)
    shrinkage = np.clip((dim / count) ** 2 / 4, _MIN_SHRINKAGE, 0.5)
    diagonal = np.diag(shrinkage * np.diag(covariance) + _VARIANCE_FLOOR)
    return descriptors.mean(axis=0), np.linalg.inv((1 - shrinkage) * covariance + diagonal)


def _compute_sampling_margin(count: int) -> float:
    """Return the factor that widens a threshold from `count` recordings, since a small sample lacks the tail."""
    return 1 + 5 / count


def _fit_range(descriptors: np.ndarray, people: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `descriptors`, (count, dim), and their precision over `margin` times the threshold."""
    folds = np.unique(people, return_inverse=True)[1] % _FOLD_COUNT
    if not folds.any():  # With one person, recordings are held out instead.
        folds = np.arange(len(people)) % _FOLD_COUNT
    distances = np.empty(len(descriptors))
    for fold in np.unique(folds):
        distances[folds == fold] = _compute_distances(
            descriptors[folds == fold], *_fit_gaussian(descriptors[folds != fold])
        )
    margin *= _compute_sampling_margin(len(distances))
    threshold = max(margin * np.quantile(distances, _THRESHOLD_QUANTILE), descriptors.shape[1])
    mean, precision = _fit_gaussian(descriptors)
    return mean, precision / threshold


def fit_audio_model(recordings: Sequence[Excerpts], people: np.ndarray, sample_rate: int) -> AudioModel:
    """Return the model of `recordings`, from `describe_excerpts`. `people`, (recordings,), has their speakers."""
    range_counts = np.array([len(excerpts) for excerpts in recordings])
    min_count = max(MIN_RECORDINGS, _MIN_RANGE_FRACTION * np.count_nonzero(range_counts))
    range_count = sum(int((range_counts > index).sum() >= min_count) for index in range(_MAX_RANGE_COUNT))
    model = AudioModel(
        sample_rate,
        channel_means=np.empty((range_count, CHANNEL_DIM)),
        channel_precisions=np.empty((range_count, CHANNEL_DIM, CHANNEL_DIM)),
        dynamics_means=np.empty((range_count, DYNAMICS_DIM)),
        dynamics_precisions=np.empty((range_count, DYNAMICS_DIM, DYNAMICS_DIM)),
        continuity_margins=np.empty(range_count),
    )
    for index in range(range_count):
        rows = np.flatnonzero(range_counts > index)
        channel, dynamics = map(np.array, zip(*(recordings[row][index] for row in rows.tolist()), strict=True))
        model.channel_means[index], model.channel_precisions[index] = _fit_range(channel, people[rows], 1)
        model.dynamics_means[index], model.dynamics_precisions[index] = _fit_range(
            dynamics, people[rows], _DYNAMICS_MARGIN
        )
        deviation = np.sqrt(compute_continuity(dynamics).var() + _VARIANCE_FLOOR)
        model.continuity_margins[index] = _CONTINUITY_DEVIATIONS * _compute_sampling_margin(len(rows)) * deviation
    return model
