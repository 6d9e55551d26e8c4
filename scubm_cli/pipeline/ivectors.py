"""i-vector extraction, and training: in one process, or as accumulate and update steps that jobs share."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scubm_cli.embeddings.ivector import IvectorExtractor, count_packed_values
from scubm_cli.embeddings.ivector_training import IvectorSums, accumulate_sums, init_subspace, update_subspace
from scubm_cli.errors import InputError, format_count
from scubm_cli.io.archive import Archive
from scubm_cli.io.embeddings import add_vectors, build_embedding_meta
from scubm_cli.io.features import UtteranceTable
from scubm_cli.io.ivectors import add_ivector_sums, build_extractor_meta, read_ivector_extractor, read_ivector_sums
from scubm_cli.io.outputs import check_replaceable
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.progress import iter_with_progress, warn_no_speech

log = logging.getLogger(__name__)
_MAX_BATCH_VALUES = 1 << 26  # Offsets and packed precisions in a batch.
_MAX_BATCH_UTTERANCES = 256


@dataclass(frozen=True, kw_only=True)
class IvectorConfig:
    """The settings of `train-ivector`. `posterior_scale` multiplies the statistics, in training and extraction."""

    rank: int
    pass_count: int
    posterior_scale: float
    seed: int


def _check_stats(stats_archive: Archive, ubm_id: str, source: Archive) -> None:
    """Require statistics under the single UBM `ubm_id`, which the archive `source` is or was trained under."""
    if (actual_id := stats_archive.meta["background"]) != ubm_id:
        raise InputError(
            f"{stats_archive.path} was computed with another UBM set: {actual_id}, expected {ubm_id} "
            f"(from {source.path}). Rerun collect-stats with that UBM."
        )
    if (ubm_count := stats_archive.get_shape("counts")[1]) != 1:
        raise InputError(
            f"{stats_archive.path} has statistics under {ubm_count} UBMs, but i-vectors need 1. "
            "Rerun collect-stats with the output of train-ubm."
        )


def _select_shard_rows(stats_archive: Archive, context: StepContext) -> range:
    utterance_count = stats_archive.get_shape("counts")[0]
    return range(utterance_count)[context.compute_shard_slice(np.ones(utterance_count))]


def _iter_batches(stats_archive: Archive, rows: range, rank: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the counts, (n, C), and offsets, (n, C, D), of the utterances at `rows`."""
    _, _, component_count, dim = stats_archive.get_shape("offsets")
    values_per_utterance = component_count * dim + count_packed_values(rank)
    batch_size = max(1, min(_MAX_BATCH_VALUES // values_per_utterance, _MAX_BATCH_UTTERANCES))
    batches = (rows[start : start + batch_size] for start in range(0, len(rows), batch_size))
    for batch in iter_with_progress(batches, len(rows), "utterances", len):
        index = slice(batch.start, batch.stop)
        yield stats_archive.read("counts", index)[:, 0], stats_archive.read("offsets", index)[:, 0]


def _run_e_step(extractor: IvectorExtractor, stats_archive: Archive, context: StepContext) -> IvectorSums:
    batches = _iter_batches(stats_archive, _select_shard_rows(stats_archive, context), extractor.rank)
    return accumulate_sums(extractor, batches, context.threads)


def _summarize_sums(sums: IvectorSums) -> str:
    mean_gain = sums.log_likelihood / max(sums.recording_count, 1)
    return f"{format_count(sums.recording_count, 'recording')}, mean log-likelihood gain {mean_gain:.4f}"


def _check_rank(rank: int, stats_archive: Archive, context: StepContext) -> None:
    """Require speech, and a supervector with at least `rank` elements. Warn if there are fewer recordings."""
    _, _, component_count, dim = stats_archive.get_shape("offsets")
    if rank > component_count * dim:
        raise InputError(
            f"--rank must be at most {component_count * dim} for a UBM of shape {component_count} × {dim}, got {rank}."
        )
    recording_count = int(np.count_nonzero(stats_archive.read("lengths")))
    if not recording_count:
        raise InputError(f"{stats_archive.path} has no speech, so it cannot train an i-vector extractor.")
    if recording_count < rank:
        context.add_note(
            f"The i-vector extractor has rank {rank}, but is trained on {format_count(recording_count, 'recording')}. "
            "Lower --rank, or add background speech."
        )


def train_extractor(config: IvectorConfig, ubm_archive: Archive, stats_archive: Archive, context: StepContext) -> str:
    """Train and write an extractor. A checkpoint is saved between passes, and a rerun resumes from it."""
    _check_stats(stats_archive, ubm_archive.id, ubm_archive)
    _check_rank(config.rank, stats_archive, context)
    check_replaceable(context.checkpoint_path, context.kind)
    if context.is_up_to_date(context.checkpoint_path):
        checkpoint = Archive(context.checkpoint_path)
        subspace = checkpoint.read("subspace")
        completed_passes = checkpoint.close().meta["passes_done"]
        log.info("Resuming after pass %d.", completed_passes)
    else:
        _, _, component_count, dim = stats_archive.get_shape("offsets")
        subspace = init_subspace(component_count, dim, config.rank, np.random.default_rng(config.seed))
        completed_passes = 0

    summary = "a random initialisation"
    for pass_number in range(completed_passes + 1, config.pass_count + 1):
        sums = _run_e_step(IvectorExtractor(subspace, config.posterior_scale), stats_archive, context)
        subspace = update_subspace(sums, context.threads)
        summary = _summarize_sums(sums)
        del sums  # Otherwise the next pass would hold two copies.
        log.info("Pass %d of %d: %s.", pass_number, config.pass_count, summary)
        if pass_number < config.pass_count:
            meta = build_extractor_meta(ubm_archive.id, config.posterior_scale, pass_number)
            with context.create_archive(meta, context.checkpoint_path) as writer:
                writer.add(subspace=subspace)
    meta = build_extractor_meta(ubm_archive.id, config.posterior_scale, config.pass_count)
    with context.create_archive(meta) as writer:
        writer.add(subspace=subspace)
    context.checkpoint_path.unlink(missing_ok=True)
    return f"rank {config.rank} from {summary}"


def accumulate_extractor(extractor_archive: Archive, stats_archive: Archive, context: StepContext) -> str:
    """Write this shard's sums for one EM pass."""
    _check_stats(stats_archive, extractor_archive.meta["background"], extractor_archive)
    sums = _run_e_step(read_ivector_extractor(extractor_archive, allow_untrained=True), stats_archive, context)
    with context.create_archive({"extractor": extractor_archive.id}) as writer:
        add_ivector_sums(writer, sums)
    return _summarize_sums(sums)


def update_extractor(extractor_archive: Archive, sums_archive: Archive, context: StepContext) -> str:
    """Write the extractor re-estimated from the merged output of `accumulate_extractor`."""
    if (actual_id := sums_archive.meta["extractor"]) != extractor_archive.id:
        raise InputError(
            f"{sums_archive.path} was accumulated with extractor {actual_id}, expected {extractor_archive.id} "
            f"(from {extractor_archive.path}). Rerun accumulate-ivector."
        )
    sums = read_ivector_sums(sums_archive)
    if not sums.recording_count:
        raise InputError(f"{sums_archive.path} has no speech. Accumulate over statistics that have some.")
    subspace = update_subspace(sums, context.threads)
    meta = extractor_archive.meta
    context.notes.extend(meta["notes"])
    with context.create_archive({**meta, "passes_done": meta["passes_done"] + 1}) as writer:
        writer.add(subspace=subspace)
        writer.add_upstream_cost(extractor_archive, sums_archive)
    return f"rank {subspace.shape[2]} from {_summarize_sums(sums)}"


def extract_ivectors(extractor_archive: Archive, stats_archive: Archive, context: StepContext) -> str:
    """Write the i-vector of each utterance in this shard."""
    _check_stats(stats_archive, extractor_archive.meta["background"], extractor_archive)
    extractor = read_ivector_extractor(extractor_archive)
    table = UtteranceTable(stats_archive)
    rows = _select_shard_rows(stats_archive, context)
    with context.create_archive(build_embedding_meta(extractor_archive.id, extractor.rank)) as writer:
        table.copy_rows(rows, writer)
        add_vectors(writer, np.empty((0, extractor.rank)))
        for counts, offsets in _iter_batches(stats_archive, rows, extractor.rank):
            add_vectors(writer, extractor.extract_ivectors(counts, offsets, context.threads))
    warn_no_speech([table.ids[row] for row in rows if not table.lengths[row] and not table.copies[row]], "utterance")
    return f"{format_count(len(rows), 'i-vector')} of dimension {extractor.rank}"
