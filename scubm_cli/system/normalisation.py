"""The node for `normalise-scores`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scubm_cli.io.archive import Archive
from scubm_cli.io.models import Models
from scubm_cli.io.scores import read_matrix
from scubm_cli.speakers import score_norm
from scubm_cli.speakers.score_norm import UNIT_MOMENTS, ScoreMatrix, SegmentMetadata
from scubm_cli.system.cohort import FrameCohort, ModelScorer, VectorCohort, load_cohort
from scubm_cli.system.cohort_match import CohortMatch, compute_match
from scubm_cli.system.gmm_subsystem import GmmSubsystem, build_gender_error
from scubm_cli.system.node import ModelTable, Node, ProvenanceWalk, TestScorer, require_input
from scubm_cli.system.recording import Speech

_GENDERS = "", "f", "m"


def _exclude_speakers(cohort: SegmentMetadata, speech: Speech) -> SegmentMetadata:
    """Return `cohort` with no frames for the speakers that `speech` excludes, which removes them from the moments."""
    return replace(cohort, frames=np.where(np.isin(cohort.speakers, speech.excluded_speakers), 0, cohort.frames))


@dataclass(frozen=True, eq=False)
class ZCohort:
    """The cohort `utterances`, with their `metadata`."""

    utterances: FrameCohort | VectorCohort
    metadata: SegmentMetadata


@dataclass(frozen=True, eq=False)
class TCohort:
    """The cohort `models`, with their `metadata`. For ZT-norm, `moments` has theirs for each gender of a trial."""

    models: ModelTable
    metadata: SegmentMetadata
    moments: dict[str, score_norm.Moments]


def _load_z_cohort(scores: Archive, subsystem: GmmSubsystem, walk: ProvenanceWalk) -> ZCohort:
    archive = require_input(scores, "z")
    matrix = read_matrix(archive)
    rows = np.flatnonzero(matrix.tests.frames)
    metadata = matrix.tests.select_rows(rows)
    walk.cohort_matches["enroll"].append(
        compute_match(archive.read_strings("models"), matrix.scores[:, rows], metadata)
    )
    return ZCohort(load_cohort(archive, rows, subsystem), metadata)


def _load_t_cohort(scores: Archive, subsystem: GmmSubsystem, walk: ProvenanceWalk) -> TCohort:
    archive = require_input(scores, "t")
    matrix = read_matrix(archive)
    rows = np.flatnonzero(matrix.models.frames)
    metadata = matrix.models.select_rows(rows)
    walk.cohort_matches["test"].append(compute_match(archive.read_strings("tests"), matrix.scores[rows].T, metadata))
    moments = {}
    if scores.origin.options["method"] == "zt":
        zt_matrix = read_matrix(require_input(scores, "zt"))
        zt_matrix = ScoreMatrix(zt_matrix.scores[rows], metadata, zt_matrix.tests)
        moments = {gender: score_norm.compute_cohort_moments(zt_matrix, gender) for gender in _GENDERS}
    models = Models(require_input(archive, "models")).iter_stored(rows)
    return TCohort(subsystem.pack_models(models, metadata.backgrounds), metadata, moments)


@dataclass(frozen=True, eq=False)
class Normalisation(Node):
    """Score normalisation of `subsystem`.

    Attributes:
        method: A key of `score_norm.REQUIRED_MATRICES`.
        top: The number of highest cohort scores to use, or None for all.
        same_gender: Use the cohort of the enrolled speaker's gender.
    """

    command = "normalise-scores"
    subsystem: GmmSubsystem
    method: str
    top: int | None
    same_gender: bool
    z_cohort: ZCohort | None
    t_cohort: TCohort | None

    @classmethod
    def load_node(cls, scores: Archive, walk: ProvenanceWalk) -> Node:
        subsystem = GmmSubsystem.load_node(require_input(scores, "scores"), walk)
        if scores.meta["scale"] != "normalised":  # With --optional, the cohort was too small.
            return subsystem
        options = scores.origin.options
        matrix_names = score_norm.REQUIRED_MATRICES[options["method"]]
        return cls(
            subsystem=subsystem,
            method=options["method"],
            top=options["top"] if options["method"] == "as" else None,
            same_gender=not options["any_gender"] and any(scores.read_strings("model_genders")),
            z_cohort=_load_z_cohort(scores, subsystem, walk) if "z" in matrix_names else None,
            t_cohort=_load_t_cohort(scores, subsystem, walk) if "t" in matrix_names else None,
        )

    def list_children(self) -> Sequence[Node]:
        return [self.subsystem]

    @cached_property
    def _z_scorer(self) -> ModelScorer:
        assert self.z_cohort
        return self.z_cohort.utterances.create_scorer(self.subsystem)

    @cached_property
    def _t_scorer(self) -> TestScorer:
        assert self.t_cohort
        return self.subsystem.create_scorer(self.t_cohort.models)

    def _score_cohort(self, speech: Speech) -> np.ndarray:
        """Return the scores of `speech` against the cohort of its side, (cohort entries,)."""
        if speech.side == "test":
            return speech.cache.memoize(self, lambda: self._t_scorer(speech))
        return speech.cache.memoize(self, lambda: self._z_scorer(self.subsystem.enrol_speaker(speech)))

    def iter_cohort_matches(self, speech: Speech) -> Iterator[CohortMatch]:
        if cohort := self.t_cohort if speech.side == "test" else self.z_cohort:
            yield compute_match([speech.name], self._score_cohort(speech)[None], cohort.metadata)

    def enrol_speaker(self, speech: Speech) -> ModelTable:
        if self.same_gender and not speech.gender:
            raise build_gender_error(speech)
        gender = speech.gender if self.same_gender else ""
        mean, std = UNIT_MOMENTS
        if self.z_cohort:
            cohort = _exclude_speakers(self.z_cohort.metadata, speech)
            mean, std = score_norm.compute_z_moments(self._score_cohort(speech)[None], cohort, gender, self.top)
        arrays = {"z_means": mean, "z_deviations": std, "genders": np.array([gender])}
        return ModelTable(arrays, [self.subsystem.enrol_speaker(speech)])

    def _compute_t_moments(self, test: Speech, genders: np.ndarray, ubm_indices: np.ndarray) -> score_norm.Moments:
        """Return the moments of `test` for each model, which has one of `genders` and of `ubm_indices`."""
        if not self.t_cohort:
            return UNIT_MOMENTS
        scores = self._score_cohort(test)[:, None]
        cohort = _exclude_speakers(self.t_cohort.metadata, test)
        means = np.empty(len(genders))
        deviations = np.empty(len(genders))
        for gender, ubm_index in set(zip(genders.tolist(), ubm_indices.tolist(), strict=True)):
            is_selected = (genders == gender) & (ubm_indices == ubm_index)
            means[is_selected], deviations[is_selected] = score_norm.compute_t_moments(
                scores, cohort, self.t_cohort.moments.get(gender), gender, ubm_index, self.top
            )
        return means, deviations

    def create_scorer(self, models: ModelTable) -> TestScorer:
        (raw_models,) = models.children
        score_raw = self.subsystem.create_scorer(raw_models)
        z_moments = models.arrays["z_means"], models.arrays["z_deviations"]

        def score_test(test: Speech) -> np.ndarray:
            t_moments = self._compute_t_moments(test, models.arrays["genders"], raw_models.arrays["ubm_indices"])
            return score_norm.apply_moments(score_raw(test), self.method, z_moments, t_moments)

        return score_test
