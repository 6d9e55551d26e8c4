"""One scoring interface over the top-N, exact, linear and cosine methods. `ScorerFactory` selects among them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.speakers.channel import EigenchannelCompensator
from scubm_cli.speakers.domain import Domain
from scubm_cli.speakers.linear import LinearScorer
from scubm_cli.speakers.model_set import ModelSet
from scubm_cli.speakers.recordings import IndexedUbm, Recordings, index_ubms
from scubm_cli.speakers.scoring import ExactScorer, SharedShortlists, TopScorer
from scubm_cli.speakers.sd_si_scoring import FactoredScorer, PrunedScorer
from scubm_cli.speakers.sd_si_selection import ComponentSelector
from scubm_cli.speakers.ubm_set import UbmSet

_MAX_GROUP_BYTES = 600 << 20  # The memory for one scorer's models. More models take several passes over the tests.


@dataclass(frozen=True, kw_only=True)
class ScoringConfig:
    """The settings of `score`.

    Attributes:
        method: "frames", "linear" or "cosine". The last two need only statistics.
        top: Components to score for each frame, or 0 for all.
        exact_top: Disable shared shortlists, and Gaussian selection for SD+SI.
    """

    method: str
    top: int
    exact_top: bool

    @property
    def uses_frames(self) -> bool:
        return self.method == "frames"

    @property
    def is_cosine(self) -> bool:
        return self.method == "cosine"


class Scorer(Protocol):
    """Scores tests against a group of loaded models. It may be called from several threads."""

    def score_tests(self, tests: Recordings, model_indices: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each test's scores against its entry of `model_indices`, which are indices into the group."""


@dataclass(frozen=True)
class _BatchScorer:
    scorer: TopScorer | FactoredScorer

    def score_tests(self, tests: Recordings, model_indices: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self.scorer.score_batch(list(tests.iter_frames()), model_indices)


@dataclass(frozen=True)
class _PerTestScorer:
    scorer: ExactScorer | PrunedScorer

    def score_tests(self, tests: Recordings, model_indices: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(map(self.scorer, tests.iter_frames(), model_indices, strict=True))


@dataclass(frozen=True)
class _StatsScorer:
    scorer: LinearScorer
    ubm: IndexedUbm

    def score_tests(self, tests: Recordings, model_indices: Sequence[np.ndarray]) -> list[np.ndarray]:
        score_rows = chain.from_iterable(map(self.scorer, tests.iter_stats(self.ubm)))
        return list(map(np.take, score_rows, model_indices, strict=True))


class _SharedShortlistScorer:
    """Scores models of several UBMs. `ubm_indices`, (models,), is sorted, and `scorers` has one entry for each UBM."""

    def __init__(self, shortlists: SharedShortlists, scorers: dict[int, TopScorer], ubm_indices: np.ndarray) -> None:
        self._shortlists = shortlists
        self._scorers = scorers
        self._ubm_indices = ubm_indices
        self._indices_within_ubm = np.arange(len(ubm_indices)) - np.searchsorted(ubm_indices, ubm_indices)

    def score_tests(self, tests: Recordings, model_indices: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._shortlists.score_batch(
            list(tests.iter_frames()),
            self._scorers,
            [self._ubm_indices[indices] for indices in model_indices],
            [self._indices_within_ubm[indices] for indices in model_indices],
        )


def _count_sd_si_top(config: ScoringConfig, size: int) -> int:
    """Return how many of `size` SD+SI Gaussians matter to a frame, or `size` if the score is to be exact."""
    # They overlap heavily. This many keeps the error near 0.5% of the scores' standard deviation.
    top = round(config.top * size**0.5)
    return top if not config.exact_top and 0 < top < size / 2 else size


def _count_scored_components(config: ScoringConfig, models: ModelSet) -> int:
    """Return the number of components that are scored for each frame."""
    size = models.component_count
    if not models.form.is_sd_si:
        return min(config.top or size, size)
    return _count_sd_si_top(config, size) if models.form.is_mean_adapted else size


def _can_factor(models: ModelSet) -> bool:
    return all(map(ComponentSelector.is_applicable, models.priors, models.bases, strict=True))


class ScorerFactory:
    """Creates the scorers that `config` describes, for `models` that were enrolled under `ubm_set`.

    `compensator` and `domains`, one for each UBM, must be those that the models were enrolled with, if any.
    """

    def __init__(
        self,
        config: ScoringConfig,
        ubm_set: UbmSet,
        models: ModelSet,
        compensator: EigenchannelCompensator | None = None,
        domains: Sequence[Domain] | None = None,
    ) -> None:
        if domains and not config.is_cosine:
            raise InputError(f"--domain needs --method cosine, got --method {config.method}.")
        if models.form.is_sd_si and (compensator or not config.uses_frames):
            actual = "--eigenchannels" if compensator else f"--method {config.method}"
            raise InputError(f"SD+SI models take only --method frames with no --eigenchannels, got {actual}.")
        self._config = config
        self._ubms = index_ubms(ubm_set)
        self._models = models
        self._compensator = compensator
        self._domains = domains
        self._top = _count_scored_components(config, models)
        self._uses_expanded_models = self._top == models.component_count and not compensator
        self._is_factored = models.form.is_sd_si and not self._uses_expanded_models and _can_factor(models)
        self._shortlists = None
        can_share = config.uses_frames and not (config.exact_top or models.form.is_sd_si or compensator)
        if can_share and SharedShortlists.is_applicable(ubm_set.gmms, self._top):
            self._shortlists = SharedShortlists(ubm_set.gmms, self._top)

    def iter_scorers(self, model_rows: np.ndarray) -> Iterator[tuple[np.ndarray, Scorer]]:
        """Split `model_rows` into groups that fit in memory, and yield each group's rows with its scorer.

        A group's models are loaded when it is reached, so drop each scorer before taking the next.
        """
        bytes_per_value = 32 if self._uses_expanded_models else 4
        model_bytes = self._models.component_count * (self._ubms[0].gmm.dim + 16) * bytes_per_value
        if self._is_factored:
            model_bytes = FactoredScorer.count_model_bytes(self._models.priors[0], self._models.bases[0])
        max_group_size = max(1, _MAX_GROUP_BYTES // model_bytes)
        ubm_indices = self._models.ubm_indices[model_rows]
        groups = [model_rows[ubm_indices == index] for index in np.unique(ubm_indices)]
        if self._shortlists and groups:
            groups = [np.concatenate(groups)]
        for group in groups:
            for rows in np.array_split(group, math.ceil(len(group) / max_group_size)):
                yield rows, self._create_scorer(rows)

    def _create_scorer(self, rows: np.ndarray) -> Scorer:
        ubm_indices = self._models.ubm_indices[rows]
        if self._shortlists:
            scorers = {
                index: self._create_top_scorer(rows[ubm_indices == index], index)
                for index in np.unique(ubm_indices).tolist()
            }
            return _SharedShortlistScorer(self._shortlists, scorers, ubm_indices)
        ubm = self._ubms[ubm_indices[0]]
        if self._is_factored:
            return _BatchScorer(self._create_factored_scorer(rows, ubm.index))
        if self._config.uses_frames and not self._uses_expanded_models:
            return _BatchScorer(self._create_top_scorer(rows, ubm.index))
        denominator = self._models.get_denominator(ubm)
        gmms = self._models.iter_gmms(rows)
        if self._config.uses_frames:
            size = self._models.component_count
            can_prune = self._models.form.is_sd_si and _count_sd_si_top(self._config, size) < size
            return _PerTestScorer((PrunedScorer if can_prune else ExactScorer)(denominator, gmms))
        domain = self._domains[ubm.index] if self._domains else None
        scorer = LinearScorer(denominator, gmms, len(rows), self._config.is_cosine, self._compensator, domain)
        return _StatsScorer(scorer, ubm)

    def _create_factored_scorer(self, rows: np.ndarray, ubm_index: int) -> FactoredScorer:
        models = self._models
        beam = 2 * math.log(5 * self._config.top)  # 8.6 nats at the default of 15.
        return FactoredScorer(
            models.priors[ubm_index], models.bases[ubm_index], models.iter_stored(rows), len(rows), beam
        )

    def _create_top_scorer(self, rows: np.ndarray, ubm_index: int) -> TopScorer:
        denominator = self._models.get_denominator(self._ubms[ubm_index])
        return TopScorer(denominator, self._models.iter_gmms(rows), len(rows), self._top, self._compensator)
