"""PLDA archives, which hold a trained `Backend` for embeddings."""

from scubm_cli.embeddings.backend import Backend, BackendConfig
from scubm_cli.embeddings.plda import Plda
from scubm_cli.io.archive import Archive, ArchiveWriter


def format_backend_config(config: BackendConfig) -> dict[str, object]:
    """Return the value of `meta.backend`."""
    return {
        "scoring": config.scoring,
        "shrinkage": config.shrinkage,
        "lda_dim": config.lda_dim,
        "length_norm": config.length_norm,
    }


def read_backend_config(archive: Archive) -> BackendConfig:
    """Return the settings that the back end in `archive` was trained with."""
    settings = archive.meta["backend"]
    return BackendConfig(
        scoring=settings["scoring"],
        shrinkage=settings["shrinkage"],
        lda_dim=settings["lda_dim"],
        length_norm=settings["length_norm"],
    )


def add_backend(writer: ArchiveWriter, backend: Backend) -> None:
    """Write the arrays of a trained `backend`."""
    assert backend.centre is not None
    writer.add(centre=backend.centre)
    if backend.projection is not None:
        writer.add(projection=backend.projection)
    if backend.plda:
        writer.add(mean=backend.plda.mean, within=backend.plda.within, between=backend.plda.between)


def read_backend(archive: Archive) -> Backend:
    """Return the back end in `archive`, whose kind is `plda`."""
    config = read_backend_config(archive)
    return Backend(
        centre=archive.read("centre"),
        projection=archive.read("projection") if config.lda_dim else None,
        length_norm=config.length_norm,
        plda=Plda(*map(archive.read, ("mean", "within", "between"))) if config.scoring == "plda" else None,
    )
