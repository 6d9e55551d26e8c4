"""A parallel pass over the audio of a data directory."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from scubm_cli.compute.parallel import map_ordered, split_batches
from scubm_cli.errors import ErrorCollector, InputError, format_count, format_examples
from scubm_cli.io.archive import ArchiveWriter
from scubm_cli.io.audio import AudioOptions, read_utterances
from scubm_cli.io.audio_cache import find_audio_cache
from scubm_cli.io.data_directory import Utterance, estimate_duration, group_by_recording, read_data_directory
from scubm_cli.pipeline.context import UNSHARDED, StepContext
from scubm_cli.pipeline.progress import iter_with_progress

log = logging.getLogger(__name__)
_MAX_TASK_RECORDINGS = 48
_TARGET_TASK_SECONDS = 300
_MIN_TASKS_PER_THREAD = 32


@dataclass(frozen=True)
class DataDirectory:
    """A Kaldi data directory at `path`, whose relative audio paths start at `audio_root`. It is read once."""

    path: Path
    audio_root: Path

    @cached_property
    def utterances(self) -> list[Utterance]:
        return read_data_directory(self.path, [self.audio_root])


@dataclass(frozen=True)
class AudioConfig:
    """How to read audio: `channel` "A" or "B", whether to run wav.scp commands, and whether to skip bad files."""

    channel: str | None
    allow_pipes: bool
    skip_bad: bool


@dataclass
class UtteranceAudio:
    """An utterance's sample blocks, to be iterated once and in order. Bad audio ends them early and sets `error`."""

    utterance: Utterance
    _blocks: Iterator[np.ndarray]
    error: str = ""

    def __iter__(self) -> Iterator[np.ndarray]:
        try:
            yield from self._blocks
        except InputError as error:
            self.error = str(error)


def build_audio_options(sample_rate: int, channel: str | None, allow_pipes: bool) -> AudioOptions:
    """Return the decoder's options. `sample_rate` is in Hz, and `channel` is "A", "B" or None."""
    return AudioOptions(sample_rate, None if channel is None else "AB".index(channel), allow_pipes, find_audio_cache())


def check_pipes_allowed(utterances: Sequence[Utterance], allow_pipes: bool) -> None:
    """Raise InputError if an utterance's audio comes from a shell command, unless `allow_pipes`."""
    if not allow_pipes and (piped_ids := [utterance.id for utterance in utterances if utterance.is_pipe]):
        raise InputError(
            f"wav.scp has {format_count(len(piped_ids), 'command')}: {format_examples(piped_ids)}. "
            "If you trust the list, pass --allow-pipes to run its commands."
        )


def _iter_tasks(recordings: list[list[Utterance]], threads: int) -> Iterator[list[list[Utterance]]]:
    """Batch short recordings to share kernel calls, while leaving enough tasks to balance the threads."""
    durations = (sum(map(estimate_duration, utterances)) or _TARGET_TASK_SECONDS for utterances in recordings)
    max_count = min(_MAX_TASK_RECORDINGS, 1 + len(recordings) // (_MIN_TASKS_PER_THREAD * threads))
    return (recordings[batch] for batch in split_batches(durations, max_count, _TARGET_TASK_SECONDS))


def process_audio[Result](
    config: AudioConfig,
    utterances: Sequence[Utterance],
    sample_rate: int,
    process_batch: Callable[[list[UtteranceAudio]], Iterable[Result]],
    writer: ArchiveWriter,
    context: StepContext,
) -> Iterator[Result]:
    """Yield the results of `process_batch` on batches of `utterances`, decoded at `sample_rate` Hz.

    `process_batch` must omit audio whose `error` is set. Errors are raised together at the end or, with
    `config.skip_bad`, recorded through `writer`.
    """
    options = build_audio_options(sample_rate, config.channel, config.allow_pipes)
    check_pipes_allowed(utterances, config.allow_pipes)

    def run_task(recordings: list[list[Utterance]]) -> tuple[list[Result], dict[str, str]]:
        batch = [
            UtteranceAudio(utterance, blocks)
            for recording in recordings
            for utterance, blocks in read_utterances(recording, options)
        ]
        results = list(process_batch(batch))
        return results, {audio.utterance.id: audio.error for audio in batch}

    errors = ErrorCollector()
    skipped_ids = []
    tasks = map_ordered(run_task, _iter_tasks(group_by_recording(utterances), context.threads), context.threads)
    for results, error_by_id in iter_with_progress(tasks, len(utterances), "utterances", lambda task: len(task[1])):
        yield from results
        for utterance_id, error in error_by_id.items():
            if error:
                errors.add(error)
                skipped_ids.append(utterance_id)
    if not config.skip_bad:
        errors.raise_if_any("Fix or remove these, or pass --skip-bad.")
    elif len(skipped_ids) == len(utterances) and context.shard == UNSHARDED:
        errors.raise_if_any("No audio could be read.")
    for message in dict.fromkeys(errors.messages):
        log.warning("Skipped %s", message)
    writer.add(skipped=skipped_ids, skipped_because=errors.messages)
