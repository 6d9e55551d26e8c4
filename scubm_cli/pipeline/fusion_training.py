"""The weights that fuse `best` with an embedding system, from held-out background speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scubm_cli.embeddings.cross_validation import BackgroundLabels, collect_trial_values, split_folds
from scubm_cli.embeddings.fusion import fit_fusion_weight
from scubm_cli.embeddings.selection import score_folds
from scubm_cli.errors import InputError, format_count
from scubm_cli.io.archive import Archive
from scubm_cli.io.backends import read_backend_config
from scubm_cli.io.embeddings import Embeddings, check_same_extractor
from scubm_cli.io.trials import find_indices
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.fold_stats import HeldOutSubsystem


@dataclass(frozen=True)
class FusionTrainingInputs:
    """The archives of `train-fusion`. `subsystem_paths` alternates eigenchannels and the background's statistics."""

    plda: Archive
    embeddings: Archive
    subsystem_paths: Sequence[Path]


def _find_shared_rows(embeddings: Embeddings, subsystems: Sequence[HeldOutSubsystem]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of `embeddings` with speech in every archive, and their rows, (subsystem_count, n), in each."""
    is_shared = embeddings.lengths > 0
    table_rows = np.array([find_indices(embeddings.ids, subsystem.table.ids) for subsystem in subsystems])
    for subsystem, rows in zip(subsystems, table_rows, strict=True):
        if (rows < 0).all():
            raise InputError(
                f"{subsystem.table.archive.path} and {embeddings.archive.path} share no utterance. "
                "Compute both from the background's data directory."
            )
        is_shared &= (rows >= 0) & (subsystem.table.lengths[rows] > 0)
    return is_shared, table_rows[:, is_shared]


def train_fusion(relevance: float, inputs: FusionTrainingInputs, context: StepContext) -> str:
    """Write the weights of the subsystems' mean score and of the embeddings' score. `relevance` is MAP's, in frames."""
    check_same_extractor(inputs.embeddings, inputs.plda)
    subsystems = [
        HeldOutSubsystem(Archive(channel_path, "channel"), Archive(stats_path, "stats"), relevance)
        for channel_path, stats_path in zip(inputs.subsystem_paths[::2], inputs.subsystem_paths[1::2], strict=True)
    ]
    embeddings = Embeddings(inputs.embeddings)
    is_shared, table_rows = _find_shared_rows(embeddings, subsystems)
    labels = BackgroundLabels.from_table(embeddings.ids, embeddings.speakers, embeddings.copies).select_rows(is_shared)
    # The systems' copies go through different channels, which would make their errors seem independent.
    folds = split_folds(labels, prefers_originals=True)
    weight = 0.0
    trial_count = 0
    if folds:
        is_target = collect_trial_values(folds, [fold.is_target for fold in folds])
        base_scores = [
            subsystem.score_folds(folds, rows) for subsystem, rows in zip(subsystems, table_rows, strict=True)
        ]
        vectors = embeddings.vectors[is_shared].astype(np.float64)
        embedding_scores = score_folds(read_backend_config(inputs.plda), vectors, labels, folds)
        target_rows = [fold.model_rows[(fold.is_trial & fold.is_target).any(axis=0)] for fold in folds]
        person_count = len(set(labels.people[np.concatenate(target_rows)]))
        weight = round(fit_fusion_weight(np.mean(base_scores, axis=0), embedding_scores, is_target, person_count), 2)
        trial_count = len(is_target)
    if not weight:
        cause = (
            "The embeddings did not help on held-out speakers"
            if folds
            else "The background is too small to hold speakers out"
        )
        context.add_note(f"{cause}, so the fusion gives the embeddings no weight.")
    with context.create_archive({"trials": trial_count}) as writer:
        writer.add(weights=np.array([1 - weight, weight]))
    return f"weight {weight:g} for the embeddings, from {format_count(trial_count, 'held-out trial')}"
