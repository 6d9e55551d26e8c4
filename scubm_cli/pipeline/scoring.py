"""Scoring of a trial list, or of every model against every utterance."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scubm_cli import limits
from scubm_cli.compute.parallel import map_ordered
from scubm_cli.errors import ErrorCollector, InputError, format_count, format_examples
from scubm_cli.io.archive import Archive, compute_digest
from scubm_cli.io.models import Models, check_made_from, check_same_input
from scubm_cli.io.scores import Scores, add_scores, add_segment_metadata, build_segment_metadata
from scubm_cli.io.system_settings import describe_background, format_options
from scubm_cli.io.trials import find_indices, read_trials
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.domains import load_domains
from scubm_cli.pipeline.eigenchannels import load_compensator
from scubm_cli.pipeline.enrolment import get_method_options
from scubm_cli.pipeline.progress import iter_with_progress
from scubm_cli.pipeline.speech import ArchivedRecordings, SpeechSource
from scubm_cli.speakers.scorers import Scorer, ScorerFactory, ScoringConfig

log = logging.getLogger(__name__)
_GSELECT_COST_IN_MODELS = 100  # Gaussian selection for a frame costs about as much as scoring this many models.

type _ScoredBatch = tuple[np.ndarray, np.ndarray]  # Trial indices, and their scores.


@dataclass(frozen=True)
class ScoringInputs:
    """The archives to score. `tests` holds features or statistics."""

    ubms: Archive
    models: Archive
    tests: Archive
    eigenchannels: Archive | None
    domain: Archive | None = None


def _build_meta(config: ScoringConfig, inputs: ScoringInputs) -> dict[str, object]:
    """Return the metadata of a score archive. `settings` holds the options that affect the scores."""
    enrolment = inputs.models.origin
    scoring_options: dict[str, object] = {"method": config.method}
    if config.uses_frames:
        scoring_options["top"] = config.top
    return {
        "system": compute_digest([inputs.models.meta["system"], {"top": config.top, "method": config.method}]),
        "background": inputs.ubms.id,
        "eigenchannels": inputs.models.meta["eigenchannels"],
        "domain": inputs.domain and inputs.domain.id,
        "models": inputs.models.id,
        "tests": inputs.tests.id,
        "scale": "cosine" if config.is_cosine else None,
        "settings": {
            **describe_background(inputs.ubms),
            "enrolment": enrolment.command,
            **format_options(enrolment.command, get_method_options(enrolment)),
            "channel compensation": "eigenchannels" if inputs.eigenchannels else "none",
            "domain adaptation": "centring" if inputs.domain else "none",
            **format_options("score", scoring_options),
            "last step": "scoring",
        },
    }


class _TrialScorer:
    """Scores pairs of a model and a test of `inputs`, in parallel and in bounded memory."""

    def __init__(self, config: ScoringConfig, inputs: ScoringInputs, threads: int) -> None:
        check_made_from(inputs.models, inputs.ubms)
        self._threads = threads
        self._source = SpeechSource(inputs.ubms, inputs.tests)
        self.models = models = Models(inputs.models)
        self.tests = tests = self._source.table
        self.model_metadata = build_segment_metadata(models.speakers, models.genders, models.frames, models.backgrounds)
        self.test_metadata = build_segment_metadata(tests.speakers, tests.genders, tests.lengths)

        check_same_input(inputs.models, "eigenchannels", inputs.eigenchannels)
        check_same_input(inputs.models, "domain", inputs.domain)
        ubm_set = self._source.ubm_set
        compensator = load_compensator(inputs.eigenchannels, inputs.ubms)
        domains = load_domains(inputs.domain, inputs.ubms, inputs.eigenchannels, inputs.tests)
        self._factory = ScorerFactory(config, ubm_set, models.build_model_set(), compensator, domains)

    def score_pairs(self, model_rows: np.ndarray, test_rows: np.ndarray) -> np.ndarray:
        """Return the score of each pair, (trials,). It is 0 where the model or the test has no speech."""
        scores = np.zeros(len(model_rows))
        is_scorable = (self.models.frames > 0)[model_rows] & (self.tests.lengths > 0)[test_rows]

        def iter_batches() -> Iterator[_ScoredBatch]:
            used_rows = np.flatnonzero(np.bincount(model_rows[is_scorable]))
            for group_rows, scorer in self._factory.iter_scorers(used_rows):
                yield from self._score_group(scorer, group_rows, model_rows, test_rows, is_scorable)
                del scorer  # Frees these models before the next group is loaded.

        batches = iter_with_progress(iter_batches(), int(is_scorable.sum()), "trials", lambda batch: len(batch[0]))
        for trial_indices, batch_scores in batches:
            scores[trial_indices] = batch_scores
        return scores

    def _score_group(
        self,
        scorer: Scorer,
        group_rows: np.ndarray,
        model_rows: np.ndarray,
        test_rows: np.ndarray,
        is_scorable: np.ndarray,
    ) -> Iterator[_ScoredBatch]:
        """Score the trials whose model is in `group_rows`, reading each test once."""
        index_in_group = np.full(len(self.models.names), -1, np.int32)
        index_in_group[group_rows] = np.arange(len(group_rows))
        trials = np.flatnonzero(is_scorable & (index_in_group >= 0)[model_rows])
        trials = trials[np.argsort(test_rows[trials], kind="stable")]
        test_starts = np.flatnonzero(np.diff(test_rows[trials], prepend=-1))
        unique_test_rows = test_rows[trials[test_starts]]
        trials_by_test = np.split(trials, test_starts[1:])

        def score_batch(batch: slice) -> _ScoredBatch:
            model_indices = [index_in_group[model_rows[test_trials]] for test_trials in trials_by_test[batch]]
            scores = scorer.score_tests(ArchivedRecordings(self._source, unique_test_rows[batch]), model_indices)
            return np.concatenate(trials_by_test[batch]), np.concatenate(scores)

        batches = self.tests.split_batches(unique_test_rows, self._source.batch_size)
        yield from map_ordered(score_batch, batches, self._threads)


def _describe_missing(names: Sequence[str], is_missing: np.ndarray, index: np.ndarray, noun: str, path: Path) -> str:
    """Describe the `names` that `path` lacks. `index`, (trials,), gives each trial's entry of `names`."""
    missing_names = [names[row] for row in np.flatnonzero(is_missing).tolist()]
    subject = format_count(is_missing[index].sum(), "trial names", "trials name")
    return f"{subject} {format_count(len(missing_names), noun)} that {path} lacks: {format_examples(missing_names)}."


def score_trials(config: ScoringConfig, inputs: ScoringInputs, trials_path: Path, context: StepContext) -> str:
    """Write the scores of the trials whose tests are in this shard. Their labels are not used."""
    scorer = _TrialScorer(config, inputs, context.threads)
    trials = read_trials(trials_path)
    if inputs.models.origin.options["as_cohort"]:
        raise InputError(f"{inputs.models.path} holds cohort models, which are for score-all.")
    model_rows = find_indices(trials.models, scorer.models.names)
    test_rows = find_indices(trials.tests, scorer.tests.ids)
    errors = ErrorCollector()
    if (model_rows < 0).any():
        errors.add(_describe_missing(trials.models, model_rows < 0, trials.model_index, "model", inputs.models.path))
    if (test_rows < 0).any():
        errors.add(_describe_missing(trials.tests, test_rows < 0, trials.test_index, "test", inputs.tests.path))
    errors.raise_if_any("Add them, or remove those trials.")

    test_costs = scorer.tests.lengths[test_rows] * (_GSELECT_COST_IN_MODELS + np.bincount(trials.test_index))
    test_slice = context.compute_shard_slice(test_costs)
    trial_slice = slice(*np.searchsorted(trials.test_index, [test_slice.start, test_slice.stop]))
    trials = replace(
        trials, model_index=trials.model_index[trial_slice], test_index=trials.test_index[trial_slice], values=None
    )
    values = scorer.score_pairs(model_rows[trials.model_index], test_rows[trials.test_index])
    model_metadata = scorer.model_metadata.select_rows(model_rows)
    scores = Scores(trials, values, model_metadata, scorer.test_metadata.select_rows(test_rows), None)
    with context.create_archive(_build_meta(config, inputs)) as writer:
        add_scores(writer, scores, values)
    if silent_count := int((~scores.has_evidence).sum()):
        log.warning("The score is 0 for %s with no speech on one side.", format_count(silent_count, "trial"))
    return f"{format_count(len(values), 'trial')}, {silent_count} with no speech"


def score_all_pairs(config: ScoringConfig, inputs: ScoringInputs, context: StepContext) -> str:
    """Write the scores, (tests, models), of this shard's tests against every model."""
    scorer = _TrialScorer(config, inputs, context.threads)
    model_count = len(scorer.models.names)
    if model_count * len(scorer.tests.ids) > limits.TRIALS:
        raise InputError(f"{model_count} × {len(scorer.tests.ids)} scores are over the limit of {limits.TRIALS:,}.")
    test_slice = context.compute_shard_slice(scorer.tests.lengths)
    test_rows = np.arange(test_slice.start, test_slice.stop, dtype=np.int32)
    model_rows = np.arange(model_count, dtype=np.int32)
    values = scorer.score_pairs(np.tile(model_rows, len(test_rows)), np.repeat(test_rows, model_count))
    with context.create_archive(_build_meta(config, inputs)) as writer:
        add_segment_metadata(writer, "same", "model", scorer.models.names, scorer.model_metadata)
        test_metadata = scorer.test_metadata.select_rows(test_slice)
        add_segment_metadata(writer, "stack", "test", scorer.tests.ids[test_slice], test_metadata)
        writer.add(scores=values.reshape(len(test_rows), model_count))
    return f"{format_count(model_count, 'model')} × {format_count(len(test_rows), 'utterance')}"
