"""The user's own speech: Kaldi data directories with trials, or a directory of speakers (`SPEAKER/*.wav`)."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from urllib.parse import quote

import numpy as np

from scubm_cli.corpora.corpus import LABEL_FILE_PATTERNS, SETS, Corpus, build_corpus_with_trials, walk_files
from scubm_cli.corpora.pairs import build_pair_corpus, has_utterance_models
from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.io.audio import is_audio_file
from scubm_cli.io.data_directory import Utterance, read_data_directory, read_speaker_labels
from scubm_cli.io.identical_files import find_identical_files
from scubm_cli.io.text import is_id_value_header, iter_numbered_lines, open_table, parse_gender, parse_lines, read_table
from scubm_cli.io.trials import read_trials

log = logging.getLogger(__name__)

_Session = list[Utterance]
_NON_LABEL_NAMES = "utt2spk", "spk2utt", "spk2gender", "utt2warp", "spk2warp"


def get_audio_roots(corpus_directory: Path) -> list[Path]:
    """Return the base directories of relative audio paths: the corpus and then, as in Kaldi, the working directory."""
    return [corpus_directory, Path()]


def read_custom(directory: Path, rng: np.random.Generator, needs_background: bool = True) -> Corpus:
    """Read the data directories and trials in `directory`. If it has none, split its speakers at random with `rng`.

    Without `needs_background`, background/ is not read, and every speaker of a random split is a target.
    """
    if not any((directory / name / "wav.scp").exists() for name in SETS):
        return _split_speakers(directory, rng, needs_background)
    audio_roots = get_audio_roots(directory)
    has_enroll = (directory / "enroll").exists()
    background = read_data_directory(directory / "background", audio_roots) if needs_background else []
    test = read_data_directory(directory / "test", audio_roots)
    enroll = read_data_directory(directory / "enroll", audio_roots) if has_enroll else test
    trials = read_trials(directory / "trials")
    people = read_table(directory / "people", str) if (directory / "people").exists() else {}
    labels = read_speaker_labels(directory / ("enroll" if has_enroll else "test"))
    labels.pop("gender", None)  # The utterances already have it.
    label_files = _read_label_files(directory)
    if has_enroll and not has_utterance_models(trials, enroll):
        return Corpus(background, enroll, test, trials, people, labels, label_files=label_files)
    corpus = build_pair_corpus(background, enroll, test, trials, directory / "trials", labels, label_files)
    return replace(corpus, people=people or corpus.people)


def _read_label_files(directory: Path) -> dict[str, dict[str, str]]:
    """Return the corpus's tables for `report --by`, by relative path. No score depends on them, so errors only warn."""
    tables = {}
    for path in (path for pattern in LABEL_FILE_PATTERNS for path in sorted(directory.glob(pattern))):
        is_backup = path.suffix or path.name.endswith("~")
        if path.is_file() and not is_backup and path.name not in _NON_LABEL_NAMES:
            try:
                tables[str(path.relative_to(directory))] = read_table(path, str)
            except InputError as error:
                log.warning("Skipping the labels in %s: %s", path, error)
    return tables


def _encode_id(name: str) -> str:
    """Percent-encode white space, which an id cannot contain, and percent signs."""
    return re.sub(r"[\s%]", lambda match: quote(match[0]), name)


def _read_genders(path: Path) -> dict[str, str]:
    """Read an optional spk2gender whose speakers are directory names, which may contain spaces."""
    genders: dict[str, str] = {}

    def parse_line(line_number: int, line: str) -> None:
        fields = dialect.split_line(line) if dialect.delimiter else line.rsplit(None, 1)
        if not fields:
            return
        gender = parse_gender(fields.pop())
        speaker = _encode_id(" ".join(fields))
        if genders.setdefault(speaker, gender) != gender:
            raise InputError("this speaker already has the other gender")

    if path.exists():
        dialect, blocks = open_table(path, is_id_value_header)
        parse_lines(path, parse_line, lines=iter_numbered_lines(blocks))
    return genders


def find_recordings(root: Path, needs_speakers: bool = True) -> tuple[list[Path], dict[str, str]]:
    """Return the distinct audio files under the absolute path `root`, and {relative path: reason} for other files.

    With `needs_speakers`, only the files in subdirectories count.
    """
    relative_paths: dict[str, Path] = {}  # By absolute path.
    skipped: dict[str, str] = {}

    def skip_file(path: Path, reason: str) -> None:
        skipped[str(path.relative_to(root))] = reason

    for path in walk_files(root, skip_file):
        if path.parent == root and path.name in ("spk2gender", "trials"):
            continue
        if path.parent == root and needs_speakers:
            skip_file(path, "not in a speaker's directory")
        elif is_audio_file(path):
            relative_paths[str(path)] = path.relative_to(root)
        else:
            skip_file(path, "not audio")

    # The shortest path of each group counts as the original, since copying usually appends to a name.
    duplicate_groups = [sorted(group, key=len) for group in find_identical_files(relative_paths)]
    conflicts = [
        " = ".join(str(relative_paths[name]) for name in group)
        for group in duplicate_groups
        if len({relative_paths[name].parts[0] for name in group}) > 1
    ]
    if conflicts and needs_speakers:
        count = format_count(len(conflicts), "recording")
        raise InputError(f"Found {count} filed under two speakers: {format_examples(conflicts)}. Keep one of each.")
    for original, *duplicates in duplicate_groups:
        for duplicate in duplicates:
            skipped[str(relative_paths.pop(duplicate))] = f"a copy of {relative_paths[original]}"

    if descriptions := [f"{path} ({reason})" for path, reason in sorted(skipped.items()) if reason != "hidden"]:
        log.warning("Skipping %s: %s.", format_count(len(descriptions), "file"), format_examples(descriptions, 20))
    return list(map(Path, relative_paths)), skipped


def group_sessions(directory: Path, recordings: Sequence[Path]) -> dict[str, list[_Session]]:
    """Return each speaker's sessions: one per subdirectory or file stem or, if that gives only one, one per file."""
    root = directory.absolute()
    genders = _read_genders(directory / "spk2gender")
    named_sessions: dict[str, dict[str, _Session]] = defaultdict(lambda: defaultdict(list))
    for path in recordings:
        parts = [_encode_id(part) for part in path.relative_to(root).parts]
        speaker = parts[0]
        session_name = Path(parts[-1]).stem if len(parts) <= 2 else parts[1]
        utterance = Utterance("/".join(parts), speaker, genders.get(speaker, ""), str(path))
        named_sessions[speaker][session_name].append(utterance)
    if genders and (missing_speakers := sorted(named_sessions.keys() - genders.keys())):
        raise InputError(
            f"{directory / 'spk2gender'} lacks {format_count(len(missing_speakers), 'speaker')}: "
            f"{format_examples(missing_speakers)}. Add a line for each."
        )
    sessions_by_speaker = {}
    for speaker, sessions_by_name in named_sessions.items():
        sessions = list(sessions_by_name.values())
        sessions_by_speaker[speaker] = sessions if len(sessions) > 1 else [[utterance] for utterance in sessions[0]]
    return sessions_by_speaker


def read_speaker_directories(directory: Path, needs_speakers: bool = True) -> tuple[list[Utterance], dict[str, str]]:
    """Return the utterances of `directory`/SPEAKER/, and {relative path: reason} for the files that were skipped.

    Without `needs_speakers`, an audio file directly in `directory` is also read, as a speaker of its own.
    """
    recordings, skipped = find_recordings(directory.absolute(), needs_speakers)
    sessions = chain.from_iterable(group_sessions(directory, recordings).values())
    return list(chain.from_iterable(sessions)), skipped


def _select_targets(sessions_by_speaker: Mapping[str, Sequence[_Session]], rng: np.random.Generator) -> set[str]:
    """Return a random half of each gender's speakers.

    A target needs two sessions. A gender has targets only if it can provide two, and one background speaker.
    """
    speakers_by_gender = defaultdict(list)
    for speaker in rng.permutation(sorted(sessions_by_speaker)).tolist():
        first_utterance = sessions_by_speaker[speaker][0][0]
        speakers_by_gender[first_utterance.gender].append(speaker)
    targets: set[str] = set()
    for speakers in speakers_by_gender.values():
        max_target_count = min(max(len(speakers) // 2, 2), len(speakers) - 1)
        eligible_speakers = [speaker for speaker in speakers if len(sessions_by_speaker[speaker]) > 1]
        selected_speakers = eligible_speakers[:max_target_count]
        if len(selected_speakers) > 1:
            targets.update(selected_speakers)
    return targets


def _read_recording_pairs(trials_path: Path, utterances: Sequence[Utterance]) -> Corpus:
    try:
        return build_pair_corpus(None, utterances, utterances, read_trials(trials_path), "It")
    except InputError as error:
        raise InputError(
            f"{trials_path} cannot be used. {error}\nFor models of several recordings, add the data directories "
            "background/, enroll/ and test/. For a random split, move the list away."
        ) from None


def _split_speakers(directory: Path, rng: np.random.Generator, needs_background: bool) -> Corpus:
    """Enrol each target on a third of their sessions and test on the others. Other speakers are the background.

    A `trials` file that pairs the recordings replaces the random split.
    """
    recordings, skipped = find_recordings(directory.absolute())
    sessions_by_speaker = group_sessions(directory, recordings)
    if (directory / "trials").is_file():
        utterances = [utterance for sessions in sessions_by_speaker.values() for utterance in chain(*sessions)]
        return replace(_read_recording_pairs(directory / "trials", utterances), skipped=skipped)
    if needs_background:
        targets = _select_targets(sessions_by_speaker, rng)
        requirement = "three speakers (of one gender), two of them with two recordings"
    else:
        has_tests = any(len(sessions) > 1 for sessions in sessions_by_speaker.values())
        targets = set(sessions_by_speaker) if has_tests else set()
        requirement = "two speakers, one of them with two recordings"
    if len(targets) < 2:
        raise InputError(
            f"{directory} has {format_count(len(sessions_by_speaker), 'directory', 'directories')} of audio. "
            f"It needs background/, enroll/, test/ and trials, or SPEAKER/*.wav for at least {requirement}."
        )
    background: list[Utterance] = []
    enroll: list[Utterance] = []
    test: list[Utterance] = []
    for speaker, sessions in sorted(sessions_by_speaker.items()):
        enroll_session_count = max(1, len(sessions) // 3)
        for rank, session_index in enumerate(rng.permutation(len(sessions))):
            if speaker not in targets:
                background += sessions[session_index]
            elif rank < enroll_session_count:
                enroll += sessions[session_index]
            else:
                test += sessions[session_index]
    return replace(build_corpus_with_trials(background, enroll, test, rng), skipped=skipped)
