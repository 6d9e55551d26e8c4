"""Scoring of a trial list from embeddings."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scubm_cli.embeddings.backend import Backend
from scubm_cli.embeddings.cross_validation import select_balanced_rows
from scubm_cli.embeddings.scoring import MIN_COHORT_SPEAKERS, EmbeddingScorer, score_pairs
from scubm_cli.errors import ErrorCollector, InputError, format_count, format_examples
from scubm_cli.io.archive import Archive, compute_digest
from scubm_cli.io.backends import read_backend
from scubm_cli.io.embeddings import Embeddings, check_same_extractor
from scubm_cli.io.scores import Scores, add_scores, build_segment_metadata
from scubm_cli.io.system_settings import format_options
from scubm_cli.io.trials import Trials, find_indices, read_trials
from scubm_cli.pipeline.context import StepContext

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class EmbeddingScoringConfig:
    """The settings of `score-embeddings`. With `optional`, a cohort that is too small is not used."""

    top: int
    cohort_size: int
    optional: bool


@dataclass(frozen=True)
class EmbeddingScoringInputs:
    """The archives of `score-embeddings`."""

    enroll: Archive
    tests: Archive
    plda: Archive | None
    cohort: Archive | None


@dataclass(frozen=True, eq=False)
class Cohort:
    """The impostors' embeddings, (n, dim), and their `speakers`, (n,)."""

    vectors: np.ndarray
    speakers: np.ndarray


def find_original_speech(table: Embeddings) -> np.ndarray:
    """Return the rows that have speech and are not augmented copies."""
    return np.flatnonzero((table.lengths > 0) & (table.copies == 0))


def load_cohort(archive: Archive, max_count: int) -> Cohort | None:
    """Return at most `max_count` embeddings of original recordings, or None if they have too few speakers."""
    table = Embeddings(archive)
    rows = find_original_speech(table)
    speakers = np.array(table.speakers, str)
    if len(set(speakers[rows])) < MIN_COHORT_SPEAKERS:
        return None
    rows = select_balanced_rows(rows, speakers[rows], max_count)
    return Cohort(table.vectors[rows], speakers[rows])


def _check_trials(trials: Trials, enroll: Embeddings, tests: Embeddings) -> None:
    errors = ErrorCollector()
    for names, available, noun, table in (
        (trials.models, enroll.speakers, "speaker", enroll),
        (trials.tests, tests.ids, "utterance", tests),
    ):
        if missing := sorted(set(names).difference(available)):
            subject = format_count(len(missing), noun)
            errors.add(f"The trials name {subject} that {table.archive.path} lacks: {format_examples(missing)}.")
    errors.raise_if_any("Add them, or remove those trials. Models are speakers, as utt2spk gives them.")


def _build_meta(
    config: EmbeddingScoringConfig, inputs: EmbeddingScoringInputs, is_normalised: bool
) -> dict[str, object]:
    backend_settings = inputs.plda.meta["backend"] if inputs.plda else {"scoring": "cosine"}
    settings = {
        "embeddings": f"{inputs.enroll.origin.command}, {inputs.enroll.meta['dim']}-dimensional",
        "back end": "trained" if inputs.plda else "none",
        **format_options("train-plda", backend_settings),
        **format_options("score-embeddings", {"top": config.top} if is_normalised else {}),
        "last step": "normalisation" if is_normalised else "scoring",
    }
    if "neural" in inputs.enroll.meta:  # Unlike an i-vector extractor, the model does not depend on the corpus.
        settings["extractor"] = inputs.enroll.meta["extractor"]
    scale = "cosine" if backend_settings["scoring"] == "cosine" else None
    return {"system": compute_digest(settings), "settings": settings, "scale": "normalised" if is_normalised else scale}


def score_embedding_trials(
    config: EmbeddingScoringConfig, inputs: EmbeddingScoringInputs, trials_path: Path, context: StepContext
) -> str:
    """Write the score of each trial, whose model is a speaker of `inputs.enroll`. Labels are not used."""
    for archive in filter(None, (inputs.tests, inputs.plda, inputs.cohort)):
        check_same_extractor(archive, inputs.enroll)
    enroll = Embeddings(inputs.enroll)
    tests = Embeddings(inputs.tests)
    trials = read_trials(trials_path)
    _check_trials(trials, enroll, tests)
    cohort = load_cohort(inputs.cohort, config.cohort_size) if inputs.cohort else None
    if inputs.cohort and cohort is None:
        cause = f"The cohort has fewer than {MIN_COHORT_SPEAKERS} speakers with speech"
        if not config.optional:
            raise InputError(f"{cause}. Add speakers to {inputs.cohort.path}, or omit --cohort.")
        context.add_note(f"{cause}, so scores are not normalised.")
    backend = read_backend(inputs.plda) if inputs.plda else Backend()
    scorer = EmbeddingScorer(backend, cohort.vectors if cohort else None, config.top)

    model_by_row = find_indices(enroll.speakers, trials.models)
    speech_rows = find_original_speech(enroll)
    speech_rows = speech_rows[model_by_row[speech_rows] >= 0]
    model_frames = np.bincount(model_by_row[speech_rows], enroll.lengths[speech_rows], len(trials.models)).astype(
        np.int64
    )
    model_rows = find_indices(trials.models, enroll.speakers)
    enrolled_rows = np.concatenate([speech_rows, model_rows[model_frames == 0]])  # `add_scores` zeroes the latter's.
    test_rows = find_indices(trials.tests, tests.ids)
    values = score_pairs(
        scorer.prepare_models(enroll.vectors[enrolled_rows], model_by_row[enrolled_rows]),
        scorer.prepare_tests(tests.vectors[test_rows]),
        trials.model_index,
        trials.test_index,
    )

    model_metadata = build_segment_metadata(trials.models, [enroll.genders[row] for row in model_rows], model_frames)
    test_metadata = build_segment_metadata(tests.speakers, tests.genders, tests.lengths).select_rows(test_rows)
    scores = Scores(trials, values, model_metadata, test_metadata, None)
    with context.create_archive(_build_meta(config, inputs, cohort is not None)) as writer:
        add_scores(writer, scores, values)
    if silent_count := int((~scores.has_evidence).sum()):
        log.warning("The score is 0 for %s with no speech on one side.", format_count(silent_count, "trial"))
    return f"{format_count(len(values), 'trial')}, {silent_count} with no speech"
