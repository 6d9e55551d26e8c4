"""Chooses the scoring method and the shrinkage by cross-validation over background speakers."""

from collections.abc import Sequence

import numpy as np

from scubm_cli.embeddings.backend import BackendConfig, train_backend
from scubm_cli.embeddings.cross_validation import BackgroundLabels, Fold, collect_trial_values
from scubm_cli.embeddings.scoring import EmbeddingScorer, score_all_pairs
from scubm_cli.evaluation.metrics import compute_roc

SHRINKAGES = (0.9, 0.6, 0.3, 0.1)


def score_folds(
    config: BackendConfig, vectors: np.ndarray, labels: BackgroundLabels, folds: Sequence[Fold]
) -> np.ndarray:
    """Return the S-normalised scores, (trial_count,), of each fold's trials under a back end of other people."""
    matrices = []
    for fold in folds:
        cohort = vectors[fold.cohort_rows]
        backend = train_backend(config, vectors[fold.training_rows], labels.speakers[fold.training_rows])
        scorer = EmbeddingScorer(backend.recentre(cohort), cohort)
        models = scorer.prepare_models(vectors[fold.model_rows])
        matrices.append(score_all_pairs(models, scorer.prepare_tests(vectors[fold.test_rows])))
    return collect_trial_values(folds, matrices)


def measure_candidates(
    candidates: Sequence[BackendConfig], vectors: np.ndarray, labels: BackgroundLabels, folds: Sequence[Fold]
) -> list[float]:
    """Return the minimum Cllr, in bits, of each of `candidates` on the trials of `folds`."""
    is_target = collect_trial_values(folds, [fold.is_target for fold in folds])
    return [
        compute_roc(score_folds(config, vectors, labels, folds), is_target).compute_hull().compute_min_cllr()
        for config in candidates
    ]
