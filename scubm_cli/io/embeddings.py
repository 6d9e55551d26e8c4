"""Embeddings archives: one vector for each utterance."""

from typing import Any

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.io.archive import Archive, ArchiveWriter
from scubm_cli.io.features import UtteranceTable


class Embeddings(UtteranceTable):
    """The utterances of an embeddings `archive`, with their (utterance_count, dim) float32 `vectors`.

    An utterance of length 0 has no speech, and its vector is meaningless.
    """

    def __init__(self, archive: Archive) -> None:
        super().__init__(archive)
        self.vectors = archive.read("vectors")


def build_embedding_meta(extractor_id: str | None, dim: int) -> dict[str, Any]:
    """Return the `meta` of an archive of `dim`-dimensional embeddings, or of a model that is trained on them.

    `extractor_id` is a digest of the model and settings that computed them, or None for imported embeddings.
    """
    return {"extractor": extractor_id, "dim": dim}


def add_vectors(writer: ArchiveWriter, vectors: np.ndarray) -> None:
    """Append (utterance_count, dim) `vectors`. Write their utterance table with `add_utterances` or `copy_rows`.

    An empty shard needs one call too, with shape (0, dim).
    """
    writer.add(vectors=vectors.astype(np.float32, copy=False))


def check_same_extractor(actual: Archive, expected: Archive) -> None:
    """Raise InputError unless two archives with `build_embedding_meta` have one dimension and one extractor."""
    if actual.meta["dim"] != expected.meta["dim"]:
        raise InputError(
            f"{actual.path} has embedding dimension {actual.meta['dim']}, expected {expected.meta['dim']} "
            f"(from {expected.path}). Compute all embeddings with one extractor."
        )
    actual_id = actual.meta["extractor"]
    expected_id = expected.meta["extractor"]
    if actual_id and expected_id and actual_id != expected_id:
        raise InputError(
            f"{actual.path} is from extractor {actual_id}, expected {expected_id} (from {expected.path}). "
            "Compute all embeddings with one extractor and the same options."
        )
