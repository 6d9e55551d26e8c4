"""The workflow of `validate`: check data directories, trials and audio, and report every error at once."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from scubm_cli.compute.parallel import count_available_cores, map_ordered
from scubm_cli.corpora import checks
from scubm_cli.corpora.corpus import SETS
from scubm_cli.corpora.custom import get_audio_roots
from scubm_cli.corpora.pairs import build_pair_corpus, has_utterance_models
from scubm_cli.corpora.prepared_directory import PAIR_MARKER_NAME
from scubm_cli.errors import ErrorCollector, InputError, format_count
from scubm_cli.io.archive import compute_digest, compute_source_version
from scubm_cli.io.audio import AudioOptions, check_recording
from scubm_cli.io.data_directory import (
    Utterance,
    compute_data_id,
    group_by_recording,
    read_data_directory,
    read_speaker_labels,
)
from scubm_cli.io.outputs import check_files_replaceable
from scubm_cli.io.stamp import Stamp, read_stamp, write_stamp
from scubm_cli.io.text import read_table
from scubm_cli.io.trials import Trials, read_trials
from scubm_cli.pipeline.audio import check_pipes_allowed
from scubm_cli.pipeline.progress import iter_with_progress

log = logging.getLogger(__name__)

_OVERLAP_REMEDY = "Overlap biases the results optimistically. Remove it, or pass --allow-overlap."
_ADAPT_REMEDY = "Test audio adapts nothing. Remove those recordings from the --adapt directory."


@dataclass(frozen=True)
class ValidationConfig:
    """The optional inputs of a validation, and the errors to report only as warnings."""

    audio_options: AudioOptions
    audio_root: Path | None = None  # The base directory of relative audio paths.
    trials_path: Path | None = None  # Defaults to the corpus's own list.
    people_path: Path | None = None  # Likewise.
    ignore_background: bool = False  # Do not read a corpus's background.
    adapt_directory: Path | None = None  # Adaptation audio, which must not include test audio.
    skip_bad: bool = False  # Only warn of unreadable background audio.
    allow_overlap: bool = False  # Only warn of speakers and recordings that the sets share.
    stamp_path: Path | None = None  # Caches the audio checks until the data, the options or scubm change.


@dataclass(frozen=True)
class _InputPaths:
    directories_by_set: dict[str, Path]
    audio_roots: list[Path]
    trials: Path | None
    people: Path | None


def is_corpus(directories: Sequence[Path]) -> bool:
    """Return whether `directories` is a single directory that contains background, enroll or test."""
    return len(directories) == 1 and any((directories[0] / name).is_dir() for name in SETS)


def _resolve_inputs(directories: Sequence[Path], config: ValidationConfig) -> _InputPaths:
    trials_path = config.trials_path
    people_path = config.people_path
    audio_roots = [Path()]
    if is_corpus(directories):
        corpus_directory = directories[0]
        directories_by_set = {name: corpus_directory / name for name in SETS}
        if not directories_by_set["enroll"].exists():
            del directories_by_set["enroll"]  # The trials must then pair utterances of test.
        if config.ignore_background:
            del directories_by_set["background"]
        audio_roots = get_audio_roots(corpus_directory)
        if trials_path is None:
            trials_path = corpus_directory / "trials"
            if not trials_path.exists() and (corpus_directory / "pairs").exists():
                trials_path = corpus_directory / "pairs"
        people_path = people_path or next(corpus_directory.glob("people"), None)
    elif len(directories) > 1:
        directories_by_set = dict(zip(SETS[-len(directories) :], directories, strict=True))
    elif (directories[0] / "wav.scp").exists():
        directories_by_set = {"background": directories[0]}
    else:
        raise InputError(
            f"{directories[0]} has no wav.scp. For a directory of SPEAKER/*.wav, run "
            "`scubm prepare-data --corpus DIR custom DATA` and validate DATA."
        )
    if config.adapt_directory:
        directories_by_set["adapt"] = config.adapt_directory
    if config.audio_root:
        audio_roots = [config.audio_root]
    return _InputPaths(directories_by_set, audio_roots, trials_path, people_path)


def _find_audio_errors(utterances: Sequence[Utterance], options: AudioOptions) -> list[str]:
    """Check the recordings in parallel, except for commands that may not be run, and return the error messages."""

    def collect_errors(recording: list[Utterance]) -> list[str]:
        errors = ErrorCollector()
        with errors.capture_errors():
            check_recording(recording, options)
        return errors.messages

    recordings = [group for group in group_by_recording(utterances) if options.allow_pipes or not group[0].is_pipe]
    results = map_ordered(collect_errors, recordings, count_available_cores())
    return [message for messages in iter_with_progress(results, len(recordings), "recordings") for message in messages]


def _report_findings(messages: Iterable[str], remedy: str, errors: ErrorCollector, *, warn_only: bool) -> None:
    for message in messages:
        if warn_only:
            log.warning(message)
        else:
            errors.add(f"{message} {remedy}")


def _compute_state(sets: checks.UtteranceSets, trials: Trials | None, config: ValidationConfig) -> str:
    """Return a digest of everything that the audio checks depend on."""
    data_ids = [compute_data_id(sorted(utterances, key=attrgetter("id"))) for utterances in sets.values()]
    options = [str(config.audio_options), config.skip_bad, config.allow_overlap]
    if trials and checks.is_pair_protocol(sets):
        indices_digest = hashlib.sha256(trials.model_index.tobytes() + trials.test_index.tobytes()).hexdigest()
        data_ids.append(compute_digest([trials.models, trials.tests, indices_digest]))
    return compute_digest([data_ids, *options, compute_source_version()])


def _check_audio(
    sets: checks.UtteranceSets, trials: Trials | None, config: ValidationConfig, state: str, errors: ErrorCollector
) -> list[str]:
    """Report shared and unreadable recordings, and return the messages about the shared ones.

    No audio is read if the stamp has this `state`.
    """
    stamp = read_stamp(config.stamp_path) if config.stamp_path else None
    if stamp and stamp.state == state:
        _report_findings(stamp.shared_recordings, _OVERLAP_REMEDY, errors, warn_only=config.allow_overlap)
        return stamp.shared_recordings
    corpus_sets = {name: sets[name] for name in SETS if name in sets}
    shared_recordings = list(checks.find_shared_recordings(corpus_sets, trials))
    _report_findings(shared_recordings, _OVERLAP_REMEDY, errors, warn_only=config.allow_overlap)
    for set_name, utterances in sets.items():
        is_skippable = set_name == "background"
        remedy = "Fix or remove it, or pass --skip-bad." if is_skippable else "Fix or remove it."
        messages = _find_audio_errors(utterances, config.audio_options)
        _report_findings(messages, remedy, errors, warn_only=config.skip_bad and is_skippable)
    return shared_recordings


def _convert_pair_protocol(
    sets: checks.UtteranceSets, trials: Trials, trials_path: Path
) -> tuple[dict[str, Sequence[Utterance]], Mapping[str, str]]:
    """Return `sets` as prepare-data writes them and, if `trials` pairs utterances, the people from utt2spk."""
    if "test" not in sets or ("enroll" in sets and not has_utterance_models(trials, sets["enroll"])):
        return dict(sets), {}
    corpus = build_pair_corpus([], sets.get("enroll", sets["test"]), sets["test"], trials, trials_path)
    other_sets = {name: utterances for name, utterances in sets.items() if name not in ("enroll", "test")}
    return other_sets | {"enroll": corpus.enroll, "test": corpus.test}, corpus.people


def validate_data(directories: Sequence[Path], config: ValidationConfig) -> None:
    """Raise one InputError that lists every error in `directories`, or else write the stamp if one is configured.

    `directories` is a corpus, one data directory, or the data directories of [background,] enroll and test.
    """
    if config.stamp_path:
        check_files_replaceable([config.stamp_path], "stamp")
    inputs = _resolve_inputs(directories, config)
    errors = ErrorCollector()
    sets: dict[str, Sequence[Utterance]] = {}
    valid_sets = {}  # In the other sets, every trial of an invalid line would be reported as unmatched.
    for set_name, directory in inputs.directories_by_set.items():
        initial_error_count = len(errors.messages)
        sets[set_name] = read_data_directory(directory, inputs.audio_roots, errors)
        if len(errors.messages) == initial_error_count:
            valid_sets[set_name] = sets[set_name]
        read_speaker_labels(directory, errors)
        with errors.capture_errors():
            check_pipes_allowed(sets[set_name], config.audio_options.allow_pipes)
    people = read_table(inputs.people, str, errors) if inputs.people else {}
    trials = None
    if inputs.trials:
        with errors.capture_errors():
            trials = read_trials(inputs.trials)
            if len(valid_sets) == len(sets):
                sets, pair_people = _convert_pair_protocol(sets, trials, inputs.trials)
                valid_sets = sets
                people = people or dict(pair_people)
            errors.messages += checks.find_unmatched_trials(valid_sets, trials, people)

    shared_speakers = list(checks.find_shared_speakers(sets, people))
    _report_findings(shared_speakers, _OVERLAP_REMEDY, errors, warn_only=config.allow_overlap)
    if "adapt" in sets:
        has_pairs = (inputs.directories_by_set["adapt"].parent / PAIR_MARKER_NAME).exists()
        for name in ("enroll", "test") if has_pairs else ("test",):  # Both sides of an utterance pair are test audio.
            compared_sets = {"adapt": sets["adapt"], name: sets.get(name, [])}
            _report_findings(checks.find_shared_recordings(compared_sets), _ADAPT_REMEDY, errors, warn_only=False)
    state = _compute_state(sets, trials, config)
    shared_recordings = _check_audio(sets, trials, config, state, errors)
    errors.raise_if_any()
    if config.stamp_path:
        write_stamp(config.stamp_path, Stamp(state, shared_speakers, shared_recordings))
    log.info("validate: no errors in %s.", format_count(sum(map(len, sets.values())), "utterance"))
