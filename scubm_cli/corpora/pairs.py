"""Utterance-pair protocols, such as VoxCeleb's, in which each model of the trials is one utterance."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

from scubm_cli.corpora.corpus import Corpus
from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.io.data_directory import Utterance
from scubm_cli.io.trials import Trials

_AUDIO_EXTENSION_PATTERN = re.compile(r"\.(wav|m4a|flac|mp3|ogg|opus|sph)$", re.IGNORECASE)
_MAX_PATH_COMPONENTS = 3  # As in speaker/video/file.


def _normalize_name(name: str) -> str:
    """Return a path in the form of the id that Kaldi's recipes give it: "a/b/1.wav" gives "a-b-1"."""
    return _AUDIO_EXTENSION_PATTERN.sub("", name).replace("/", "-")


def _match_utterances(names: Sequence[str], utterances: Sequence[Utterance]) -> dict[str, Utterance]:
    """Return the utterance that each of `names` identifies, by id or by the end of its path, if exactly one does."""
    utterance_by_id = {utterance.id: utterance for utterance in utterances}
    matches = {name: utterance_by_id[name] for name in names if name in utterance_by_id}
    if len(matches) == len(names):
        return matches
    ids_by_key = defaultdict(set)
    for utterance in utterances:
        components = utterance.source.split("/")
        path_suffixes = ["/".join(components[-count:]) for count in range(1, _MAX_PATH_COMPONENTS + 1)]
        for alias in (utterance.id, *path_suffixes):
            ids_by_key[_normalize_name(alias)].add(utterance.id)
    for name in names:
        if name not in matches and len(ids := ids_by_key[_normalize_name(name)]) == 1:
            matches[name] = utterance_by_id[next(iter(ids))]
    return matches


def has_utterance_models(trials: Trials, enroll: Sequence[Utterance]) -> bool:
    """Return whether the models of `trials` are utterances of `enroll`, and not its speakers."""
    speakers = {utterance.speaker for utterance in enroll}
    return speakers.isdisjoint(trials.models) and len(_match_utterances(trials.models, enroll)) == len(trials.models)


def _resolve_names(names: Sequence[str], utterances: Sequence[Utterance], source: object) -> dict[str, Utterance]:
    matches = _match_utterances(names, utterances)
    if missing_names := [name for name in names if name not in matches]:
        raise InputError(
            f"{source} names {format_count(len(missing_names), 'utterance')} with no unique match in the corpus: "
            f"{format_examples(missing_names)}. Each side of a pair must be an utterance id, or the end of its path."
        )
    return matches


def build_pair_corpus(
    background: Sequence[Utterance] | None,
    enroll: Sequence[Utterance],
    test: Sequence[Utterance],
    trials: Trials,
    source: object,
    labels: Mapping[str, Mapping[str, str]] | None = None,
    label_files: Mapping[str, Mapping[str, str]] | None = None,
) -> Corpus:
    """Return a corpus with one model for each utterance of `enroll` that `trials`, read from `source`, names.

    Speakers move to `people`, so that scoring cannot read them, and the speakers' `labels` move to the models.
    The tables of `label_files`, by path as in "test/utt2channel", get the ids that `trials` uses.
    A `background` of None stands for the utterances of `enroll` whose speakers are in no trial.
    """
    models = _resolve_names(trials.models, enroll, source)
    tests = _resolve_names(trials.tests, test, source)
    named_utterances = models | tests
    people = {name: utterance.speaker for name, utterance in named_utterances.items()}
    if background is None:
        trial_speakers = set(people.values())
        background = [utterance for utterance in enroll if utterance.speaker not in trial_speakers]
    has_speakers = any(utterance.speaker != utterance.id for utterance in named_utterances.values())
    model_labels = {
        label_name: {name: table[model.speaker] for name, model in models.items() if model.speaker in table}
        for label_name, table in (labels or {}).items()
    }

    def rekey_labels(path: str, table: Mapping[str, str]) -> dict[str, str]:
        utterances = models if path.startswith("enroll/") else tests
        get_key = attrgetter("id" if "/utt2" in path else "speaker")
        return {name: table[key] for name, utterance in utterances.items() if (key := get_key(utterance)) in table}

    return Corpus(
        background=background,
        enroll=[replace(utterance, id=name, speaker=name) for name, utterance in models.items()],
        test=[replace(utterance, id=name, speaker=name) for name, utterance in tests.items()],
        trials=trials,
        people=people if has_speakers else {},  # Evaluation otherwise infers them from the target trials.
        labels={name: table for name, table in model_labels.items() if table},
        label_files={path: rekey_labels(path, table) for path, table in (label_files or {}).items()},
        is_utterance_pairs=True,
    )
