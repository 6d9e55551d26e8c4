"""One enrolment interface, for MAP and for both forms of SD+SI. `create_enroller` selects the implementation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from scubm_cli import limits
from scubm_cli.errors import InputError
from scubm_cli.gmm.model import Gmm
from scubm_cli.speakers import sd_si
from scubm_cli.speakers.channel import EigenchannelCompensator
from scubm_cli.speakers.domain import Domain
from scubm_cli.speakers.enrolment import adapt_from_stats, enrol, enrol_compensated
from scubm_cli.speakers.model_set import ADAPTED_SD_SI_FORM, MAP_FORM, PAPER_SD_SI_FORM, ModelForm, ModelSet
from scubm_cli.speakers.recordings import IndexedUbm, Recordings, index_ubms
from scubm_cli.speakers.ubm_set import UbmSet

_MAX_CACHED_ADAPTERS = 2  # One for each gender. An adapter holds tables for every combined Gaussian.


@dataclass(frozen=True, kw_only=True)
class MapConfig:
    """The settings of `map-adapt`. `relevance` is in frames, and `beam` in nats."""

    relevance: float
    pass_count: int
    beam: float


@dataclass(frozen=True, kw_only=True)
class SdSiConfig:
    """The settings of `train-sd`.

    Attributes:
        form: A key of `SD_SI_ENROLLERS`.
        component_count: Gaussians in the speaker part.
        pass_count: EM passes, or None for the form's default.
        ubm_share: The fraction of its variance that the UBM keeps, or None for the form's default.
        variance_floor: The speaker part's minimum variance, as a fraction of the UBM's.
        relevance: The MAP relevance factor, in frames.
        beam: The E-step's pruning beam, in nats.
        seed: Seeds the initial speaker parts.
    """

    form: str
    component_count: int
    pass_count: int | None
    ubm_share: float | None
    variance_floor: float
    relevance: float
    beam: float
    seed: int


class Enroller(ABC):
    """Trains speaker models under the members of a UBM set. It may be called from several threads.

    Attributes:
        ubms: The members of the set.
        bases: For each UBM, the speaker-independent mixture that its models build on.
        priors: For each UBM, the model of a speaker with no speech.
        domains: For each UBM, the domain that its models are centred in, if any.
    """

    form: ClassVar[ModelForm]
    ubms: Sequence[IndexedUbm]
    bases: Sequence[Gmm]
    priors: Sequence[Gmm]
    domains: Sequence[Domain] | None = None

    @abstractmethod
    def enrol_speaker(self, recordings: Recordings, ubm_index: int) -> Gmm:
        """Return the model of the speaker of `recordings`: a MAP-adapted UBM, or an SD+SI speaker part."""

    def build_model_set(self, models: Sequence[Gmm], ubm_indices: Sequence[int]) -> ModelSet:
        """Return results of `enrol_speaker`, each with the index of its UBM, in the form that scorers take."""
        return ModelSet(
            self.form,
            self.bases[0].size * (self.priors[0].size if self.form.is_sd_si else 1),
            np.asarray(ubm_indices),
            lambda rows: (models[row] for row in rows),
            self.bases,
            self.priors,
        )


class MapEnroller(Enroller):
    """MAP adaptation of the means, from frames or stored statistics, with optional channel compensation."""

    form = MAP_FORM

    def __init__(
        self,
        config: MapConfig,
        ubm_set: UbmSet,
        compensator: EigenchannelCompensator | None,
        domains: Sequence[Domain] | None,
    ) -> None:
        if domains and config.pass_count != 1:
            raise InputError(f"--domain needs --passes 1, got --passes {config.pass_count}.")
        self.domains = domains
        self.ubms = index_ubms(ubm_set, config.beam)
        self.bases = self.priors = ubm_set.gmms
        self._config = config
        self._compensator = compensator

    def enrol_speaker(self, recordings: Recordings, ubm_index: int) -> Gmm:
        ubm = self.ubms[ubm_index]
        relevance = self._config.relevance
        pass_count = self._config.pass_count
        if self.domains:
            stats = recordings.iter_stats(ubm)
            stats = map(self._compensator.compensate_stats, stats) if self._compensator else stats
            return self.domains[ubm_index].enrol_speaker(ubm.gmm, stats, relevance)
        if not recordings.has_frames and pass_count == 1:
            return adapt_from_stats(ubm.gmm, recordings.iter_stats(ubm), relevance, self._compensator)
        if self._compensator:
            return enrol_compensated(ubm.aligner, recordings.iter_frames(), relevance, pass_count, self._compensator)
        return enrol(ubm.aligner, recordings.iter_blocks(), relevance, pass_count)


class SdSiEnroller(Enroller):
    """The part that both SD+SI forms share. `priors`, if given, replaces their seeded initialisation."""

    default_pass_count: ClassVar[int]
    default_ubm_share: ClassVar[float]

    def __init__(self, config: SdSiConfig, ubm_set: UbmSet, threads: int, priors: Sequence[Gmm] | None) -> None:
        ubm_size = ubm_set.gmms[0].size
        if config.component_count * ubm_size > limits.SD_SI_GAUSSIANS:
            raise InputError(
                f"--components {config.component_count} × {ubm_size} UBM components is over the limit of "
                f"{limits.SD_SI_GAUSSIANS} Gaussians. Lower --components, or use a smaller UBM."
            )
        self._config = config
        self._pass_count = config.pass_count or self.default_pass_count
        self._ubm_share = config.ubm_share or self.default_ubm_share
        self._floors = [config.variance_floor * gmm.merge_components().variances for gmm in ubm_set.gmms]
        self.ubms = index_ubms(ubm_set, config.beam)
        self.bases = [sd_si.scale_ubm(gmm, self._ubm_share) for gmm in ubm_set.gmms]
        rng = np.random.default_rng(config.seed)
        self.priors = priors or [self._create_prior(ubm, rng, threads) for ubm in self.ubms]

    def enrol_speaker(self, recordings: Recordings, ubm_index: int) -> Gmm:
        return self._fit_speaker_part(recordings, ubm_index) if recordings.count_frames() else self.priors[ubm_index]

    @abstractmethod
    def _create_prior(self, ubm: IndexedUbm, rng: np.random.Generator, threads: int) -> Gmm: ...

    @abstractmethod
    def _fit_speaker_part(self, recordings: Recordings, ubm_index: int) -> Gmm: ...


class AdaptedSdSiEnroller(SdSiEnroller):
    """MAP adaptation of an average voice, which is also the denominator of the score."""

    form = ADAPTED_SD_SI_FORM
    default_pass_count = 2
    default_ubm_share = 0.25

    def __init__(self, config: SdSiConfig, ubm_set: UbmSet, threads: int, priors: Sequence[Gmm] | None) -> None:
        super().__init__(config, ubm_set, threads, priors)
        self._get_adapter = lru_cache(_MAX_CACHED_ADAPTERS)(self._create_adapter)

    def _create_prior(self, ubm: IndexedUbm, rng: np.random.Generator, threads: int) -> Gmm:
        return sd_si.train_average_voice(
            ubm.gmm, self._ubm_share, self._config.component_count, self._floors[ubm.index], rng, ubm.beam, threads
        )

    def _create_adapter(self, ubm_index: int) -> sd_si.SpeakerPartAdapter:
        return sd_si.SpeakerPartAdapter(self.priors[ubm_index], self.bases[ubm_index], self._config.beam)

    def _fit_speaker_part(self, recordings: Recordings, ubm_index: int) -> Gmm:
        adapter = self._get_adapter(ubm_index)
        return adapter.adapt_means(recordings.iter_blocks(), self._pass_count, self._config.relevance)


class PaperSdSiEnroller(SdSiEnroller):
    """The paper's maximum-likelihood speaker part, which is scored against the UBM."""

    form = PAPER_SD_SI_FORM
    default_pass_count = 40
    default_ubm_share = 1.0

    def _create_prior(self, ubm: IndexedUbm, rng: np.random.Generator, threads: int) -> Gmm:
        return sd_si.init_speaker_part(ubm.gmm, self._config.component_count, rng)

    def _fit_speaker_part(self, recordings: Recordings, ubm_index: int) -> Gmm:
        return sd_si.fit_speaker_part(
            self.priors[ubm_index],
            self.bases[ubm_index],
            recordings.iter_blocks(),
            self._pass_count,
            self._floors[ubm_index],
            self._config.beam,
        )


SD_SI_ENROLLERS: dict[str, type[SdSiEnroller]] = {
    ADAPTED_SD_SI_FORM.name: AdaptedSdSiEnroller,
    PAPER_SD_SI_FORM.name: PaperSdSiEnroller,
}


def create_enroller(
    config: MapConfig | SdSiConfig,
    ubm_set: UbmSet,
    compensator: EigenchannelCompensator | None = None,
    threads: int = 1,
    priors: Sequence[Gmm] | None = None,
    domains: Sequence[Domain] | None = None,
) -> Enroller:
    """Return the enroller that `config` describes.

    Args:
        config: The method and its settings.
        ubm_set: The UBMs that speakers are enrolled under.
        compensator: Eigenchannels, for MAP only.
        threads: Threads for training SD+SI's average voices.
        priors: For SD+SI, the `priors` of an earlier enroller, which are then not trained again.
        domains: For MAP only, the domain of each UBM.
    """
    if isinstance(config, MapConfig):
        return MapEnroller(config, ubm_set, compensator, domains)
    if compensator or domains:
        raise InputError("SD+SI enrolment takes neither compensator nor domains, but one was given.")
    return SD_SI_ENROLLERS[config.form](config, ubm_set, threads, priors)
