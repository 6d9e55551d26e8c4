"""MLLR adaptation of a UBM: to each speaker for clustering, and to each cluster for an SC-UBM set."""

import numpy as np

from scubm_cli.compute.parallel import map_ordered
from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.gmm.adapt import Mllr, supervector, transform_means
from scubm_cli.gmm.model import Gmm
from scubm_cli.io.archive import Archive
from scubm_cli.io.features import get_feature_meta
from scubm_cli.io.models import add_gmms
from scubm_cli.io.system_settings import format_options
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.progress import iter_with_progress, warn_no_speech
from scubm_cli.pipeline.speech import AlignmentConfig, SpeechSource


def estimate_supervectors(
    config: AlignmentConfig, ubm_archive: Archive, feature_archive: Archive, context: StepContext
) -> str:
    """Write the MLLR super-vector, (D × (D + 1),), of each speaker in this shard."""
    source = SpeechSource(ubm_archive, feature_archive, config.beam)
    features = source.features
    speaker_rows = source.select_shard_speakers(context)
    estimators = [Mllr(ubm.gmm) for ubm in source.ubms]

    def estimate_supervector(rows: list[int]) -> np.ndarray:
        ubm = source.select_ubm(rows)
        stats = ubm.aligner.accumulate_stats(features.stream_frames(rows))
        return supervector(estimators[ubm.index].estimate_transform(stats))

    speakers = [features.speakers[rows[0]] for rows in speaker_rows]
    lengths = np.array([features.count_frames(rows) for rows in speaker_rows], np.int64)
    meta: dict[str, object] = {"background": ubm_archive.id}
    if not feature_archive.meta["front_end"]:  # Imported features have unknown units, which k-means must not see.
        meta["feature_deviations"] = np.sqrt(source.ubms[0].gmm.merge_components().variances[0]).tolist()
    with context.create_archive(meta) as writer:
        writer.add(speakers=speakers, genders=[features.genders[rows[0]] for rows in speaker_rows], lengths=lengths)
        writer.add(supervectors=np.empty((0, features.dim * (features.dim + 1))))
        vectors = map_ordered(estimate_supervector, speaker_rows, context.threads)
        for vector in iter_with_progress(vectors, len(speakers), "speakers"):
            writer.add(supervectors=vector[None])
    warn_no_speech([speaker for speaker, length in zip(speakers, lengths, strict=True) if not length], "speaker")
    return f"{format_count(len(speakers), 'speaker')}, {format_count(int(lengths.sum()), 'frame')}"


def _adapt_to_cluster(source: SpeechSource, cluster_name: str, rows: list[int], threads: int) -> Gmm:
    features = source.features
    members = {(features.speakers[row], features.genders[row]) for row in rows}
    parent = source.ubms[source.ubm_set.find_parent(members, cluster_name)]
    blocks = iter_with_progress(features.stream_frames(sorted(rows)), features.count_frames(rows), "frames", len)
    stats = parent.aligner.accumulate_stats(blocks, threads=threads)
    return transform_means(parent.gmm, Mllr(parent.gmm).estimate_transform(stats))


def build_scubm(
    config: AlignmentConfig,
    ubm_archive: Archive,
    cluster_archive: Archive,
    feature_archive: Archive,
    context: StepContext,
) -> str:
    """Write a UBM for each cluster in this shard, adapted to the cluster's speech by one MLLR pass."""
    source = SpeechSource(ubm_archive, feature_archive, config.beam)
    features = source.features
    speakers = cluster_archive.read_strings("speakers")
    if missing := [speaker for speaker in speakers if speaker not in features.by_speaker]:
        raise InputError(
            f"{feature_archive.path} lacks {format_count(len(missing), 'speaker')} of {cluster_archive.path}: "
            f"{format_examples(missing)}."
        )
    names = cluster_archive.read_strings("clusters")
    cluster_indices = cluster_archive.read("member_of")
    cluster_rows: list[list[int]] = [[] for _ in names]
    for speaker, cluster_index in zip(speakers, cluster_indices, strict=True):
        cluster_rows[cluster_index] += features.by_speaker[speaker]
    frame_counts = [features.count_frames(rows) for rows in cluster_rows]
    shard_slice = context.compute_shard_slice(frame_counts)
    gmms = [
        _adapt_to_cluster(source, name, rows, context.threads)
        for name, rows in zip(names[shard_slice], cluster_rows[shard_slice], strict=True)
    ]

    route = cluster_archive.meta["route"]
    settings = format_options("cluster", {key: cluster_archive.origin.options[key] for key in ("by", "per_gender")})
    with context.create_archive({**get_feature_meta(ubm_archive), "route": route, "settings": settings}) as writer:
        writer.add(names=names[shard_slice], genders=cluster_archive.read_strings("cluster_genders")[shard_slice])
        add_gmms(writer, gmms, source.ubms[0].gmm)
        if route == "cluster":
            writer.add("same", members=speakers, member_of=cluster_indices)
    return f"{format_count(len(gmms), 'UBM')} from {format_count(sum(frame_counts[shard_slice]), 'frame')}"
