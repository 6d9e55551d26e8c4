"""Speech from outside a corpus: another background, audio for domain adaptation, and a development corpus."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from scubm_cli.corpora.checks import find_shared_recordings
from scubm_cli.corpora.corpus import SETS, Corpus
from scubm_cli.corpora.custom import get_audio_roots, read_speaker_directories
from scubm_cli.errors import ErrorCollector, InputError, format_count, format_examples
from scubm_cli.io.data_directory import Utterance, read_data_directory

log = logging.getLogger(__name__)

_BACKGROUND_PREFIX = "background-"
_UNRELATED_REMEDY = "If these are different people with equal ids, pass --unrelated-ids."


def _read_speech(directory: Path, option: str, needs_speakers: bool) -> tuple[list[Utterance], Mapping[str, str]]:
    """Return the utterances of a data directory or a directory of audio, and {path: reason} for skipped files."""
    if (directory / "wav.scp").exists():
        corpus_directory = directory.resolve().parent
        return read_data_directory(directory, [directory, *get_audio_roots(corpus_directory)]), {}
    if any((directory / name / "wav.scp").exists() for name in SETS):
        raise InputError(f"{option} {directory} is a corpus, which includes test audio. Name one of its directories.")
    utterances, skipped = read_speaker_directories(directory, needs_speakers)
    if not utterances:
        expected = "audio in a subdirectory for each speaker" if needs_speakers else "audio"
        raise InputError(f"{option} {directory} has no speech. Expected a wav.scp, or {expected}.")
    return utterances, {str(directory / path): reason for path, reason in skipped.items()}


def replace_background(corpus: Corpus, directory: Path) -> Corpus:
    """Return `corpus` with the background in `directory`: a corpus, a data directory or a directory of speakers."""
    if (directory / "background/wav.scp").exists():
        return replace(corpus, background=read_data_directory(directory / "background", get_audio_roots(directory)))
    utterances, skipped = _read_speech(directory, "--background", needs_speakers=True)
    return replace(corpus, background=utterances, skipped={**corpus.skipped, **skipped})


def separate_background_ids(
    background: Sequence[Utterance], corpora: Sequence[Corpus], has_unrelated_ids: bool
) -> list[Utterance]:
    """Return `background` with a prefix on each utterance id that `corpora`, which come from elsewhere, also use.

    An equal speaker id is taken for the same person, which validation rejects, since a leak would otherwise pass
    unnoticed. With `has_unrelated_ids` it is another person, and gets the prefix too.
    """
    used_ids: set[str] = set()
    for corpus in corpora:
        for utterance in chain(corpus.enroll, corpus.test):
            used_ids |= {utterance.id, utterance.speaker}
        used_ids |= _list_people(corpus)
        if has_unrelated_ids:
            used_ids |= corpus.people.keys()
    shared_speakers = sorted(used_ids & {utterance.speaker for utterance in background})
    if shared_speakers and not has_unrelated_ids:
        log.warning(
            "The background and the trials both use %s: %s. %s",
            format_count(len(shared_speakers), "speaker id"),
            format_examples(shared_speakers),
            _UNRELATED_REMEDY,
        )

    def make_unique(name: str) -> str:
        return _BACKGROUND_PREFIX + name if name in used_ids else name

    return [
        replace(
            utterance,
            id=make_unique(utterance.id),
            speaker=make_unique(utterance.speaker) if has_unrelated_ids else utterance.speaker,
        )
        for utterance in background
    ]


def _list_people(corpus: Corpus) -> set[str]:
    """Return the people behind the models and tests, as far as `corpus.people` names them."""
    return {corpus.people[name] for name in corpus.trials.models + corpus.trials.tests if name in corpus.people}


def _list_speakers(corpus: Corpus) -> set[str]:
    """Return the speaker ids of the models, and of those tests that have one."""
    test_speakers = {utterance.speaker for utterance in corpus.test if utterance.speaker != utterance.id}
    return test_speakers | {utterance.speaker for utterance in corpus.enroll}


def check_development_corpus(development: Corpus, evaluation: Corpus, has_unrelated_ids: bool) -> None:
    """Raise InputError unless `development` has labelled trials, and no person or recording of `evaluation`.

    With `has_unrelated_ids`, equal ids do not indicate the same person.
    """
    errors = ErrorCollector()
    if development.trials.values is None:
        errors.add("The trials of --dev have no labels, which calibration needs. Add target or nontarget to each.")
    identities = []
    for corpus in development, evaluation:
        speakers = set() if development.people and evaluation.people else _list_speakers(corpus)
        identities.append(_list_people(corpus) | speakers)
    if not has_unrelated_ids and (shared := sorted(set.intersection(*identities))):
        errors.add(
            f"--dev and the evaluation share {format_count(len(shared), 'person', 'people')}: "
            f"{format_examples(shared)}. Remove them from one of the two. {_UNRELATED_REMEDY}"
        )

    def list_utterances(corpus: Corpus) -> list[Utterance]:
        sets = {"enroll": corpus.enroll, "test": corpus.test}
        return [replace(utterance, id=f"{name}/{utterance.id}") for name in sets for utterance in sets[name]]

    sets = {"--dev": list_utterances(development), "the evaluation": list_utterances(evaluation)}
    for message in find_shared_recordings(sets):
        errors.add(f"{message} Remove them from one of the two.")
    errors.raise_if_any()


def add_adaptation_audio(corpus: Corpus, directory: Path) -> Corpus:
    """Return `corpus` with the adaptation audio in `directory`: a data directory, or any directory of audio."""
    utterances, skipped = _read_speech(directory, "--adapt", needs_speakers=False)
    return replace(corpus, adapt=utterances, skipped={**corpus.skipped, **skipped})
