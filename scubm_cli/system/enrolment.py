"""Enrolment of a directory of audio into a speakers file."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from scubm_cli.compute.locks import lock_file
from scubm_cli.compute.parallel import map_ordered
from scubm_cli.corpora.custom import find_recordings, get_audio_roots, group_sessions
from scubm_cli.errors import ErrorCollector, InputError, format_count, format_examples
from scubm_cli.io.data_directory import Utterance, read_data_directory
from scubm_cli.io.outputs import check_replaceable
from scubm_cli.pipeline.audio import AudioConfig, DataDirectory, check_pipes_allowed
from scubm_cli.pipeline.progress import iter_with_progress
from scubm_cli.system.recording import Recording, open_utterance
from scubm_cli.system.speaker_set import SpeakerSet, join_sets
from scubm_cli.system.verification import VerificationSystem

log = logging.getLogger(__name__)


def _read_speakers(data: DataDirectory) -> dict[str, list[Utterance]]:
    """Return each speaker's utterances, from a Kaldi data directory or from `SPEAKER/*`."""
    if (data.path / "wav.scp").exists():
        utterances = read_data_directory(data.path, [data.audio_root, *get_audio_roots(data.path)])
    else:
        sessions_by_speaker = group_sessions(data.path, find_recordings(data.path.absolute())[0])
        sessions = (session for sessions in sessions_by_speaker.values() for session in sessions)
        utterances = [utterance for session in sessions for utterance in session]
    if not utterances:
        raise InputError(f"{data.path} has neither wav.scp nor audio in directories of speakers, as in SPEAKER/*.wav.")
    utterances_by_speaker = defaultdict(list)
    for utterance in utterances:
        utterances_by_speaker[utterance.speaker].append(utterance)
    return dict(sorted(utterances_by_speaker.items()))


def enrol_directory(system: VerificationSystem, data: DataDirectory, audio: AudioConfig, threads: int) -> SpeakerSet:
    """Return the speakers of `data`. Errors are raised together or, with `audio.skip_bad`, logged."""
    speakers = _read_speakers(data)
    check_pipes_allowed([utterance for utterances in speakers.values() for utterance in utterances], audio.allow_pipes)

    def enrol_speaker(name: str) -> tuple[SpeakerSet | None, list[str]]:
        errors = ErrorCollector()
        recordings: list[Recording] = []
        for utterance in speakers[name]:
            with errors.capture_errors():
                recording = open_utterance(utterance, audio.channel, audio.allow_pipes)
                system.check_enrolment_recording(recording)
                recordings.append(recording)
        if recordings:
            with errors.capture_errors():
                return system.enrol_speaker(name, recordings, speakers[name][0].gender), errors.messages
        return None, errors.messages

    errors = ErrorCollector()
    sets = []
    results = map_ordered(enrol_speaker, speakers, threads)
    for speaker_set, messages in iter_with_progress(results, len(speakers), "speakers"):
        errors.messages += messages
        if speaker_set:
            sets.append(speaker_set)
            for warning in speaker_set.speakers[0].warnings:
                log.warning(warning)
    if not sets:
        errors.raise_if_any("No speaker could be enrolled.")
    if not audio.skip_bad:
        errors.raise_if_any("Fix or remove these, or pass --skip-bad.")
    for message in errors.messages:
        log.warning("Skipped: %s", message)
    return join_sets(sets)


def update_speakers(
    system: VerificationSystem,
    data: DataDirectory | None,
    removed_names: Sequence[str],
    audio: AudioConfig,
    threads: int,
    output: Path,
) -> SpeakerSet:
    """Remove `removed_names` from the set at `output`, add the speakers of `data`, and return the saved set."""
    check_replaceable(output, "speakers", verify_content=False)
    output.parent.mkdir(parents=True, exist_ok=True)
    with lock_file(output.with_name(f".{output.name}.lock")):  # Concurrent updates would lose speakers.
        speakers = None
        if removed_names or (output.exists() and output.stat().st_size):
            speakers = system.load_speakers(output).remove_speakers(removed_names)
        if data:
            added = enrol_directory(system, data, audio, threads)
            if speakers and (replaced := sorted(set(speakers.names) & set(added.names))):
                log.warning("Enrolled %s again: %s.", format_count(len(replaced), "speaker"), format_examples(replaced))
            speakers = speakers.add_speakers(added) if speakers else added
        assert speakers
        speakers.save(output)
    return speakers
