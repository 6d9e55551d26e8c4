"""Speaker clustering by warp factor, by MLLR super-vector, by gender or at random."""

import logging
from dataclasses import dataclass

import numpy as np

from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.progress import warn_no_speech
from scubm_cli.speakers import WARPS
from scubm_cli.speakers.clusters import check_speaker_count, cluster_by_kmeans, cluster_by_warp, cluster_randomly

log = logging.getLogger(__name__)
_REQUIRED_KINDS = {"warp": "warps", "mllr": "supervectors"}


@dataclass(frozen=True, kw_only=True)
class ClusteringConfig:
    """The settings of `cluster`.

    Attributes:
        method: "warp", "mllr", "gender" or "random".
        cluster_count: Clusters for each group of speakers, or None for the method's default.
        per_gender: Each gender is a group. Otherwise all speakers form one.
        min_size: Clusters with fewer speakers are merged.
        allow_fewer: Accept a group with fewer speakers than `cluster_count`.
        seed: Seeds k-means and the random assignment.
    """

    method: str
    cluster_count: int | None
    per_gender: bool
    min_size: int
    allow_fewer: bool
    seed: int

    @property
    def target_count(self) -> int | None:
        """The number of clusters for each group, or None for one at every warp factor in use."""
        if self.method == "gender":
            return 1
        if self.cluster_count:
            return self.cluster_count
        if self.per_gender:
            return 2
        return None if self.method == "warp" else 5


def _read_supervectors(archive: Archive) -> np.ndarray:
    """Return the super-vectors, for imported features as if those had unit variance."""
    vectors = archive.read("supervectors")
    if deviations := archive.meta.get("feature_deviations"):
        vectors *= np.outer([*deviations, 1], np.reciprocal(deviations)).ravel()  # The columns of [W b].
    return vectors


def _label_group(
    config: ClusteringConfig, archive: Archive, rows: np.ndarray, gender: str, rng: np.random.Generator
) -> list[str]:
    """Return the cluster name of each speaker at `rows` of `archive`. A non-empty `gender` prefixes the names."""
    if config.method == "gender":
        return [gender] * len(rows)
    if config.target_count and not config.allow_fewer:
        check_speaker_count(len(rows), config.target_count)
    prefix = f"{gender}-" if gender else ""
    if config.method == "warp":
        warp_indices = cluster_by_warp(archive.read("log_likelihoods")[rows], config.target_count, config.min_size)
        return [f"{prefix}{WARPS[index]:.2f}" for index in warp_indices]
    cluster_count = min(config.target_count or 1, len(rows))
    if config.method == "mllr":
        labels = cluster_by_kmeans(_read_supervectors(archive)[rows], cluster_count, config.min_size, rng)
    else:
        labels = cluster_randomly(len(rows), cluster_count, config.min_size, rng)
    return [f"{prefix}c{label + 1}" for label in labels]


def cluster_speakers(config: ClusteringConfig, archive: Archive, context: StepContext) -> str:
    """Write the cluster of each speaker of `archive` who has speech."""
    expected_kind = _REQUIRED_KINDS.get(config.method, archive.kind)
    if archive.kind != expected_kind:
        raise InputError(
            f"--by {config.method} reads a {expected_kind} archive, but {archive.path} is a {archive.kind} archive."
        )
    speakers, rows, speaker_indices = np.unique(
        archive.read_strings("speakers"), return_index=True, return_inverse=True
    )
    lengths = np.bincount(speaker_indices, archive.read("lengths")).astype(np.int64)
    has_speech = lengths > 0
    warn_no_speech(speakers[~has_speech].tolist(), "speaker", "They are not clustered.")
    if not has_speech.any():
        raise InputError(f"{archive.path} has no speaker with speech.")
    speakers, rows, lengths = speakers[has_speech], rows[has_speech], lengths[has_speech]
    genders = np.array(archive.read_strings("genders"))[rows]
    splits_genders = config.per_gender or config.method == "gender"
    if splits_genders and (missing := speakers[genders == ""].tolist()):
        raise InputError(
            f"{format_count(len(missing), 'speaker has', 'speakers have')} no gender: {format_examples(missing)}. "
            "Add them to spk2gender."
        )

    rng = np.random.default_rng(config.seed)
    groups = genders if splits_genders else np.full(len(speakers), "")
    labels = np.empty(len(speakers), object)
    for gender in np.unique(groups).tolist():
        labels[groups == gender] = _label_group(config, archive, rows[groups == gender], gender, rng)
    names, first_members, cluster_indices, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    if sizes.min() < config.min_size:
        smallest_size = format_count(int(sizes.min()), "speaker")
        context.add_note(f"Cluster {names[sizes.argmin()]} has only {smallest_size}, and none to merge with.")
    requested_count = config.target_count and config.target_count * len(set(groups))
    if requested_count and len(names) < requested_count:
        log.warning(
            "The speakers fill only %d of %d clusters, with --min-size %d.",
            len(names),
            requested_count,
            config.min_size,
        )

    meta = {"route": "gender" if config.method == "gender" else "cluster", "asked": requested_count}
    with context.create_archive(meta) as writer:
        writer.add(speakers=speakers.tolist(), genders=genders.tolist(), lengths=lengths, member_of=cluster_indices)
        writer.add(clusters=names.tolist(), cluster_genders=groups[first_members].tolist())
    return (
        f"{format_count(len(speakers), 'speaker')} in {format_count(len(names), 'cluster')} "
        f"of sizes {', '.join(map(str, sizes))}"
    )
