"""The cohort's utterances as tests, which Z-norm scores each new model against."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline.speech import ArchivedRecordings, SpeechSource
from scubm_cli.speakers.channel import RELEVANCE, BaumWelchStats
from scubm_cli.speakers.recordings import IndexedUbm, InMemoryRecordings
from scubm_cli.system.gmm_subsystem import GmmSubsystem
from scubm_cli.system.node import ModelTable, require_input

type ModelScorer = Callable[[ModelTable], np.ndarray]  # Maps one model to its score against each utterance.


@dataclass(frozen=True, eq=False)
class FrameCohort:
    """Each utterance's `frames`, (T, D)."""

    frames: list[np.ndarray]

    def create_scorer(self, subsystem: GmmSubsystem) -> ModelScorer:
        """Return the function that scores a model of `subsystem` against this cohort."""

        def score_model(model: ModelTable) -> np.ndarray:
            loaded_model = subsystem.load_models(model, None, compensates=True)
            return loaded_model.score_tests(InMemoryRecordings(self.frames), len(self.frames))[:, 0]

        return score_model


@dataclass(frozen=True, eq=False)
class _ModelAsTest(InMemoryRecordings):
    """Statistics with zero counts and a model's `offsets`, (1, C, D), whose vector is then the model's own."""

    offsets: np.ndarray

    def iter_stats(self, ubm: IndexedUbm) -> Iterable[BaumWelchStats]:
        return [BaumWelchStats(np.zeros(self.offsets.shape[:2], np.float32), self.offsets.astype(np.float32))]


@dataclass(frozen=True, eq=False)
class VectorCohort:
    """Each utterance's compensated mean `offsets`, (UBMs, utterances, C, D), in standard deviations.

    Linear and cosine scores are symmetric in the two vectors. So the utterances are loaded once, as models, and a new
    model is scored as a test, which takes one matrix-vector product.
    """

    offsets: np.ndarray

    def create_scorer(self, subsystem: GmmSubsystem) -> ModelScorer:
        """Return the function that scores a model of `subsystem` against this cohort."""
        domains = subsystem.domains and [domain.drop_shift() for domain in subsystem.domains]
        tables = [
            ModelTable({"offsets": offsets, "ubm_indices": np.full(len(offsets), ubm_index)})
            for ubm_index, offsets in enumerate(self.offsets)
        ]
        cohorts = [subsystem.load_models(table, domains, compensates=False) for table in tables]

        def score_model(model: ModelTable) -> np.ndarray:
            cohort = cohorts[model.arrays["ubm_indices"][0]]
            return cohort.score_tests(_ModelAsTest([], model.arrays["offsets"]))[0]

        return score_model


def _compute_offsets(recordings: ArchivedRecordings, ubm: IndexedUbm, subsystem: GmmSubsystem) -> np.ndarray:
    relevance = subsystem.domains[ubm.index].relevance if subsystem.domains else RELEVANCE
    batches = []
    for raw_stats in recordings.iter_stats(ubm):
        stats = subsystem.compensator.compensate_stats(raw_stats) if subsystem.compensator else raw_stats
        counts = stats.counts[:, :, None]
        divisors = counts + relevance if subsystem.scoring.is_cosine else counts.sum(axis=1, keepdims=True)
        batches.append((stats.offsets / divisors).astype(np.float16))
    return np.concatenate(batches)


def load_cohort(z_matrix: Archive, rows: np.ndarray, subsystem: GmmSubsystem) -> FrameCohort | VectorCohort:
    """Return the tests at `rows` of `z_matrix`, which `score-all` wrote for `subsystem`."""
    speech = require_input(z_matrix, "feats")
    if subsystem.domains and require_input(z_matrix, "domain").meta["cohort"] != speech.id:
        raise InputError(
            f"{z_matrix.path} scores the cohort {speech.path}, but its --domain was estimated with another. "
            "Give estimate-domain and score-all the same cohort archive."
        )
    source = SpeechSource(require_input(z_matrix, "background"), speech)
    recordings = ArchivedRecordings(source, rows)
    if subsystem.scoring.uses_frames:
        return FrameCohort(list(recordings.iter_frames()))
    return VectorCohort(np.stack([_compute_offsets(recordings, ubm, subsystem) for ubm in source.ubms]))
