"""The report's tables about its inputs: the corpus, the systems and the worst-scored trials."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scubm_cli.io.data_directory import Utterance
from scubm_cli.report.context import ReportContext
from scubm_cli.report.tables import Table

_WORST_TRIAL_COUNT = 10  # For each class.
_MAX_LISTED_FILES = 3  # For each model.


def build_corpus_table(context: ReportContext) -> Table:
    """Return the size and location of each data set."""
    rows = []
    for name, utterances in context.data_sets.items():
        speaker_count = len({utterance.speaker for utterance in utterances})
        directories = {Path(utterance.source).parent for utterance in utterances if not utterance.is_pipe}
        location = os.path.commonpath(directories) if directories else "commands in wav.scp"
        rows.append([name, str(speaker_count), str(len(utterances)), location])
    return Table("corpus", "Corpus", ["Set", "Speaker ids", "Utterances", "Audio"], rows)


def build_systems_table(context: ReportContext) -> Table:
    """Return one line on each main system."""
    rows = [[name, context.descriptions[name]] for name in context.main_names]
    return Table("systems", "Systems", ["System", "Description"], rows)


def _format_files(utterances: Sequence[Utterance]) -> str:
    locations = []
    for utterance in utterances[:_MAX_LISTED_FILES]:
        is_segment = utterance.start > 0 or utterance.end < math.inf
        span = f" ({utterance.start:g} to {utterance.end:g} s)" if is_segment else ""
        channel = "" if utterance.channel is None else f" (channel {utterance.channel})"
        locations.append(utterance.source + span + channel)
    if len(utterances) > _MAX_LISTED_FILES:
        locations.append(f"and {len(utterances) - _MAX_LISTED_FILES} more")
    return "\n".join(locations) or "-"


def build_worst_trials_table(context: ReportContext) -> Table:
    """Return the lowest-scored target trials and the highest-scored non-target trials of the most accurate system."""
    name = context.lowest_eer_result["name"]
    scores = context.get_scores(name)
    is_target = context.evaluation.is_target
    trials = context.trials
    enrolments = defaultdict(list)
    for utterance in context.data_sets.get("enroll", []):
        enrolments[utterance.speaker].append(utterance)
    tests = {utterance.id: [utterance] for utterance in context.data_sets.get("test", [])}
    order = np.argsort(scores, kind="stable")
    rows = []
    for label, indices in (("target", order[is_target[order]]), ("non-target", order[~is_target[order]][::-1])):
        for index in indices[:_WORST_TRIAL_COUNT]:
            model = trials.models[trials.model_index[index]]
            test = trials.tests[trials.test_index[index]]
            files = _format_files(enrolments[model]), _format_files(tests.get(test, []))
            rows.append([label, f"{scores[index]:.3f}", model, test, *files])
    header = ["Label", "Score", "Model", "Test", "Enrolment files", "Test file"]
    return Table("worst-trials", f"Worst-scored trials of {name}: check their labels and audio", header, rows)
