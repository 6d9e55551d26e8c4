"""Training of the back end for embeddings."""

from dataclasses import dataclass

import numpy as np

from scubm_cli.embeddings.backend import Backend, BackendConfig, train_backend
from scubm_cli.embeddings.cross_validation import BackgroundLabels, split_folds
from scubm_cli.embeddings.plda import SpeakerStats
from scubm_cli.embeddings.selection import SHRINKAGES, measure_candidates
from scubm_cli.errors import InputError, format_count
from scubm_cli.io.archive import Archive
from scubm_cli.io.backends import add_backend, format_backend_config
from scubm_cli.io.embeddings import Embeddings, build_embedding_meta, check_same_extractor
from scubm_cli.pipeline.context import StepContext


@dataclass(frozen=True, kw_only=True)
class BackendTrainingConfig:
    """The settings of `train-plda`. Held-out speakers choose a `scoring` of "auto" and a `shrinkage` of None."""

    scoring: str
    shrinkage: float | None
    lda_dim: int
    length_norm: bool
    adapt_covariances: bool
    optional: bool


def load_background(archive: Archive) -> tuple[np.ndarray, BackgroundLabels]:
    """Return the float64 vectors, (n, dim), and labels of the utterances with speech in an embeddings `archive`."""
    table = Embeddings(archive)
    has_speech = table.lengths > 0
    labels = BackgroundLabels.from_table(table.ids, table.speakers, table.copies)
    return table.vectors[has_speech].astype(np.float64), labels.select_rows(has_speech)


def _can_train_plda(vectors: np.ndarray, speakers: np.ndarray) -> bool:
    return len(set(speakers)) > 1 and bool(SpeakerStats.from_vectors(vectors, speakers).scatter.any())


def _list_candidates(config: BackendTrainingConfig) -> list[BackendConfig]:
    """Return the settings that `config` leaves open, with the most regularised first, so that it wins a tie."""
    shrinkages = SHRINKAGES if config.shrinkage is None else (config.shrinkage,)
    return [
        BackendConfig(scoring=scoring, shrinkage=shrinkage, lda_dim=config.lda_dim, length_norm=config.length_norm)
        for scoring in (("cosine", "plda") if config.scoring == "auto" else (config.scoring,))
        for shrinkage in (shrinkages if scoring == "plda" or config.lda_dim else shrinkages[:1])
    ]


def _select_config(
    config: BackendTrainingConfig, vectors: np.ndarray, labels: BackgroundLabels, context: StepContext
) -> tuple[BackendConfig, list[dict[str, object]]]:
    """Return the settings to train with, and the held-out cost of each candidate that was measured."""
    candidates = _list_candidates(config)
    if not _can_train_plda(vectors, labels.speakers):
        if config.scoring != "cosine" or config.lda_dim:
            context.add_note(
                "LDA and PLDA need two background speakers, one of them with two recordings, so embeddings are "
                "scored by their cosine."
            )
        return BackendConfig(scoring="cosine"), []
    if len(candidates) == 1:
        return candidates[0], []
    folds = split_folds(labels)
    if not folds:
        default = candidates[0]
        context.add_note(
            f"The background is too small to hold speakers out, so embeddings are scored by {default.scoring} "
            f"with shrinkage {default.shrinkage:g}."
        )
        return default, []
    costs = measure_candidates(candidates, vectors, labels, folds)
    measurements = [
        {**format_backend_config(candidate), "min_cllr": cost}
        for candidate, cost in zip(candidates, costs, strict=True)
    ]
    return candidates[int(np.argmin(costs))], measurements


def train_embedding_backend(
    config: BackendTrainingConfig, background: Archive, adaptation: Archive | None, context: StepContext
) -> str:
    """Write the back end that is trained on `background`, and adapted to the unlabelled `adaptation`, if given."""
    dim = background.meta["dim"]
    if config.lda_dim > dim:
        raise InputError(f"--lda-dim is {config.lda_dim}, expected at most {dim}, the dimension of {background.path}.")
    if adaptation:
        check_same_extractor(adaptation, background)
    vectors, labels = load_background(background)
    if not labels.is_original.any() and not config.optional:
        raise InputError(f"{background.path} has no utterance with speech, expected at least one.")
    selected, measurements = _select_config(config, vectors, labels, context)
    backend = Backend(np.zeros(dim))
    if labels.is_original.any():
        backend = train_backend(selected, vectors, labels.speakers).recentre(vectors[labels.is_original])
    if adaptation:
        target_vectors, target_labels = load_background(adaptation)
        rows = target_labels.is_original
        backend = backend.adapt(target_vectors[rows], target_labels.speakers[rows], config.adapt_covariances)
    meta = {
        **build_embedding_meta(background.meta["extractor"], dim),
        "backend": format_backend_config(selected),
        "held_out": measurements,
    }
    with context.create_archive(meta) as writer:
        add_backend(writer, backend)
    method = f"PLDA with shrinkage {selected.shrinkage:g}" if backend.plda else "cosine"
    speaker_count = format_count(len(set(labels.speakers)), "speaker")
    return f"{method}, from {format_count(len(vectors), 'embedding')} of {speaker_count}"
