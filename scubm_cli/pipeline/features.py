"""Feature extraction from a data directory."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.frontend.augmentation import perturb_speed, simulate_channel
from scubm_cli.frontend.features import compute_feature_stack
from scubm_cli.frontend.filters import build_filter_bank
from scubm_cli.frontend.fingerprints import FINGERPRINT_SIZE, compute_fingerprints
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.spectra import compute_batch_band_energies
from scubm_cli.frontend.vad import find_activity
from scubm_cli.io.data_directory import Utterance, estimate_duration
from scubm_cli.io.features import add_utterances
from scubm_cli.io.warps import read_warps
from scubm_cli.pipeline.audio import AudioConfig, DataDirectory, UtteranceAudio, process_audio
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.progress import warn_no_speech

_MIN_BLOCK_FRAMES = 8192


@dataclass(frozen=True, kw_only=True)
class ExtractionConfig:
    """The settings of `extract-feats`. Each utterance gets `copy_count` copies through simulated channels."""

    front_end: FrontEnd
    audio: AudioConfig
    copy_count: int
    seed: int
    speeds: tuple[float, ...] = ()  # Each adds the utterance and its copies again, as a new speaker.


class _Row(NamedTuple):
    utterance: Utterance
    copy_number: int  # 0 for the original.

    @property
    def id(self) -> str:
        return f"{self.utterance.id}#copy{self.copy_number}" if self.copy_number else self.utterance.id


class _FeatureBlock(NamedTuple):
    rows: list[_Row]
    frame_counts: list[int]
    frames: np.ndarray  # Of all the rows, concatenated.
    fingerprints: np.ndarray


type _RowBands = tuple[_Row, np.ndarray]  # With its filter-bank energies, (frames, filters).


def _compute_block(front_end: FrontEnd, rows: list[_Row], bands: np.ndarray, bounds: np.ndarray) -> _FeatureBlock:
    activity = find_activity(bands, front_end, bounds)
    frames = compute_feature_stack(bands[None], front_end, activity)[0]
    return _FeatureBlock(rows, activity.lengths.tolist(), frames, compute_fingerprints(bands, activity, bounds))


def _compute_blocks(front_end: FrontEnd, items: Iterator[_RowBands]) -> Iterator[_FeatureBlock]:
    """Yield the features of `items`. Short ones are concatenated, to share kernel calls."""
    while True:
        rows = []
        parts = []
        offsets = [0]
        for row, part in items:
            rows.append(row)
            parts.append(part)
            offsets.append(offsets[-1] + len(part))
            if offsets[-1] >= _MIN_BLOCK_FRAMES:
                break
        if not rows:
            return
        bands = parts[0] if len(parts) == 1 else np.concatenate(parts)
        yield _compute_block(front_end, rows, bands, np.array(list(pairwise(offsets))))


def _iter_copies(
    config: ExtractionConfig, utterance: Utterance, bands: np.ndarray, first_number: int = 0
) -> Iterator[_RowBands]:
    """Yield `bands` itself, and then its copies through simulated channels."""
    yield _Row(utterance, first_number), bands
    for number in range(first_number, first_number + config.copy_count):
        rng = np.random.default_rng([config.seed, number, zlib.crc32(utterance.id.encode())])
        yield _Row(utterance, number + 1), simulate_channel(bands, config.front_end, rng)


def _iter_speeds(config: ExtractionConfig, audio: UtteranceAudio, warp: float) -> Iterator[_RowBands]:
    original = audio.utterance
    bands = perturb_speed(audio, config.front_end, (1, *config.speeds), warp)
    if audio.error:
        return
    yield from _iter_copies(config, original, bands[0])
    for index, speed in enumerate(config.speeds, 1):
        perturbed = replace(original, id=f"{original.id}#speed{speed}", speaker=f"{original.speaker}#speed{speed}")
        yield from _iter_copies(config, perturbed, bands[index], index * (1 + config.copy_count))


def _extract_batch(config: ExtractionConfig, batch: list[UtteranceAudio], warp: float) -> Iterable[_FeatureBlock]:
    front_end = config.front_end
    if config.speeds:
        return _compute_blocks(front_end, (item for audio in batch for item in _iter_speeds(config, audio, warp)))
    bands, bounds = compute_batch_band_energies(batch, front_end, warp)
    utterances = [audio.utterance for audio in batch if not audio.error]
    bounds = bounds[[not audio.error for audio in batch]]
    if not config.copy_count:
        return [_compute_block(front_end, [_Row(utterance, 0) for utterance in utterances], bands, bounds)]
    copies = (
        item
        for utterance, (start, stop) in zip(utterances, bounds.tolist(), strict=True)
        for item in _iter_copies(config, utterance, bands[start:stop])
    )
    return _compute_blocks(front_end, copies)


def _read_speaker_warps(path: Path, utterances: list[Utterance]) -> dict[str, float]:
    warps = read_warps(path)
    if missing := sorted({utterance.speaker for utterance in utterances} - warps.keys()):
        raise InputError(f"{path} has no warp for {format_count(len(missing), 'speaker')}: {format_examples(missing)}.")
    return warps


def extract_features(
    config: ExtractionConfig, data: DataDirectory, warps_path: Path | None, context: StepContext
) -> str:
    """Write the features of this shard's utterances, warped by speaker if `warps_path` is given."""
    front_end = config.front_end
    build_filter_bank(front_end)  # Invalid settings fail here once, not for every file.
    warps = _read_speaker_warps(warps_path, data.utterances) if warps_path else {}
    utterances = data.utterances[context.compute_shard_slice(list(map(estimate_duration, data.utterances)))]

    def extract_by_warp(batch: list[UtteranceAudio]) -> Iterator[_FeatureBlock]:
        for warp, group in groupby(batch, lambda audio: warps.get(audio.utterance.speaker, 1.0)):
            yield from _extract_batch(config, list(group), warp)

    rows: list[_Row] = []
    frame_counts: list[int] = []
    with context.create_archive({"front_end": asdict(front_end), "dim": front_end.dim}) as writer:
        writer.enable_direct_writes("frames")
        writer.add(frames=np.empty((0, front_end.dim), np.float32))
        writer.add(fingerprints=np.empty((0, FINGERPRINT_SIZE), np.int8))
        blocks = process_audio(config.audio, utterances, front_end.sample_rate, extract_by_warp, writer, context)
        for block in blocks:
            writer.add(frames=block.frames, fingerprints=block.fingerprints)
            rows += block.rows
            frame_counts += block.frame_counts
        add_utterances(
            writer,
            [row.id for row in rows],
            [row.utterance.speaker for row in rows],
            [row.utterance.gender for row in rows],
            frame_counts,
            [row.copy_number for row in rows],
        )
    silent_ids = [row.id for row, count in zip(rows, frame_counts, strict=True) if not row.copy_number and not count]
    warn_no_speech(silent_ids, "utterance")
    skipped_count = len(utterances) - sum(not row.copy_number for row in rows)
    return (
        f"{format_count(len(rows), 'utterance')}, {format_count(sum(frame_counts), 'speech frame')}, "
        f"{len(silent_ids)} with no speech, {skipped_count} skipped"
    )
