"""Trial scores from embeddings, with adaptive S-norm: Matejka et al., Interspeech 2017."""

from dataclasses import dataclass

import numpy as np

from scubm_cli.embeddings.backend import Backend

COHORT_TOP = 200
MIN_COHORT_SPEAKERS = 4
_MAX_BLOCK_VALUES = 1 << 22
_MAX_DENSE_RATIO = 50  # A matrix product computes a score at least this many times faster than gathered rows do.


@dataclass(frozen=True, eq=False)
class ScoringRows:
    """The `rows` of models or tests, (n, width), and the (n,) `means` and `deviations` of their cohort scores."""

    rows: np.ndarray
    means: np.ndarray
    deviations: np.ndarray


def _multiply_pairs(
    models: np.ndarray, tests: np.ndarray, model_index: np.ndarray, test_index: np.ndarray
) -> np.ndarray:
    """Return the dot product of each pair of rows. `test_index` is sorted."""
    products = np.empty(len(model_index))
    block_size = max(_MAX_BLOCK_VALUES // max(len(models), 1), 1)
    gather_size = max(_MAX_BLOCK_VALUES // models.shape[1], 1)
    for first_test in range(0, len(tests), block_size):
        block = tests[first_test : first_test + block_size]
        start, stop = np.searchsorted(test_index, [first_test, first_test + block_size])
        if len(block) * len(models) <= _MAX_DENSE_RATIO * (stop - start):
            products[start:stop] = (block @ models.T)[test_index[start:stop] - first_test, model_index[start:stop]]
            continue
        for offset in range(start, stop, gather_size):
            trials = slice(offset, min(offset + gather_size, stop))
            products[trials] = np.vecdot(models[model_index[trials]], tests[test_index[trials]])
    return products


class EmbeddingScorer:
    """Scores embeddings with `backend`.

    With `cohort`, (n, dim) embeddings of impostors, scores are normalised by the `top` highest cohort scores of the
    model and of the test. The cohort is centred on its own mean, since it may be from another domain.
    """

    def __init__(self, backend: Backend, cohort: np.ndarray | None = None, top: int = COHORT_TOP) -> None:
        self._backend = backend
        self._top = top
        self._cohort_models = self._cohort_tests = None
        if cohort is not None:
            cohort_backend = backend.recentre(cohort)
            self._cohort_models = cohort_backend.expand_models(cohort)
            self._cohort_tests = cohort_backend.expand_tests(cohort)

    def _add_moments(self, rows: np.ndarray, cohort_rows: np.ndarray | None) -> ScoringRows:
        means = np.zeros(len(rows))
        deviations = np.ones(len(rows))
        if cohort_rows is not None:
            top = min(self._top, len(cohort_rows))
            block_size = max(_MAX_BLOCK_VALUES // len(cohort_rows), 1)
            for start in range(0, len(rows), block_size):
                block = slice(start, start + block_size)
                top_scores = np.partition(rows[block] @ cohort_rows.T, -top, axis=1)[:, -top:]
                means[block] = top_scores.mean(axis=1)
                deviations[block] = np.maximum(top_scores.std(axis=1), 1e-9)
        return ScoringRows(rows, means, deviations)

    def score_cohort(self, vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the raw scores, (model_count, cohort size), of the models that `prepare_models` would enrol."""
        assert self._cohort_tests is not None
        return self._backend.expand_models(vectors, labels) @ self._cohort_tests.T

    def prepare_models(self, vectors: np.ndarray, labels: np.ndarray | None = None) -> ScoringRows:
        """Enrol a model for each of the sorted distinct `labels`, (n,), of `vectors`, or else for each vector."""
        return self._add_moments(self._backend.expand_models(vectors, labels), self._cohort_tests)

    def prepare_tests(self, vectors: np.ndarray) -> ScoringRows:
        """Return the tests whose embeddings are `vectors`, (n, dim)."""
        return self._add_moments(self._backend.expand_tests(vectors), self._cohort_models)


def score_pairs(models: ScoringRows, tests: ScoringRows, model_index: np.ndarray, test_index: np.ndarray) -> np.ndarray:
    """Return the scores of the pairs that two (trial_count,) index arrays give. `test_index` must be sorted."""
    scores = _multiply_pairs(models.rows, tests.rows, model_index, test_index)
    z_scores = (scores - models.means[model_index]) / models.deviations[model_index]
    t_scores = (scores - tests.means[test_index]) / tests.deviations[test_index]
    return (z_scores + t_scores) / 2


def score_all_pairs(models: ScoringRows, tests: ScoringRows) -> np.ndarray:
    """Return the score of every test against every model, (test_count, model_count)."""
    shape = len(tests.rows), len(models.rows)
    test_index, model_index = np.indices(shape).reshape(2, -1)
    return score_pairs(models, tests, model_index, test_index).reshape(shape)
