"""The declaration of every archive kind. To add a kind, add one entry to `KINDS` and describe it in docs/archives.md.

Writing, `export`, `info` and `merge` need nothing else. The strings here are the file format, so they never change.
"""

from scubm_cli.io.archive import exporters, records
from scubm_cli.io.archive.schema import ArchiveKind, DatasetSchema


def _declare_gmms(axis: str, prefix: str = "") -> dict[str, DatasetSchema]:
    """Return the datasets of one diagonal GMM for each index of `axis`, with `prefix` before their names."""
    return {
        f"{prefix}weights": DatasetSchema(float, (axis, "component")),
        f"{prefix}means": DatasetSchema(float, (axis, "component", "dim")),
        f"{prefix}variances": DatasetSchema(float, (axis, "component", "dim")),
    }


def _declare_speech_metadata(axis: str) -> dict[str, DatasetSchema]:
    """Return the datasets that give a speaker, a gender and a frame count for each index of `axis`."""
    return {
        "speakers": DatasetSchema(str, (axis,), is_counted=True),
        "genders": DatasetSchema(str, (axis,)),
        "lengths": DatasetSchema(int, (axis,)),
    }


_UTTERANCE_DATASETS = {
    "utterances": DatasetSchema(str, ("utterance",), is_counted=True),
    **_declare_speech_metadata("utterance"),
    "copies": DatasetSchema(int, ("utterance",)),
}
_SKIPPED_DATASETS = {
    "skipped": DatasetSchema(str, ("skipped utterance",), is_counted=True),
    "skipped_because": DatasetSchema(str, ("error",), item_label="skipped file"),
}
_MODEL_AND_TEST_DATASETS = {
    "models": DatasetSchema(str, ("model",), is_counted=True),
    "model_speakers": DatasetSchema(str, ("model",)),
    "model_genders": DatasetSchema(str, ("model",)),
    "model_frames": DatasetSchema(int, ("model",)),
    "model_backgrounds": DatasetSchema(int, ("model",)),
    "tests": DatasetSchema(str, ("test",), is_counted=True),
    "test_speakers": DatasetSchema(str, ("test",)),
    "test_genders": DatasetSchema(str, ("test",)),
    "test_frames": DatasetSchema(int, ("test",)),
}

KINDS = (
    ArchiveKind(
        name="features",
        datasets={
            "frames": DatasetSchema(float, ("frame", "dim")),
            "fingerprints": DatasetSchema(int, ("utterance", "element")),
            **_UTTERANCE_DATASETS,
            **_SKIPPED_DATASETS,
        },
        export_text=exporters.export_features,
        info_meta_keys=("dim",),
        iter_matrices=exporters.iter_utterance_frames,
    ),
    ArchiveKind(
        name="background",
        datasets={
            "names": DatasetSchema(str, ("ubm",), is_counted=True),
            "genders": DatasetSchema(str, ("ubm",)),
            **_declare_gmms("ubm"),
            "members": DatasetSchema(str, ("speaker",)),
            "member_of": DatasetSchema(int, ("speaker",)),
        },
        export_text=exporters.export_ubms,
        id_source="content",
        info_meta_keys=("dim", "route"),
        iter_gmms=exporters.iter_ubms,
    ),
    ArchiveKind(
        name="warps",
        datasets={
            **_declare_speech_metadata("speaker"),
            "warps": DatasetSchema(float, ("speaker",)),
            "factors": DatasetSchema(float, ("factor",)),
            "log_likelihoods": DatasetSchema(float, ("speaker", "factor")),
            **_SKIPPED_DATASETS,
        },
        export_text=exporters.export_warps,
    ),
    ArchiveKind(
        name="supervectors",
        datasets={**_declare_speech_metadata("speaker"), "supervectors": DatasetSchema(float, ("speaker", "element"))},
        export_text=exporters.export_supervectors,
    ),
    ArchiveKind(
        name="clusters",
        datasets={
            "clusters": DatasetSchema(str, ("cluster",), is_counted=True),
            "cluster_genders": DatasetSchema(str, ("cluster",)),
            **_declare_speech_metadata("speaker"),
            "member_of": DatasetSchema(int, ("speaker",)),
        },
        export_text=exporters.export_clusters,
        info_meta_keys=("route",),
    ),
    ArchiveKind(
        name="models",
        datasets={
            "models": DatasetSchema(str, ("model",), is_counted=True),
            **_declare_speech_metadata("model"),
            "backgrounds": DatasetSchema(int, ("model",)),
            **_declare_gmms("model"),
            "biases": DatasetSchema(float, ("model", "component")),
            **_declare_gmms("ubm", "base_"),
            **_declare_gmms("ubm", "average_"),
        },
        export_text=exporters.export_speaker_models,
        info_meta_keys=("dim", "form"),
        iter_gmms=exporters.iter_speaker_models,
    ),
    ArchiveKind(
        name="stats",
        datasets={
            **_UTTERANCE_DATASETS,
            "counts": DatasetSchema(float, ("utterance", "ubm", "component")),
            "offsets": DatasetSchema(float, ("utterance", "ubm", "component", "dim")),
            "log_likelihoods": DatasetSchema(float, ("utterance", "ubm")),
        },
        export_text=exporters.export_stats,
    ),
    ArchiveKind(
        name="channel",
        datasets={
            "subspace": DatasetSchema(float, ("rank", "component", "dim")),
            "weights": DatasetSchema(float, ("component",)),
        },
        export_text=exporters.export_datasets,
        id_source="content",
    ),
    ArchiveKind(
        name="domain",
        datasets={
            "relevance": DatasetSchema(float, ("ubm",)),
            "shrinkage": DatasetSchema(float, ("ubm",)),
            "cohort_means": DatasetSchema(float, ("ubm", "component", "dim")),
            "sums": DatasetSchema(float, ("ubm", "component", "dim")),
            "counts": DatasetSchema(float, ("utterance", "ubm", "component")),
            "scales": DatasetSchema(float, ("utterance", "ubm", "component")),
            "directions": DatasetSchema(float, ("rank", "ubm", "element")),
        },
        export_text=exporters.export_datasets,
        id_source="content",
    ),
    ArchiveKind(
        name="embeddings",
        datasets={"vectors": DatasetSchema(float, ("utterance", "dim")), **_UTTERANCE_DATASETS, **_SKIPPED_DATASETS},
        export_text=exporters.export_embeddings,
        info_meta_keys=("dim",),
        iter_matrices=exporters.iter_embeddings,
    ),
    ArchiveKind(
        name="plda",
        datasets={
            "centre": DatasetSchema(float, ("dim",)),
            "projection": DatasetSchema(float, ("dim", "lda dim")),
            "mean": DatasetSchema(float, ("lda dim",)),
            "within": DatasetSchema(float, ("lda dim", "lda dim")),
            "between": DatasetSchema(float, ("lda dim", "lda dim")),
        },
        export_text=exporters.export_datasets,
        info_meta_keys=("dim", "backend"),
    ),
    ArchiveKind(
        name="fusion",
        datasets={"weights": DatasetSchema(float, ("system",))},
        export_text=exporters.export_weights,
    ),
    ArchiveKind(
        name="scores",
        datasets={
            "scores": DatasetSchema(float, ("trial",)),
            "model_index": DatasetSchema(int, ("trial",)),
            "test_index": DatasetSchema(int, ("trial",)),
            **_MODEL_AND_TEST_DATASETS,
        },
        export_text=exporters.export_scores,
    ),
    ArchiveKind(
        name="score-matrix",
        datasets={"scores": DatasetSchema(float, ("test", "model")), **_MODEL_AND_TEST_DATASETS},
        export_text=exporters.export_score_matrix,
    ),
    ArchiveKind(
        name="calibration",
        datasets={
            "weights": DatasetSchema(float, ("system",)),
            "offset": DatasetSchema(float, ("1",)),
            "nontarget_llr": DatasetSchema(float, ("1",)),
            "duration_exponents": DatasetSchema(float, ("2",)),
            "duration_quantiles": DatasetSchema(float, ("3", "2")),
            "bounds": DatasetSchema(float, ("2",)),
            "target_llrs": DatasetSchema(float, ("target",)),
            "nontarget_llrs": DatasetSchema(float, ("nontarget",)),
            "counts": DatasetSchema(int, ("3",)),
            "cross_validated": DatasetSchema(int, ("1",)),
        },
        export_text=exporters.export_datasets,
    ),
    ArchiveKind(name="audio-profile", datasets=records.DATASETS, export_text=records.export_structure),
    ArchiveKind(
        name="system", datasets=records.DATASETS, export_text=records.export_structure, info_meta_keys=("name",)
    ),
    ArchiveKind(
        name="speakers",
        datasets={**records.DATASETS, "speakers": DatasetSchema(str, ("speaker",), is_counted=True)},
        export_text=lambda archive: (f"{name}\n" for name in archive.read_strings("speakers")),
    ),
    ArchiveKind(
        name="audio-model",
        datasets={
            "channel_means": DatasetSchema(float, ("range", "dim")),
            "channel_precisions": DatasetSchema(float, ("range", "dim", "dim")),
            "dynamics_means": DatasetSchema(float, ("range", "dim")),
            "dynamics_precisions": DatasetSchema(float, ("range", "dim", "dim")),
            "continuity_margins": DatasetSchema(float, ("range",)),
        },
        export_text=exporters.export_datasets,
        info_meta_keys=("sample_rate",),
    ),
    ArchiveKind(
        name="ubm-sums",
        datasets={
            "counts": DatasetSchema(float, ("part", "component")),
            "sums": DatasetSchema(float, ("part", "component", "dim")),
            "squares": DatasetSchema(float, ("part", "component", "dim")),
            "log_likelihood": DatasetSchema(float, ("part",)),
            "frames": DatasetSchema(int, ("part",)),
        },
        export_text=exporters.export_datasets,
    ),
    ArchiveKind(
        name="channel-sums",
        datasets={"total": DatasetSchema(float, ("rank", "element")), "recordings": DatasetSchema(int, ("1",))},
        export_text=exporters.export_datasets,
    ),
    ArchiveKind(
        name="ivector-extractor",
        datasets={"subspace": DatasetSchema(float, ("component", "dim", "rank"))},
        export_text=exporters.export_datasets,
        id_source="content",
    ),
    ArchiveKind(
        name="ivector-sums",
        datasets={
            "component_moments": DatasetSchema(float, ("component", "packed element")),
            "cross_moments": DatasetSchema(float, ("component", "dim", "rank")),
            "prior_moments": DatasetSchema(float, ("packed element",)),
            "log_likelihood": DatasetSchema(float, ("1",)),
            "recordings": DatasetSchema(int, ("1",)),
        },
        export_text=exporters.export_datasets,
    ),
)


def get_kind(name: str) -> ArchiveKind:
    """Return the declaration of the kind `name`.

    An unknown kind, such as a later release's, gets one with no datasets: it can be exported, but not written.
    """
    for kind in KINDS:
        if kind.name == name:
            return kind
    return ArchiveKind(name, datasets={}, export_text=exporters.export_datasets)
