"""Unsupervised domain adaptation for cosine scoring. docs/method.md derives it.

Offsets are in units of the UBM's standard deviations, after channel compensation.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scubm_cli.gmm.model import Gmm
from scubm_cli.speakers.channel import RELEVANCE, BaumWelchStats
from scubm_cli.validation import check_integer, check_length, check_positive

_PRIOR_SPEAKERS = 1.0  # Pulls the shift of a component that few speakers occupy toward zero.
_NOISE_INFLATION = 1.25  # The shift's sampling noise is itself an estimate, and too little shrinkage harms more.
_MAX_DIRECTIONS = 25
_SPEAKERS_PER_DIRECTION = 3
_DAMPING = 0.3  # The fraction of each dominant direction that is removed.
_WEIGHT_EXPONENT = 0.7
_MATCH_TOLERANCE = 0.01  # Relative L1 distance under which two count vectors are the same recording's.


@dataclass(frozen=True, eq=False)
class CentredGmm(Gmm):
    """A model enrolled in a `Domain`. `biases`, (C,), cancels the effect of its own speech on the domain's shift."""

    biases: np.ndarray


@dataclass(frozen=True, eq=False)
class Domain:
    """How the target speech differs from the cohort under one UBM, and the cohort's dominant directions.

    Attributes:
        relevance: The MAP relevance factor of the vectors that the cosine compares, in frames.
        cohort_mean: The mean offset of the cohort's speakers, (C, D).
        sums: The target speakers' summed MAP offsets from `cohort_mean`, (C, D).
        counts: The target recordings' occupancies, (recordings, C).
        scales: Each target recording's factor in `sums`, 1 / (its speaker's occupancy + 16), (recordings, C).
        shrinkage: The fraction of the estimated shift that is applied, from 0 to 1.
        directions: Orthonormal rows, (rank, C × D), along which the cohort's vectors vary most.
    """

    relevance: float
    cohort_mean: np.ndarray
    sums: np.ndarray
    counts: np.ndarray
    scales: np.ndarray
    shrinkage: float
    directions: np.ndarray

    @cached_property
    def _speaker_counts(self) -> np.ndarray:
        return (self.counts * self.scales).sum(axis=0)

    @cached_property
    def _frame_counts(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @cached_property
    def shift(self) -> np.ndarray:
        """What is subtracted from every test frame's offset, (C, D)."""
        return self._compute_shift(self.sums, self._speaker_counts)

    def _compute_shift(self, sums: np.ndarray, speaker_counts: np.ndarray) -> np.ndarray:
        return (self.shrinkage * sums / (speaker_counts[:, None] + _PRIOR_SPEAKERS)).astype(np.float32)

    def drop_shift(self) -> Domain:
        """Return the domain as it applies to the cohort's own speech, which is not shifted."""
        return replace(self, shrinkage=0.0)

    def damp_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Shorten `vectors`, (n, C × D), along the dominant directions, in place."""
        vectors -= (np.float32(_DAMPING) * (vectors @ self.directions.T)) @ self.directions
        return vectors

    def _find_rows(self, counts: np.ndarray) -> set[int]:
        """Return the rows of the target recordings that have these `counts`, (C,)."""
        tolerance = _MATCH_TOLERANCE * counts.sum()
        rows = np.flatnonzero(np.abs(self._frame_counts - counts.sum()) < tolerance)
        return set(rows[np.abs(self.counts[rows] - counts).sum(axis=1) < tolerance].tolist())

    def enrol_speaker(self, ubm: Gmm, recordings: Iterable[BaumWelchStats], relevance: float) -> CentredGmm:
        """Return the MAP model of `recordings`, centred by a shift that was estimated without them."""
        counts = np.zeros(ubm.size)
        offsets = np.zeros(ubm.means.shape)
        other_sums = self.sums.astype(np.float64)
        other_counts = self._speaker_counts.astype(np.float64)
        removed_rows: set[int] = set()
        for stats in recordings:
            stats.check_shape(ubm.means.shape)
            for recording_counts, recording_offsets in zip(stats.counts, stats.offsets, strict=True):
                counts += recording_counts
                offsets += recording_offsets
                rows = self._find_rows(recording_counts) - removed_rows  # A recording may be listed twice.
                removed_rows |= rows
                scales = self.scales[sorted(rows)].sum(axis=0)
                other_sums -= scales[:, None] * (recording_offsets - recording_counts[:, None] * self.cohort_mean)
                other_counts -= scales * recording_counts
        shift = self._compute_shift(other_sums, other_counts)
        model_offsets = (offsets - counts[:, None] * shift) / (counts[:, None] + relevance)

        # Tests are centred by `self.shift`, and the first term turns that into `shift`. A model and a test then
        # share the shift's sampling noise, which raises their score. The second term estimates that from how far
        # this speaker would move the shift.
        speaker_sums, speaker_counts = _compute_map_offsets(counts, offsets, self.cohort_mean)
        speaker_effect = self._compute_shift(other_sums + speaker_sums, other_counts + speaker_counts) - shift
        biases = (model_offsets * (self.shift - shift - self.shrinkage * speaker_effect)).sum(axis=1)
        return CentredGmm(ubm.weights, ubm.means + model_offsets * np.sqrt(ubm.variances), ubm.variances, biases)


def compute_cosine_weights(ubm: Gmm) -> np.ndarray:
    """Return each component's weight in the cosine, (C,). Rare components count for more than their mixture weight."""
    return ubm.weights**_WEIGHT_EXPONENT


def _compute_map_offsets(counts: np.ndarray, offsets: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a speaker's MAP offsets from `origin`, (C, D), and the weight of the data in them, (C,)."""
    return (offsets - counts[:, None] * origin) / (counts[:, None] + RELEVANCE), counts / (counts + RELEVANCE)


def _find_directions(cohort: BaumWelchStats, weights: np.ndarray, relevance: float, rank: int) -> np.ndarray:
    """Return the first `rank` principal directions of the cohort's unit vectors, by way of their Gram matrix."""
    scales = np.sqrt(weights, dtype=np.float32)[:, None] / (cohort.counts[:, :, None] + relevance)
    vectors = (cohort.offsets * scales).reshape(len(scales), -1)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-15)
    eigenvectors = np.linalg.eigh((vectors @ vectors.T).astype(np.float64)).eigenvectors
    directions = eigenvectors.T[::-1][:rank].astype(np.float32) @ vectors
    return directions / np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-3)


def _estimate_shrinkage(total_energy: float, speaker_energy: float, speaker_count: int) -> float:
    """Return the James-Stein factor, from the squared length of the speakers' sum and their summed squared lengths."""
    if speaker_count < 2 or total_energy == 0:
        return 0.0
    noise_energy = (speaker_count * speaker_energy - total_energy) / (speaker_count - 1)
    return float(np.clip(1 - _NOISE_INFLATION * noise_energy / total_energy, 0, 1))


def estimate_domain(
    ubm: Gmm,
    cohort: BaumWelchStats,
    cohort_speakers: np.ndarray,
    target_speakers: Iterable[BaumWelchStats],
    relevance: float,
) -> Domain:
    """Estimate how the speech of `target_speakers`, one item for each, differs from that of `cohort`.

    `cohort_speakers`, (n,), labels the cohort's recordings. With fewer than two target speakers nothing is shifted.
    """
    cohort.check_shape(ubm.means.shape)
    check_integer("The number of cohort recordings", len(cohort.counts), 1)
    check_length("cohort_speakers", cohort_speakers, len(cohort.counts), "cohort recording")
    check_positive("relevance", relevance)
    origin = np.zeros(ubm.means.shape)
    cohort_sums = np.zeros(ubm.means.shape)
    cohort_counts = np.full(ubm.size, 1e-3)
    labels = np.unique(cohort_speakers)
    for label in labels:
        rows = np.asarray(cohort_speakers) == label
        offsets, weights = _compute_map_offsets(cohort.counts[rows].sum(0), cohort.offsets[rows].sum(0), origin)
        cohort_sums += offsets
        cohort_counts += weights
    cohort_mean = cohort_sums / cohort_counts[:, None]

    sums = np.zeros(ubm.means.shape)
    speaker_energy = 0.0
    counts = []
    scales = []
    for stats in target_speakers:
        stats.check_shape(ubm.means.shape)
        speaker_counts = stats.counts.sum(axis=0)
        offsets, _ = _compute_map_offsets(speaker_counts, stats.offsets.sum(axis=0), cohort_mean)
        sums += offsets
        speaker_energy += ubm.weights @ (offsets**2).sum(axis=1)
        counts.append(stats.counts)
        scales.append(np.broadcast_to(1 / (speaker_counts + RELEVANCE), stats.counts.shape))
    no_rows = np.empty((0, ubm.size), np.float32)
    rank = min(_MAX_DIRECTIONS, len(labels) // _SPEAKERS_PER_DIRECTION)
    return Domain(
        relevance=relevance,
        cohort_mean=cohort_mean,
        sums=sums,
        counts=np.concatenate([no_rows, *counts]),
        scales=np.concatenate([no_rows, *scales]),
        shrinkage=_estimate_shrinkage(ubm.weights @ (sums**2).sum(axis=1), speaker_energy, len(counts)),
        directions=_find_directions(cohort, compute_cosine_weights(ubm), relevance, rank),
    )
