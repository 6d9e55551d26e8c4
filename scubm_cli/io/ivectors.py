"""Archives of i-vector extractors, and of the sums that train them."""

from typing import Any

import numpy as np

from scubm_cli.embeddings.ivector import IvectorExtractor
from scubm_cli.embeddings.ivector_training import IvectorSums
from scubm_cli.errors import InputError
from scubm_cli.io.archive import Archive, ArchiveWriter


def build_extractor_meta(ubm_id: str, posterior_scale: float, completed_passes: int) -> dict[str, Any]:
    """Return the `meta` of an extractor that has had `completed_passes` of EM under the UBM archive `ubm_id`."""
    return {"background": ubm_id, "posterior_scale": posterior_scale, "passes_done": completed_passes}


def read_ivector_extractor(archive: Archive, allow_untrained: bool = False) -> IvectorExtractor:
    """Return the extractor in `archive`. One that has had no EM pass is an error, unless `allow_untrained`."""
    if not (allow_untrained or archive.meta["passes_done"]):
        raise InputError(f"{archive.path} is only a random initialisation. Train it with --passes 1 or more.")
    return IvectorExtractor(archive.read("subspace"), archive.meta["posterior_scale"])


def add_ivector_sums(writer: ArchiveWriter, sums: IvectorSums) -> None:
    """Write `sums`, which `merge` adds across shards."""
    writer.add(
        "sum",
        component_moments=sums.component_moments,
        cross_moments=sums.cross_moments,
        prior_moments=sums.prior_moments,
        log_likelihood=np.array([sums.log_likelihood]),
        recordings=np.array([sums.recording_count]),
    )


def read_ivector_sums(archive: Archive) -> IvectorSums:
    """Return the sums that `add_ivector_sums` wrote."""
    return IvectorSums(
        component_moments=archive.read("component_moments"),
        cross_moments=archive.read("cross_moments"),
        prior_moments=archive.read("prior_moments"),
        log_likelihood=archive.read("log_likelihood").item(),
        recording_count=archive.read("recordings").item(),
    )
