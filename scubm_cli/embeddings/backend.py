"""The back end for any embedding: centring, LDA, length normalisation, and cosine or PLDA scoring."""

from dataclasses import dataclass, replace

import numpy as np

from scubm_cli.embeddings.plda import (
    Plda,
    SpeakerStats,
    diagonalise_jointly,
    shrink_covariance,
    sum_by_label,
    train_plda,
)

_NOISE_INFLATION = 1.25  # The sampling noise of the domain shift is itself an estimate.


def normalise_lengths(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors`, (n, dim), scaled to unit length. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-100)


@dataclass(frozen=True, kw_only=True)
class BackendConfig:
    """How to train a `Backend`.

    Attributes:
        scoring: "cosine" or "plda".
        shrinkage: How far each covariance moves toward a multiple of the identity, from 0 to 1.
        lda_dim: The dimension after LDA, or 0 for no LDA.
        length_norm: Normalise the lengths of the vectors that PLDA models.
    """

    scoring: str = "plda"
    shrinkage: float = 0.0
    lda_dim: int = 0
    length_norm: bool = True


@dataclass(frozen=True, eq=False)
class Backend:
    """Turns embeddings into model and test rows, whose dot products are scores. The defaults give the plain cosine.

    Attributes:
        centre: What is subtracted from each embedding, (dim,), or None.
        projection: What it is then multiplied by, (dim, lda_dim), or None.
        length_norm: Whether the result is then scaled to unit length.
        plda: The model that scores it, or None for the cosine.
    """

    centre: np.ndarray | None = None
    projection: np.ndarray | None = None
    length_norm: bool = True
    plda: Plda | None = None

    def transform_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors`, (n, dim), in the space that is scored."""
        vectors = np.asarray(vectors, np.float64)
        if self.centre is not None:
            vectors = vectors - self.centre
        if self.projection is not None:
            vectors = vectors @ self.projection
        return normalise_lengths(vectors) if self.length_norm else vectors

    def expand_models(self, vectors: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        """Return a model row for each of the sorted distinct `labels`, (n,), of `vectors`, or else for each vector."""
        labels = np.arange(len(vectors)) if labels is None else labels
        sums, counts = sum_by_label(self.transform_vectors(vectors), labels)
        return self.plda.expand_models(sums / counts[:, None], counts) if self.plda else normalise_lengths(sums)

    def expand_tests(self, vectors: np.ndarray) -> np.ndarray:
        """Return a test row for each of `vectors`, (n, dim)."""
        transformed = self.transform_vectors(vectors)
        return self.plda.expand_tests(transformed) if self.plda else normalise_lengths(transformed)

    def recentre(self, vectors: np.ndarray) -> Backend:
        """Return the back end centred on the mean of `vectors`, (n, dim). One that does not centre is unchanged."""
        return self if self.centre is None else replace(self, centre=vectors.mean(axis=0, dtype=np.float64))

    def adapt(self, vectors: np.ndarray, speakers: np.ndarray, adapt_covariances: bool = False) -> Backend:
        """Return the back end for the domain of `vectors`, (n, dim). `speakers`, (n,), only weights them.

        The centre moves toward their mean by the James-Stein factor, which is 0 if the shift is within its sampling
        noise. So the mean of a few speakers is not mistaken for their domain's.
        """
        if self.centre is None or len(np.unique(speakers)) < 2:
            return self
        sums, counts = sum_by_label(vectors, speakers)
        offsets = sums / counts[:, None] - self.centre
        shift = offsets.mean(axis=0)
        noise_energy = _NOISE_INFLATION * offsets.var(axis=0, ddof=1).sum() / len(offsets)
        fraction = max(1 - noise_energy / max(shift @ shift, 1e-200), 0)
        adapted = replace(self, centre=self.centre + fraction * shift)
        if self.plda and adapt_covariances:
            return replace(adapted, plda=self.plda.adapt(adapted.transform_vectors(vectors), len(offsets)))
        return adapted


def train_backend(config: BackendConfig, vectors: np.ndarray, speakers: np.ndarray) -> Backend:
    """Return the back end that is trained on `vectors`, (n, dim), whose labels are `speakers`, (n,).

    LDA and PLDA need two speakers, and a speaker with two different vectors.
    """
    backend = Backend(vectors.mean(axis=0, dtype=np.float64), length_norm=config.length_norm)
    if config.lda_dim:
        within, between = SpeakerStats.from_vectors(vectors, speakers).estimate_covariances()
        transform, _ = diagonalise_jointly(shrink_covariance(within, config.shrinkage), between)
        backend = replace(backend, projection=transform[:, : config.lda_dim])
    if config.scoring == "cosine":
        return backend
    plda = train_plda(SpeakerStats.from_vectors(backend.transform_vectors(vectors), speakers))
    return replace(backend, plda=plda.shrink(config.shrinkage))
