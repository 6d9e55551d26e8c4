"""Scores from statistics alone, so that any number of trials is one matrix product."""

from collections.abc import Iterable

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.gmm.model import Gmm
from scubm_cli.speakers.adapted_models import iter_adapted_models
from scubm_cli.speakers.channel import RELEVANCE, BaumWelchStats, EigenchannelCompensator
from scubm_cli.speakers.domain import CentredGmm, Domain, compute_cosine_weights
from scubm_cli.validation import check_finite, check_integer


def _compute_norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(np.einsum("nk,nk->n", rows, rows), 1e-30))[:, None]


class LinearScorer:
    """The first-order term of the mean log-likelihood ratio, for `count` mean-adapted `models`.

    With `cosine`, the score is the cosine between the model's and the test's MAP offsets from the UBM,
    weighted by the mixture weights. `channel` and `domain` must be those that the models were enrolled with.
    """

    def __init__(
        self,
        ubm: Gmm,
        models: Iterable[Gmm],
        count: int,
        cosine: bool,
        channel: EigenchannelCompensator | None = None,
        domain: Domain | None = None,
    ) -> None:
        if domain and not cosine:
            raise InputError("domain needs cosine=True, got cosine=False.")
        check_integer("count", count, 0)
        ubm.check_values()
        self._means_shape = ubm.means.shape
        self._cosine = cosine
        self._channel = channel
        self._domain = domain
        weights = compute_cosine_weights(ubm) if domain else ubm.weights
        self._sqrt_weights = np.sqrt(weights[:, None], dtype=np.float32)
        means = ubm.means.astype(np.float32)
        scales = (ubm.variances**-0.5).astype(np.float32)
        scales = scales * self._sqrt_weights if cosine else scales
        self._offsets = np.empty((count, means.size), np.float32)
        self._biases = np.zeros((count, ubm.size), np.float32)
        for index, model in enumerate(iter_adapted_models(ubm, models, count)):
            self._offsets[index] = ((model.means - means) * scales).ravel()
            if not np.isfinite(self._offsets[index] @ self._offsets[index]):
                check_finite(f"models[{index}].means", model.means)
            if isinstance(model, CentredGmm):
                self._biases[index] = model.biases * weights
        if cosine:
            norms = _compute_norms(domain.damp_vectors(self._offsets) if domain else self._offsets)
            self._offsets /= norms
            self._biases /= norms

    def __call__(self, tests: BaumWelchStats) -> np.ndarray:
        """Return the score of every test against every model, (tests, models)."""
        tests.check_shape(self._means_shape)
        tests = self._channel.compensate_stats(tests) if self._channel else tests
        if self._cosine:
            return self._compute_cosines(tests)
        totals = tests.offsets.reshape(len(tests.counts), -1) @ self._offsets.T
        return totals / np.maximum(tests.counts.sum(axis=1, keepdims=True), 1)

    def _compute_cosines(self, tests: BaumWelchStats) -> np.ndarray:
        domain = self._domain
        counts = tests.counts[:, :, None]
        relevance = domain.relevance if domain else RELEVANCE
        offsets = tests.offsets - counts * domain.shift if domain else tests.offsets
        vectors = (offsets * (self._sqrt_weights / (counts + relevance))).reshape(len(counts), -1)
        norms = _compute_norms(domain.damp_vectors(vectors) if domain else vectors)
        products = vectors @ self._offsets.T
        if domain and domain.shrinkage:  # Unshifted tests hold no model's speech.
            products += (tests.counts / (tests.counts + relevance)) @ self._biases.T
        return products / norms
