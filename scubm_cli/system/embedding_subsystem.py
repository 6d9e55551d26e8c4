"""The node for `score-embeddings`: an extractor, the back end and adaptive S-norm."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scubm_cli.embeddings.backend import Backend
from scubm_cli.embeddings.scoring import MIN_COHORT_SPEAKERS, EmbeddingScorer, ScoringRows, score_all_pairs
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.io.archive import Archive
from scubm_cli.io.backends import read_backend
from scubm_cli.io.embeddings import Embeddings
from scubm_cli.io.scores import build_segment_metadata
from scubm_cli.pipeline.embedding_scoring import Cohort, find_original_speech, load_cohort
from scubm_cli.system.cohort_match import CohortMatch, compute_match
from scubm_cli.system.embedders import IvectorEmbedder, NeuralEmbedder, load_embedder
from scubm_cli.system.node import ModelTable, Node, ProvenanceWalk, TestScorer, require_input
from scubm_cli.system.recording import Side, Speech


@dataclass(frozen=True, eq=False)
class EmbeddingSubsystem(Node):
    """Scores the embeddings of `embedder` with `backend`, normalised by the `top` scores of `cohort`, if any."""

    command = "score-embeddings"
    embedder: NeuralEmbedder | IvectorEmbedder
    dim: int
    backend: Backend
    cohort: Cohort | None
    top: int

    @classmethod
    def load_node(cls, scores: Archive, walk: ProvenanceWalk) -> EmbeddingSubsystem:
        inputs = scores.origin.inputs
        options = scores.origin.options
        enroll = Embeddings(require_input(scores, "enroll"))
        tests = Embeddings(require_input(scores, "test"))
        node = cls(
            embedder=load_embedder(enroll.archive, tests.archive, walk),
            dim=enroll.archive.meta["dim"],
            backend=read_backend(require_input(scores, "plda")) if "plda" in inputs else Backend(),
            cohort=load_cohort(require_input(scores, "cohort"), options["cohort_size"]) if "cohort" in inputs else None,
            top=options["top"],
        )
        if node.cohort:
            walk.cohort_matches["enroll"].append(node._match_table(enroll, enroll.speakers))
            walk.cohort_matches["test"].append(node._match_table(tests, tests.ids))
        return node

    @cached_property
    def _scorer(self) -> EmbeddingScorer:
        return EmbeddingScorer(self.backend, self.cohort.vectors if self.cohort else None, self.top)

    def _select_scorer(self, speech: Speech) -> EmbeddingScorer:
        """Return a scorer whose cohort lacks the speakers that `speech` excludes, if enough others remain."""
        if self.cohort and speech.excluded_speakers:
            is_kept = ~np.isin(self.cohort.speakers, speech.excluded_speakers)
            if len(set(self.cohort.speakers[is_kept])) >= MIN_COHORT_SPEAKERS:
                return EmbeddingScorer(self.backend, self.cohort.vectors[is_kept], self.top)
        return self._scorer

    def _match_vectors(self, vectors: np.ndarray, names: np.ndarray) -> CohortMatch:
        """Return the cohort match of each distinct one of `names`, (n,), which label `vectors`, (n, dim)."""
        assert self.cohort
        speakers = self.cohort.speakers.tolist()
        metadata = build_segment_metadata(speakers, [""] * len(speakers), np.ones(len(speakers)))
        return compute_match(np.unique(names).tolist(), self._scorer.score_cohort(vectors, names), metadata)

    def _match_table(self, table: Embeddings, names: list[str]) -> CohortMatch:
        rows = find_original_speech(table)
        return self._match_vectors(table.vectors[rows], np.array(names)[rows])

    def _embed_speech(self, speech: Speech) -> tuple[np.ndarray, bool]:
        """Return the embeddings, (n, dim), of the recordings with speech and True, or else a zero vector and False."""

        def compute_vectors() -> list[np.ndarray]:
            vectors = (self.embedder.embed_recording(recording, speech.side) for recording in speech.recordings)
            return [vector for vector in vectors if vector is not None]

        vectors = speech.cache.memoize(self, compute_vectors)
        return np.array(vectors or [np.zeros(self.dim)]), bool(vectors)

    def iter_front_ends(self, side: Side) -> Iterator[FrontEnd]:
        yield self.embedder.get_front_end(side)

    def iter_cohort_matches(self, speech: Speech) -> Iterator[CohortMatch]:
        vectors, has_speech = self._embed_speech(speech)
        if self.cohort and has_speech:
            yield self._match_vectors(vectors, np.full(len(vectors), speech.name))

    def enrol_speaker(self, speech: Speech) -> ModelTable:
        vectors, has_speech = self._embed_speech(speech)
        model = self._select_scorer(speech).prepare_models(vectors, np.zeros(len(vectors)))
        arrays = {"rows": model.rows, "means": model.means, "deviations": model.deviations}
        return ModelTable({**arrays, "has_speech": np.array([has_speech])})

    def create_scorer(self, models: ModelTable) -> TestScorer:
        model_rows = ScoringRows(models.arrays["rows"], models.arrays["means"], models.arrays["deviations"])

        def score_test(test: Speech) -> np.ndarray:
            vectors, has_speech = self._embed_speech(test)
            scores = score_all_pairs(model_rows, self._select_scorer(test).prepare_tests(vectors))[0]
            return np.where(models.arrays["has_speech"] & has_speech, scores, 0)

        return score_test
