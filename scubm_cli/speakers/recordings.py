"""The speech that enrollers and scorers consume, whether it is in memory or read on demand."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from scubm_cli.gmm import BEAM
from scubm_cli.gmm.estep import Aligner, iter_chunks
from scubm_cli.gmm.model import Gmm
from scubm_cli.speakers.channel import BaumWelchStats
from scubm_cli.speakers.ubm_set import UbmSet


@dataclass(frozen=True, eq=False)
class IndexedUbm:
    """The UBM at `index` of a set, with the pruning `beam`, in nats, of its E-step."""

    index: int
    gmm: Gmm
    beam: float

    @cached_property
    def aligner(self) -> Aligner:
        return Aligner(self.gmm, self.beam)


def index_ubms(ubm_set: UbmSet, beam: float = BEAM) -> list[IndexedUbm]:
    """Return the members of `ubm_set`, in order."""
    return [IndexedUbm(index, gmm, beam) for index, gmm in enumerate(ubm_set.gmms)]


class Recordings(Protocol):
    """One speaker's enrolment recordings, or a batch of tests. Every iterable can be iterated repeatedly."""

    @property
    def has_frames(self) -> bool:
        """False if only statistics are stored, in which case `iter_frames` and `iter_blocks` raise InputError."""

    def count_frames(self) -> int:
        """Return the total number of speech frames."""

    def iter_frames(self) -> Iterable[np.ndarray]:
        """Return each recording's frames, (T, D)."""

    def iter_blocks(self) -> Iterable[np.ndarray]:
        """Return the concatenated frames, in (T, D) blocks of bounded size."""

    def iter_stats(self, ubm: IndexedUbm) -> Iterable[BaumWelchStats]:
        """Return the recordings' statistics under `ubm`, in batches."""

    def compute_log_likelihood(self, ubm: IndexedUbm) -> float:
        """Return the total log-likelihood of the frames under `ubm`."""


@dataclass(frozen=True, eq=False)
class InMemoryRecordings:
    """`Recordings` from one (T, D) array of `frames` for each recording."""

    frames: Sequence[np.ndarray]
    has_frames = True

    def count_frames(self) -> int:
        return sum(map(len, self.frames))

    def iter_frames(self) -> Iterable[np.ndarray]:
        return self.frames

    def iter_blocks(self) -> Iterable[np.ndarray]:
        return list(iter_chunks(np.concatenate(self.frames)))

    def iter_stats(self, ubm: IndexedUbm) -> Iterable[BaumWelchStats]:
        return [compute_baum_welch_stats(self.frames, ubm)]

    def compute_log_likelihood(self, ubm: IndexedUbm) -> float:
        return ubm.aligner.accumulate_stats(self.iter_blocks()).log_likelihood


def compute_baum_welch_stats(recordings: Iterable[np.ndarray], ubm: IndexedUbm) -> BaumWelchStats:
    """Return the statistics under `ubm` of each of `recordings`, (T, D)."""
    return BaumWelchStats.from_stats([ubm.aligner.stats(frames) for frames in recordings], ubm.gmm)


def select_ubm(recordings: Recordings, candidates: Sequence[IndexedUbm]) -> IndexedUbm:
    """Return the most likely of `candidates` for `recordings`. `UbmSet.find_candidates` gives their indices."""
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=recordings.compute_log_likelihood)
