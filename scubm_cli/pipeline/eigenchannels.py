"""Eigenchannel training: in one process, or as accumulate and update steps that jobs share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from scubm_cli.compute.parallel import map_ordered
from scubm_cli.errors import InputError, format_count
from scubm_cli.io.archive import Archive
from scubm_cli.io.models import check_made_from
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.progress import iter_with_progress
from scubm_cli.pipeline.speech import ArchivedRecordings, SpeechSource
from scubm_cli.speakers.channel import ChannelTrainer, EigenchannelCompensator, init_subspace

_MAX_THREADS = 8  # Each holds its own (rank, C × D) sum.


@dataclass(frozen=True, kw_only=True)
class EigenchannelConfig:
    """The settings of `train-channel`. With `optional`, data that cannot train it gives a zero subspace."""

    rank: int
    pass_count: int
    scale: float
    optional: bool
    seed: int


def load_compensator(channel_archive: Archive | None, ubm_archive: Archive) -> EigenchannelCompensator | None:
    """Return the eigenchannels of `channel_archive`, if given, which must have been trained under `ubm_archive`."""
    if channel_archive is None:
        return None
    check_made_from(channel_archive, ubm_archive)
    if not channel_archive.meta["passes_done"]:
        raise InputError(f"{channel_archive.path} is only a random initialisation. Train it with --passes 1 or more.")
    return EigenchannelCompensator(channel_archive.read("subspace"))


def _select_multisession_speakers(source: SpeechSource, speaker_rows: Iterable[list[int]]) -> list[list[int]]:
    """Return the rows with speech of each speaker who has at least two."""
    speech_rows = ([row for row in rows if source.table.lengths[row]] for rows in speaker_rows)
    return [rows for rows in speech_rows if len(rows) > 1]


def _accumulate_pass(trainer: ChannelTrainer, source: SpeechSource, context: StepContext) -> tuple[np.ndarray, int]:
    """Return this shard's sum, (rank, C × D), and the number of recordings in it."""
    speaker_rows = _select_multisession_speakers(source, source.select_shard_speakers(context))

    def iter_batches() -> Iterator[np.ndarray]:
        buffer: list[np.ndarray] = []
        for rows in iter_with_progress(speaker_rows, len(speaker_rows), "speakers"):
            stats = ArchivedRecordings(source, rows).iter_stats(source.select_ubm(rows))
            for deviations in trainer.iter_deviations(stats):
                buffer.append(deviations)
                if sum(map(len, buffer)) >= source.batch_size:
                    yield np.concatenate(buffer)
                    buffer = []
        if buffer:
            yield np.concatenate(buffer)

    total = trainer.create_accumulator()
    for batch_sum in map_ordered(trainer.accumulate_deviations, iter_batches(), min(context.threads, _MAX_THREADS)):
        total += batch_sum
    return total, sum(map(len, speaker_rows))


def train_eigenchannels(
    config: EigenchannelConfig, ubm_archive: Archive, stats_archive: Archive, context: StepContext
) -> str:
    """Train and write a channel subspace, (rank, C, D), from the speakers who have several recordings."""
    source = SpeechSource(ubm_archive, stats_archive)
    speaker_rows = _select_multisession_speakers(source, source.table.by_speaker.values())
    if not speaker_rows:
        cause = "No background speaker has two recordings with speech"
        if not config.optional:
            raise InputError(f"{cause}, which eigenchannels need. Check utt2spk, or use `extract-feats --copies`.")
        context.add_note(f"{cause}, so channels are not compensated.")
    elif not any((source.table.copies[rows] == 0).sum() > 1 for rows in speaker_rows):
        context.add_note(
            "No background speaker has two recordings, so eigenchannels come from simulated channels alone."
        )
    gmm = source.ubms[0].gmm
    subspace = init_subspace(config.rank, gmm, np.random.default_rng(config.seed))
    for _ in range(config.pass_count):
        trainer = ChannelTrainer(subspace, gmm.weights)
        subspace = config.scale * trainer.update(*_accumulate_pass(trainer, source, context))
    meta = {"background": ubm_archive.id, "passes_done": config.pass_count, "scale": config.scale}
    with context.create_archive(meta) as writer:
        writer.add(subspace=subspace, weights=gmm.weights)
    recordings = format_count(sum(map(len, speaker_rows)), "recording")
    return f"rank {config.rank} from {recordings} of {format_count(len(speaker_rows), 'speaker')}"


def accumulate_eigenchannels(
    channel_archive: Archive, ubm_archive: Archive, stats_archive: Archive, context: StepContext
) -> str:
    """Write this shard's sum for one training pass."""
    check_made_from(channel_archive, ubm_archive)
    trainer = ChannelTrainer(channel_archive.read("subspace"), channel_archive.read("weights"))
    total, recording_count = _accumulate_pass(trainer, SpeechSource(ubm_archive, stats_archive), context)
    with context.create_archive({"channel": channel_archive.id}) as writer:
        writer.add("sum", total=total, recordings=np.array([recording_count]))
    return format_count(recording_count, "recording")


def update_eigenchannels(channel_archive: Archive, sums_archive: Archive, context: StepContext) -> str:
    """Write the subspace re-estimated from the merged output of `accumulate_eigenchannels`."""
    if sums_archive.meta["channel"] != channel_archive.id:
        raise InputError(
            f"{sums_archive.path} was accumulated with eigenchannels {sums_archive.meta['channel']}, "
            f"expected {channel_archive.id} (from {channel_archive.path}). Rerun accumulate-channel."
        )
    weights = channel_archive.read("weights")
    recording_count = int(sums_archive.read("recordings")[0])
    trainer = ChannelTrainer(channel_archive.read("subspace"), weights)
    meta = channel_archive.meta
    subspace = meta.get("scale", 1.0) * trainer.update(sums_archive.read("total"), recording_count)
    context.notes.extend(meta["notes"])
    with context.create_archive({**meta, "passes_done": meta["passes_done"] + 1}) as writer:
        writer.add(subspace=subspace, weights=weights)
        writer.add_upstream_cost(channel_archive, sums_archive)
    return f"rank {len(subspace)} from {format_count(recording_count, 'recording')}"
