"""The node for `score`: a front end, a UBM set, an enrolment method and a scoring method."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.gmm import BEAM
from scubm_cli.gmm.model import Gmm
from scubm_cli.io.archive import Archive
from scubm_cli.io.domains import read_domains
from scubm_cli.io.models import read_backgrounds, read_gmms
from scubm_cli.speakers.channel import BaumWelchStats, EigenchannelCompensator
from scubm_cli.speakers.domain import CentredGmm, Domain
from scubm_cli.speakers.enrollers import Enroller, MapConfig, SdSiConfig, create_enroller
from scubm_cli.speakers.model_set import ADAPTED_SD_SI_FORM
from scubm_cli.speakers.recordings import IndexedUbm, InMemoryRecordings, Recordings, index_ubms, select_ubm
from scubm_cli.speakers.scorers import Scorer, ScorerFactory, ScoringConfig
from scubm_cli.speakers.ubm_set import UbmSet
from scubm_cli.system.node import ModelTable, Node, ProvenanceWalk, TestScorer, concatenate_tables, require_input
from scubm_cli.system.recording import Side, Speech


@dataclass(frozen=True, eq=False)
class _AlignedRecordings(InMemoryRecordings):
    """Recordings whose statistics are computed once, under `ubms`, which have the experiment's beam."""

    ubms: Sequence[IndexedUbm]
    _stats: dict[int, Iterable[BaumWelchStats]] = field(default_factory=dict)

    def iter_stats(self, ubm: IndexedUbm) -> Iterable[BaumWelchStats]:
        if ubm.index not in self._stats:
            self._stats[ubm.index] = super().iter_stats(self.ubms[ubm.index])
        return self._stats[ubm.index]


@dataclass(frozen=True, eq=False)
class LoadedModels:
    """`count` models, as the `groups` of rows and scorers that `ScorerFactory` yields."""

    count: int
    groups: list[tuple[np.ndarray, Scorer]]

    def score_tests(self, tests: Recordings, test_count: int = 1) -> np.ndarray:
        """Return the scores, (test_count, models)."""
        scores = np.empty((test_count, self.count))
        for rows, scorer in self.groups:
            scores[:, rows] = scorer.score_tests(tests, [np.arange(len(rows))] * test_count)
        return scores


def _parse_enrolment(models: Archive) -> MapConfig | SdSiConfig:
    options = models.origin.options
    shared = {"relevance": options["relevance"], "pass_count": options["passes"], "beam": options["beam"]}
    if models.origin.command == "map-adapt":
        return MapConfig(**shared)
    return SdSiConfig(
        form=options["form"],
        component_count=options["components"],
        ubm_share=options["ubm_share"],
        variance_floor=options["floor"],
        seed=options["seed"],
        **shared,
    )


def _find_speech_settings(archive: Archive, default_beam: float, walk: ProvenanceWalk) -> tuple[FrontEnd, float]:
    """Return the front end and the statistics' beam of the speech that `archive` was computed from."""
    if archive.origin.inputs["feats"]["id"] not in walk.front_ends:
        speech = require_input(archive, "feats")
        if speech.kind == "stats":
            return walk.get_front_end(speech), speech.origin.options["beam"]
    return walk.get_front_end(archive), default_beam


@dataclass(frozen=True, eq=False)
class GmmSubsystem(Node):
    """GMM enrolment and scoring.

    Attributes:
        front_ends: The front end of each side.
        beams: The beam of each side's statistics, in nats.
        priors: The SD+SI average voice of each UBM, or None.
        subspace: The eigenchannels, (rank, C, D), or None.
        domains: The domain of each UBM, or None.
    """

    command = "score"
    front_ends: dict[str, FrontEnd]
    beams: dict[str, float]
    ubm_set: UbmSet
    enrolment: MapConfig | SdSiConfig
    scoring: ScoringConfig
    priors: list[Gmm] | None
    subspace: np.ndarray | None
    domains: list[Domain] | None

    @classmethod
    def load_node(cls, scores: Archive, walk: ProvenanceWalk) -> GmmSubsystem:
        inputs = scores.origin.inputs
        options = scores.origin.options
        models = require_input(scores, "models")
        enrolment = _parse_enrolment(models)
        enroll_front_end, enroll_beam = _find_speech_settings(models, enrolment.beam, walk)
        test_front_end, test_beam = _find_speech_settings(scores, BEAM, walk)
        return cls(
            front_ends={"enroll": enroll_front_end, "test": test_front_end},
            beams={"enroll": enroll_beam, "test": test_beam},
            ubm_set=read_backgrounds(require_input(scores, "background")),
            enrolment=enrolment,
            scoring=ScoringConfig(method=options["method"], top=options["top"], exact_top=options["exact_top"]),
            priors=read_gmms(models, "average_") if models.meta["form"] == ADAPTED_SD_SI_FORM.name else None,
            subspace=require_input(scores, "eigenchannels").read("subspace") if "eigenchannels" in inputs else None,
            domains=read_domains(require_input(scores, "domain")) if "domain" in inputs else None,
        )

    @cached_property
    def compensator(self) -> EigenchannelCompensator | None:
        return None if self.subspace is None else EigenchannelCompensator(self.subspace)

    @cached_property
    def _enroller(self) -> Enroller:
        return create_enroller(self.enrolment, self.ubm_set, self.compensator, priors=self.priors, domains=self.domains)

    @cached_property
    def _ubms_by_side(self) -> dict[str, list[IndexedUbm]]:
        return {side: index_ubms(self.ubm_set, beam) for side, beam in self.beams.items()}

    @cached_property
    def _means_and_deviations(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(gmm.means.astype(np.float32), np.sqrt(gmm.variances, dtype=np.float32)) for gmm in self.ubm_set.gmms]

    def iter_front_ends(self, side: Side) -> Iterator[FrontEnd]:
        yield self.front_ends[side]

    def get_recordings(self, speech: Speech) -> Recordings:
        """Return the features of `speech`, in the form that enrollers and scorers take."""
        frames = [recording.compute_features(self.front_ends[speech.side]) for recording in speech.recordings]
        ubms = self._ubms_by_side[speech.side]
        return speech.cache.memoize((self, "recordings"), lambda: _AlignedRecordings(frames, ubms))

    def pack_models(self, models: Iterable[Gmm], ubm_indices: Iterable[int]) -> ModelTable:
        """Return one or more results of `Enroller.enrol_speaker`, each with the index of its UBM, as a table.

        A MAP model is stored as its offsets from the UBM, in standard deviations, for which float16 is enough.
        """
        tables = []
        for model, ubm_index in zip(models, ubm_indices, strict=True):
            if self._enroller.form.is_sd_si:
                arrays = {"weights": model.weights, "means": model.means, "variances": model.variances}
            else:
                means, deviations = self._means_and_deviations[ubm_index]
                arrays = {"offsets": ((model.means - means) / deviations).astype(np.float16)}
            if isinstance(model, CentredGmm):
                arrays["biases"] = model.biases.astype(np.float32)
            arrays["ubm_indices"] = np.array(ubm_index, np.int32)
            tables.append(ModelTable({name: array[None] for name, array in arrays.items()}))
        return concatenate_tables(tables)

    def _unpack_model(self, models: ModelTable, row: int) -> Gmm:
        """Return the result of `Enroller.enrol_speaker` in one row of `pack_models`."""
        arrays = {name: array[row] for name, array in models.arrays.items()}
        ubm_index = int(arrays.pop("ubm_indices"))
        if self._enroller.form.is_sd_si:
            return Gmm(**arrays)
        ubm = self.ubm_set.gmms[ubm_index]
        means, deviations = self._means_and_deviations[ubm_index]
        parameters = ubm.weights, means + arrays["offsets"] * deviations, ubm.variances
        return CentredGmm(*parameters, arrays["biases"]) if "biases" in arrays else Gmm(*parameters)

    def enrol_speaker(self, speech: Speech) -> ModelTable:
        return speech.cache.memoize((self, "model"), lambda: self._train_model(speech))

    def _train_model(self, speech: Speech) -> ModelTable:
        if self.ubm_set.route == "gender" and not speech.gender:
            raise build_gender_error(speech)
        recordings = self.get_recordings(speech)
        indices = self.ubm_set.find_candidates(speech.speaker, speech.gender)
        ubm_index = select_ubm(recordings, [self._enroller.ubms[index] for index in indices]).index
        return self.pack_models([self._enroller.enrol_speaker(recordings, ubm_index)], [ubm_index])

    def load_models(self, models: ModelTable, domains: Sequence[Domain] | None, compensates: bool) -> LoadedModels:
        """Load `models`, for tests in `domains`. With `compensates`, the tests' channels are compensated."""
        model_set = replace(
            self._enroller.build_model_set([], []),
            ubm_indices=models.arrays["ubm_indices"],
            iter_stored=lambda rows: (self._unpack_model(models, row) for row in rows),
        )
        compensator = self.compensator if compensates else None
        factory = ScorerFactory(self.scoring, self.ubm_set, model_set, compensator, domains)
        count = len(model_set.ubm_indices)
        return LoadedModels(count, list(factory.iter_scorers(np.arange(count))))

    def create_scorer(self, models: ModelTable) -> TestScorer:
        loaded_models = self.load_models(models, self.domains, compensates=True)
        return lambda test: loaded_models.score_tests(self.get_recordings(test))[0]


def build_gender_error(speech: Speech) -> InputError:
    """Return the error for an enrolment that lacks the gender which the system needs."""
    remedy = f"Add {speech.speaker} to spk2gender" if speech.speaker else "Give the enrolled speaker's with --gender"
    return InputError(f"This system treats each gender apart. {remedy}.")
