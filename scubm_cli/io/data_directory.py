"""Kaldi data directories: wav.scp, and optionally segments, utt2spk or spk2utt, and spk2gender."""

import hashlib
import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from scubm_cli.errors import ErrorCollector, InputError, format_count, format_examples
from scubm_cli.io.pipes import find_input_files
from scubm_cli.io.text import (
    check_id,
    iter_id_value_lines,
    parse_decimal,
    parse_gender,
    parse_lines,
    quote_text,
    read_table,
    write_table,
)

log = logging.getLogger(__name__)

LIST_NAMES = "wav.scp", "segments", "utt2spk", "spk2gender"  # The lists that scubm writes.
_TELEPHONE_BYTES_PER_SECOND = 16_000  # 16-bit samples at 8 kHz.
_ARK_ENTRY_PATTERN = re.compile(r"(.*\.ark):(\d{1,18})")
_Segment = tuple[str, float, float, int | None]  # Recording id, start, end and channel.


@dataclass(frozen=True)
class Utterance:
    """A segment of a recording, and its speaker."""

    id: str
    speaker: str
    gender: str  # "m", "f", or "" if unknown.
    source: str  # An absolute path, or a shell command that ends in a pipe.
    start: float = 0.0  # Seconds.
    end: float = math.inf  # Seconds. Infinity is the end of the recording.
    channel: int | None = None  # Zero-based, or None if the lists select no channel.

    @property
    def is_pipe(self) -> bool:
        """Whether `source` is a shell command."""
        return self.source.endswith("|")

    @cached_property
    def file_stats(self) -> list[tuple[int, int]]:
        """(size in bytes, modification time in ns) of the audio file, or of each file that the command names."""
        paths = find_input_files(self.source) if self.is_pipe else [split_ark_offset(self.source)[0]]
        return [stat_file(path) for path in paths]


def split_ark_offset(source: str) -> tuple[str, int | None]:
    """Return (path, byte offset) for Kaldi's `FILE.ark:OFFSET`, and (`source`, None) for any other path."""
    match = _ARK_ENTRY_PATTERN.fullmatch(source) if ".ark:" in source else None
    return (match[1], int(match[2])) if match else (source, None)


def stat_file(path: str) -> tuple[int, int]:
    """Return (size in bytes, modification time in ns), or zeros if `path` is inaccessible."""
    try:
        status = os.stat(path)  # noqa: PTH116 (several times faster than Path.stat)
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def _parse_segment(text: str) -> _Segment:
    fields = text.split()
    has_valid_channel = len(fields) == 4 and len(fields[3]) <= 3 and fields[3].isdecimal()
    if len(fields) != 3 and not has_valid_channel:
        raise InputError(f"expected 'recording start end [channel]' after the id, found {quote_text(text)}")
    start = parse_decimal(fields[1])
    end = parse_decimal(fields[2])
    if end == -1:
        end = math.inf
    if not 0 <= start < end:
        raise InputError(f"a segment cannot run from {fields[1]} s to {fields[2]} s")
    channel = int(fields[3]) if has_valid_channel else None
    return fields[0], start, end, channel


def _resolve_source(source: str, audio_roots: Sequence[str]) -> str:
    """Return a command unchanged. Unquote a path, and join it to the first of `audio_roots` in which it exists."""
    if source.endswith("|"):
        return source
    if len(source) > 2 and source[0] == source[-1] and source[0] in "'\"":
        source = source[1:-1]
    # Path.expanduser raises for an unknown user, and joining Paths would dominate the time to read a list.
    candidates = [os.path.join(root, os.path.expanduser(source)) for root in audio_roots]  # noqa: PTH111, PTH118
    if len(candidates) == 1:
        return candidates[0]
    existing_paths = (path for path in candidates if os.path.exists(split_ark_offset(path)[0]))  # noqa: PTH110
    return next(existing_paths, candidates[0])


def _read_spk2utt(path: Path, errors: ErrorCollector) -> dict[str, str]:
    """Return the speaker of each utterance."""
    speakers: dict[str, str] = {}
    line_numbers: dict[str, int] = {}

    def parse_line(line_number: int, line: str) -> None:
        speaker, *utterance_ids = map(check_id, line.split())
        if not utterance_ids:
            raise InputError(f"expected a speaker and at least one utterance, found {quote_text(line)}")
        for utterance_id in utterance_ids:
            if utterance_id in speakers:
                raise InputError(f"{utterance_id} is already on line {line_numbers[utterance_id]}; give each id once")
            speakers[utterance_id] = speaker
            line_numbers[utterance_id] = line_number

    parse_lines(path, parse_line, errors, iter_id_value_lines(path))
    return speakers


def _check_cross_references(
    speakers_path: Path,
    sources: Mapping[str, str],
    segments: Mapping[str, _Segment],
    speakers: Mapping[str, str],
    genders: Mapping[str, str],
    errors: ErrorCollector,
) -> None:
    """Add an error for each list that lacks ids which another list of the same directory uses."""
    directory = speakers_path.parent
    if not segments:
        errors.add(f"{directory} lists no utterances. Fill wav.scp with lines of 'id path'.")
    if missing_ids := sorted({segment[0] for segment in segments.values()} - sources.keys()):
        count = format_count(len(missing_ids), "recording")
        errors.add(f"{directory / 'wav.scp'} lacks {count} of segments: {format_examples(missing_ids)}.")
    if missing_ids := sorted(segments.keys() - speakers.keys()):
        count = format_count(len(missing_ids), "utterance")
        errors.add(f"{speakers_path} lacks {count}: {format_examples(missing_ids)}. Add a speaker for each.")
    elif unused_ids := sorted(speakers.keys() - segments.keys()):
        count = format_count(len(unused_ids), "utterance")
        log.warning("%s lists %s with no audio: %s.", speakers_path, count, format_examples(unused_ids))
    if genders and speakers and genders.keys().isdisjoint(speakers.values()):
        errors.add(
            f"{directory / 'spk2gender'} matches no speaker: it lists {format_examples(sorted(genders))}, "
            f"but the speakers are {format_examples(sorted(set(speakers.values())))}. "
            "Use the same speaker ids in it and in utt2spk."
        )


def read_data_directory(
    directory: Path, audio_roots: Sequence[Path] = (Path(),), problems: ErrorCollector | None = None
) -> list[Utterance]:
    """Return the utterances of `directory`, sorted by recording id, channel, start time and utterance id.

    Relative audio paths are searched for in `audio_roots`, in order. If `problems` is given, errors are added to it
    and the valid utterances are returned. Otherwise the errors are raised together.
    """
    errors = ErrorCollector() if problems is None else problems
    initial_error_count = len(errors.messages)

    def read_optional_table[Value](name: str, parse_value: Callable[[str], Value]) -> dict[str, Value] | None:
        return read_table(directory / name, parse_value, errors) if (directory / name).exists() else None

    absolute_roots = [str(root.absolute()) for root in audio_roots]
    sources = read_table(directory / "wav.scp", lambda source: _resolve_source(source, absolute_roots), errors)
    segments = read_optional_table("segments", _parse_segment)
    speakers = read_optional_table("utt2spk", check_id)
    speakers_path = directory / "utt2spk"
    if speakers is None and (directory / "spk2utt").exists():
        speakers_path = directory / "spk2utt"
        speakers = _read_spk2utt(speakers_path, errors)
    genders = read_optional_table("spk2gender", parse_gender) or {}
    if segments is None:
        segments = {recording_id: (recording_id, 0.0, math.inf, None) for recording_id in sources}
    if speakers is None:
        speakers = {utterance_id: utterance_id for utterance_id in segments}

    if len(errors.messages) == initial_error_count:  # An invalid line would be reported again as a missing id.
        _check_cross_references(speakers_path, sources, segments, speakers, genders, errors)
    if problems is None:
        errors.raise_if_any()

    def get_sort_key(utterance_id: str) -> tuple[str, int, float, str]:
        recording_id, start, _, channel = segments[utterance_id]
        return recording_id, channel or 0, start, utterance_id

    utterances = []
    for utterance_id in sorted(segments, key=get_sort_key):
        recording_id, start, end, channel = segments[utterance_id]
        if utterance_id in speakers and recording_id in sources:
            speaker = speakers[utterance_id]
            gender = genders.get(speaker, "")
            utterances.append(Utterance(utterance_id, speaker, gender, sources[recording_id], start, end, channel))
    return utterances


def build_data_tables(utterances: Sequence[Utterance]) -> dict[str, dict[str, str]]:
    """Return the lists that describe `utterances`, by file name. `segments` is included only if it is needed."""
    sources = [utterance.source for utterance in utterances]
    if invalid_paths := [ascii(source) for source in sources if "\n" in source or "\r" in source]:
        raise InputError(f"A list cannot hold a path with a line break: {format_examples(invalid_paths)}. Rename it.")
    tables = {
        "utt2spk": {utterance.id: utterance.speaker for utterance in utterances},
        "spk2gender": {utterance.speaker: utterance.gender for utterance in utterances if utterance.gender},
    }
    if all((utterance.start, utterance.end, utterance.channel) == (0, math.inf, None) for utterance in utterances):
        tables["wav.scp"] = {utterance.id: utterance.source for utterance in utterances}
        return tables
    recording_ids: dict[str, str] = {}
    for utterance in utterances:
        recording_ids.setdefault(utterance.source, utterance.id)
    tables["wav.scp"] = {recording_id: source for source, recording_id in recording_ids.items()}
    tables["segments"] = {
        utterance.id: _format_segment(utterance, recording_ids[utterance.source]) for utterance in utterances
    }
    return tables


def _format_segment(utterance: Utterance, recording_id: str) -> str:
    end = -1 if utterance.end == math.inf else utterance.end
    channel_field = "" if utterance.channel is None else f" {utterance.channel}"
    return f"{recording_id} {utterance.start} {end}{channel_field}"


def write_data_directory(directory: Path, utterances: Sequence[Utterance]) -> None:
    """Write the lists of `utterances` to a scratch `directory`, without the checks of the overwrite rule."""
    tables = build_data_tables(utterances)
    for name, table in tables.items():
        write_table(directory / name, table)
    if "segments" not in tables:
        (directory / "segments").unlink(missing_ok=True)


def read_speaker_labels(directory: Path, problems: ErrorCollector | None = None) -> dict[str, dict[str, str]]:
    """Return {NAME: {speaker: label}} for each `spk2NAME` file except spk2utt, spk2warp and backup files.

    Errors are added to `problems`, or else raised.
    """
    labels = {}
    for path in sorted(directory.glob("spk2*")):
        name = path.name.removeprefix("spk2")
        is_backup = path.suffix or name.endswith("~")
        if not is_backup and name not in ("utt", "warp"):
            labels[name] = read_table(path, parse_gender if name == "gender" else str, problems)
    return labels


def group_by_recording(utterances: Iterable[Utterance]) -> list[list[Utterance]]:
    """Group consecutive `utterances` that have the same source and channel, and sort each group by start time."""
    groups = groupby(utterances, attrgetter("source", "channel"))
    return [sorted(group, key=attrgetter("start")) for _, group in groups]


def estimate_duration(utterance: Utterance) -> float:
    """Return the approximate duration in seconds, for load balancing. Without an end time, the file size is used."""
    if utterance.end < math.inf:
        return utterance.end - utterance.start
    return sum(size for size, _ in utterance.file_stats) / _TELEPHONE_BYTES_PER_SECOND


def _serialize_utterance(utterance: Utterance) -> bytes:
    """Return the input of the data id. This text is a file format: a change invalidates the ids in all archives."""
    return (
        f"(Utterance(id={utterance.id!a}, speaker={utterance.speaker!a}, gender={utterance.gender!a}, "
        f"source={utterance.source!a}, start={utterance.start!a}, end={utterance.end!a}, "
        f"channel={utterance.channel!a}), {utterance.file_stats!a})"
    ).encode()


def compute_data_id(utterances: Iterable[Utterance]) -> str:
    """Return a 16-digit hexadecimal digest of `utterances`, and of the size and modification time of their files."""
    digest = hashlib.sha256()
    for utterance in utterances:
        digest.update(_serialize_utterance(utterance))
    return digest.hexdigest()[:16]
