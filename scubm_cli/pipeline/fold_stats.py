"""Scores of held-out background speakers under one subsystem of `best`, retrained without them."""

from collections.abc import Sequence

import numpy as np

from scubm_cli.embeddings.cross_validation import Fold, collect_trial_values, select_balanced_rows
from scubm_cli.errors import InputError
from scubm_cli.gmm.model import Gmm
from scubm_cli.io.archive import Archive
from scubm_cli.io.features import UtteranceTable
from scubm_cli.io.scores import build_segment_metadata
from scubm_cli.speakers.channel import BaumWelchStats, ChannelTrainer, EigenchannelCompensator, init_subspace
from scubm_cli.speakers.domain import estimate_domain
from scubm_cli.speakers.linear import LinearScorer
from scubm_cli.speakers.score_norm import ScoreMatrix, SegmentMetadata, normalise_scores

_MAX_TRAINING_ROWS = 2000
_MAX_COHORT_ROWS = 300


class HeldOutSubsystem:
    """Eigenchannels, cosine scoring and ZT-norm on the background's statistics, as the recipe step `compensated` does.

    `channel_archive` gives the rank, passes and scale, and the UBM's weights, and `relevance` is MAP's, in frames.
    """

    def __init__(self, channel_archive: Archive, stats_archive: Archive, relevance: float) -> None:
        actual, expected = stats_archive.meta["background"], channel_archive.meta["background"]
        if actual != expected:
            raise InputError(
                f"{stats_archive.path} is under the UBM set {actual}, expected {expected} (from "
                f"{channel_archive.path}). Give each subsystem's CHANNEL.h5 and then its STATS.h5."
            )
        self.table = UtteranceTable(stats_archive)
        self._speakers = np.array(self.table.speakers)
        self._relevance = relevance
        self._pass_count = channel_archive.meta["passes_done"]
        self._scale = channel_archive.meta.get("scale", 1.0)
        self._rank, *shape = channel_archive.get_shape("subspace")
        # The statistics are in units of the UBM's standard deviations, about its means.
        self._ubm = Gmm(channel_archive.read("weights"), np.zeros(shape), np.ones(shape))

    def _read_stats(self, rows: np.ndarray) -> BaumWelchStats:
        read = self.table.archive.read
        return BaumWelchStats(*(np.array([read(name, (row, 0)) for row in rows]) for name in ("counts", "offsets")))

    def _train_compensator(self, rows: np.ndarray) -> EigenchannelCompensator:
        speakers, counts = np.unique(self._speakers[rows], return_counts=True)
        speakers = np.random.default_rng(0).permutation(speakers[counts > 1])
        subspace = init_subspace(self._rank, self._ubm, np.random.default_rng(0))
        trainer = ChannelTrainer(subspace, self._ubm.weights)
        blocks = [np.empty((0, self._ubm.means.size), np.float32)]
        free_count = _MAX_TRAINING_ROWS
        for speaker in speakers:
            speaker_rows = rows[self._speakers[rows] == speaker][:free_count]
            blocks += trainer.iter_deviations([self._read_stats(speaker_rows)])
            if not (free_count := free_count - len(speaker_rows)):
                break
        deviations = np.concatenate(blocks)
        for _ in range(self._pass_count):
            trainer = ChannelTrainer(subspace, self._ubm.weights)
            subspace = trainer.update(trainer.accumulate_deviations(deviations), len(deviations))
        return EigenchannelCompensator(self._scale * subspace)

    def _build_metadata(self, rows: np.ndarray) -> SegmentMetadata:
        return build_segment_metadata(self._speakers[rows].tolist(), [""] * len(rows), self.table.lengths[rows])

    def _score_fold(self, fold: Fold, table_rows: np.ndarray) -> np.ndarray:
        """Return the ZT-normalised scores, (test_count, model_count)."""
        compensator = self._train_compensator(table_rows[fold.training_rows])
        cohort_rows = table_rows[fold.cohort_rows]
        rows = {
            "cohort": select_balanced_rows(cohort_rows, self._speakers[cohort_rows], _MAX_COHORT_ROWS),
            "models": table_rows[fold.model_rows],
            "tests": table_rows[fold.test_rows],
        }
        stats = {name: compensator.compensate_stats(self._read_stats(rows[name])) for name in rows}
        domain = estimate_domain(self._ubm, stats["cohort"], self._speakers[rows["cohort"]], [], self._relevance)

        def create_scorer(name: str) -> LinearScorer:
            means = stats[name].offsets / (stats[name].counts[:, :, None] + self._relevance)
            models = (Gmm(self._ubm.weights, model_means, self._ubm.variances) for model_means in means)
            return LinearScorer(self._ubm, models, len(means), cosine=True, domain=domain)

        scorers = {name: create_scorer(name) for name in ("models", "cohort")}

        def score_sets(models: str, tests: str) -> ScoreMatrix:
            scores = scorers[models](stats[tests]).T
            return ScoreMatrix(scores, self._build_metadata(rows[models]), self._build_metadata(rows[tests]))

        raw = score_sets("models", "tests")
        matrices = {
            "z": score_sets("models", "cohort"),
            "t": score_sets("cohort", "tests"),
            "zt": score_sets("cohort", "cohort"),
        }
        model_index, test_index = np.indices(raw.scores.shape).reshape(2, -1)
        scores = normalise_scores(raw.scores.ravel(), model_index, test_index, raw.models, "zt", matrices)
        return scores.reshape(raw.scores.shape).T

    def score_folds(self, folds: Sequence[Fold], table_rows: np.ndarray) -> np.ndarray:
        """Return the scores, (trial_count,), of `folds`, whose rows are indices into `table_rows`."""
        return collect_trial_values(folds, [self._score_fold(fold, table_rows) for fold in folds])
