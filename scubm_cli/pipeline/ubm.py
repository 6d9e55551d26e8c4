"""UBM training by EM: in one process, or as accumulate and update steps that jobs share.

A UBM's `parts` name the gender that trains each equal part of it: [""] for all speech, or ["f", "m"] for Baseline II.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.gmm import em
from scubm_cli.gmm.estep import Aligner, iter_chunks
from scubm_cli.gmm.model import Gmm, Stats, pool_gmms
from scubm_cli.gmm.update import update_pooled
from scubm_cli.io.archive import Archive
from scubm_cli.io.features import Features, check_front_end, get_feature_meta
from scubm_cli.io.models import add_stats, add_ubm, check_made_from, read_gmms, read_stats
from scubm_cli.io.outputs import check_replaceable
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.progress import iter_with_progress
from scubm_cli.pipeline.speech import AlignmentConfig

log = logging.getLogger(__name__)
_MAX_PRELOAD_BYTES = 512 << 20  # For a small mixture, reading the frames again costs as much as its E-step.


@dataclass(frozen=True, kw_only=True)
class UbmConfig:
    """The settings of `train-ubm`.

    Attributes:
        component_count: Gaussians in total.
        per_gender: Train half of them on each gender.
        pass_count: EM passes after mixing up.
        mixup_frames: Frames for each component to sample for mixing up, or None to use all speech.
        beam: The E-step's pruning beam, in nats.
        seed: Seeds the sampling and the splits.
    """

    component_count: int
    per_gender: bool
    pass_count: int
    mixup_frames: int | None
    beam: float
    seed: int


def _find_gender_rows(features: Features, gender: str) -> np.ndarray:
    """Return the rows of the utterances of `gender`, or all rows if it is empty."""
    if not gender:
        return np.arange(len(features.ids))
    genders = np.array(features.genders)
    if missing := sorted({features.speakers[row] for row in np.flatnonzero(genders == "")}):
        raise InputError(
            f"{features.archive.path} has no gender for {format_count(len(missing), 'speaker')}: "
            f"{format_examples(missing)}. Add them to spk2gender and extract the features again."
        )
    return np.flatnonzero(genders == gender)


def _mix_up(config: UbmConfig, size: int, features: Features, rows: np.ndarray, threads: int) -> Gmm:
    """Return a mixture of `size` components, grown by splitting on the utterances at `rows`."""
    rng = np.random.default_rng(config.seed)
    blocks: Iterable[np.ndarray]
    if config.mixup_frames and em.compute_sample_size(size, config.mixup_frames) < features.count_frames(rows):
        sample = features.sample_frames(rows, em.compute_sample_size(size, config.mixup_frames), rng)
        blocks = list(iter_chunks(sample))
    else:
        sample = features.sample_frames(rows, em.compute_sample_size(size), rng)
        blocks = features.stream_frames(rows)
    stages = em.iter_mixup_stages(blocks, sample, size, rng, config.beam, threads)
    *_, gmm = iter_with_progress(stages, len(em.list_mixup_sizes(size)), "sizes")
    return gmm


def _run_e_step(ubm: Gmm, parts: Sequence[str], features: Features, beam: float, context: StepContext) -> list[Stats]:
    """Return this shard's statistics for each of `parts`."""
    part_stats = []
    for gender, gmm in zip(parts, ubm.split_parts(len(parts)), strict=True):
        rows = _find_gender_rows(features, gender)
        rows = rows[context.compute_shard_slice(features.lengths[rows])]
        blocks = iter_with_progress(features.stream_frames(rows), features.count_frames(rows), "frames", len)
        part_stats.append(Aligner(gmm, beam).accumulate_stats(blocks, squares=True, threads=context.threads))
    return part_stats


def _summarize_stats(part_stats: Sequence[Stats]) -> str:
    total = sum(part_stats[1:], part_stats[0])
    return f"{format_count(total.frames, 'frame')}, mean log-likelihood {total.mean_log_likelihood:.4f}"


def train_ubm(config: UbmConfig, feature_archive: Archive, context: StepContext) -> str:
    """Train and write a UBM. A checkpoint is saved before each pass, and a rerun resumes from it."""
    features = Features(feature_archive)
    parts = ["f", "m"] if config.per_gender else [""]
    if config.component_count % len(parts):
        raise InputError(f"--per-gender needs an even number of --components, got {config.component_count}.")
    part_size = config.component_count // len(parts)
    part_rows = [_find_gender_rows(features, gender) for gender in parts]
    for gender, rows in zip(parts, part_rows, strict=True):
        em.check_frame_count(part_size, features.count_frames(rows), gender and f" of gender {gender}")
    features.preload_frames(_MAX_PRELOAD_BYTES)

    check_replaceable(context.checkpoint_path, context.kind)
    if context.is_up_to_date(context.checkpoint_path):
        checkpoint = Archive(context.checkpoint_path)
        ubm = read_gmms(checkpoint)[0]
        completed_passes = checkpoint.meta["passes_done"]
        log.info("Resuming after pass %d.", completed_passes)
    else:
        ubm = pool_gmms([_mix_up(config, part_size, features, rows, context.threads) for rows in part_rows])
        completed_passes = 0

    meta = {**get_feature_meta(feature_archive), "route": "all", "parts": parts}
    summary = format_count(features.lengths.sum(), "frame")
    for pass_index in range(completed_passes, config.pass_count):
        with context.create_archive({**meta, "passes_done": pass_index}, context.checkpoint_path) as writer:
            add_ubm(writer, ubm)
        part_stats = _run_e_step(ubm, parts, features, config.beam, context)
        ubm = update_pooled(ubm, part_stats)
        summary = _summarize_stats(part_stats)
        log.info("Pass %d of %d: %s.", pass_index + 1, config.pass_count, summary)
    with context.create_archive(meta) as writer:
        add_ubm(writer, ubm)
    context.checkpoint_path.unlink(missing_ok=True)
    return f"{format_count(ubm.size, 'component')} from {summary}"


def accumulate_ubm(
    config: AlignmentConfig, ubm_archive: Archive, feature_archive: Archive, context: StepContext
) -> str:
    """Write this shard's statistics for one EM pass."""
    check_front_end(feature_archive, ubm_archive)
    if ubm_archive.meta["route"] != "all":
        raise InputError(f"{ubm_archive.path} is a set of adapted UBMs. Give the UBM that it was adapted from.")
    ubm = read_gmms(ubm_archive)[0]
    part_stats = _run_e_step(ubm, ubm_archive.meta["parts"], Features(feature_archive), config.beam, context)
    with context.create_archive({"background": ubm_archive.id}) as writer:
        add_stats(writer, part_stats)
    return _summarize_stats(part_stats)


def update_ubm(ubm_archive: Archive, sums_archive: Archive, context: StepContext) -> str:
    """Write the UBM re-estimated from the merged output of `accumulate_ubm`."""
    check_made_from(sums_archive, ubm_archive)
    part_stats = read_stats(sums_archive)
    if not all(stats.frames for stats in part_stats):
        raise InputError(f"{sums_archive.path} has no speech for some or all of the UBM. Accumulate over more speech.")
    ubm = update_pooled(read_gmms(ubm_archive)[0], part_stats)
    with context.create_archive(ubm_archive.meta) as writer:
        add_ubm(writer, ubm)
        writer.add_upstream_cost(ubm_archive, sums_archive)
    return f"{format_count(ubm.size, 'component')} from {_summarize_stats(part_stats)}"
