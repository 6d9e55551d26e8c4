"""Domain archives, which hold one `Domain` for each UBM of a set."""

from collections.abc import Sequence

import numpy as np

from scubm_cli.io.archive import Archive, ArchiveWriter
from scubm_cli.speakers.domain import Domain


def add_domains(writer: ArchiveWriter, domains: Sequence[Domain]) -> None:
    """Write `domains`, which were estimated from the same recordings."""
    writer.add(
        relevance=np.array([domain.relevance for domain in domains], np.float64),
        shrinkage=np.array([domain.shrinkage for domain in domains]),
        cohort_means=np.array([domain.cohort_mean for domain in domains]),
        sums=np.array([domain.sums for domain in domains]),
        counts=np.stack([domain.counts for domain in domains], axis=1),
        scales=np.stack([domain.scales for domain in domains], axis=1),
        directions=np.stack([domain.directions for domain in domains], axis=1),
    )


def read_domains(archive: Archive) -> list[Domain]:
    """Return the domains that `add_domains` wrote."""
    return [
        Domain(
            relevance=float(archive.read("relevance", index)),
            cohort_mean=archive.read("cohort_means", index),
            sums=archive.read("sums", index),
            counts=archive.read("counts", np.s_[:, index]),
            scales=archive.read("scales", np.s_[:, index]),
            shrinkage=float(archive.read("shrinkage", index)),
            directions=archive.read("directions", np.s_[:, index]),
        )
        for index in range(archive.get_shape("sums")[0])
    ]
