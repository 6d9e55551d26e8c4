"""The result of reading a corpus, and the trial sampling and file search that the readers share."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.io.data_directory import Utterance
from scubm_cli.io.trials import Trials, build_trials

SETS = "background", "enroll", "test"
LABEL_FILE_PATTERNS = "enroll/utt2*", "test/utt2*", "test/spk2*"  # Those of `Corpus.label_files`.
_MAX_IMPOSTORS_PER_TEST = 200


@dataclass(frozen=True)
class Corpus:
    """Three sets of utterances, the trials between enroll and test, and optional metadata."""

    background: Sequence[Utterance]
    enroll: Sequence[Utterance]
    test: Sequence[Utterance]
    trials: Trials
    people: Mapping[str, str] = field(default_factory=dict)  # Model or test id to person.
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # NAME to the spk2NAME table of enroll.
    skipped: Mapping[str, str] = field(default_factory=dict)  # Path, relative to the corpus, to the reason.
    true_scales: Mapping[str, str] = field(default_factory=dict)  # Synthetic speaker to vocal-tract scale.
    label_files: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # By path, as in "test/utt2channel".
    adapt: Sequence[Utterance] = ()  # Unlabelled audio for domain adaptation.
    is_utterance_pairs: bool = False  # Each model is one utterance of the test audio.


def build_corpus_with_trials(
    background: Sequence[Utterance],
    enroll: Sequence[Utterance],
    test: Sequence[Utterance],
    rng: np.random.Generator,
) -> Corpus:
    """Return a corpus that pairs each test with its speaker's model and with random impostors of the same gender.

    Speaker ids must identify people. The speaker of each test moves to `people`, so that scoring cannot read it.
    """
    models_by_gender = defaultdict(list)
    for speaker, gender in sorted({(utterance.speaker, utterance.gender) for utterance in enroll}):
        models_by_gender[gender].append(speaker)
    trial_rows = []
    for utterance in test:
        models = models_by_gender[utterance.gender]
        if utterance.speaker in models:
            trial_rows.append((utterance.speaker, utterance.id, True))
        impostors = [model for model in models if model != utterance.speaker]
        sampled_indices = rng.permutation(len(impostors))[:_MAX_IMPOSTORS_PER_TEST]
        trial_rows += [(impostors[index], utterance.id, False) for index in sampled_indices]
    people = {utterance.speaker: utterance.speaker for utterance in enroll}
    people |= {utterance.id: utterance.speaker for utterance in test}
    anonymous_test = [replace(utterance, speaker=utterance.id) for utterance in test]
    return Corpus(background, enroll, anonymous_test, build_trials(trial_rows), people)


def sample_trials(trials: Trials, impostor_count: int, rng: np.random.Generator) -> Trials:
    """Keep one random target and up to `impostor_count` non-targets per test, as in the SD+SI paper.

    Tests without a target trial are dropped.
    """
    is_target = trials.values
    if is_target is None:
        raise InputError("--impostors needs trials with labels.")
    test_boundaries = np.flatnonzero(np.diff(trials.test_index)) + 1
    sampled_indices = []
    for trial_indices in np.split(np.arange(len(trials)), test_boundaries):
        target_indices = rng.permutation(trial_indices[is_target[trial_indices]])
        nontarget_indices = rng.permutation(trial_indices[~is_target[trial_indices]])
        if len(target_indices):
            sampled_indices += [target_indices[0], *nontarget_indices[:impostor_count]]
    if not sampled_indices:
        raise InputError("--impostors keeps only tests with a target trial, and the corpus has none.")
    return trials.select_trials(np.sort(sampled_indices))


def walk_files(directory: Path, on_skip: Callable[[Path, str], object] = lambda path, reason: None) -> Iterator[Path]:
    """Yield the absolute paths of the files under `directory` in a deterministic order, following symbolic links.

    Hidden files, such as the `._*` metadata of macOS, are skipped. `on_skip` receives each skipped file or
    directory, and the reason.
    """

    def report_error(error: OSError) -> None:
        on_skip(Path(error.filename), f"a directory that cannot be read ({error.strerror})")

    visited_directories = set()
    for parent, directory_names, file_names in os.walk(directory.absolute(), onerror=report_error, followlinks=True):
        real_parent = os.path.realpath(parent)
        if real_parent in visited_directories:
            on_skip(Path(parent), "a directory that was already read under another name")
            directory_names.clear()
            continue
        visited_directories.add(real_parent)
        hidden_names = {name for name in directory_names + file_names if name.startswith((".", "__MACOSX"))}
        for name in hidden_names:
            on_skip(Path(parent, name), "hidden")
        directory_names[:] = sorted(set(directory_names) - hidden_names)
        yield from (Path(parent, name) for name in sorted(set(file_names) - hidden_names))
